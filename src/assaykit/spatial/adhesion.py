"""The adhesion model: two types of motile cells that sort themselves in a periodic box."""

from dataclasses import dataclass

import numpy as np

from assaykit.errors import UsageError
from assaykit.spatial.adhesion_kernels import advance, place_apart

N_CELLS = 200
MAX_CELLS = 2_000
MAX_ADHESION = 5.0
STEPS = 5_000_000
TYPE_1_SHARE = 0.4
SPEED = 0.005
TURN_EVERY, FIRST_TURN_SPREAD = 2_500, 2_000
DIVIDE_EVERY, FIRST_DIVISION_SPREAD = 80_000, 64_000
CROWDED, CROWDING_RADIUS = 4, 1.5
DAUGHTER_OFFSET = 0.2


@dataclass(frozen=True)
class Run:
    """One simulation: the adhesions (J11, J12, J22), its length, and its random stream."""

    adhesion: tuple[float, float, float]
    steps: int = STEPS
    n_cells: int = N_CELLS
    division: bool = False
    seed: int = 0
    replicate: int = 1

    def __post_init__(self) -> None:
        if len(self.adhesion) != 3 or not all(0 <= j <= MAX_ADHESION for j in self.adhesion):
            raise UsageError(
                f"Adhesion must be three numbers (J11, J12, J22) from 0 to {MAX_ADHESION:g}, not "
                f"{list(self.adhesion)}. Cells sort between 0.01 and 0.25."
            )
        if not 2 <= self.n_cells <= MAX_CELLS:
            raise UsageError(f"The number of cells must be 2 to {MAX_CELLS:,}, not {self.n_cells}.")
        if self.steps < 0:
            raise UsageError(f"The number of steps cannot be negative, as {self.steps} is.")


def box_side(n_cells: int) -> float:
    """The side of the box: 20 for 200 cells, and otherwise what keeps them as tightly placed."""
    return round(17.8 * np.sqrt(n_cells / N_CELLS) + 2.2, 6)


def initial_positions(n_cells: int, rng: np.random.Generator) -> np.ndarray:
    """Place cells uniformly, clear of the border, rejecting any within 1 of another."""
    reach = box_side(n_cells) / 2 - 1.6
    positions = np.empty((n_cells, 2))
    # The density is near jamming, so an attempt can run out of room and must start again.
    while place_apart(rng.uniform(-reach, reach, (500 * n_cells, 2)), positions, 0) < n_cells:
        pass
    return positions


def _polarities(n: int, rng: np.random.Generator) -> np.ndarray:
    angles = rng.uniform(0, 2 * np.pi, n)
    return SPEED * np.column_stack([np.cos(angles), np.sin(angles)])


def _wrapped(positions: np.ndarray, side: float) -> np.ndarray:
    return positions - side * np.rint(positions / side)


def evolve(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return the final positions, in a box centred on the origin, and each cell's type (1 or 2)."""
    rng = np.random.default_rng([run.seed, run.replicate, *(round(j * 1e9) for j in run.adhesion)])
    n, side = run.n_cells, box_side(run.n_cells)
    j11, j12, j22 = run.adhesion
    adhesion = np.array([[j11, j12], [j12, j22]], dtype=np.float64)
    kinds = (rng.random(n) >= TYPE_1_SHARE).astype(np.int64)
    positions, polarity = initial_positions(n, rng), _polarities(n, rng)
    turns = TURN_EVERY - rng.integers(FIRST_TURN_SPREAD + 1, size=n)
    divisions = DIVIDE_EVERY - rng.integers(FIRST_DIVISION_SPREAD + 1, size=n)
    now = 0
    while now < run.steps:
        # No cell turns twice in one stretch, and none divides inside it.
        until = min(now + TURN_EVERY, run.steps, divisions.min() if run.division else run.steps)
        upcoming = _polarities(len(kinds), rng)
        advance(positions, kinds, adhesion, side, polarity, upcoming, turns - now, until - now)
        positions, now = _wrapped(positions, side), until
        turns[turns < now] += TURN_EVERY
        for mother in np.flatnonzero(divisions == now) if run.division else ():
            divisions[mother] += DIVIDE_EVERY
            distances = np.hypot(*_wrapped(positions - positions[mother], side).T)
            if (distances <= CROWDING_RADIUS).sum() - 1 < CROWDED:
                daughter = positions[mother] + rng.uniform(-DAUGHTER_OFFSET, DAUGHTER_OFFSET, 2)
                positions = np.vstack([positions, _wrapped(daughter, side)])
                polarity = np.vstack([polarity, -polarity[mother]])
                kinds = np.append(kinds, kinds[mother])
                turns = np.append(turns, now + TURN_EVERY)
                divisions = np.append(divisions, now + DIVIDE_EVERY)
    return positions, kinds + 1
