"""Equivalents for common torch calls that cannot serve many learners as they stand."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from slotlab.engine.masks import DataDependentShape, Selection, assign, mask_of

LAYERS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
CELLS = tuple(f"{name}_cell" for name in LAYERS)


class StandIns(TorchFunctionMode):
    """Both back ends run a rule's step and its update inside this."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in CELLS:
            function = _cell(name)
        elif name in LAYERS:
            return _recurrent_layers(name, *args)
        elif name == "_weight_norm":  # neither vmap nor lanes has this operation
            direction, length, axis = args
            return direction * (length / torch.norm_except_dim(direction, 2, axis))
        elif name == "__getitem__":
            return _indexed(*args)
        elif name == "__setitem__":
            mask = mask_of(args[0], args[1])
            if mask is not None and assign(args[0], mask, args[2]):
                return None
        elif name == "__get__" and function.__self__ is Tensor.requires_grad:
            return torch.func.debug_unwrap(args[0]).requires_grad  # vmap would always say False
        return _of_fixed_shape(function, *args, **(kwargs or {}))


def _of_fixed_shape(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        if "dynamic shape" in str(error):  # vmap's error message
            raise DataDependentShape from None
        raise


def _indexed(x: Tensor, index: Any) -> Any:
    *before, last = index if isinstance(index, tuple) and index else (index,)
    whole = all(isinstance(part, slice) and part == slice(None) for part in before)
    if whole and isinstance(last, Tensor) and last.dtype == torch.int64 and not last.dim():
        # `x[i]` and `x[:, i]` would read a scalar `i` into Python.
        return x[(*before, last[None])].squeeze(len(before))
    try:
        return _of_fixed_shape(Tensor.__getitem__, x, index)
    except DataDependentShape:
        if (mask := mask_of(x, index)) is None:
            raise
        return Selection(x, mask)


def _cell(name: str) -> Any:
    """vmap has no rule for torch's cells, but has for their parts."""
    return getattr(torch.ops.aten, name).default.decompose


def _cell_step(
    kind: str, x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor]
) -> Sequence[Tensor]:
    cell = _cell(f"{kind}_cell")
    if kind != "lstm":
        return [cell(x, state[0], *weights)]
    if len(weights) % 2 == 0:
        return tuple(cell(x, state, *weights))
    # With `proj_size` the output is narrower than the memory, which torch's cell does not allow.
    from_input, recurrent, *biases, projection = weights
    margin = 0, state[1].shape[-1] - state[0].shape[-1]
    hidden, recurrent = (torch.nn.functional.pad(part, margin) for part in (state[0], recurrent))
    hidden, memory = cell(x, (hidden, state[1]), from_input, recurrent, *biases)
    return hidden @ projection.T, memory


def _recurrent_layers(
    kind: str,
    inputs: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    _dropout: float,
    _training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """What `nn.LSTM`, `nn.GRU` and `nn.RNN` compute: the outputs, and then the last state."""
    if not isinstance(has_biases, bool):
        raise ValueError("a packed sequence cannot be trained. Give the layer a plain tensor")
    directions = 2 if bidirectional else 1
    parts = [state] if isinstance(state, Tensor) else state
    each = len(weights) // (layers * directions)
    steps, ends = list(inputs.unbind(1 if batch_first else 0)), []
    for layer in range(layers):
        passes = []
        for direction in (1, -1)[:directions]:
            at = layer * directions + (direction < 0)
            matrices = weights[at * each : (at + 1) * each]
            now: Sequence[Tensor] = [part[at] for part in parts]
            outputs = []
            for x in steps[::direction]:
                now = _cell_step(kind, x, now, matrices)
                outputs.append(now[0])
            passes.append(outputs[::direction])
            ends.append(now)
        steps = [torch.cat(both, -1) for both in zip(*passes, strict=True)]
    last = (torch.stack(part) for part in zip(*ends, strict=True))
    return torch.stack(steps, 1 if batch_first else 0), *last
