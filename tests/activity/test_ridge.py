import ctypes
import itertools
import platform

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from assaykit import AssaykitWarning, InputError
from assaykit.activity import ridge, ridge_batch
from assaykit.activity.moments import centre_rows, null_shape, shape_factors
from assaykit.activity.shuffles import permutations, srand
from assaykit.activity.tails import johnson_pvalue
from assaykit.compute.backend import CPU
from assaykit.compute.threads import use_threads

STATISTICS = ("beta", "se", "zscore", "pvalue")
FLAGS = [
    dict(zip(("row_center", "col_center", "col_scale"), flags, strict=True))
    for flags in itertools.product([False, True], repeat=3)
]


def problem(genes=120, signatures=11, samples=17, density=0.15, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(4, (genes, signatures)) + 0.3
    return X, rng.lognormal(size=(genes, samples)) * (rng.random((genes, samples)) < density)


def projection(X, lambda_):
    return np.linalg.solve(X.T @ X + lambda_ * np.eye(X.shape[1]), X.T)


def normalised(Y, row_center=False, col_center=True, col_scale=True):
    Y = Y - row_center * Y.mean(axis=1, keepdims=True)
    return (Y - col_center * Y.mean(axis=0)) / (Y.std(axis=0, ddof=1) if col_scale else 1)


def assert_same(first, second):
    for name in STATISTICS:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("genes", [5, 8])
@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_exact_moments_equal_full_enumeration(genes, flags):
    X, Y = problem(genes, 2, 3, density=1)
    T, y = projection(X, 2.0), normalised(Y, **flags)
    nulls = np.einsum("mg,bgs->bms", T, y[list(itertools.permutations(range(genes)))])
    result = ridge(X, Y, lambda_=2.0, **flags)
    np.testing.assert_allclose(result.beta, T @ y, atol=1e-13)
    np.testing.assert_allclose(result.se, nulls.std(axis=0), rtol=1e-11)
    np.testing.assert_allclose(
        result.zscore, (T @ y - nulls.mean(axis=0)) / nulls.std(axis=0), atol=1e-10
    )
    sides = (shape_factors(centre_rows(rows.copy(), CPU), genes, np) for rows in (y.T, T))
    skewness, kurtosis = null_shape(*sides, genes)
    np.testing.assert_allclose(skewness.T, stats.skew(nulls), atol=1e-10)
    np.testing.assert_allclose(kurtosis.T, stats.kurtosis(nulls), atol=1e-10)


def test_johnson_check_values():
    found = johnson_pvalue(*np.array([[3, 0, 1], [3, 0.5, 1], [4, 0.1, 0.05]]).T)
    np.testing.assert_allclose(found, [0.007556894, 0.007345317, 0.000111689], atol=1e-9)


@given(st.floats(-0.8, 0.8), st.floats(1.2, 30), st.floats(0, 6))
def test_johnson_recovers_scipys_law_from_its_moments(asymmetry, delta, z):
    law = stats.johnsonsu(asymmetry * delta, delta)
    mean, variance, skewness, kurtosis = law.stats("mvsk")
    reach = z * np.sqrt(variance)
    found = johnson_pvalue(np.array([z]), np.array([skewness]), np.array([kurtosis]))
    assert found[0] == pytest.approx(law.sf(mean + reach) + law.cdf(mean - reach), rel=1e-4)


@given(st.floats(-1e4, 1e4), st.floats(-100, 100), st.floats(-2, 1e4))
def test_pvalues_are_never_zero_or_missing(z, skewness, kurtosis):
    assert 0 < johnson_pvalue(np.array([z]), np.array([skewness]), np.array([kurtosis]))[0] <= 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="compares with glibc")
@pytest.mark.parametrize("seed", [0, 42, 2**31 + 5])
def test_srand_is_glibcs(seed):
    libc, draw = ctypes.CDLL(None), srand(seed)
    libc.srand(ctypes.c_uint(seed))
    assert [*draw(7), *draw(500)] == [libc.rand() for _ in range(507)]


def test_first_round_is_the_peers():
    assert permutations(10, 1, seed=0, rng_method="srand").tolist() == [
        [8, 4, 0, 2, 9, 5, 7, 1, 3, 6]
    ]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("samples", [3, 17])
@pytest.mark.parametrize("flags", FLAGS[::3], ids=str)
def test_monte_carlo_equals_a_plain_loop(form, samples, flags):
    X, Y = problem(samples=samples)
    T, y = projection(X, 50), normalised(Y, **flags)
    nulls = np.array([T @ y[order] for order in permutations(120, 37, seed=3, rng_method="srand")])
    expected = {
        "beta": T @ y,
        "se": nulls.std(axis=0),
        "zscore": (T @ y - nulls.mean(axis=0)) / nulls.std(axis=0),
        "pvalue": (1 + (np.abs(nulls) >= np.abs(T @ y)).sum(axis=0)) / 38,
    }
    assert_same(ridge(X, form(Y), lambda_=50, n_rand=37, seed=3, **flags), expected)


def test_t_test_follows_its_formula():
    X, Y = problem()
    y = normalised(Y)
    beta = projection(X, 50) @ y
    inverse = np.linalg.inv(X.T @ X + 50 * np.eye(11))
    se = np.sqrt(np.outer(inverse.diagonal(), ((y - X @ beta) ** 2).sum(axis=0)) / 109)
    expected = {
        "beta": beta,
        "se": se,
        "zscore": beta / se,
        "pvalue": 2 * stats.t.sf(np.abs(beta / se), 109),
    }
    assert_same(ridge(X, Y, lambda_=50, n_rand=0), expected)


@pytest.mark.parametrize("n_rand", [None, 0, 50])
@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_storage_batches_and_threads_never_change_the_answer(n_rand, flags):
    X, Y = problem(signatures=70, samples=9)
    # A single non-zero ties with the observed value; a large offset cancels in raw sums.
    Y[:, 0], Y[:, 1] = np.arange(120) == 7, Y[:, 1] + 1e4
    options = {"lambda_": 50, "n_rand": n_rand, **flags}
    expected = ridge(X, Y, **options)
    for form, mode in itertools.product(
        (sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix), (None, True, False)
    ):
        assert_same(ridge(X, form(Y), sparse_mode=mode, **options), expected)
    with use_threads(3):
        assert_same(ridge_batch(X, sparse.csc_matrix(Y), batch_size=2, **options), expected)
        assert_same(ridge_batch(X, np.asfortranarray(Y), batch_size=4, **options), expected)


def test_inputs_are_left_alone():
    X, Y = problem()
    repeated = sparse.csc_matrix(([1.0, 2.0, 5.0], [3, 3, 1], [0, 3]), shape=(120, 1))
    before = X.copy(), Y.copy()
    ridge(X, Y, row_center=True)
    assert_same(ridge(X, repeated), ridge(X, repeated.toarray()))
    assert (before[0] == X).all() and (before[1] == Y).all() and repeated.nnz == 3


@pytest.mark.parametrize("n_rand", [None, 0, 20])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_constant_samples_score_nothing(n_rand, form):
    X, Y = problem(samples=3)
    Y[:, 0], Y[:, 1] = 0, 0.1
    with pytest.warns(AssaykitWarning) as warned:
        result = ridge(X, form(Y), n_rand=n_rand)
    assert "same value for every gene" in str(warned[0].message)
    assert not result.beta[:, :2].any() and not result.zscore[:, :2].any()
    assert (result.pvalue[:, :2] == 1).all() and result.zscore[:, 2].all()


def test_heavy_tails_are_marked():
    X, Y = problem(samples=2, density=1)
    X[0, 0], Y[5, 0] = 500, 500
    with pytest.warns(AssaykitWarning, match="heavy-tailed"):
        result = ridge(X, Y)
    assert result.heavy_tailed[0, 0] and not result.heavy_tailed.all()


def test_tables_are_joined_by_gene():
    X, Y = (pd.DataFrame(side).add_prefix("n").add_prefix("g", axis=0) for side in problem())
    result = ridge(X, Y.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(result.zscore, ridge(X, Y).zscore)
    np.testing.assert_allclose(result["padj"], stats.false_discovery_control(result.pvalue))


@pytest.mark.parametrize(
    ("name", "read"), [("z.h5ad", anndata.read_h5ad), ("z.zarr", anndata.read_zarr)]
)
def test_streamed_output_opens_in_anndata(tmp_path, name, read):
    X, Y = problem()
    calls, names = [], [f"s{n}" for n in range(17)]
    options = {
        "batch_size": 5,
        "sample_names": names,
        "progress_callback": lambda *call: calls.append(call),
    }
    stored = read(ridge_batch(X, sparse.csr_matrix(Y), output_path=tmp_path / name, **options))
    assert_same(
        {"zscore": stored.X.T} | {key: layer.T for key, layer in stored.layers.items()}, ridge(X, Y)
    )
    assert list(stored.obs_names) == names and '"lambda_": 500000.0' in stored.uns["assaykit"]
    assert calls == [(0, 4), (1, 4), (2, 4), (3, 4)]
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X, Y: (X, Y[1:]), {}, "120 rows and Y has 119"),
        (
            lambda X, Y: (X, np.where(Y.max() == Y, np.nan, Y)),
            {},
            "missing or infinite value in row",
        ),
        (lambda X, Y: (np.c_[X, X[:, 0]], Y), {"lambda_": 0}, "collinear"),
        (lambda X, Y: (X, Y[:, 0]), {"row_center": True}, "two samples"),
        (lambda X, Y: (X, Y), {"rng_method": "numpy"}, "choose from"),
        (lambda X, Y: (X, Y), {"n_rand": -1}, "n_rand"),
        (lambda X, Y: (X, Y), {"n_rand": 10**9}, "at most"),
        (lambda X, Y: (X[:3], Y[:3]), {}, "at least 4 genes"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        ridge(*change(*problem()), **options)
