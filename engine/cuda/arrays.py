"""Arrays that stay on a device, and can stand wherever a NumPy array is read or assigned to.

Slicing and the few functions in `ON_DEVICE` leave the result there. Anything else works on a copy
on the host. That copy is read-only, so that a write which would be lost raises an error.
"""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.cuda.check import require_same
from slotlab.engine.cuda.devices import Device
from slotlab.engine.cuda.traced_loops import THREADS, TracedLoop

SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}  # by their bytes


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(
        self, tensor: Tensor, device: Device, written: Callable[[], None] = lambda: None
    ) -> None:
        """`written` is called after every write to the array, or to a view of it."""
        self._tensor, self.device, self.written = tensor, device, written
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.ndim, tensor.numel()
        self.dtype = _numpy_type(tensor.dtype)

    @property
    def tensor(self) -> Tensor:
        return self._tensor

    @staticmethod
    def of(array: Any, device: Device) -> "DeviceArray":
        return DeviceArray(uploaded(array, device), device)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        return map(self._view, self.tensor.unbind())

    def __getitem__(self, index: Any) -> Any:
        if _is_slicing(index):
            return self._view(self.tensor[index])
        return np.asarray(self)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if _is_slicing(index):
            self.tensor[index] = uploaded(value, self.device)
        else:
            changed = self.copy()
            changed[index] = value
            self.tensor.copy_(torch.from_numpy(changed))
        self.written()

    def copy(self) -> NDArray[Any]:
        """A copy on the host. `np.copy` makes one on the device."""
        return self.tensor.to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()

    def later(self) -> Callable[[], NDArray[Any]]:
        """Begin a copy to the host. The result waits for that, and not for work queued after it."""
        return self.device.download(self.tensor)

    def reshape(self, *shape: int) -> Any:
        try:
            return self._view(self.tensor.view(*shape))
        except RuntimeError:  # its strides allow no view
            return np.asarray(self).reshape(*shape)

    def swapaxes(self, first: int, second: int) -> "DeviceArray":
        return self._view(self.tensor.swapaxes(first, second))

    def any(self, axis: int) -> NDArray[np.bool_]:
        return self.tensor.any(axis).cpu().numpy()

    def run_loop(self, loop: Any, arguments: Sequence[Any]) -> None:
        """Run a `portable` numba loop, which calls this when an argument is on a device.

        The other arguments are NumPy arrays and integers. The first run is compared with numba's.
        """
        signature = tuple((a.dtype, a.ndim) for a in arguments)
        if (loop, signature) in self.device.loops:
            self.device.loops[loop, signature].run(arguments)
            return
        compiled = _CompiledLoop(self.device, loop, signature)
        compiled.run_checked(arguments)
        self.device.loops[loop, signature] = compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.copy(), dtype)
        array.flags.writeable = bool(copy)
        return array

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if isinstance(out := options.get("out", [None])[0], DeviceArray):
            changed = out.copy()
            getattr(ufunc, method)(*_on_host(inputs), **options | {"out": changed})
            out[...] = changed
            return out
        return getattr(ufunc, method)(*_on_host(inputs), **options)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in ON_DEVICE:
            return ON_DEVICE[function](self, *arguments, **options)
        return function(*_on_host(arguments), **{k: _on_host(v) for k, v in options.items()})

    def _view(self, tensor: Tensor) -> "DeviceArray":
        return DeviceArray(tensor, self.device, self.written)


class _CompiledLoop:
    def __init__(self, device: Device, loop: Any, signature: Any) -> None:
        self.device, self.traced = device, TracedLoop(loop, signature)
        self.launch = device.compile(self.traced.write)

    def run_checked(self, arguments: Sequence[Any]) -> None:
        loop, expected = self.traced.function, [argument.copy() for argument in arguments]
        loop(*expected)
        self.run(arguments)
        names = list(inspect.signature(loop).parameters)
        for k in self.traced.written:
            name = f"{names[k]} in {loop.__name__}"
            require_same(self.device, {name: arguments[k]}, {name: expected[k]})

    def run(self, arguments: Sequence[Any]) -> None:
        """An array on the host is uploaded, and copied back if the loop writes it."""
        place, axis = self.traced.parallel
        values = [count := arguments[place].shape[axis]]
        tensors = {k: _readable(a, self.device) for k, a in enumerate(arguments) if a.ndim}
        for k, argument in enumerate(arguments):
            if (tensor := tensors.get(k)) is None:
                values.append(int(argument))
            else:
                values += [tensor.data_ptr(), *tensor.shape, *tensor.stride()]
        if count:
            self.launch(math.ceil(count / THREADS), values)
        for k in self.traced.written:
            if isinstance(arguments[k], DeviceArray):
                arguments[k].written()
            else:
                arguments[k][...] = tensors[k].cpu().numpy()


def uploaded(array: Any, device: Device) -> Tensor:
    return array.tensor if isinstance(array, DeviceArray) else device.upload(array)


def _readable(array: Any, device: Device) -> Tensor:
    return array.tensor if isinstance(array, DeviceArray) else device.table(array)


def _is_slicing(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return all(
        part is None
        or part is ...
        or isinstance(part, int | np.integer)
        or (isinstance(part, slice) and (part.step or 1) > 0)
        for part in parts
    )


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_host, value))
    return np.asarray(value) if isinstance(value, DeviceArray) else value


@functools.cache
def _numpy_type(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(str(dtype).removeprefix("torch."))


@functools.cache
def torch_type(dtype: Any) -> torch.dtype:
    kind: torch.dtype = getattr(torch, np.dtype(dtype).name)
    return kind


def _maker(make: Callable[..., Tensor]) -> Callable[..., DeviceArray]:
    def made(like: DeviceArray, shape: Any, dtype: Any = float) -> DeviceArray:
        tensor = make(shape, dtype=torch_type(dtype), device=like.device.memory)
        return DeviceArray(tensor, like.device)

    return made


def _concatenate(like: DeviceArray, arrays: Sequence[Any]) -> DeviceArray:
    dtype = torch_type(np.result_type(*(array.dtype for array in arrays)))
    return DeviceArray(torch.cat([uploaded(a, like.device).to(dtype) for a in arrays]), like.device)


def _take(like: DeviceArray, array: Any, indices: Any, axis: int) -> DeviceArray:
    source, index = uploaded(array, like.device), uploaded(indices, like.device).long()
    at: Any = (*[slice(None)] * axis, index)
    taken = source.view(SIGNED[source.itemsize])[at]
    return DeviceArray(taken.view(source.dtype), like.device)


ON_DEVICE: dict[Any, Callable[..., DeviceArray]] = {
    np.empty: _maker(torch.empty),
    np.zeros: _maker(torch.zeros),
    np.asarray: lambda like, array: DeviceArray(_readable(array, like.device), like.device),
    np.copy: lambda like, array: DeviceArray(array.tensor.clone(), like.device),
    np.moveaxis: lambda _, array, source, to: array._view(array.tensor.movedim(source, to)),
    np.concatenate: _concatenate,
    np.take: _take,
}
