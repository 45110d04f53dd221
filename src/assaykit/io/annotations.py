"""Everything that is known about a matrix's samples, in one table."""

import pandas as pd

from assaykit.io.barcodes import parse_barcodes
from assaykit.io.columns import optional_column
from assaykit.io.matrix import Matrix, check_sample_names
from assaykit.io.sheets import match_samples


def sample_annotations(matrix: Matrix, sheet: pd.DataFrame | None) -> pd.DataFrame:
    """The sheet's columns, then those of ``obs`` and of TCGA barcodes that it lacks."""
    check_sample_names(matrix)
    names = matrix.obs.index
    table = matrix.obs[[]] if sheet is None else match_samples(sheet, names)
    barcodes = parse_barcodes(names).dropna(axis=1, how="all")
    for extra in (matrix.obs, barcodes):
        new = [name for name in extra.columns if optional_column(table, name) is None]
        table = pd.concat([table, extra[new].set_axis(table.index)], axis=1)
    table.attrs = dict(sheet.attrs) if sheet is not None else {"source": matrix.source}
    return table
