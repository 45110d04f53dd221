import numpy as np
import pytest
from scipy import sparse

from assaykit import InputError
from assaykit.stats import axes as module
from assaykit.stats.axes import principal_axes


def planted(n_rows, n_columns, offset=1000):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n_rows, 4)) * [40, 20, 10, 5] @ rng.normal(size=(4, n_columns))
    return signal + rng.normal(size=(n_rows, n_columns)) + offset


@pytest.mark.parametrize("shape", [(90, 600), (600, 90), (320, 330)])
@pytest.mark.parametrize("exact_factor", [100, 0])
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_every_route_matches_the_svd(shape, exact_factor, form, monkeypatch):
    monkeypatch.setattr(module, "EXACT_FACTOR", exact_factor)
    monkeypatch.setattr(module, "BLOCK_VALUES", 1)
    X = planted(*shape)
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    axes = principal_axes(form(X), 4)
    signs = np.sign((axes.components * right[:4]).sum(axis=1))
    tolerance = 1e-4 if form is np.float32 else 1e-8
    np.testing.assert_allclose(axes.components * signs[:, None], right[:4], atol=tolerance)
    np.testing.assert_allclose(axes.explained, singular[:4] ** 2 / (singular**2).sum(), tolerance)
    scores = axes.project(form(X)) * signs
    np.testing.assert_allclose(scores / singular[:4], left[:, :4], atol=tolerance)
    np.testing.assert_allclose(axes.components @ axes.components.T, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("exact_factor", [100, 0])
def test_a_large_offset_does_not_cancel_in_float32(exact_factor, monkeypatch):
    monkeypatch.setattr(module, "EXACT_FACTOR", exact_factor)
    X = planted(85, 90, offset=3e6).astype(np.float32)
    expected = principal_axes(X.astype(np.float64), 4).components
    np.testing.assert_allclose(principal_axes(X, 4).components, expected, atol=1e-4)


def test_uncentred_axes_follow_the_mean():
    axes = principal_axes(planted(30, 9), 1, center=False)
    np.testing.assert_allclose(axes.components[0], 1 / 3, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, np.float32])
def test_the_search_survives_a_low_rank_and_tied_axes(form):
    rng = np.random.default_rng(0)
    X = form(rng.normal(size=(400, 3)) @ rng.normal(size=(3, 500)))
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:3] ** 2 / 399
    np.testing.assert_allclose(principal_axes(X, 10).variance, expected, 1e-4)
    assert principal_axes(0 * X + 1, 2).explained.tolist() == [0]
    tied = principal_axes(form(np.tile(np.eye(20), (20, 20))), 16)
    np.testing.assert_allclose(tied.explained, np.full(16, 1 / 19), 1e-4)


def test_rank_limits_the_axes():
    assert len(principal_axes(planted(5, 50), 20).variance) == 4
    constant = principal_axes(np.ones((4, 9)), 2)
    assert constant.explained.tolist() == [0]
    assert not constant.project(np.ones((2, 9))).any()


def test_missing_values_are_named():
    X = planted(5, 4)
    X[2, 1] = np.nan
    with pytest.raises(InputError, match="Column 2"):
        principal_axes(X, 2)
