"""How two sets of cells are arranged: exact topology, order parameters and their comparison."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.spatial.diagrams import diagram_statistics as diagram_statistics
    from assaykit.spatial.images import PersistenceImage as PersistenceImage
    from assaykit.spatial.order import OrderParameters as OrderParameters
    from assaykit.spatial.order import order_parameters as order_parameters
    from assaykit.spatial.scalars import pattern_scalars as pattern_scalars

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "diagrams": ["diagram_statistics"],
        "images": ["PersistenceImage"],
        "order": ["OrderParameters", "order_parameters"],
        "scalars": ["pattern_scalars"],
        "topology": ["mixup", "mixup_against_shuffles", "mixup_totals", "rips", "sixpack"],
    },
)
