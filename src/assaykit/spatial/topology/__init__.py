"""Exact persistent homology of cell patterns: Rips diagrams, mixup barcodes and six-packs."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.spatial.topology.diagrams import rips as rips
    from assaykit.spatial.topology.general import GENERAL_ROUTE_LIMIT as GENERAL_ROUTE_LIMIT
    from assaykit.spatial.topology.inclusion import SIXPACK_NAMES as SIXPACK_NAMES
    from assaykit.spatial.topology.inclusion import sixpack as sixpack
    from assaykit.spatial.topology.mixing import MixupTotals as MixupTotals
    from assaykit.spatial.topology.mixing import mixup as mixup
    from assaykit.spatial.topology.mixing import mixup_totals as mixup_totals
    from assaykit.spatial.topology.shuffles import MixupTest as MixupTest
    from assaykit.spatial.topology.shuffles import mixup_against_shuffles as mixup_against_shuffles

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "diagrams": ["rips"],
        "general": ["GENERAL_ROUTE_LIMIT"],
        "inclusion": ["SIXPACK_NAMES", "sixpack"],
        "mixing": ["MixupTotals", "mixup", "mixup_totals"],
        "shuffles": ["MixupTest", "mixup_against_shuffles"],
    },
)
