"""Secreted-protein activity from bulk, single-cell and spatial expression."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.activity.bulk_samples import bulk as bulk
    from assaykit.activity.report import figures as figures
    from assaykit.activity.ridge_api import RidgeResult as RidgeResult
    from assaykit.activity.ridge_api import ridge as ridge
    from assaykit.activity.ridge_api import ridge_batch as ridge_batch
    from assaykit.activity.signatures import load_signature as load_signature
    from assaykit.activity.single_cells import cells as cells
    from assaykit.activity.single_cells import spots as spots
    from assaykit.activity.workflow import run_bulk as run_bulk
    from assaykit.activity.workflow import run_cells as run_cells
    from assaykit.activity.workflow import run_spots as run_spots

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "bulk_samples": ["bulk"],
        "report": ["figures"],
        "ridge_api": ["RidgeResult", "ridge", "ridge_batch"],
        "signatures": ["load_signature"],
        "single_cells": ["cells", "spots"],
        "workflow": ["run_bulk", "run_cells", "run_spots"],
    },
)
