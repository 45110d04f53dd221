"""Three ways to pair births with deaths: union-find, a changing spanning tree, and reduction."""

import heapq

import numpy as np

from assaykit.compute.kernel import kernel

# Multiplying by 2**32 over the golden ratio permutes 32-bit numbers and scatters their order.
SCRAMBLE = 2_654_435_769
LOW_BITS = 2**32 - 1


@kernel
def elder_merges(ends: np.ndarray, seniority: np.ndarray) -> np.ndarray:
    """Join nodes edge by edge. A component is named after its most senior node.

    Returns, by edge, the component that ends and the one that goes on, or -1 twice for a cycle.
    """
    parent = np.empty(len(seniority), np.int32)
    for node in range(len(parent)):
        parent[node] = node
    merges = np.empty((len(ends), 2), np.int32)
    for edge in range(len(ends)):
        a, b = ends[edge, 0], ends[edge, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a == b:
            merges[edge, 0] = merges[edge, 1] = -1
            continue
        if seniority[a] > seniority[b]:
            a, b = b, a
        parent[a] = b
        merges[edge, 0], merges[edge, 1] = a, b
    return merges


@kernel
def displaced_weights(ends: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Add edges to a minimum spanning forest; return the weight that each pushes out, or inf.

    The forest is held as links to nodes of higher priority, which keep the heaviest weight
    between any two nodes. Priorities scrambled from the node numbers keep it shallow.
    """
    parent = np.empty(size, np.int32)
    link = np.empty(size)
    for node in range(size):
        parent[node], link[node] = node, np.inf
    displaced = np.empty(len(ends))
    for edge in range(len(ends)):
        a, b, weight = ends[edge, 0], ends[edge, 1], weights[edge]
        while weight < np.inf:
            for _ in range(2):
                while link[a] <= weight:
                    if link[parent[a]] <= link[a]:
                        parent[a] = parent[parent[a]]
                    else:
                        a = parent[a]
                a, b = b, a
            if a == b:
                break
            if (a * SCRAMBLE) & LOW_BITS > (b * SCRAMBLE) & LOW_BITS:
                a, b = b, a
            parent[a], link[a], a, weight = b, weight, parent[a], link[a]
        displaced[edge] = weight
    return displaced


@kernel
def reduce_columns(
    starts: np.ndarray, rows: np.ndarray, order: np.ndarray, row_count: int
) -> np.ndarray:
    """Reduce sparse columns mod 2, in the given order; return each row's pivot column, or -1.

    Column ``i`` is ``rows[starts[i]:starts[i + 1]]``, where a repeated row cancels and a negative
    one is ignored. The pivot is the row with the smallest number.
    """
    column_of = np.empty(row_count, np.int64)
    for row in range(row_count):
        column_of[row] = -1
    odd = np.zeros(row_count, np.int32)
    # The reduced columns without their pivots, end to end, and where each pivot's lies.
    reduced = [np.int32(0)][:0]
    begin, end = np.zeros(row_count, np.int64), np.zeros(row_count, np.int64)
    heap = [np.int32(0)][:0]
    for column in order:
        for entry in range(starts[column], starts[column + 1]):
            if rows[entry] >= 0:
                odd[rows[entry]] ^= 1
                heapq.heappush(heap, rows[entry])
        while heap:
            pivot = heapq.heappop(heap)
            if not odd[pivot]:
                continue
            odd[pivot] = 0
            if column_of[pivot] < 0:
                column_of[pivot], begin[pivot] = column, len(reduced)
                while heap:
                    left = heap.pop()
                    if odd[left]:
                        odd[left] = 0
                        reduced.append(left)
                end[pivot] = len(reduced)
                break
            for entry in range(begin[pivot], end[pivot]):
                odd[reduced[entry]] ^= 1
                if odd[reduced[entry]]:
                    heapq.heappush(heap, reduced[entry])
    return column_of
