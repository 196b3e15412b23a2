"""Indexing by a boolean mask that differs between learners.

The length of `x[mask]` depends on the data, and one pass serves many learners. So the chosen
entries are kept in their places, which is enough to change them, add them up or assign them.
"""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from slotlab.engine.rule import Unsupported

ELEMENTWISE = {"add", "sub", "rsub", "mul", "div", "truediv", "rdiv", "pow", "neg", "abs", "clamp"}
ELEMENTWISE |= {"exp", "expm1", "log", "log1p", "sqrt", "square", "tanh", "sigmoid", "relu"}
ELEMENTWISE |= {"clone", "detach"}


class DataDependentShape(Unsupported, ValueError):
    """No back end can run a tensor whose shape differs between learners or steps."""

    def __init__(self) -> None:
        super().__init__(
            "a shape here depends on the data, as with nonzero() or indexing by a computed mask. "
            "Keep every entry, and use torch.where and mask.sum()"
        )


class Selection:
    """Stands for `x[mask]`. `values` has the shape of `x`, and `mask` broadcasts to it."""

    def __init__(self, values: Tensor, mask: Tensor) -> None:
        self.values, self.mask = values.where(mask, 1), mask  # 1 has a finite log and reciprocal

    def sum(self) -> Tensor:
        return self.values.where(self.mask, 0).sum()

    def mean(self) -> Tensor:
        return self.sum() / self.mask.expand_as(self.values).sum()

    def under(self, mask: Tensor) -> Tensor:
        """The values, for use with another mask. They are NaN where the two masks disagree."""
        if mask.shape != self.mask.shape:
            raise DataDependentShape
        return self.values if mask is self.mask else self.values.where(mask == self.mask, torch.nan)

    def __getattr__(self, name: str) -> Any:
        if name not in ELEMENTWISE:
            raise DataDependentShape
        return functools.partial(_elementwise, getattr(Tensor, name), self)

    def __len__(self) -> NoReturn:
        raise DataDependentShape

    def __getitem__(self, index: object) -> NoReturn:
        raise DataDependentShape

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__.removeprefix("__").removesuffix("__")
        if name in ("sum", "mean") and len(args) == 1 and not kwargs:
            return getattr(args[0], name)()
        if name not in ELEMENTWISE:
            raise DataDependentShape
        return _elementwise(function, *args, **(kwargs or {}))


def _elementwise(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Selection:
    mask = next(arg.mask for arg in args if isinstance(arg, Selection))
    if any(isinstance(arg, Tensor) and arg.numel() > 1 for arg in (*args, *kwargs.values())):
        raise DataDependentShape
    operands = (arg.under(mask) if isinstance(arg, Selection) else arg for arg in args)
    return Selection(function(*operands, **kwargs), mask)


for _name in ("add", "sub", "mul", "truediv", "pow", "neg", "abs"):
    for _method in {f"__{_name}__", f"__r{_name}__"} & {*dir(Tensor)}:
        _operator = functools.partial(_elementwise, getattr(Tensor, _method))
        setattr(Selection, _method, functools.partialmethod(lambda s, f, *a: f(s, *a), _operator))


def mask_of(x: Tensor, index: Any) -> Tensor | None:
    """The mask of `x[mask]` or `x[:, mask]`, with an axis of length 1 for each that follows it."""
    *before, last = index if isinstance(index, tuple) and index else (index,)
    if not (isinstance(last, Tensor) and last.dtype == torch.bool):
        return None
    if len(before) == 1 and before[0] is Ellipsis:
        return last
    if not all(isinstance(part, slice) and part == slice(None) for part in before):
        return None
    return last.reshape(last.shape + (1,) * (x.dim() - len(before) - last.dim()))


def assign(x: Tensor, mask: Tensor, value: Any) -> bool:
    """Do `x[mask] = value`. Returns False instead if `value` has an entry per chosen element."""
    if isinstance(value, Selection):
        value = value.under(mask)
    elif isinstance(value, Tensor) and value.numel() == 1:
        value = value.reshape(())
    elif isinstance(value, Tensor) and mask.shape[-value.dim() :].numel() > 1:
        return False
    x.copy_(torch.where(mask, value, x))
    return True
