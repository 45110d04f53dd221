"""Compiled loops of the Monte Carlo test: the peers' shuffle, and null values of sparse samples."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from assaykit.compute.kernel import kernel

# A strip of 8 signatures is one cache line a gene, and 8 rounds keep as many vector sums going.
STRIP = 8
ROUNDS_AT_ONCE = 8
# Reading those lines is the cost. Cells share the genes they have in common, if registers allow.
CELLS_AT_ONCE = 3 if binding.get_host_cpu_features().get("avx512f") else 1
SRAND_MAX = 2**31 - 1


@kernel
def fill_srand(state: np.ndarray, draws: np.ndarray) -> None:
    """Draw from glibc's additive generator; ``state`` holds its last 31 words and is advanced."""
    words = np.empty(31 + len(draws), np.uint32)
    for i in range(31):
        words[i] = state[i]
    for i in range(len(draws)):
        words[i + 31] = words[i] + words[i + 28]
        draws[i] = words[i + 31] >> 1
    for i in range(31):
        state[i] = words[len(draws) + i]


@kernel
def shuffle_rounds(
    order: np.ndarray, draws: np.ndarray, divisors: np.ndarray, rounds: np.ndarray
) -> None:
    """Shuffle ``order`` again for each row of ``rounds``, and store it there."""
    swaps = len(order) - 1
    for b in range(len(rounds)):
        for i in range(swaps):
            j = i + np.int64(np.uint32(draws[b * swaps + i] // divisors[i]))
            order[i], order[j] = order[j], order[i]
            rounds[b, i] = order[i]
        rounds[b, swaps] = order[swaps]


@intrinsic
def _tally_bundle(
    context: Any, strip: Any, places: Any, offsets: Any, genes: Any, values: Any, tally: Any
) -> Any:
    """Tally null[c, b] = Σₖ values[k, c] · strip[places[genes[k], b]] − offsets[b].

    The sums stay in vector registers; Numba's own loops keep them in memory, several times slower.
    """

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip, places, offsets, genes, values, tally = (
            target.make_array(kind)(target, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )
        index, vector = ir.IntType(64), ir.VectorType(ir.DoubleType(), STRIP)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), STRIP), [0] * STRIP)
        cells, rounds, zero = range(CELLS_AT_ONCE), range(ROUNDS_AT_ONCE), vector([0.0] * STRIP)

        def element(array: Any, number: Any, width: int = 1, column: int = 0) -> Any:
            position = builder.add(builder.mul(number, index(width)), index(column))
            return builder.load(builder.gep(array.data, [position]))

        def row(array: Any, number: Any) -> Any:
            start = builder.gep(array.data, [builder.mul(number, index(STRIP))])
            return builder.bitcast(start, vector.as_pointer())

        def load(pointer: Any) -> Any:
            return builder.load(pointer, align=8)

        def add_to(pointer: Any, term: Any) -> None:
            builder.store(builder.fadd(load(pointer), term, flags=["contract"]), pointer, align=8)

        sums = [[cgutils.alloca_once_value(builder, zero) for _ in rounds] for _ in cells]
        with cgutils.for_range(builder, genes.nitems) as loop:
            gene = builder.zext(element(genes, loop.index), index)
            scalars = (element(values, loop.index, CELLS_AT_ONCE, c) for c in cells)
            lanes = (builder.insert_element(zero, scalar, index(0)) for scalar in scalars)
            weights = [builder.shuffle_vector(lane, lane, first_lane) for lane in lanes]
            for b in rounds:
                place = builder.zext(element(places, gene, ROUNDS_AT_ONCE, b), index)
                line = load(row(strip, place))
                for c in cells:
                    add_to(sums[c][b], builder.fmul(weights[c], line, flags=["contract"]))
        rounds_left = builder.extract_value(offsets.shape, 0)
        for b in rounds:
            with builder.if_then(builder.icmp_signed(">", rounds_left, index(b)), likely=True):
                for c in cells:
                    total, squares, hits, low, high = (
                        row(tally, index(5 * c + k)) for k in range(5)
                    )
                    null = builder.fsub(load(sums[c][b]), load(row(offsets, index(b))))
                    below = builder.fcmp_ordered("<=", null, load(low))
                    beyond = builder.or_(below, builder.fcmp_ordered(">=", null, load(high)))
                    add_to(total, null)
                    add_to(squares, builder.fmul(null, null))
                    add_to(hits, builder.uitofp(beyond, vector))

    return types.void(strip, places, offsets, genes, values, tally), generate


@kernel
def tally_sparse(
    strip: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    genes: np.ndarray,
    values: np.ndarray,
    tally: np.ndarray,
) -> None:
    """Add up one strip's null values, their squares, and how many lie beyond the observed value.

    ``places[g, gene, b]`` is where round b of group g sends a gene, and ``offsets[round]`` is what
    the gene means add to that round. ``starts``, ``genes`` and ``values`` are a CSR matrix of
    bundles of cells. ``tally[bundle, cell]`` has the three sums, then the low and high bounds.
    """
    for group in range(len(places)):
        moved, own = places[group], offsets[group * ROUNDS_AT_ONCE :]
        for bundle in range(len(tally)):
            start, stop = starts[bundle], starts[bundle + 1]
            _tally_bundle(strip, moved, own, genes[start:stop], values[start:stop], tally[bundle])
