"""How well some columns of a sample sheet, taken together, predict an outcome."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from assaykit.stats.design import as_text

MAX_NUMBERED_LEVELS = 10
QUANTILES = 4
# Low, because every fold of a cross-validation gets its own chance of a false alarm.
ALPHA = 0.001


def predictability(columns: pd.DataFrame, outcome: pd.Series) -> float:
    """How well the columns together tell some class from the rest, from 0 to 1.

    Each class's indicator is regressed on the columns: categories as indicators, and quantities
    as themselves and their quartiles. With the adjusted R² and the class's share p, the class lies
    d = √(R² / ((1 − R²) p (1 − p))) standard deviations from the rest, and the result is the
    largest 2 AUC − 1 = erf(d / 2). A fit that chance explains (F-test, 0.001) counts as 0. An
    outcome that is a quantity is regressed as it is, with p = ½. Rows go by position.

    >>> marks = pd.DataFrame({"early": [1, 0, 0, 0] * 5, "late": [0, 1, 0, 0] * 5})
    >>> ill = pd.Series([True, True, False, False] * 5)
    >>> round(predictability(marks, ill), 2), predictability(marks[["late"]], ill)
    (1.0, 0.0)
    """
    known = outcome.notna().to_numpy()
    columns, outcome = columns[known], outcome[known]
    if outcome.nunique() < 2 or not columns.shape[1]:
        return 0.0
    if _is_quantity(outcome):
        targets, spread = outcome.to_numpy(np.float64)[:, None], np.array([0.25])
    else:
        targets = _indicators(outcome)
        spread = targets.var(axis=0)
    targets = targets - targets.mean(axis=0)
    design = np.hstack([_terms(column) for _, column in columns.items()])
    design -= design.mean(axis=0)
    effects, _, rank, _ = np.linalg.lstsq(design, targets, rcond=1e-8)
    df = len(design) - rank - 1
    if rank == 0 or df < 1:
        return 0.0
    left = np.square(targets - design @ effects).sum(axis=0) / np.square(targets).sum(axis=0)
    left = np.clip(left, 1e-15, 1)
    is_real = special.fdtrc(rank, df, (1 / left - 1) * df / rank) < ALPHA / len(left)
    left = np.minimum(left * (len(design) - 1) / df, 1)
    return float(np.max(is_real * special.erf(np.sqrt((1 / left - 1) / spread) / 2)))


def _is_quantity(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and column.nunique() > MAX_NUMBERED_LEVELS


def _indicators(column: pd.Series) -> NDArray[np.float64]:
    return pd.get_dummies(as_text(column)).to_numpy(np.float64)


def _terms(column: pd.Series) -> NDArray[np.float64]:
    if not _is_quantity(column):
        return _indicators(column)
    values = column.astype(np.float64)
    values = values.where(np.isfinite(values))
    quartiles = np.ceil(values.rank(pct=True) * QUANTILES)
    return np.column_stack(
        [(values - values.mean()).fillna(0) / values.std(), _indicators(quartiles)]
    )
