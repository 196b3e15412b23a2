"""A real GPU. Every call to the CUDA driver is here.

Torch owns the memory and the stream. The driver compiles the PTX, so no toolkit is needed.
"""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.cuda.devices import Device, DeviceError, Launch
from slotlab.engine.cuda.targets import Nvptx, Write

OLDEST, NEWEST = 70, 90  # compute capabilities to write PTX for; it also runs on any later GPU


class Gpu(Device):
    def __init__(self, number: int) -> None:
        super().__init__()
        if not (torch.version.cuda and torch.cuda.is_available()):
            raise DeviceError(f"torch {torch.__version__} finds no CUDA device")
        try:
            from cuda.bindings import driver
        except ImportError:
            raise DeviceError("cuda-bindings is missing. Install slotlab[gpu]") from None
        self.driver: Any = driver
        self.memory = torch.device("cuda", number)
        properties = torch.cuda.get_device_properties(number)
        self.name, self.multiprocessors = properties.name, properties.multi_processor_count
        self.capability = min(10 * properties.major + properties.minor, NEWEST)
        if self.capability < OLDEST:
            raise DeviceError(f"the {self.name} has a compute capability below {OLDEST / 10}")
        self.call("cuInit", 0)
        handle = self.call("cuDeviceGet", number)
        self.context = self.call("cuDevicePrimaryCtxRetain", handle)  # the one that torch uses
        limit = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.shared_bytes = self.call("cuDeviceGetAttribute", limit, handle)

    def compile(self, write: Write) -> Launch:
        kernel = write(Nvptx)
        assert isinstance(kernel, Nvptx)
        return _Launch(self, kernel)

    def download(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
        host.copy_(tensor, non_blocking=True)
        copied = torch.cuda.current_stream(self.memory).record_event()

        def result() -> NDArray[Any]:
            copied.synchronize()
            return host.numpy()

        return result

    def free_bytes(self) -> int:
        """Free memory, counting what torch has cached."""
        cached = torch.cuda.memory_reserved(self.memory) - torch.cuda.memory_allocated(self.memory)
        return torch.cuda.mem_get_info(self.memory)[0] + cached

    def call(self, name: str, *arguments: Any) -> Any:
        """The bindings return a status, followed by any result."""
        status, *results = getattr(self.driver, name)(*arguments)
        if status == self.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise torch.OutOfMemoryError(f"CUDA out of memory in {name}")
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise DeviceError(f"the driver answered {name} with {status.name}")
        return results[0] if results else None


class _Launch:
    def __init__(self, gpu: Gpu, kernel: Nvptx) -> None:
        self._gpu, self._threads, self._shared = gpu, kernel.threads, kernel.shared_bytes
        gpu.call("cuCtxSetCurrent", gpu.context)
        module = gpu.call("cuModuleLoadData", kernel.ptx(gpu.capability).encode() + b"\0")
        weakref.finalize(self, _unload, gpu, module).atexit = False
        self._function = gpu.call("cuModuleGetFunction", module, kernel.function.name.encode())
        limit = gpu.driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        gpu.call("cuFuncSetAttribute", self._function, limit, self._shared)
        sizes = self._function, self._threads, self._shared
        resident = gpu.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *sizes)
        self.most_blocks = max(resident, 1) * gpu.multiprocessors

    def __call__(self, blocks: int, arguments: Sequence[int]) -> None:
        """The driver is given the address of each argument, and copies them before it returns."""
        gpu, values = self._gpu, np.array(arguments, np.int64)
        addresses = values.ctypes.data + ctypes.sizeof(ctypes.c_int64) * np.arange(len(values))
        stream = torch.cuda.current_stream(gpu.memory).cuda_stream
        shape = blocks, 1, 1, self._threads, 1, 1, self._shared
        gpu.call("cuCtxSetCurrent", gpu.context)  # the current context is per thread
        gpu.call("cuLaunchKernel", self._function, *shape, stream, addresses.ctypes.data, 0)


def _unload(gpu: Gpu, module: Any) -> None:
    """Unload a module, after any launch of its kernel that is still queued."""
    gpu.driver.cuCtxSetCurrent(gpu.context)
    gpu.driver.cuCtxSynchronize()
    gpu.driver.cuModuleUnload(module)


@functools.cache
def gpu(number: int = 0) -> Gpu:
    """Ray shows a worker only its own GPU, which is then number 0."""
    return Gpu(number)
