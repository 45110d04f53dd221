"""Find the coordinates of spots, wherever their platform keeps them."""

from dataclasses import replace

import numpy as np

from assaykit.errors import InputError, listing
from assaykit.io.columns import numbers, optional_column
from assaykit.io.matrix import Matrix

SPATIAL = "spatial"
COLUMN_PAIRS = (
    ("coordinate_x_um", "coordinate_y_um"),
    ("x_um", "y_um"),
    ("CenterX_global_px", "CenterY_global_px"),
    ("x_centroid", "y_centroid"),
    ("center_x", "center_y"),
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ("x", "y"),
)


def with_positions(matrix: Matrix) -> Matrix:
    """The matrix with its coordinates in ``obsm["spatial"]``."""
    for key in (SPATIAL, "X_spatial"):
        if key in matrix.obsm:
            return replace(matrix, obsm=matrix.obsm | {SPATIAL: np.asarray(matrix.obsm[key])})
    for pair in COLUMN_PAIRS:
        if all(optional_column(matrix.obs, name) for name in pair):
            points = np.column_stack([numbers(matrix.obs, name) for name in pair])
            obs = matrix.obs.assign(
                **{
                    str(optional_column(matrix.obs, n)): p
                    for n, p in zip(pair, points.T, strict=True)
                }
            )
            return replace(matrix, obs=obs, obsm=matrix.obsm | {SPATIAL: points})
    raise InputError(
        f"{matrix.source} has no coordinates: no obsm['spatial'], no Space Ranger spatial folder "
        f"beside it, and no columns such as {listing(COLUMN_PAIRS[-1])}. Without coordinates, use "
        "`activity cells`."
    )
