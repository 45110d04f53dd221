"""Activity's CuPy path equals the CPU's."""

import numpy as np
import pytest
from anndata import AnnData, read_h5ad
from scipy import sparse

from assaykit import activity
from assaykit.activity.simulate import signatures


@pytest.mark.parametrize("n_rand", [None, 0, 20])
@pytest.mark.parametrize(
    ("form", "samples", "sparse_mode"),
    [
        (np.asarray, 3, None),
        (np.float32, 40, None),
        (sparse.csc_matrix, 40, None),
        (sparse.csc_matrix, 40, True),
    ],
)
def test_ridge(any_gpu, n_rand, form, samples, sparse_mode):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(80, 12)), rng.poisson(0.5, (80, samples)).astype(float)
    Y[:, 0] = Y[:, 1:].mean(axis=1) + 0.01 * (np.arange(80) == 0)
    options = {"n_rand": n_rand, "sparse_mode": sparse_mode, "row_center": True, "lambda_": 10}
    expected, found = (
        activity.ridge_batch(X, form(Y), backend=name, batch_size=25, **options)
        for name in ("numpy", "cupy")
    )
    for name in ("beta", "se", "zscore", "pvalue"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-8)


def test_far_tails_keep_their_digits(any_gpu):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (3000, 40))
    Y = X * np.linspace(0, 1, 40) + rng.standard_t(3, X.shape)
    expected, found = (activity.ridge(X, Y, backend=name) for name in ("numpy", "cupy"))
    np.testing.assert_allclose(found.pvalue, expected.pvalue, rtol=1e-6)
    assert (found.heavy_tailed == expected.heavy_tailed).all()


def test_grouped_signatures_streamed_to_a_file(any_gpu, tmp_path):
    signature = signatures()
    signature["twin"] = signature.iloc[:, 0] * 1.01
    counts = np.random.default_rng(0).poisson(1.0, (90, len(signature)))
    cells = AnnData(sparse.csr_matrix(counts), var=signature[[]])
    options = {"signature": signature, "group": True, "batch_size": 32}
    expected = activity.cells(cells, backend="numpy", **options)
    path = activity.cells(cells, backend="cupy", output_path=tmp_path / "z.h5ad", **options)
    found = read_h5ad(path)
    np.testing.assert_allclose(found.X, expected.X, atol=1e-8)
    np.testing.assert_allclose(found.layers["padj"], expected.layers["padj"], atol=1e-8)
