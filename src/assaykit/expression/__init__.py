"""Explore an expression matrix, remove batch effects, embed it, and score how classes separate."""

from typing import TYPE_CHECKING

from assaykit.exports import lazy_exports

if TYPE_CHECKING:
    from assaykit.expression.barcodes import parse_barcodes as parse_barcodes

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "barcodes": ["parse_barcodes"],
    },
)
