"""Equivalents for common torch calls that cannot serve many learners as they stand."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CELLS = ("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell")


class StandIns(TorchFunctionMode):
    """Both back ends run a rule's step inside this."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in CELLS:  # vmap has no rule for them, but has for their parts
            function = getattr(torch.ops.aten, name).default.decompose
        elif name == "__getitem__":  # `x[i]` and `x[:, i]` would read a scalar `i` into Python
            *before, last = args[1] if isinstance(args[1], tuple) and args[1] else (args[1],)
            whole = all(isinstance(part, slice) and part == slice(None) for part in before)
            if whole and isinstance(last, Tensor) and last.dtype == torch.int64 and not last.dim():
                return args[0][(*before, last[None])].squeeze(len(before))
        return function(*args, **(kwargs or {}))
