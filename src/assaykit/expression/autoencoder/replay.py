"""Steps recorded as CUDA graphs, since launching a step's kernels takes longer than running them.

A step may leave the graph for work that the host must steer, such as iterating to convergence. It
is then recorded as several graphs with that work between them.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

Step = Callable[..., Tensor]

RECORDING_DEVICE = "cuda"

_recording: ContextVar["_Recording | None"] = ContextVar("recording", default=None)
_one_at_a_time = threading.Lock()


def steered(function: Step, *inputs: Tensor) -> Tensor:
    """Call a function that reads its tensors' values. It has no gradient, and a fixed shape."""
    inputs = tuple(tensor.detach() for tensor in inputs)
    recording = _recording.get()
    return function(*inputs) if recording is None else recording.pause_for(function, inputs)


class _Recording:
    """One step for one shape of inputs. Making it also takes the step."""

    def __init__(self, step: Step, inputs: list[Tensor]) -> None:
        self.inputs = inputs
        self.pieces: list[Callable[[], Any]] = []
        self.pool = torch.cuda.graph_pool_handle()
        token = _recording.set(self)
        self._begin()
        try:
            self.output = step(*inputs)
        finally:
            _recording.reset(token)
            if torch.cuda.is_current_stream_capturing():
                self._end()

    def _begin(self) -> None:
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin(self.pool, capture_error_mode="thread_local")

    def _end(self) -> None:
        self.graph.capture_end()
        self.graph.replay()
        self.pieces.append(self.graph.replay)

    def pause_for(self, function: Step, inputs: tuple[Tensor, ...]) -> Tensor:
        self._end()
        output = function(*inputs)
        self.pieces.append(lambda: output.copy_(function(*inputs)))
        self._begin()
        return output

    def __call__(self, inputs: tuple[Tensor, ...]) -> Tensor:
        for fixed, given in zip(self.inputs, inputs, strict=True):
            fixed.copy_(given, non_blocking=True)
        for piece in self.pieces:
            piece()
        return self.output.clone()


class Replayed:
    """A step on tensors, which it moves to the device. On a GPU it is recorded once it recurs."""

    def __init__(self, step: Step, device: Any) -> None:
        self.step, self.device = step, device
        self.recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self.device.type != RECORDING_DEVICE:
            return self.step(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if recording := self.recordings.get(shapes):
            return recording(inputs)
        moved = [tensor.to(self.device, copy=True) for tensor in inputs]
        if shapes not in self.recordings:
            # Libraries set themselves up in a first call, which cannot be recorded.
            self.recordings[shapes] = None
            return self.step(*moved)
        recording = self.recordings[shapes] = _Recording(self.step, moved)
        return recording.output.clone()


@contextmanager
def recordable(device: Any) -> Iterator[None]:
    """Work on a stream of its own, as a GPU's default stream cannot be recorded."""
    if device.type != "cuda":
        yield
        return
    with _one_at_a_time, torch.cuda.device(device):
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(torch.cuda.Stream()):
                yield
        finally:
            torch.cuda.synchronize()
