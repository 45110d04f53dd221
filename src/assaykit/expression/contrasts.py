"""Which samples a comparison takes as cases and controls, and how they pair up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from assaykit import notices
from assaykit.errors import InputError, UsageError, listing
from assaykit.io.columns import find_label
from assaykit.stats.design import as_text, require_filled
from assaykit.stats.moments import membership
from assaykit.validation.labels import class_order


@dataclass(frozen=True)
class Contrast:
    """The names and row numbers of the two groups."""

    case: str
    control: str
    case_rows: NDArray[np.intp]
    control_rows: NDArray[np.intp]


def choose_contrast(labels: pd.Series, contrast: Sequence[object] | None = None) -> Contrast:
    """Find (case, control) among the labels. Of exactly two classes, the control is guessed."""
    labels = as_text(labels)
    classes = sorted(labels.dropna().unique())
    if contrast is not None:
        if isinstance(contrast, str) or len(contrast) != 2:
            raise UsageError(f"The contrast must be two classes, case and control: {contrast!r}.")
        case, control = (find_label(classes, n, "class") for n in as_text(pd.Series(contrast)))
        if case == control:
            raise UsageError(f"The contrast compares {case!r} with itself. Name two classes.")
    elif len(classes) == 2:
        control, case = class_order(classes)
    else:
        remedy = "Name two with --contrast CASE CONTROL." if classes[1:] else "It needs two."
        raise InputError(f"The label has {len(classes)} classes ({listing(classes)}). {remedy}")
    notices.dropped("samples with a blank label", int(labels.isna().sum()))
    others = labels.notna() & ~labels.isin([case, control])
    notices.dropped("samples of other classes", int(others.sum()), listing(labels[others].unique()))
    rows = [np.flatnonzero(labels == name) for name in (case, control)]
    for name, members in zip((case, control), rows, strict=True):
        if len(members) < 2:
            raise InputError(f"The class {name!r} has one sample; a test needs two or more.")
    return Contrast(case, control, *rows)


def pair_up(contrast: Contrast, pairs: pd.Series) -> tuple[Contrast, list[sparse.csr_matrix]]:
    """Keep the samples whose pair has both classes, with each class's 0/1 pairs × samples."""
    pairs = as_text(pairs)
    sides = [pairs.iloc[rows] for rows in (contrast.case_rows, contrast.control_rows)]
    require_filled(pd.concat(sides), "The pair")
    complete = pd.Index(sorted(set(sides[0]) & set(sides[1])))
    if len(complete) < 2:
        raise InputError(
            f"A paired test needs two or more pairs with both {contrast.case!r} and "
            f"{contrast.control!r}, and there are {len(complete)}. Check the column of pairs."
        )
    rows, members = [], []
    for side, positions in zip(sides, (contrast.case_rows, contrast.control_rows), strict=True):
        codes = complete.get_indexer(side)
        rows.append(positions[codes >= 0])
        members.append(membership(codes[codes >= 0], len(complete)))
    used = sum(map(len, rows))
    notices.dropped("samples without a partner", sum(map(len, sides)) - used)
    if used > 2 * len(complete):
        notices.warn("Some pairs have several samples of one class; those are averaged.")
    return Contrast(contrast.case, contrast.control, *rows), members
