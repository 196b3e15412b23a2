"""A population on a device, in one tensor. So copying or compacting it is one operation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.cuda.arrays import SIGNED, DeviceArray, torch_type, uploaded
from slotlab.engine.cuda.devices import Device

COPIES_SHARE = 0.2  # the share of free memory for the epochs that are trained ahead


class Fields:
    """Where each of a learner's arrays lies in its row. Types of 8 bytes need even places."""

    def __init__(self, kinds: Mapping[str, tuple[tuple[int, ...], np.dtype[Any]]]) -> None:
        """`kinds` has one learner's shapes and types. Leading float32 arrays have no gaps."""
        self.kinds, self.places, end = kinds, dict[str, slice](), 0
        for key, (shape, dtype) in kinds.items():
            width = dtype.itemsize // 4
            first = end + -end % width
            self.places[key] = slice(first, end := first + width * math.prod(shape))
        self.row_length = end + end % 2

    def split(self, host: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
        return {
            key: host[:, self.places[key]].view(dtype).reshape(len(host), *shape)
            for key, (shape, dtype) in self.kinds.items()
        }


class Matrix:
    """A population's arrays, end to end in the rows of one tensor of shape `[learner, row]`."""

    def __init__(self, fields: Fields, tensor: Tensor, device: Device) -> None:
        self.fields, self.tensor, self.device, self.writes = fields, tensor, device, 0
        self._fetched: tuple[NDArray[np.int64], dict[str, NDArray[Any]]] | None = None

    @staticmethod
    def of(fields: Fields, arrays: Mapping[str, Any], device: Device) -> "Matrix":
        """A field that `arrays` lacks is zero."""
        host = np.zeros((len(next(iter(arrays.values()))), fields.row_length), np.float32)
        there = {key for key, array in arrays.items() if isinstance(array, DeviceArray)}
        for key, view in fields.split(host).items():
            if key in arrays and key not in there:
                view[...] = arrays[key]
        matrix = Matrix(fields, device.upload(host), device)
        for key in there & fields.kinds.keys():
            _Field(matrix, key)[...] = arrays[key]
        return matrix

    @staticmethod
    def joined(parts: Sequence["Matrix"]) -> "Matrix":
        return Matrix(parts[0].fields, torch.cat([part.tensor for part in parts]), parts[0].device)

    def copy(self) -> "Matrix":
        return Matrix(self.fields, self.tensor.clone(), self.device)

    def become(self, other: "Matrix") -> None:
        """From now on the two share their memory, and this one's arrays show the other's values."""
        self.tensor = other.tensor
        self.written()

    def room_for_copies(self) -> int:
        """How many copies of the matrix fit in `COPIES_SHARE` of the free memory."""
        return int(COPIES_SHARE * self.device.free_bytes() / max(self.tensor.nbytes, 1))

    def arrays(self) -> dict[str, Any]:
        return {key: _Field(self, key) for key in self.fields.kinds}

    def written(self) -> None:
        self.writes, self._fetched = self.writes + 1, None

    def kept(self, rows: NDArray[Any]) -> "Matrix":
        """A copy of these learners. It never leaves the device."""
        return Matrix(self.fields, self.tensor[uploaded(rows, self.device)], self.device)

    def fetched(self, rows: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """These learners' arrays, on the host. They come in one copy, however many are read."""
        if self._fetched is None or not np.array_equal(self._fetched[0], rows):
            host = self.kept(rows).tensor.cpu().numpy()
            self._fetched = rows.copy(), self.fields.split(host)
        return self._fetched[1]


class _Field(DeviceArray):
    """One array of a `Matrix`. Indexing by learners transfers only their rows."""

    def __init__(self, matrix: Matrix, key: str) -> None:
        (shape, self.dtype), self.key = matrix.fields.kinds[key], key
        self.shape, self.ndim = (len(matrix.tensor), *shape), 1 + len(shape)
        self.device, self.matrix, self.size = matrix.device, matrix, math.prod(self.shape)
        self.written = matrix.written

    @property
    def tensor(self) -> Tensor:
        part = self.matrix.tensor[:, self.matrix.fields.places[self.key]]
        return part.view(torch_type(self.dtype)).view(self.shape)

    def __getitem__(self, index: Any) -> Any:
        if (rows := self._learners(index)) is None:
            return super().__getitem__(index)
        if not len(rows):
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.matrix.fetched(rows)[self.key].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        if (rows := self._learners(index)) is None:
            super().__setitem__(index, value)
        elif len(rows):
            values = np.empty((len(rows), *self.shape[1:]), self.dtype)
            values[...] = value
            signed = SIGNED[self.dtype.itemsize]  # torch cannot index an unsigned tensor
            bits = uploaded(values, self.device).view(signed)
            self.tensor.view(signed)[uploaded(rows, self.device)] = bits
            self.written()

    def _learners(self, index: Any) -> NDArray[np.int64] | None:
        """An index out of range is refused here: on a GPU it would spoil the whole context."""
        if isinstance(index, np.ndarray) and index.ndim == 1:
            return np.asarray(np.arange(len(self))[index])
        return None
