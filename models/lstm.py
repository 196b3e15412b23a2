"""Long short-term memory, with the equations of `torch.nn.LSTMCell` and a single bias."""

import torch
from torch import Tensor, nn

from slotlab.models.types import Hidden, State


class LSTM(nn.Module):
    """Long short-term memory, with a forget gate (Hochreiter & Schmidhuber 1997).

    Maps `[inputs]` to `[outputs]` logits. The state is hidden and memory, each `[hidden]`.
    """

    def __init__(self, inputs: int, outputs: int, hidden: Hidden = 8) -> None:
        super().__init__()
        self.units = hidden
        self.gates = nn.Linear(inputs + hidden, 4 * hidden)
        self.readout = nn.Linear(hidden, outputs)
        for weight in self.parameters():
            nn.init.uniform_(weight, -(hidden**-0.5), hidden**-0.5)

    def initial_state(self) -> State:
        return torch.zeros(self.units), torch.zeros(self.units)

    def activations(self, state: State, x: Tensor) -> dict[str, Tensor]:
        hidden, memory = state
        update, forget, content, output = self.gates(torch.cat([x, hidden])).chunk(4)
        update, forget, output = update.sigmoid(), forget.sigmoid(), output.sigmoid()
        memory = forget * memory + update * content.tanh()
        hidden = output * memory.tanh()
        gates = {"update": update, "forget": forget, "output": output}
        return gates | {"memory": memory, "hidden": hidden}

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        now = self.activations(state, x)
        return (now["hidden"], now["memory"]), self.readout(now["hidden"])
