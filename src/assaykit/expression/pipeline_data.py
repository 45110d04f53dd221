"""The AnnData that ``ComBat.transform`` hands to the next step of a pipeline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from anndata import AnnData


class PipelineData(AnnData):
    """An AnnData that scikit-learn, which cannot read a plain one, reads as its ``X``."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.X, dtype, copy=copy or None)

    def __iter__(self) -> Iterator[Any]:
        """pandas looks for this before it converts, as under ``set_output``."""
        return iter(self.X)

    def write_zarr(self, *arguments: Any, **options: Any) -> None:
        """anndata chooses its Zarr writer by the exact class."""
        AnnData(self).write_zarr(*arguments, **options)
