"""Compiled steps of the adhesion model."""

import numpy as np

from assaykit.compute.kernel import kernel

TIME_STEP = 0.02
CONTACT = 1.5
# Pairs are listed out to CONTACT + SKIN, and listed again once a cell has moved half the skin.
SKIN = 0.2


@kernel
def place_apart(proposals: np.ndarray, placed: np.ndarray, n_placed: int) -> int:
    """Accept, in order, the proposals at least 1 from every placed cell; return the new count."""
    for row in range(len(proposals)):
        if n_placed == len(placed):
            break
        x, y = proposals[row, 0], proposals[row, 1]
        for cell in range(n_placed):
            if (placed[cell, 0] - x) ** 2 + (placed[cell, 1] - y) ** 2 < 1:
                break
        else:
            placed[n_placed, 0], placed[n_placed, 1] = x, y
            n_placed += 1
    return n_placed


@kernel
def _list_pairs(
    positions: np.ndarray,
    kinds: np.ndarray,
    adhesion: np.ndarray,
    side: float,
    ends: np.ndarray,
    others: np.ndarray,
    strengths: np.ndarray,
) -> int:
    """List, for each cell, the later cells within reach, with their pair's adhesion."""
    n_pairs = 0
    for i in range(len(positions)):
        for j in range(i + 1, len(positions)):
            dx, dy = positions[j, 0] - positions[i, 0], positions[j, 1] - positions[i, 1]
            dx, dy = dx - side * np.rint(dx * (1 / side)), dy - side * np.rint(dy * (1 / side))
            if dx * dx + dy * dy < (CONTACT + SKIN) ** 2 and adhesion[kinds[i], kinds[j]] != 0:
                others[n_pairs], strengths[n_pairs] = j, adhesion[kinds[i], kinds[j]]
                n_pairs += 1
        ends[i] = n_pairs
    return n_pairs


@kernel(fastmath={"contract"})
def _forces(dx: np.ndarray, dy: np.ndarray, strengths: np.ndarray, side: float, n: int) -> None:
    """Turn the first n separations into forces, in a loop without calls, which vectorises."""
    for pair in range(n):
        x = dx[pair] - side * np.rint(dx[pair] * (1 / side))
        y = dy[pair] - side * np.rint(dy[pair] * (1 / side))
        distance = np.sqrt(x * x + y * y)
        # exp(−r/14) by its series, exact to rounding within reach; exp(−2r) is its 28th power.
        t = distance * (-1 / 14)
        slow = 1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880)))
        slow = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * slow)))))
        seventh = (slow * slow * slow) * (slow * slow * slow) * slow
        fast = (seventh * seventh) * (seventh * seventh)
        pull = strengths[pair] * (slow * (1 / 14) - 0.5 * fast) / distance
        pull = pull if (distance > 0) & (distance < CONTACT) else 0.0
        dx[pair], dy[pair] = pull * x, pull * y


@kernel
def advance(
    positions: np.ndarray,
    kinds: np.ndarray,
    adhesion: np.ndarray,
    side: float,
    polarity: np.ndarray,
    next_polarity: np.ndarray,
    turns_at: np.ndarray,
    n_steps: int,
) -> None:
    """Take Euler steps in place. Each cell takes its next polarity at step ``turns_at``."""
    n = len(positions)
    most = n * (n - 1) // 2
    ends, others, strengths = np.empty(n, np.uint64), np.empty(most, np.uint32), np.empty(most)
    dx, dy = np.empty(most), np.empty(most)
    velocity, moved = np.empty((n, 2)), np.empty((n, 2))
    n_pairs, stale = 0, True
    for step in range(n_steps):
        if stale:
            n_pairs = _list_pairs(positions, kinds, adhesion, side, ends, others, strengths)
        first = np.uint64(0)
        for i in range(n):
            for axis in range(2):
                if turns_at[i] == step:
                    polarity[i, axis] = next_polarity[i, axis]
                if stale:
                    moved[i, axis] = 0.0
                velocity[i, axis] = polarity[i, axis]
            x, y = positions[i, 0], positions[i, 1]
            for pair in range(first, ends[i]):
                dx[pair], dy[pair] = positions[others[pair], 0] - x, positions[others[pair], 1] - y
            first = ends[i]
        _forces(dx, dy, strengths, side, n_pairs)
        first, stale = np.uint64(0), False
        for i in range(n):
            x, y = velocity[i, 0], velocity[i, 1]
            for pair in range(first, ends[i]):
                x, y = x + dx[pair], y + dy[pair]
                velocity[others[pair], 0] -= dx[pair]
                velocity[others[pair], 1] -= dy[pair]
            first = ends[i]
            positions[i, 0] += TIME_STEP * x
            positions[i, 1] += TIME_STEP * y
            moved[i, 0] += TIME_STEP * x
            moved[i, 1] += TIME_STEP * y
            stale |= moved[i, 0] ** 2 + moved[i, 1] ** 2 > (SKIN / 2) ** 2
