"""Feature nets (Caruana 1997), an alternative to multitask learning."""

import torch
from torch import Tensor, nn

from slotlab.models.types import Hidden, Layout, State


class FeatureNet(nn.Module):
    """One net predicts the extra targets, and a second uses them to predict the main target.

    Maps `[inputs]` to `[outputs]`, main target first, with no state.
    """

    def __init__(
        self, inputs: int, outputs: int, hidden: Hidden = 16, layout: Layout | None = None
    ) -> None:
        super().__init__()
        if not layout or outputs == layout.main:
            raise ValueError("it needs a task of rows with extra targets as outputs")
        self.units, extras = 2 * hidden, outputs - layout.main
        self.features = _two_layers(inputs, hidden, extras)
        self.main = _two_layers(inputs + extras, hidden, layout.main)

    def initial_state(self) -> State:
        return ()

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        """No gradient goes back from the main net, so the two share no hidden unit."""
        predicted = self.features(x)
        return (), torch.cat([self.main(torch.cat([x, predicted.detach()], -1)), predicted], -1)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))
