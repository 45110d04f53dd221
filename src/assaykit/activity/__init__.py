"""Secreted-protein activity from bulk, single-cell and spatial expression."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.activity.bulk_samples import bulk as bulk
    from assaykit.activity.downstream.cell_communication import (
        cell_communication as cell_communication,
    )
    from assaykit.activity.downstream.communication import communication as communication
    from assaykit.activity.downstream.comparison import compare as compare
    from assaykit.activity.downstream.patterns import patterns as patterns
    from assaykit.activity.downstream.spatial_communication import (
        spatial_communication as spatial_communication,
    )
    from assaykit.activity.downstream.survival import survival as survival
    from assaykit.activity.downstream.velocity import velocity as velocity
    from assaykit.activity.downstream.workflow import run_communication as run_communication
    from assaykit.activity.downstream.workflow import run_compare as run_compare
    from assaykit.activity.downstream.workflow import run_patterns as run_patterns
    from assaykit.activity.downstream.workflow import run_survival as run_survival
    from assaykit.activity.downstream.workflow import run_velocity as run_velocity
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
        "downstream.cell_communication": ["cell_communication"],
        "downstream.communication": ["communication"],
        "downstream.comparison": ["compare"],
        "downstream.patterns": ["patterns"],
        "downstream.spatial_communication": ["spatial_communication"],
        "downstream.survival": ["survival"],
        "downstream.velocity": ["velocity"],
        "downstream.workflow": [
            "run_communication",
            "run_compare",
            "run_patterns",
            "run_survival",
            "run_velocity",
        ],
        "report": ["figures"],
        "ridge_api": ["RidgeResult", "ridge", "ridge_batch"],
        "signatures": ["load_signature"],
        "single_cells": ["cells", "spots"],
        "workflow": ["run_bulk", "run_cells", "run_spots"],
    },
)
