import anndata

from assaykit.io.writer import storable


def write_h5ad(adata, path):
    """anndata 0.12 cannot write the text columns and indexes of pandas 3."""
    anndata.AnnData(adata.X, storable(adata.obs), storable(adata.var)).write_h5ad(path)
