"""The permutations that SecActPy and R SecAct draw, reproduced bit for bit on any platform."""

from collections.abc import Callable

import numpy as np

from assaykit.activity.kernels import SRAND_MAX, fill_srand, shuffle_rounds
from assaykit.compute.blocks import spans
from assaykit.errors import UsageError

MAX_ROUNDS_TIMES_GENES = 2**30

Generator = Callable[[int], np.ndarray]


def srand(seed: int) -> Generator:
    """glibc's ``srand`` and ``rand``.

    >>> srand(0)(2).tolist()
    [1804289383, 846930886]
    """
    words = [seed - 2**32 if seed >= 2**31 else seed or 1]
    for _ in range(30):
        words.append(16807 * words[-1] % SRAND_MAX)
    state = (np.array(words[3:] + words[:3]) % 2**32).astype(np.uint32)

    def draw(count: int) -> np.ndarray:
        draws = np.empty(count, np.uint32)
        fill_srand(state, draws)
        return draws

    draw(310)
    return draw


def mt19937(seed: int) -> Generator:
    """The GNU Scientific Library's Mersenne Twister, which replaces seed 0."""
    twister = np.random.RandomState(seed or 4357)
    return lambda count: twister.randint(0, 2**32, count, dtype=np.uint32)


def permutations(genes: int, rounds: int, *, seed: int, rng_method: str) -> np.ndarray:
    """Rounds × genes; each round shuffles the one before it.

    >>> permutations(10, 1, seed=0, rng_method="mt19937").tolist()
    [[9, 2, 4, 0, 5, 7, 3, 6, 1, 8]]
    """
    if rounds * genes > MAX_ROUNDS_TIMES_GENES:
        raise UsageError(
            f"With {genes:,} genes, n_rand can be at most {MAX_ROUNDS_TIMES_GENES // genes:,}. "
            "Leave it out to get the exact moments of all permutations."
        )
    draw, largest = (
        (srand(seed), SRAND_MAX) if rng_method == "srand" else (mt19937(seed), 2**32 - 1)
    )
    divisors = (largest // np.arange(genes, 1, -1) + 1).astype(np.uint32)
    order = np.arange(genes, dtype=np.uint16 if genes <= 2**16 else np.uint32)
    table = np.empty((rounds, genes), order.dtype)
    for part in spans(rounds, 2**17 // genes):
        shuffle_rounds(order, draw(len(table[part]) * (genes - 1)), divisors, table[part])
    return table
