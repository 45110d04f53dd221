"""The training loop, for both networks and every loss."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from assaykit.compute.backend import has_fast_bfloat16
from assaykit.compute.progress import progress
from assaykit.compute.threads import thread_count
from assaykit.errors import InputError
from assaykit.expression.autoencoder.losses import Objective
from assaykit.expression.autoencoder.minibatches import Minibatches
from assaykit.expression.autoencoder.network import FastNetwork, FullNetwork, WideLinear
from assaykit.expression.autoencoder.optimizer import FusedAdam
from assaykit.expression.autoencoder.replay import Replayed, recordable
from assaykit.expression.autoencoder.settings import Settings

_WARM_UP = 0.15


@dataclass(frozen=True)
class Inputs:
    """What the network sees of each sample, and how its error converts to gene space.

    A sample's mean squared error over genes is ``error_scale`` times that over ``values``, plus
    its ``residual``: the part of the sample that ``values`` leaves out.
    """

    values: NDArray[np.float32]
    error_scale: float
    residual: NDArray[np.float64]


def build_network(settings: Settings, n_inputs: int, gene_means: NDArray) -> nn.Module:
    """A seeded, untrained network. The caller's random state is left as it was."""
    shape = (n_inputs, settings.hidden, settings.latent_dim)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(settings.random_state))
        if settings.architecture == "fast":
            return FastNetwork(*shape)
        network = FullNetwork(*shape, relu_output=settings.relu_output)
    network.mean.copy_(torch.tensor(gene_means))
    return network


class Trainer:
    """Trains a network in place, and leaves it at its best epoch."""

    def __init__(self, network: nn.Module, inputs: Inputs, settings: Settings, device: Any) -> None:
        self.network = network.to(device)
        self.inputs = inputs
        self.settings = settings
        self.device = device
        self.objective = Objective(settings).to(device)
        self.optimizers = [
            FusedAdam(self.network.parameters(), weight_decay=settings.weight_decay),
            FusedAdam(self.objective.parameters()),
        ]
        self.values: Any = inputs.values
        if device.type == "cuda" and self.values.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            self.values = torch.tensor(self.values, device=device)
        self.steps: dict[str, Replayed] = {}

    def run(
        self, training: Minibatches, validation: Minibatches | None
    ) -> tuple[list[dict[str, float]], int]:
        """Return one record an epoch, from epoch 0 before any step, and the epoch that was kept."""
        settings = self.settings
        rng = np.random.default_rng(settings.random_state)
        rates = self._learning_rates(settings.epochs * len(training))
        with self._resources(), progress("Training the autoencoder", settings.epochs) as advance:
            losses = self._evaluate(training)
            self.objective.start_from(*losses)
            # Learned weights move; epochs are comparable only under fixed ones.
            judging_weights = self.objective.weights().detach().clone()
            state = self.network.state_dict()
            best_state = {name: torch.empty_like(value) for name, value in state.items()}
            history: list[dict[str, float]] = []
            best_epoch, best_loss = 0, math.inf
            for epoch in range(settings.epochs + 1):
                if epoch:
                    losses = self._train_epoch(training, rng, rates)
                    advance(1)
                history.append(self._record(epoch, losses))
                if validation is None:
                    best_epoch = epoch
                    continue
                held_out = self._evaluate(validation)
                loss = float(judging_weights @ held_out)
                history[-1] |= _named("validation", held_out) | {"validation_loss": loss}
                # Only the fast network is worth keeping untrained: it is then PCA.
                if loss < best_loss and (epoch or settings.architecture == "fast"):
                    best_epoch, best_loss = epoch, loss
                    for name, value in state.items():
                        best_state[name].copy_(value)
                elif epoch - best_epoch >= settings.patience:
                    break
        if best_loss < math.inf:
            self.network.load_state_dict(best_state)
        return history, best_epoch

    @contextmanager
    def _resources(self) -> Iterator[None]:
        precision = self.settings.precision
        halved = has_fast_bfloat16(self.device) if precision == "auto" else precision == "bfloat16"
        wide_layers = [layer for layer in self.network.modules() if isinstance(layer, WideLinear)]
        for layer in wide_layers:
            layer.reserve(torch.bfloat16 if halved else torch.float32)
        threads = torch.get_num_threads()
        # The fast network's products are too small to share between threads.
        torch.set_num_threads(min(threads, thread_count()) if wide_layers else 1)
        self.steps = {
            "learn": Replayed(self._learn, self.device),
            "judge": Replayed(lambda *batch: torch.stack(self._losses(*batch)), self.device),
        }
        try:
            with torch.enable_grad(), recordable(self.device):
                yield
        finally:
            self.steps.clear()
            torch.set_num_threads(threads)
            for layer in wide_layers:
                layer.release()

    def _learning_rates(self, steps: int) -> Iterator[float]:
        """Constant for the full network; one cycle of cosine rise and fall for the fast one."""
        share = np.ones(steps)
        if self.settings.architecture == "fast":
            phase = np.interp((np.arange(steps) + 0.5) / steps, [0, _WARM_UP, 1], [0.1, 1, 0])
            share = np.sin(phase * np.pi / 2) ** 2
        return iter((self.settings.learning_rate * share).tolist())

    def _tensors(self, rows: NDArray, distances: NDArray) -> tuple[Tensor, Tensor, Tensor]:
        residual = torch.tensor(self.inputs.residual[rows].mean(), dtype=torch.float32)
        if isinstance(self.values, np.ndarray):
            values = torch.from_numpy(self.values[rows])
        else:
            values = self.values[torch.from_numpy(rows).to(self.device, non_blocking=True)]
        return values, torch.from_numpy(distances), residual

    def _losses(self, values: Tensor, distances: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        latent = self.network.encode(values)
        error = functional.mse_loss(self.network.decode(latent), values)
        reconstruction = self.inputs.error_scale * error + residual
        return reconstruction, self.objective.structure(distances, latent)

    def _learn(self, rate: Tensor, *batch: Tensor) -> Tensor:
        losses = self._losses(*batch)
        self.objective(*losses).backward()
        for optimizer in self.optimizers:
            optimizer.step(rate)
        return torch.stack(losses).detach()

    def _train_epoch(
        self, batches: Minibatches, rng: np.random.Generator, rates: Iterator[float]
    ) -> Tensor:
        self.network.train()
        seen = [
            self.steps["learn"](torch.tensor(next(rates)), *self._tensors(*batch))
            for batch in batches.draw(rng)
        ]
        return torch.stack(seen).mean(dim=0)

    @torch.no_grad()
    def _evaluate(self, batches: Minibatches) -> Tensor:
        """Mean (reconstruction, structure) losses, over the same minibatches every time."""
        self.network.eval()
        drawn = batches.draw(np.random.default_rng(0))
        seen = [self.steps["judge"](*self._tensors(*batch)) for batch in drawn]
        return torch.stack(seen).mean(dim=0)

    @torch.no_grad()
    def _record(self, epoch: int, losses: Tensor) -> dict[str, float]:
        if not losses.isfinite().all():
            raise InputError(
                f"The loss is not a finite number at epoch {epoch}. Check that the values are on "
                f"a log scale, or lower the learning rate from {self.settings.learning_rate:g}."
            )
        weights = self.objective.weights()
        record = {"epoch": epoch, **_named("train", losses)}
        record["structure_weight"] = float(weights[1] / weights[0])
        if self.settings.loss == "coast":
            record["bandwidth"] = float(self.objective.scale)
        return record


def _named(part: str, losses: Tensor) -> dict[str, float]:
    reconstruction, structure = losses.tolist()
    return {f"{part}_reconstruction": reconstruction, f"{part}_structure": structure}
