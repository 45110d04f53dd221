"""The two networks. Each maps its inputs to a latent vector and back."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEAK = 0.2


class FastNetwork(nn.Module):
    """Corrects PCA: its inputs are principal coordinates, and untrained it keeps the first few."""

    def __init__(self, n_inputs: int, hidden: tuple[int, ...], latent_dim: int) -> None:
        super().__init__()
        self.latent_dim = latent_dim
        self.encoder = self._correction((n_inputs, *hidden, latent_dim))
        self.decoder = self._correction((latent_dim, *reversed(hidden), n_inputs))

    @staticmethod
    def _correction(widths: tuple[int, ...]) -> nn.Sequential:
        layers: list[nn.Module] = []
        for n_in, n_out in pairwise(widths):
            layers += [nn.Linear(n_in, n_out), nn.LeakyReLU(_LEAK)]
        nn.init.zeros_(layers[-2].weight)
        nn.init.zeros_(layers[-2].bias)
        return nn.Sequential(*layers[:-1])

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs[:, : self.latent_dim] + self.encoder(inputs)

    def decode(self, latent: Tensor) -> Tensor:
        correction = self.decoder(latent)
        return correction + functional.pad(latent, (0, correction.shape[1] - self.latent_dim))


class FullNetwork(nn.Module):
    """Every gene in and out, through Linear, BatchNorm and LeakyReLU layers.

    It works on deviations from the gene means, so that even a ReLU output starts at the means and
    not at zero, where genes would get no gradient.
    """

    def __init__(
        self, n_genes: int, hidden: tuple[int, ...], latent_dim: int, *, relu_output: bool
    ) -> None:
        super().__init__()
        self.relu_output = relu_output
        self.register_buffer("mean", torch.zeros(n_genes))
        self.encoder = self._stack((n_genes, *hidden, latent_dim), wide=0)
        self.decoder = self._stack((latent_dim, *reversed(hidden), n_genes), wide=len(hidden))

    @staticmethod
    def _stack(widths: tuple[int, ...], wide: int) -> nn.Sequential:
        layers: list[nn.Module] = []
        for position, (n_in, n_out) in enumerate(pairwise(widths)):
            linear = WideLinear if position == wide else nn.Linear
            layers += [linear(n_in, n_out), nn.BatchNorm1d(n_out), nn.LeakyReLU(_LEAK)]
        return nn.Sequential(*layers[:-2])

    def encode(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs - self.mean)

    def decode(self, latent: Tensor) -> Tensor:
        output = self.decoder(latent) + self.mean
        return output.relu() if self.relu_output else output


class WideLinear(nn.Linear):
    """A layer over all genes that trains in memory which it keeps.

    Autograd and autocast allocate several copies of the weights at each step, and on a CPU the
    page faults cost more than the products. Between ``reserve`` and ``release``, each backward
    pass overwrites ``weight.grad`` rather than adding to it.
    """

    scratch: Tensor | None = None
    gradient: Tensor | None = None

    def reserve(self, dtype: torch.dtype) -> None:
        """Prepare to train with products in ``dtype``. The weights stay float32."""
        self.gradient = torch.empty_like(self.weight)
        if dtype != self.weight.dtype:
            self.scratch = torch.empty_like(self.weight, dtype=dtype)

    def release(self) -> None:
        self.scratch = self.gradient = None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.gradient is None or not torch.is_grad_enabled():
            return super().forward(inputs)
        return _WideProduct.apply(inputs, self.weight, self) + self.bias


class _WideProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, layer: WideLinear) -> Tensor:
        factor = weight if layer.scratch is None else layer.scratch.copy_(weight)
        inputs = inputs.to(factor.dtype)
        context.layer = layer
        context.save_for_backward(inputs, factor)
        return (inputs @ factor.T).to(weight.dtype)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, None, None]:
        inputs, factor = context.saved_tensors
        layer = context.layer
        upstream = upstream.to(factor.dtype)
        downstream = None
        if context.needs_input_grad[0]:
            downstream = (upstream @ factor).to(layer.weight.dtype)
        if layer.scratch is None:
            torch.mm(upstream.T, inputs, out=layer.gradient)
        else:
            layer.gradient.copy_(torch.mm(upstream.T, inputs, out=layer.scratch))
        layer.weight.grad = layer.gradient
        return downstream, None, None
