"""Feature nets (Caruana 1997): one net predicts the extra targets, and feeds a second with them."""

import torch
from torch import Tensor, nn

from slotlab.models.types import Hidden, Layout, State


class FeatureNet(nn.Module):
    """A net for the main target, with another's predictions of the extra ones as further inputs."""

    def __init__(
        self, inputs: int, outputs: int, hidden: Hidden = 16, layout: Layout | None = None
    ) -> None:
        super().__init__()
        if not layout or outputs == layout.main:
            raise ValueError("it needs a task of rows with extra targets as outputs")
        self.units, extras = 2 * hidden, outputs - layout.main
        self.features = nn.Sequential(
            nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, extras)
        )
        self.main = nn.Sequential(
            nn.Linear(inputs + extras, hidden), nn.Tanh(), nn.Linear(hidden, layout.main)
        )

    def initial_state(self) -> State:
        return ()

    def forward(self, state: State, x: Tensor) -> tuple[State, Tensor]:
        """No gradient goes back from the main net, so the two share no hidden unit."""
        predicted = self.features(x)
        return (), torch.cat([self.main(torch.cat([x, predicted.detach()], -1)), predicted], -1)
