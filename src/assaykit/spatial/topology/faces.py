"""The plane graph that is left when triangles give up their longest sides, and its faces."""

import math

import numpy as np

from assaykit.compute.kernel import kernel

OUTER = 0


@kernel
def find_faces(
    xy: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    removed: np.ndarray,
    longest: np.ndarray,
    cotangent: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Join triangles across the sides that they remove; those at the frame form the outer face.

    Stepping across removed sides ends, in each bounded face, at one triangle that holds its own
    circumcentre: the face's peak. Returns the face of each triangle and, by face, the peak's
    circumcentre (on the grid), circumradius, and longest side, as a length and a half-edge.
    """
    face_of = np.empty(len(longest), np.int32)
    count = 1
    for t in range(len(longest)):
        face_of[t] = OUTER if longest[t] < 0 else -1
        if longest[t] < 0:
            continue
        if removed[t] >= 0:
            across = twin[removed[t]]
            s = across // 3
            if removed[s] != across or (cotangent[s], s) > (cotangent[t], t):
                continue
        face_of[t] = count
        count += 1

    centre, radius, span = np.zeros((count, 2)), np.zeros(count), np.zeros(count)
    peak = np.zeros(count, np.int32)
    radius[OUTER] = span[OUTER] = np.inf
    for t in range(len(longest)):
        face = face_of[t]
        if face > OUTER:
            a, b = origin[longest[t]], origin[twin[longest[t]]]
            dx, dy = xy[b, 0] - xy[a, 0], xy[b, 1] - xy[a, 1]
            centre[face, 0] = np.rint(xy[a, 0] + (dx - cotangent[t] * dy) / 2)
            centre[face, 1] = np.rint(xy[a, 1] + (dy + cotangent[t] * dx) / 2)
            span[face] = math.sqrt(dx * dx + dy * dy)
            radius[face] = span[face] * math.sqrt(1 + cotangent[t] * cotangent[t]) / 2
            peak[face] = longest[t]

    for t in range(len(longest)):
        known = t
        while face_of[known] < 0:
            known = twin[removed[known]] // 3
        s = t
        while s != known:
            face_of[s] = face_of[known]
            s = twin[removed[s]] // 3
    return face_of, centre, radius, span, peak


@kernel
def kept_edges(
    xy: np.ndarray, origin: np.ndarray, twin: np.ndarray, removed: np.ndarray, face_of: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A half-edge, both vertices, both faces and the length of each kept edge off the frame."""
    half_edge, count = np.empty(len(origin) // 2, np.int32), 0
    for h in range(len(origin)):
        back = twin[h]
        half_edge[count] = h
        inside = (back > h) & (max(origin[h], origin[back]) < len(xy) - 3)
        count += inside & (removed[h // 3] != h) & (removed[back // 3] != back)
    ends, sides = np.empty((count, 2), np.int32), np.empty((count, 2), np.int32)
    length = np.empty(count)
    for edge in range(count):
        h = half_edge[edge]
        a, b = origin[h], origin[twin[h]]
        dx, dy = xy[b, 0] - xy[a, 0], xy[b, 1] - xy[a, 1]
        ends[edge, 0], ends[edge, 1], length[edge] = a, b, math.sqrt(dx * dx + dy * dy)
        sides[edge, 0], sides[edge, 1] = face_of[h // 3], face_of[twin[h] // 3]
    return half_edge[:count], ends, sides, length
