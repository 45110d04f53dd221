"""Design matrices from tables of covariates, with errors that name the columns at fault."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from assaykit.errors import InputError, listing, suggestion

# A column of unit length with less than this left, after what explains it, adds nothing.
RANK_TOLERANCE = 1e-6


def as_text(values: pd.Series) -> pd.Series:
    """Labels as text, so that 2, 2.0 and "2" are one level. Blanks become missing."""

    def spelled(level: object) -> str | None:
        whole = isinstance(level, float | np.floating) and float(level).is_integer()
        return (f"{level:.0f}" if whole else str(level).strip()) or None

    codes, levels = pd.factorize(values)
    # The code of a missing value is -1, which picks the last entry.
    text = np.array([*map(spelled, levels), None], dtype=object)[codes]
    return pd.Series(text, index=values.index, name=values.name, dtype=object)


def require_filled(values: pd.Series, what: str) -> None:
    """Refuse missing entries, naming their samples."""
    blank = values.index[values.isna()]
    if len(blank):
        raise InputError(
            f"{what} is blank for {len(blank):,} of {len(values):,} samples: {listing(blank)}. "
            "Fill it in, or leave those samples out."
        )


@dataclass(frozen=True)
class Encoding:
    """How covariates become numbers: each column's levels, or None if it is continuous.

    A categorical column gets one 0/1 column for each level but the first. There is no intercept.

    >>> sheet = pd.DataFrame({"age": [50, 61], "sex": ["F", "M"]})
    >>> list(Encoding.fit(sheet).transform(sheet))
    ['age', 'sex=M']
    """

    levels: dict[str, list[str] | None]

    @classmethod
    def fit(cls, frame: pd.DataFrame, *, categorical: Collection[str] = ()) -> "Encoding":
        """Numbers are continuous unless named in ``categorical``; all else is categorical."""
        levels: dict[str, list[str] | None] = {}
        for name, column in frame.items():
            continuous = column.dtype.kind in "iuf" and name not in categorical
            levels[str(name)] = None if continuous else sorted(set(as_text(column).dropna()))
        return cls(levels)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The float64 design matrix, with the rows of ``frame``."""
        frame = frame.rename(columns=str)
        design: dict[str, Any] = {}
        for name, levels in self.levels.items():
            if name not in frame:
                raise InputError(f"The covariate {name!r} is missing; {suggestion(name, frame)}")
            text = as_text(frame[name])
            require_filled(text, f"The covariate {name!r}")
            if levels is None:
                design[name] = pd.to_numeric(frame[name], errors="coerce").to_numpy(np.float64)
                odd, expected = text[~np.isfinite(design[name])], "a finite number"
            else:
                design |= {f"{name}={level}": text.to_numpy() == level for level in levels[1:]}
                odd, expected = text[~text.isin(levels)], f"one of {listing(levels)}"
            if len(odd):
                raise InputError(
                    f"The covariate {name!r} is {odd.iloc[0]!r} for sample {str(odd.index[0])!r}; "
                    f"it must be {expected}."
                )
        return pd.DataFrame(design, index=frame.index, dtype=np.float64)

    def to_json(self) -> dict[str, Any]:
        return {"columns": list(self.levels), "levels": list(self.levels.values())}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Encoding":
        return cls(dict(zip(saved["columns"], saved["levels"], strict=True)))


def check_rank(
    design: pd.DataFrame, *, groups: ArrayLike | None = None, groups_name: str = "batch"
) -> None:
    """Refuse a design whose effects cannot be told apart, beside an intercept for each group.

    >>> check_rank(pd.DataFrame({"dose": [1.0, 1.0, 2.0, 2.0]}), groups=list("aabb"))
    Traceback (most recent call last):
    ...
    assaykit.errors.InputError: 'dose' is confounded with batch, ...
    """
    constant = design.columns[design.nunique() < 2]
    if len(constant):
        raise InputError(f"{listing(constant)} has one value for all samples; leave it out.")
    centred = design - design.mean()
    scaled = centred / np.sqrt((centred**2).sum())
    if names := _dependent_columns(scaled):
        raise InputError(
            f"The covariates {listing(names, 8)} are confounded: one follows from the others, so "
            "their effects cannot be told apart. Leave one of them out."
        )
    if groups is not None:
        within = scaled - scaled.groupby(np.asarray(groups)).transform("mean")
        if names := _dependent_columns(within):
            raise InputError(
                f"{listing(names, 8)} {'is' if len(names) == 1 else 'together are'} confounded "
                f"with {groups_name}, so their effects cannot be told apart. Leave the covariate "
                "out, or analyse each of its groups on its own."
            )


def _dependent_columns(design: pd.DataFrame) -> list[str]:
    """The columns that take part in a combination which is zero in every row."""
    values = design.to_numpy()
    squares, directions = np.linalg.eigh(values.T @ values)
    null = directions[:, squares < RANK_TOLERANCE**2]
    return list(design.columns[np.linalg.norm(null, axis=1) > 1e-4])
