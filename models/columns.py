"""A progressive net (Rusu et al. 2016) made of copies of any model.

Only the column `live` learns. Each of its `nn.Linear` layers also reads, through lateral weights,
that same layer's input in each frozen column. Each task has a head, which gives the outputs of
that task's column.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from slotlab.models.types import SlotAxes, State

Inputs = dict[str, Tensor]  # the input of each linear layer, by the layer's name


class Columns(nn.Module):
    """Maps `[inputs]` to `[tasks × outputs]`. The state is the columns' states, live one last.

    A column in `frozen` that is not yet in use holds the initial weights of a later live one.
    """

    born: Tensor  # for each of `frozen`, whether it has been live
    reads: Tensor  # for each task, which column answers; the live one is last

    def __init__(
        self, build: Callable[[], nn.Module], count: int, tasks: int, joined: list[str]
    ) -> None:
        super().__init__()
        self.live = Column(build(), joined, count - 1)
        self.frozen = nn.ModuleList(Column(build(), joined, k) for k in range(count - 1))
        self.frozen.requires_grad_(False)
        self.units = getattr(self.live.model, "units", None)
        self.register_buffer("born", torch.zeros(count - 1))
        self.register_buffer("reads", torch.zeros(tasks, count))
        self.reads[:, -1] = 1

    def initial_state(self) -> State:
        columns: list[Any] = [*self.frozen, self.live]
        return tuple(part for column in columns for part in column.model.initial_state())

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        size = len(state) // (len(self.frozen) + 1)
        after, outputs, earlier = list[Tensor](), list[Tensor](), list[Inputs]()
        for k, column in enumerate(self.frozen):
            before = tuple(part.detach() for part in state[k * size : (k + 1) * size])
            column_state, output, seen = column(before, x, earlier)
            after += column_state
            outputs.append(output)
            earlier.append({name: v.where(self.born[k] > 0, 0) for name, v in seen.items()})
        column_state, output, _ = self.live(state[len(after) :], x, earlier)
        # `where` instead of a product, so that NaN in a diverged column cannot reach another head.
        heads = torch.stack([*outputs, output]).where(self.reads[..., None] > 0, 0).sum(1)
        return (*after, *column_state), heads.flatten()


class SlottedColumns(Columns):
    """Every column has the same slots, so all grow together."""

    def slot_axes(self) -> SlotAxes:
        columns: dict[str, Any] = {f"frozen.{k}": column for k, column in enumerate(self.frozen)}
        model: Any = self.live.model
        declared, size, axes = model.slot_axes(), len(model.initial_state()), SlotAxes()
        for k, (path, column) in enumerate((columns | {"live": self.live}).items()):
            for name, labels in declared.items():
                if name.startswith("state/"):
                    axes[f"state/{k * size + int(name[6:])}"] = labels
                elif not name.startswith("gate/"):
                    axes[f"{path}.model.{name}"] = labels
            for number, layer in enumerate(column.joined):
                rows, reads = declared.get(f"{layer}.weight", (None, None))
                repeated = None if reads is None else torch.as_tensor(reads).repeat(k)
                axes[f"{path}.lateral{number}"] = rows, repeated
        return axes


class Column(nn.Module):
    def __init__(self, model: nn.Module, joined: list[str], earlier: int) -> None:
        super().__init__()
        self.model, self.watched, self.joined = model, joined, joined if earlier else []
        for number, name in enumerate(self.joined):
            rows, width = model.get_parameter(f"{name}.weight").shape
            lateral = nn.Parameter(torch.zeros(rows, earlier * width))
            self.register_parameter(f"lateral{number}", lateral)

    def forward(
        self, state: State, x: Tensor, earlier: list[Inputs]
    ) -> tuple[State, Tensor, Inputs]:
        added = {
            name: nn.functional.linear(
                torch.cat([seen[name] for seen in earlier], -1), getattr(self, f"lateral{number}")
            )
            for number, name in enumerate(self.joined)
        }
        return _hooked_step(self.model, state, x, self.watched, added)


def inner_layers(model: Any, inputs: int) -> list[str]:
    """The linear layers that need lateral weights: all but those that read only the net's input."""
    layers = {name: part for name, part in model.named_modules() if type(part) is nn.Linear}
    x = torch.zeros(inputs)
    *_, seen = _hooked_step(model, model.initial_state(), x, list(layers), {})
    return [name for name, given in seen.items() if given is not x]


def _hooked_step(
    model: nn.Module, state: State, x: Tensor, layers: list[str], added: Mapping[str, Tensor]
) -> tuple[State, Tensor, Inputs]:
    """One step that records the inputs of `layers`, and adds `added` to their outputs."""
    seen: Inputs = {}
    names = {model.get_submodule(name): name for name in layers}

    def hook(layer: nn.Module, given: tuple[Tensor], result: Tensor) -> Tensor:
        seen[names[layer]] = given[0]
        return result + added[names[layer]] if added else result

    handles = [layer.register_forward_hook(hook) for layer in names]
    try:
        after, outputs = model(state, x)
    finally:
        for handle in handles:
            handle.remove()
    return after, outputs, seen
