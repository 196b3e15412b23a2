"""A gated working memory (Krueger & Dayan 2009)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from slotlab.models.types import State

GATES = ("update", "forget", "output")


class GatedMemory(nn.Module):
    """Slots of cells that share an update, a forget and an output gate (Krueger & Dayan 2009)."""

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        """Each gate is `[slots, 1]`; memory and hidden are `[slots, cells]`."""
        hidden, memory = state
        drive = torch.cat([x, hidden.flatten()])
        gates = self.openness(drive)
        update, forget, output = (gates.get(name, 1.0) for name in GATES)  # switched off is open
        memory = forget * memory + update * self.content(drive).tanh().view_as(memory)
        hidden = output * memory.tanh()
        return {**gates, "memory": memory, "hidden": hidden}

    def openness(self, drive: Tensor) -> dict[str, Tensor]:
        if self.gates is None:
            return {}
        return dict(
            zip(self.names, self.gates(drive).sigmoid().view(-1, self.units, 1), strict=True)
        )

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        now = self.activations(state, x)
        return (now["hidden"], now["memory"]), self.readout(now["hidden"].flatten())

    def initial_state(self) -> State:
        return torch.zeros(self.units, self.cells), torch.zeros(self.units, self.cells)

    def __init__(
        self,
        inputs: int,
        outputs: int,
        slots: Annotated[int, Field(ge=1, le=256, description="slots of memory")] = 4,
        cells: Annotated[int, Field(ge=1, le=64, description="cells in each slot")] = 2,
        update_gate: Annotated[bool, Field(description="if false, a slot always writes")] = True,
        forget_gate: Annotated[bool, Field(description="if false, a slot never forgets")] = True,
        output_gate: Annotated[bool, Field(description="if false, a slot always shows")] = True,
        init_std: Annotated[float, Field(ge=0, description="spread of the initial weights")] = 0.3,
    ) -> None:
        super().__init__()
        if slots * cells > 1024:
            raise ValueError(f"slots × cells is {slots * cells:,}, and the limit is 1,024")
        self.units, self.cells = slots, cells
        switches = update_gate, forget_gate, output_gate
        self.names = [name for name, on in zip(GATES, switches, strict=True) if on]
        drive = inputs + slots * cells
        self.gates = nn.Linear(drive, len(self.names) * slots) if self.names else None
        self.content = nn.Linear(drive, slots * cells)
        self.readout = nn.Linear(slots * cells, outputs)
        for weight in self.parameters():
            nn.init.normal_(weight, std=init_std)
