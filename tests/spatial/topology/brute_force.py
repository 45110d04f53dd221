"""Slow, readable twins: every simplex, and textbook reductions on columns held as integers."""

from itertools import combinations

import numpy as np


def distances(points, box=None):
    steps = np.abs(points[:, None] - points[None])
    if box is not None:
        steps = np.minimum(steps % box, box - steps % box)
    return np.sqrt((steps**2).sum(axis=-1))


def diameter(between, simplex):
    return max((between[i, j] for i, j in combinations(simplex, 2)), default=0.0)


def enclosing_radius(between, simplex):
    """The radius at which discs around up to three points first meet."""
    if len(simplex) < 3:
        return diameter(between, simplex) / 2
    a, b, c = sorted(between[i, j] for i, j in combinations(simplex, 2))
    if a == 0 or a * a <= (c - b) * (c + b):
        return c / 2
    cosine = (a * a - (c - b) * (c + b)) / (2 * a * b)
    return c / 2 / np.sqrt(1 - cosine**2)


def filtration(points, *, value=diameter, top=2, box=None):
    """Simplices in order, their values, and their boundaries as lists of positions."""
    between = distances(points, box)
    ordered = sorted(
        (value(between, simplex), size, simplex)
        for size in range(1, top + 2)
        for simplex in combinations(range(len(points)), size)
    )
    simplices = [simplex for _, _, simplex in ordered]
    position = {simplex: number for number, simplex in enumerate(simplices)}
    boundaries = [
        [position[face] for face in combinations(simplex, len(simplex) - 1) if face]
        for simplex in simplices
    ]
    return simplices, [value for value, _, _ in ordered], boundaries


def reduce(columns, rows):
    """Reduce {cell: rows} with this order of rows. Return {pivot: cell}, and each cell's chain."""
    bit = {row: 1 << number for number, row in enumerate(rows)}
    by_pivot, pairs, chains = {}, {}, {}
    for cell, entries in columns.items():
        column, chain = sum(bit[row] for row in entries if row in bit), {cell}
        while column and column.bit_length() in by_pivot:
            other, other_cell = by_pivot[column.bit_length()]
            column, chain = column ^ other, chain ^ chains[other_cell]
        chains[cell] = chain
        if column:
            by_pivot[column.bit_length()] = column, cell
            pairs[rows[column.bit_length() - 1]] = cell
    return pairs, chains


def sixpack_pairs(simplices, boundaries, size_of_a):
    """{birth cell: death cell or None} by name (Cohen-Steiner, Edelsbrunner, Harer, Morozov)."""
    cells = list(range(len(simplices)))
    inside = [cell for cell in cells if max(simplices[cell]) < size_of_a]
    outside = [cell for cell in cells if max(simplices[cell]) >= size_of_a]

    def ordinary(chosen):
        pairs, chains = reduce({cell: boundaries[cell] for cell in chosen}, chosen)
        deaths = set(pairs.values())
        return {cell: pairs.get(cell) for cell in chosen if cell not in deaths}, chains

    domain, domain_chains = ordinary(inside)
    codomain, _ = ordinary(cells)
    pairs, chains = reduce(dict(enumerate(boundaries)), inside + outside)
    kernel, _ = reduce({cell: chains[cell] for cell in codomain}, inside + outside)
    with_cycles = {
        cell: domain_chains[cell] if cell in domain else boundaries[cell] for cell in cells
    }
    cokernel, _ = reduce(with_cycles, cells)
    kernel_births = [cell for row, cell in pairs.items() if row in domain and cell not in inside]
    return {
        "domain": domain,
        "codomain": codomain,
        "image": {cell: pairs.get(cell) for cell in domain},
        "kernel": {cell: kernel.get(cell) for cell in kernel_births},
        "cokernel": {cell: cokernel.get(cell) for cell in codomain},
        "relative": ordinary(outside)[0],
    }


def _diagrams(pairs, simplices, values, degrees, shift=0):
    bars = [[] for _ in range(degrees)]
    for birth, death in pairs.items():
        degree = len(simplices[birth]) - 1 - shift
        if degree < degrees:
            bars[degree].append((values[birth], np.inf if death is None else values[death]))
    return [np.reshape(rows, (-1, 2)) for rows in bars]


def rips(points, max_dim=1, box=None):
    simplices, values, boundaries = filtration(points, top=max_dim + 1, box=box)
    cells = list(range(len(simplices)))
    pairs, _ = reduce(dict(enumerate(boundaries)), cells)
    deaths = set(pairs.values())
    bars = {cell: pairs.get(cell) for cell in cells if cell not in deaths}
    return _diagrams(bars, simplices, values, max_dim + 1)


def sixpack(a, b, kind):
    value = diameter if kind == "rips" else enclosing_radius
    simplices, values, boundaries = filtration(np.concatenate((a, b)), value=value)
    return {
        name: _diagrams(pairs, simplices, values, 2, shift=name == "kernel")
        for name, pairs in sixpack_pairs(simplices, boundaries, len(a)).items()
    }


def mixup(a, b):
    simplices, values, boundaries = filtration(np.concatenate((a, b)))
    pairs = sixpack_pairs(simplices, boundaries, len(a))
    bars = [[], []]
    for birth, death in pairs["domain"].items():
        if death is not None:
            triple = values[birth], values[pairs["image"][birth]], values[death]
            bars[len(simplices[birth]) - 1].append(triple)
    return [np.reshape(rows, (-1, 3)) for rows in bars]
