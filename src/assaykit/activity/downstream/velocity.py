"""The direction in which a protein's signal runs, from expressing spots to responding ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from assaykit.activity.downstream.results import Result
from assaykit.activity.downstream.slides import Slide
from assaykit.activity.downstream.tissue import TissueOptions, neighbour_correlations, read_tissue
from assaykit.activity.inputs import as_list
from assaykit.errors import UsageError

PROTEINS_CHOSEN = 3
MAX_PROTEINS = 50
COLUMNS = ("sending", "sending_dx", "sending_dy", "receiving", "receiving_dx", "receiving_dy")


@dataclass(frozen=True, repr=False)
class Velocity(Result):
    """``table`` has two arrows for each protein and spot; ``tests`` is as in ``patterns``."""

    tests: pd.DataFrame
    geometry: dict[str, Any]
    files: ClassVar = {"table": "velocity.tsv", "tests": "proteins.tsv"}


def velocity(
    scores: Any,
    expression: Any = None,
    *,
    proteins: str | Sequence[str] | None = None,
    **options: Unpack[TissueOptions],
) -> Velocity:
    """Compute an arrow for what each spot sends, and one for what it receives.

    The edge from spot i to its neighbour j weighs W × expression of i × max(z, 0) of j. An arrow
    points along the weighted sum of its edges' unit directions, from sender to receiver, and its
    length is their total weight.

    Parameters
    ----------
    scores, expression, **options
        As in :func:`patterns`.
    proteins
        None takes the three whose activity best follows their neighbours' expression.

    Examples
    --------
    >>> from assaykit.activity.downstream import simulate
    >>> tissue = simulate.gradient()
    >>> arrows = velocity(tissue.scores, tissue.counts, proteins=tissue.planted).table
    >>> bool(arrows["sending_dx"].mean() > 10 * abs(arrows["sending_dy"].mean()))
    True
    """
    proteins = as_list(proteins)
    if len(proteins) > MAX_PROTEINS:
        raise UsageError(f"Name at most {MAX_PROTEINS} proteins, not {len(proteins)}.")
    tissue = read_tissue(scores, expression, options, proteins)
    tests = neighbour_correlations(tissue)
    if not proteins:
        tests = tests.sort_values("r", ascending=False, kind="stable").drop_duplicates("group")
        tests = tests.head(PROTEINS_CHOSEN)
    activity, logs = tissue.activity[tests.index].T, tissue.expression[tests.index].toarray().T
    arrows = np.empty((len(COLUMNS), *activity.shape))
    for slide in tissue.layout.slides:
        rows = slide.rows
        arrows[:, rows] = _arrows(slide, tissue.layout.radius, logs[rows], activity[rows])
    spots = tissue.layout.positions(tissue.obs.index).reset_index()
    tables = [
        spots.assign(protein=name, expression=logs[:, at], activity=activity[:, at]).assign(
            **dict(zip(COLUMNS, arrows[:, :, at], strict=True))
        )
        for at, name in enumerate(tests["protein"])
    ]
    table = pd.concat(tables, ignore_index=True)
    return Velocity(table, tests.reset_index(drop=True), tissue.layout.facts)


def _arrows(slide: Slide, radius: float, expression: np.ndarray, activity: np.ndarray) -> list:
    weights, edges = slide.weights(radius), slide.distances
    # Weighted unit vectors from each spot to its neighbours, along x and along y.
    outwards = [
        slide.graph(
            weights.data
            * (axis[edges.indices] - np.repeat(axis, np.diff(edges.indptr)))
            / edges.data
        )
        for axis in slide.points.T
    ]
    columns = []
    for own, others, sign in ((expression, activity, 1), (activity, expression, -1)):
        around, pull = (
            weights @ others.astype(float),
            np.array([part @ others for part in outwards]),
        )
        size = np.hypot(*pull)
        # Where the edges cancel, the direction that is left is only rounding.
        pull = np.divide(pull, size, out=np.zeros_like(pull), where=size > 1e-6 * around)
        columns += [own * around, *(sign * own * around * pull)]
    return columns
