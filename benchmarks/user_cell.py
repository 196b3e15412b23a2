"""A cell as a user would write it, from stock layers. Nothing was tuned for it."""

import torch
from torch import nn


class Cell(nn.Module):
    def __init__(self, inputs, outputs, hidden=11):
        super().__init__()
        self.cell = nn.GRUCell(inputs, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.readout = nn.Linear(hidden, outputs)

    def initial_state(self):
        return (torch.zeros(self.cell.hidden_size),)

    def forward(self, state, x):
        hidden = self.cell(x, state[0])
        return (hidden,), self.readout(self.norm(hidden))
