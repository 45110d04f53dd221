"""How two sets of cells are arranged: exact topology, order parameters and their comparison."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.spatial.cells import read_cells as read_cells
    from assaykit.spatial.classification import classify as classify
    from assaykit.spatial.cohort import Cohort as Cohort
    from assaykit.spatial.cohort import describe as describe
    from assaykit.spatial.cohort import features as features
    from assaykit.spatial.diagrams import diagram_statistics as diagram_statistics
    from assaykit.spatial.differences import compare_features as compare_features
    from assaykit.spatial.images import PersistenceImage as PersistenceImage
    from assaykit.spatial.order import OrderParameters as OrderParameters
    from assaykit.spatial.order import order_parameters as order_parameters
    from assaykit.spatial.scalars import pattern_scalars as pattern_scalars
    from assaykit.spatial.sweeps import run_simulate as run_simulate
    from assaykit.spatial.topology import mixup as mixup
    from assaykit.spatial.topology import mixup_against_shuffles as mixup_against_shuffles
    from assaykit.spatial.topology import mixup_totals as mixup_totals
    from assaykit.spatial.topology import rips as rips
    from assaykit.spatial.topology import sixpack as sixpack
    from assaykit.spatial.workflow import run_classify as run_classify
    from assaykit.spatial.workflow import run_features as run_features

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "cells": ["read_cells"],
        "classification": ["classify"],
        "cohort": ["Cohort", "describe", "features"],
        "diagrams": ["diagram_statistics"],
        "differences": ["compare_features"],
        "images": ["PersistenceImage"],
        "order": ["OrderParameters", "order_parameters"],
        "scalars": ["pattern_scalars"],
        "sweeps": ["run_simulate"],
        "topology": ["mixup", "mixup_against_shuffles", "mixup_totals", "rips", "sixpack"],
        "workflow": ["run_classify", "run_features"],
    },
)
