"""PyTorch's fused Adam, called through its functional form.

The class ``torch.optim.Adam`` imports PyTorch's compiler at its first step, which takes longer than
training the fast network on a thousand samples.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam


class FusedAdam:
    """Adam with the usual betas, and weight decay added to the gradient."""

    def __init__(self, parameters: Iterable[Tensor], *, weight_decay: float = 0.0) -> None:
        self.weight_decay = weight_decay
        # The fused kernel wants each step count as float32 on its parameter's device.
        self.state = [
            (p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for p in parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: Tensor) -> None:
        """Update the parameters that have gradients, and clear those."""
        used = [entry for entry in self.state if entry[0].grad is not None]
        if not used:
            return
        parameters, means, squares, steps = map(list, zip(*used, strict=True))
        adam(
            parameters,
            [parameter.grad for parameter in parameters],
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None
