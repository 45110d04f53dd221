"""Recorded steps equal fresh ones, on a stand-in for CUDA graphs that is as strict as they are."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from assaykit.expression import TopologicalAutoencoder  # noqa: E402
from assaykit.expression.autoencoder import replay  # noqa: E402
from assaykit.expression.autoencoder.settings import LOSSES  # noqa: E402

# Reading a value on the host, a shape that depends on values, and a tensor made from host values.
UNRECORDABLE = ("_local_scalar_dense", "nonzero", "masked_select", "lift_fresh")


class Graph(TorchDispatchMode):
    """Repeats the same operations on the same memory, and runs none of the step's Python."""

    capturing, replays = False, 0

    def capture_begin(self, pool, capture_error_mode):
        self.calls, self.has_just_run, Graph.capturing = [], True, True
        self.__enter__()

    def capture_end(self):
        Graph.capturing = False
        self.__exit__(None, None, None)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation.overloadpacket.__name__ not in UNRECORDABLE
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in [] if self.has_just_run else self.calls:
            if not operation.is_view:
                again = tree_leaves(operation(*args, **kwargs))
                for kept, new in zip(tree_leaves(result), again, strict=True):
                    if isinstance(kept, torch.Tensor):
                        kept.copy_(new)
        Graph.replays += not self.has_just_run
        self.has_just_run = False


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("architecture", ["fast", "full"])
def test_replayed_training_equals_fresh_training(monkeypatch, architecture, loss):
    X = np.random.default_rng(0).normal(size=(75, 30))
    options = {"hidden": (16, 8), "epochs": 4, "batch_size": 16, "validation_fraction": 0.2}
    model = TopologicalAutoencoder(3, loss, architecture=architecture, device="cpu", **options)
    expected = model.fit(X).history_
    monkeypatch.setattr(replay, "RECORDING_DEVICE", "cpu")
    monkeypatch.setattr(Graph, "replays", 0)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: Graph.capturing)
    np.testing.assert_allclose(model.fit(X).history_, expected, rtol=1e-5, atol=1e-8)
    assert Graph.replays > 10
