"""What compiles and launches kernels: a GPU, or the host in its place."""

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.cuda.targets import Host, Target, Write
from slotlab.engine.lanes.native import Compiled, Processor


class DeviceError(RuntimeError):
    """This process cannot train on its GPU. The message is a clause that says why."""


class Launch(Protocol):
    most_blocks: int  # thread blocks that can run at once

    def __call__(self, blocks: int, arguments: Sequence[int]) -> None:
        """Queue the kernel behind the device's other work."""


class Device(ABC):
    name: str
    memory: torch.device
    multiprocessors: int
    shared_bytes: int  # the most that a thread block can have

    def __init__(self) -> None:
        self.loops: dict[object, Any] = {}  # compiled, by their function and its argument types
        self._tables: dict[int, Tensor] = {}

    @abstractmethod
    def compile(self, write: Write) -> Launch: ...

    @abstractmethod
    def download(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        """Queue a copy to the host. The result waits for it."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    def upload(self, array: Any) -> Tensor:
        plain = np.require(np.asarray(array), requirements=("C", "W"))
        return torch.from_numpy(plain).to(self.memory, copy=True)

    def table(self, array: NDArray[Any]) -> Tensor:
        """Upload an array that will only be read. An immutable one is uploaded only once."""
        if array.flags.writeable or not array.flags.owndata:
            return self.upload(array)
        if id(array) not in self._tables:
            self._tables[id(array)] = self.upload(array)
            weakref.finalize(array, self._tables.pop, id(array)).atexit = False
        return self._tables[id(array)]


class HostRun(Device):
    """Runs a GPU's kernels on this processor, a thread at a time. It tests all but the launch."""

    name, memory = "host run", torch.device("cpu")

    def __init__(self, multiprocessors: int = 2, shared_bytes: int = 100_000) -> None:
        super().__init__()
        self.multiprocessors, self.shared_bytes = multiprocessors, shared_bytes

    def compile(self, write: Write) -> Launch:
        return _HostLaunch(write(Host), self.multiprocessors)

    def download(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        return tensor.clone().numpy

    def free_bytes(self) -> int:
        return 2**31


class _HostLaunch:
    def __init__(self, kernel: Target, most_blocks: int) -> None:
        processor, self.most_blocks = Processor.host(), most_blocks
        processor.wrap_flushing_denormals(kernel.function, "advance")
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(kernel.function.args))
        self._code = Compiled(kernel.module, processor, signature)

    def __call__(self, blocks: int, arguments: Sequence[int]) -> None:
        for block in range(blocks):
            self._code.advance(*arguments, block, blocks)
