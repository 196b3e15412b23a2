"""The launch code, with the driver's functions replaced by recorders."""

import ctypes
import gc
from types import SimpleNamespace

import pytest
import torch

from slotlab.engine.cuda.devices import DeviceError
from slotlab.engine.cuda.driver import Gpu
from slotlab.engine.lanes.loops import INT

bindings = pytest.importorskip("cuda.bindings.driver")
RESULTS = {
    "cuInit": (),
    "cuDeviceGet": ("device",),
    "cuDevicePrimaryCtxRetain": ("context",),
    "cuDeviceGetAttribute": (101_376,),
    "cuCtxSetCurrent": (),
    "cuModuleLoadData": ("module",),
    "cuModuleGetFunction": ("function",),
    "cuFuncSetAttribute": (),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": (3,),
    "cuLaunchKernel": (),
    "cuCtxSynchronize": (),
    "cuModuleUnload": (),
}


@pytest.fixture
def driver(monkeypatch):
    """A GPU of compute capability 8.6, whose driver notes its calls."""
    seen = SimpleNamespace(calls=[], statuses={})

    def recorder(name):
        def call(*arguments):
            if name == "cuLaunchKernel":
                addresses = (ctypes.POINTER(ctypes.c_int64) * 2).from_address(arguments[9])
                arguments = (*arguments[:9], [each[0] for each in addresses], arguments[10])
            seen.calls.append((name, *arguments))
            return seen.statuses.get(name, bindings.CUresult.CUDA_SUCCESS), *RESULTS[name]

        return call

    for name in RESULTS:
        monkeypatch.setattr(bindings, name, recorder(name))
    card = SimpleNamespace(name="card", multi_processor_count=10, major=8, minor=6)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=77))
    return seen


def empty_kernel(kind):
    target = kind([INT, INT], 96)
    target.shared_memory(15_000)
    target.builder.ret_void()
    return target


def test_a_kernel_is_loaded_launched_on_the_stream_of_torch_and_unloaded(driver):
    launch = Gpu(1).compile(empty_kernel)
    launch(7, [2**40, -5])
    assert launch.most_blocks == 30
    del launch
    gc.collect()
    ptx, current = driver.calls[5][1], ("cuCtxSetCurrent", "context")
    assert b".target sm_86" in ptx
    assert b".entry kernel(" in ptx
    assert ptx.endswith(b"\0")
    most = bindings.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    limit = bindings.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert driver.calls == [
        ("cuInit", 0),
        ("cuDeviceGet", 1),
        ("cuDevicePrimaryCtxRetain", "device"),
        ("cuDeviceGetAttribute", most, "device"),
        current,
        ("cuModuleLoadData", ptx),
        ("cuModuleGetFunction", "module", b"kernel"),
        ("cuFuncSetAttribute", "function", limit, 60_000),
        ("cuOccupancyMaxActiveBlocksPerMultiprocessor", "function", 96, 60_000),
        current,
        ("cuLaunchKernel", "function", 7, 1, 1, 96, 1, 1, 60_000, 77, [2**40, -5], 0),
        current,
        ("cuCtxSynchronize",),
        ("cuModuleUnload", "module"),
    ]


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [
        ("CUDA_ERROR_INVALID_PTX", DeviceError, "cuModuleLoadData with CUDA_ERROR_INVALID_PTX"),
        ("CUDA_ERROR_OUT_OF_MEMORY", torch.OutOfMemoryError, "^CUDA out of memory"),
    ],
)
def test_a_failed_call_is_named(driver, status, error, message):
    driver.statuses["cuModuleLoadData"] = getattr(bindings.CUresult, status)
    with pytest.raises(error, match=message):
        Gpu(0).compile(empty_kernel)
