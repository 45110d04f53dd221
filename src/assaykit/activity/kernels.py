"""Compiled loops of the Monte Carlo test: the peers' shuffle, and null values of sparse samples."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from assaykit.compute.kernel import kernel

# A strip of 8 signatures is one cache line a gene, and 8 rounds keep as many vector sums going.
STRIP = 8
ROUNDS_AT_ONCE = 8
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
def _sum_rows(context: Any, strip: Any, places: Any, genes: Any, values: Any, sums: Any) -> Any:
    """sums[b] = Σₖ values[k] · strip[places[genes[k], b]], with the sums in vector registers.

    Numba's own loops keep them in memory, which is several times slower.
    """

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip, places, genes, values, sums = (
            target.make_array(kind)(target, builder, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )
        index, vector = ir.IntType(64), ir.VectorType(ir.DoubleType(), STRIP)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), STRIP), [0] * STRIP)

        def element(array: Any, position: Any) -> Any:
            return builder.load(builder.gep(array.data, [position]))

        def row(array: Any, number: Any) -> Any:
            start = builder.gep(array.data, [builder.mul(number, index(STRIP))])
            return builder.bitcast(start, vector.as_pointer())

        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(ROUNDS_AT_ONCE)]
        with cgutils.for_range(builder, genes.nitems) as loop:
            value = builder.insert_element(vector(None), element(values, loop.index), index(0))
            value = builder.shuffle_vector(value, value, first_lane)
            gene = builder.zext(element(genes, loop.index), index)
            start = builder.mul(gene, index(ROUNDS_AT_ONCE))
            for b, total in enumerate(totals):
                place = builder.zext(element(places, builder.add(start, index(b))), index)
                term = builder.fmul(
                    value, builder.load(row(strip, place), align=8), flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for b, total in enumerate(totals):
            builder.store(builder.load(total), row(sums, index(b)), align=8)

    return types.void(strip, places, genes, values, sums), generate


@kernel
def tally_sparse(
    strip: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    indptr: np.ndarray,
    genes: np.ndarray,
    values: np.ndarray,
    centre: np.ndarray,
    reach: np.ndarray,
    tally: np.ndarray,
) -> None:
    """Add up one strip's null values, their squares, and how many reach the observed value.

    ``places[g, gene, b]`` is where round b of group g sends a gene, and ``offsets[round]`` is what
    the gene means add to that round.
    """
    sums = np.empty((ROUNDS_AT_ONCE, STRIP))
    for group in range(len(places)):
        first = group * ROUNDS_AT_ONCE
        for sample in range(len(indptr) - 1):
            start, stop = indptr[sample], indptr[sample + 1]
            _sum_rows(strip, places[group], genes[start:stop], values[start:stop], sums)
            for b in range(min(ROUNDS_AT_ONCE, len(offsets) - first)):
                for j in range(STRIP):
                    null = sums[b, j] - offsets[first + b, j]
                    tally[0, sample, j] += null
                    tally[1, sample, j] += null * null
                    tally[2, sample, j] += abs(null + centre[sample, j]) >= reach[sample, j]
