"""Where work runs: compiled kernels, CPU or GPU, and blocks on threads or a Dask cluster."""
