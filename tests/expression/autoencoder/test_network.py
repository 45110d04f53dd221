import copy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from assaykit.expression.autoencoder import minibatches  # noqa: E402
from assaykit.expression.autoencoder.distances import sample_distances  # noqa: E402
from assaykit.expression.autoencoder.network import (  # noqa: E402
    FastNetwork,
    FullNetwork,
    WideLinear,
)
from assaykit.expression.autoencoder.optimizer import FusedAdam  # noqa: E402

INPUTS = torch.tensor(np.random.default_rng(0).normal(size=(16, 30)), dtype=torch.float32)


def test_the_fast_network_starts_as_pca():
    network = FastNetwork(30, (8, 8), 4)
    latent = network.encode(INPUTS)
    assert torch.equal(latent, INPUTS[:, :4])
    assert torch.equal(network.decode(latent), torch.cat([latent, torch.zeros(16, 26)], dim=1))


def test_the_full_network_is_the_usual_stack():
    network = FullNetwork(30, (1024, 256), 16, relu_output=False)
    shapes = [tuple(p.shape) for p in network.parameters() if p.ndim == 2]
    assert shapes == [(1024, 30), (256, 1024), (16, 256), (256, 16), (1024, 256), (30, 1024)]
    kinds = [type(layer).__name__ for layer in network.decoder]
    assert kinds == ["Linear", "BatchNorm1d", "LeakyReLU"] * 2 + ["WideLinear"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_wide_layers_give_the_gradients_of_autograd(dtype, tolerance):
    plain = WideLinear(30, 7)
    reserved = copy.deepcopy(plain)
    reserved.reserve(dtype)
    gradients = []
    for layer in (plain, reserved):
        for scale in (3, 1):
            layer.zero_grad()
            inputs = (scale * INPUTS).requires_grad_()
            layer(inputs).square().sum().backward()
        gradients.append([inputs.grad, layer.weight.grad, layer.bias.grad])
    for expected, ours in zip(*gradients, strict=True):
        assert (ours - expected).norm() < tolerance * expected.norm()


def test_minibatches_cover_their_rows_once_with_the_right_distances(monkeypatch):
    monkeypatch.setattr(minibatches, "POOL_SIZE", 25)
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(80, 9)), np.arange(15, 80)
    batches = minibatches.Minibatches(X, rows, metric="cosine", batch_size=10, rng=rng)
    drawn = list(batches.draw(rng))
    assert len(drawn) == len(batches)
    assert sorted(np.concatenate([members for members, _ in drawn])) == list(rows)
    for members, distances in drawn:
        assert 5 <= len(members) <= 10
        np.testing.assert_allclose(distances, sample_distances(X[members], "cosine"), atol=1e-6)


def test_fused_adam_takes_the_steps_of_torch_adam():
    theirs = torch.nn.Linear(30, 4)
    ours = copy.deepcopy(theirs)
    reference = torch.optim.Adam(theirs.parameters(), lr=0.01, weight_decay=0.1)
    optimizer = FusedAdam([*ours.parameters(), torch.nn.Parameter(torch.ones(1))], weight_decay=0.1)
    for _ in range(5):
        reference.zero_grad()
        for layer in (theirs, ours):
            layer(INPUTS).square().mean().backward()
        reference.step()
        optimizer.step(torch.tensor(0.01))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
