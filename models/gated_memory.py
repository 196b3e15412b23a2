"""A gated working memory (Krueger & Dayan 2009)."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import SlotAxes, State

GATES = ("update", "forget", "output")
WIRED = 6.0  # initial weight from an assigned input, which leaves the gate 95% open or shut

Wiring = list[list[str]]  # for each of the first slots, the inputs that must all be on


class GatedMemory(nn.Module):
    """Slots of cells that share an update, a forget and an output gate (Krueger & Dayan 2009).

    Maps `[inputs]` to `[outputs]` logits. The state is hidden and memory, each `[slots, cells]`.
    """

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        """Each gate is `[slots, 1]`; memory and hidden are `[slots, cells]`."""
        hidden, memory = state
        drive = torch.cat([x, hidden.flatten()])
        gates = self.gate_values(drive)
        update, forget, output = (gates.get(name, 1.0) for name in GATES)  # switched off is open
        memory = forget * memory + update * self.content(drive).tanh().view_as(memory)
        memory = memory.clamp(-self.bound, self.bound) if self.bound else memory
        hidden = output * memory.tanh()
        return {**gates, "memory": memory, "hidden": hidden}

    def gate_values(self, drive: Tensor) -> dict[str, Tensor]:
        if self.gates is None:
            return {}
        values = self.gates(drive).sigmoid().view(-1, self.units, 1)
        return dict(zip(self.names, values, strict=True))

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        now = self.activations(state, x)
        return (now["hidden"], now["memory"]), self.readout(now["hidden"].flatten())

    def initial_state(self) -> State:
        return torch.zeros(self.units, self.cells), torch.zeros(self.units, self.cells)

    def slot_axes(self) -> SlotAxes:
        """The slot that each row feeds and each column reads. The inputs belong to none."""
        slot = torch.arange(self.units)
        cell, gate = slot.repeat_interleave(self.cells), slot.repeat(len(self.names))
        drive = torch.cat([torch.full([self.content.in_features - len(cell)], -1), cell])
        axes: SlotAxes = {"content.weight": (cell, drive), "content.bias": (cell,)}
        axes |= {"gates.weight": (gate, drive), "gates.bias": (gate,)} if self.names else {}
        by_slot = ["state/0", "state/1", *(f"gate/{name}" for name in self.names)]
        return axes | {"readout.weight": (None, cell)} | dict.fromkeys(by_slot, (slot, None))

    def __init__(
        self,
        inputs: int,
        outputs: int,
        slots: Annotated[int, Field(ge=1, le=256, description="number of memory slots")] = 4,
        cells: Annotated[int, Field(ge=1, le=64, description="cells in each slot")] = 2,
        update_gate: Annotated[bool, Field(description="if false, slots always update")] = True,
        forget_gate: Annotated[bool, Field(description="if false, slots never forget")] = True,
        output_gate: Annotated[bool, Field(description="if false, slots always output")] = True,
        bound: Annotated[
            float, Field(ge=0, le=1e30, description="clamp each cell to ± this; 0 is no bound")
        ] = 0.0,
        init_std: Annotated[float, Field(ge=0, description="SD of the initial weights")] = 0.3,
        writes_on: Annotated[
            Wiring, Field(description="per slot, the inputs that at first open its update gate")
        ] = [],  # noqa: B006
        shows_on: Annotated[
            Wiring, Field(description="per slot, the inputs that at first open its output gate")
        ] = [],  # noqa: B006
        input_names: Sequence[str] = (),
    ) -> None:
        super().__init__()
        if slots * cells > 1024:
            raise ValueError(f"slots × cells is {slots * cells:,}, and the limit is 1,024")
        self.units, self.cells, self.bound = slots, cells, bound
        switches = update_gate, forget_gate, output_gate
        self.names = [name for name, on in zip(GATES, switches, strict=True) if on]
        drive = inputs + slots * cells
        self.gates = nn.Linear(drive, len(self.names) * slots) if self.names else None
        self.content = nn.Linear(drive, slots * cells)
        self.readout = nn.Linear(slots * cells, outputs)
        for weight in self.parameters():
            nn.init.normal_(weight, std=init_std)
        if writes_on or shows_on:
            self._assign("update", writes_on, WIRED, input_names)
            self._assign("forget", writes_on, -WIRED, input_names)
            self._assign("output", shows_on, WIRED, input_names)

    @torch.no_grad()
    def _assign(self, gate: str, wiring: Wiring, weight: float, names: Sequence[str]) -> None:
        """Add to a gate's initial weights, so that it acts when all of its inputs are on."""
        if len(wiring) > self.units:
            raise ValueError(f"{len(wiring)} slots are assigned, but there are {self.units}")
        for slot, inputs in enumerate(wiring):
            if unknown := [name for name in inputs if name not in names]:
                raise ValueError(f"{unknown[0]!r} is not an input. There are: {', '.join(names)}")
            if self.gates is not None and gate in self.names and inputs:
                row = self.names.index(gate) * self.units + slot
                self.gates.weight[row, [names.index(name) for name in inputs]] += weight
                self.gates.bias[row] -= weight * (len(set(inputs)) - 0.5)
