"""What the torch back end needs of a device. On CUDA, a window is captured and replayed."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from slotlab.engine.rule import Tensors

Function = Callable[[Tensors], Tensors]


class NoDevice(RuntimeError):
    """This process cannot use the device that it was given."""


def torch_device(name: str) -> torch.device:
    if name.startswith("cuda"):
        if not torch.cuda.is_available():
            raise NoDevice(f"torch {torch.__version__} finds no CUDA device")
        torch.set_float32_matmul_precision("highest")  # TF32 keeps only ten bits
    return torch.device(name)


class Constants(TorchFunctionMode):
    """Makes a rule's own tensors on the device, and copies each one's numbers there only once."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self._made = device, dict[object, torch.Tensor]()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and args and not torch.is_tensor(args[0]):
            numbers = np.asarray(args[0])
            key = type(args[0]), numbers.shape, numbers.dtype, numbers.tobytes(), str(kwargs)
            if key not in self._made:
                self._made[key] = function(*args, **kwargs | {"device": "cpu"}).to(self.device)
            return self._made[key]
        return function(*args, **kwargs)


class Replayed:
    """A function whose inputs keep their shapes. Its results last only until the next call.

    The first call warms it up, and the second captures it. If the capture fails, or its replay
    differs from the function itself, the function goes on being called.
    """

    def __init__(self, function: Function) -> None:
        self.function, self.calls = function, 0
        self.graph: tuple[Callable[[], None], Tensors, Tensors] | None = None

    def __call__(self, given: Tensors) -> Tensors:
        self.calls += 1
        if self.graph:
            replay, inputs, outputs = self.graph
            for key, tensor in given.items():
                inputs[key].copy_(tensor)
            replay()
            return outputs
        expected = self.function(given)
        if self.calls == 2:
            inputs = {key: tensor.clone() for key, tensor in given.items()}
            try:
                replay, outputs = capture(self.function, inputs)
                replay()
                torch.testing.assert_close(outputs, expected, rtol=1e-4, atol=1e-6, equal_nan=True)
                self.graph = replay, inputs, outputs
            except (RuntimeError, AssertionError) as error:
                warnings.warn(f"no CUDA graph is used, which is slower: {error}", stacklevel=1)
        return expected


def capture(function: Function, inputs: Tensors) -> tuple[Callable[[], None], Tensors]:
    """What replays the function on whatever `inputs` then hold, and where its results will be."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function(inputs)
    return graph.replay, outputs
