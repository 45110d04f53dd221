import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import rel_entr, softmax

torch = pytest.importorskip("torch")

from assaykit.expression.autoencoder import losses, transport  # noqa: E402
from assaykit.expression.autoencoder.distances import sample_distances  # noqa: E402

SCIPY_METRIC = {"euclidean": "euclidean", "cosine": "cosine", "pearson": "correlation"}


def cloud(n=12, dimensions=5, seed=0, offset=0.0):
    return torch.tensor(np.random.default_rng(seed).normal(offset, size=(n, dimensions)))


@pytest.fixture(scope="module")
def reference(shared):
    stored = json.loads((shared / "expression/coast_reference.json").read_text())
    table = pd.read_csv(
        shared / "expression/tcga_brca_rsem.tsv.gz", sep="\t", usecols=stored["samples"]
    )
    values = np.log1p(table[stored["samples"]].to_numpy().T)
    return stored, torch.tensor(values), torch.tensor(stored["latent"], dtype=torch.float64)


@pytest.mark.parametrize("metric", SCIPY_METRIC)
def test_distances_equal_scipy(metric):
    points = cloud(20, 2500, offset=300.0)
    expected = cdist(points, points, SCIPY_METRIC[metric])
    off_diagonal = ~np.eye(20, dtype=bool)
    latent = losses.pair_distances(points, metric).numpy()
    np.testing.assert_allclose(latent[off_diagonal], expected[off_diagonal], rtol=1e-8)
    rows = np.array([3, 1, 17, 8])
    targets = sample_distances(points.numpy().astype("float32"), metric, rows=rows)
    np.testing.assert_allclose(targets, expected[np.ix_(rows, rows)], rtol=1e-5, atol=1e-12)


# With the relative cost, POT's self terms were still 5e-8 from their limit at its last round.
@pytest.mark.parametrize(("cost", "error"), [("cost_raw", 1e-12), ("cost_over_median", 1e-7)])
def test_coast_equals_pot(reference, cost, error):
    stored, values, latent = reference
    D, E = (losses.pair_distances(points, "cosine") for points in (values, latent))
    options = {"relative_cost": cost == "cost_over_median"}
    exact = losses.coast_divergence(D, E, tolerance=1e-10, max_rounds=5000, **options)
    assert float(exact) == pytest.approx(stored[cost]["divergence"], abs=error)
    in_training = losses.coast_divergence(D.float(), E.float(), **options)
    assert float(in_training) == pytest.approx(stored[cost]["divergence"], rel=1e-5)


@pytest.mark.parametrize("metric", SCIPY_METRIC)
def test_distance_mse_equals_the_stored_values(reference, metric):
    stored, values, latent = reference
    D, E = (losses.pair_distances(points, metric) for points in (values, latent))
    assert float(losses.distance_mse(D, E)) == pytest.approx(stored["distance_mse"][metric])


def primal_transport(a, b, cost, eps):
    a, b, cost = a[a > 0], b[b > 0], cost[np.ix_(a > 0, b > 0)]
    plan = np.exp(-cost / eps)
    for _ in range(300):
        plan *= (a / plan.sum(axis=1))[:, None]
        plan *= b / plan.sum(axis=0)
    return (plan * cost).sum() + eps * rel_entr(plan, np.outer(a, b)).sum()


def test_coast_equals_its_definition():
    D = losses.pair_distances(cloud(8, offset=1.0), "cosine").numpy()
    E = losses.pair_distances(cloud(8, seed=1), "cosine").numpy()
    not_self = np.diag(np.full(8, -np.inf))
    sigma = np.sort(D.ravel())[31]
    terms = [
        primal_transport(a, b, D, 0.2)
        - primal_transport(a, a, D, 0.2) / 2
        - primal_transport(b, b, D, 0.2) / 2
        for a, b in zip(
            softmax(not_self - D**2 / (2 * sigma**2), axis=1),
            softmax(not_self - E**2 / (2 * 0.5**2), axis=1),
            strict=True,
        )
    ]
    ours = losses.coast_divergence(torch.tensor(D), torch.tensor(E), 0.5, eps=0.2, tolerance=1e-10)
    assert float(ours) == pytest.approx(np.mean(terms), rel=1e-6)


@pytest.mark.parametrize("eps", [0.1, 0.02])
def test_coast_gradient_matches_finite_differences(eps):
    D = losses.pair_distances(cloud(8, offset=2.0), "cosine")

    def loss(latent, bandwidth):
        E = losses.pair_distances(latent, "cosine")
        return losses.coast_divergence(D, E, bandwidth, eps=eps, tolerance=1e-12, max_rounds=9999)

    inputs = cloud(8, 3, seed=1).requires_grad_(), torch.tensor(0.7).double().requires_grad_()
    assert torch.autograd.gradcheck(loss, inputs, atol=1e-8, rtol=1e-4)


def weights_and_cost():
    a, b = cloud(3, 6, seed=1).softmax(dim=1), cloud(3, 6, seed=2).softmax(dim=1)
    return a, b, losses.pair_distances(cloud(6), "cosine").fill_diagonal_(0)


def test_log_space_agrees_with_scaling(monkeypatch):
    a, b, cost = weights_and_cost()
    results = []
    for largest_exponent in (200.0, 3.0):
        monkeypatch.setattr(transport, "_LARGEST_EXPONENT", largest_exponent)
        logits = b.log().requires_grad_()
        value = transport.sinkhorn_divergence(
            a, logits.softmax(dim=1), cost, eps=0.2, tolerance=1e-11, max_rounds=5000
        )
        results.append((value, *torch.autograd.grad(value, logits)))
    torch.testing.assert_close(*results)


def test_tiny_eps_gives_the_unregularised_transport_cost():
    a, b, cost = weights_and_cost()
    margins = np.vstack([np.kron(np.eye(6), np.ones(6)), np.kron(np.ones(6), np.eye(6))])
    exact = [
        linprog(cost.numpy().ravel(), A_eq=margins, b_eq=row).fun
        for row in np.hstack([a.numpy(), b.numpy()])
    ]
    ours = transport.sinkhorn_divergence(a, b, cost, eps=1e-4, tolerance=1e-6, max_rounds=1000)
    assert float(ours) == pytest.approx(np.mean(exact), rel=2e-3)


def test_neighbor_divergence_equals_its_definition():
    D, E = (cdist(points, points) for points in (cloud(), cloud(seed=1)))
    spread = [M[~np.eye(12, dtype=bool)].reshape(12, 11).var(axis=1).sum() for M in (D**2, E**2)]
    rescaled = E * (spread[0] / spread[1]) ** 0.25
    total = 0.0
    for i in range(len(D)):
        d, e = np.delete(D[i], i), np.delete(rescaled[i], i)
        width = np.sort(d)[4] ** 2 / 4
        total += rel_entr(softmax(-(d**2) / width), softmax(-(e**2) / width)).sum()
    ours = losses.neighbor_divergence(torch.tensor(D), torch.tensor(E))
    assert float(ours) == pytest.approx(total / len(D))


def test_neighbor_divergence_ignores_scale_and_the_distance_that_noise_adds():
    signal = torch.tensor(cdist(cloud(), cloud()))
    noisy = (signal**2 + 25).sqrt().fill_diagonal_(0)
    assert float(losses.neighbor_divergence(noisy, 3 * signal)) == pytest.approx(0, abs=1e-12)


def test_spanning_tree_loss_by_hand():
    # The trees are 0-1, 1-2, 2-3 (with a replicate at distance 0) and 0-2, 2-1, 1-3.
    D, E = (torch.tensor(cdist(x, x)) for x in ([[0], [0], [3], [7]], [[0], [2], [1], [4]]))
    expected = ((0 - 2) ** 2 + (3 - 1) ** 2 + (4 - 3) ** 2) + ((3 - 1) ** 2 + (3 - 1) ** 2 + 5**2)
    assert float(losses.spanning_tree_loss(D, E)) == pytest.approx(expected / 4)


@pytest.mark.parametrize(
    "loss",
    ["distance_mse", "neighbor_divergence", "spanning_tree_loss", "coast_divergence"],
)
@pytest.mark.parametrize("replicates", [7, 12])
def test_identical_samples_give_finite_gradients(loss, replicates):
    latent = cloud().float()
    latent[:replicates] = latent[0].clone()
    D = torch.tensor(sample_distances(latent.numpy()))
    value = getattr(losses, loss)(D, losses.pair_distances(latent.requires_grad_(), "euclidean"))
    value.backward()
    assert value.isfinite() and latent.grad.isfinite().all()
