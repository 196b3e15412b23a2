"""A progressive net (Rusu et al. 2016) made of copies of any model.

Only the column `live` learns. Each of its `nn.Linear` layers also reads, through lateral weights,
what that same layer is given in each frozen column. There is a head for each task, which gives the
outputs of that task's column.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from slotlab.models.types import SlotAxes, State

Seen = dict[str, Tensor]  # the input of each linear layer, by the layer's name


class Columns(nn.Module):
    """A column that has yet to be frozen holds the initial weights of a later live one."""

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
        after, outputs, earlier = list[Tensor](), list[Tensor](), list[Seen]()
        for k, column in enumerate(self.frozen):
            before = tuple(part.detach() for part in state[k * size : (k + 1) * size])
            own, output, seen = column(before, x, earlier)
            after, outputs = [*after, *own], [*outputs, output]
            earlier = [
                *earlier,
                {name: value.where(self.born[k] > 0, 0) for name, value in seen.items()},
            ]
        own, output, _ = self.live(state[len(after) :], x, earlier)
        # Not a product, so that a column that diverges takes no other with it.
        heads = torch.stack([*outputs, output]).where(self.reads[..., None] > 0, 0).sum(1)
        return (*after, *own), heads.flatten()


class SlottedColumns(Columns):
    """Every column has the same slots, so all grow together."""

    def slot_axes(self) -> SlotAxes:
        columns: dict[str, Any] = {f"frozen.{k}": own for k, own in enumerate(self.frozen)}
        model: Any = self.live.model
        declared, size, axes = model.slot_axes(), len(model.initial_state()), SlotAxes()
        for k, (path, column) in enumerate((columns | {"live": self.live}).items()):
            for name, own in declared.items():
                if name.startswith("state/"):
                    axes[f"state/{k * size + int(name[6:])}"] = own
                elif not name.startswith("gate/"):
                    axes[f"{path}.model.{name}"] = own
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
            self.register_parameter(
                f"lateral{number}", nn.Parameter(torch.zeros(rows, earlier * width))
            )

    def forward(self, state: State, x: Tensor, earlier: list[Seen]) -> tuple[State, Tensor, Seen]:
        added = {
            name: nn.functional.linear(
                torch.cat([seen[name] for seen in earlier], -1), getattr(self, f"lateral{number}")
            )
            for number, name in enumerate(self.joined)
        }
        return _watched(self.model, state, x, self.watched, added)


def inner_layers(model: Any, inputs: int) -> list[str]:
    """The linear layers that are given more than the model's own input, which every column has."""
    layers = {name: part for name, part in model.named_modules() if type(part) is nn.Linear}
    x = torch.zeros(inputs)
    *_, seen = _watched(model, model.initial_state(), x, list(layers), {})
    return [name for name, given in seen.items() if given is not x]


def _watched(
    model: nn.Module, state: State, x: Tensor, layers: list[str], added: Mapping[str, Tensor]
) -> tuple[State, Tensor, Seen]:
    """One step, noting what these layers are given, and adding to what they give."""
    seen: Seen = {}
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
