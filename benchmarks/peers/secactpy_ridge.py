"""Time SecActPy's ridge with its defaults, on the matrices in a folder."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from secactpy import ridge, ridge_batch

folder, backend = Path(sys.argv[1]), sys.argv[2]
X = np.load(folder / "X.npy")
is_sparse = (folder / "Y.npz").exists()
Y = sparse.load_npz(folder / "Y.npz") if is_sparse else np.load(folder / "Y.npy")
if (
    backend == "cupy"
):  # Its kernels are compiled, and the libraries loaded, before the clock starts.
    (ridge_batch if is_sparse else ridge)(X, Y, n_rand=2, backend=backend)
start = time.perf_counter()
if is_sparse:
    result = ridge_batch(X, Y, row_center=True, backend=backend)
else:
    result = ridge(X, Y, backend=backend)
seconds = time.perf_counter() - start
np.save(folder / "zscore.npy", result["zscore"])
print(json.dumps({"seconds": seconds}))
