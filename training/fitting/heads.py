"""From rows to cases, and from a model's outputs to each head's loss and error."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from slotlab.engine.rule import Steps, Tensors
from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.sampler import Sample
from slotlab.training.encoding import Encoding, looked_up
from slotlab.training.losses import Loss

Factor = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Fit(BaseModel, frozen=True):
    """These join `[training]` for a task of rows."""

    patience: int = Field(
        20, ge=0, description="epochs with no better validation loss; 0 never stops"
    )
    validate_every: int = Field(1, ge=1, description="epochs between validations")
    extra_weight: float = Field(
        1.0, ge=0, description="of each extra head's loss; the main one's is 1"
    )
    extra_rate: float = Field(1.0, ge=0, description="factor on the rate of their output weights")
    head_weights: dict[str, Factor] = Field({}, description="any head's own weight, by name")
    head_rates: dict[str, Factor] = Field({}, description="and its own factor on the rate")

    def numbers(self, data: Dataset) -> dict[str, Any]:
        """`head_weights` for each head, and `output_rates` for each output."""
        names = [head.name for head in data.heads]
        weights, rates = (
            [named.get(name, usual if k else 1.0) for k, name in enumerate(names)]
            for named, usual in (
                (self.head_weights, self.extra_weight),
                (self.head_rates, self.extra_rate),
            )
        )
        return {
            "head_weights": weights,
            "output_rates": np.repeat(rates, [h.outputs for h in data.heads]),
        }


@dataclass(frozen=True)
class RowEncoding(Encoding):
    data: Any = None

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {"x": (len(self.data.inputs),), "y": (len(self.data.heads),)}
        return shapes | {"response": (), "teach": ()} | ({"task": ()} if self.heads > 1 else {})

    def cases(self, sample: Sample) -> Steps:
        cases: Steps = {
            key: looked_up(getattr(self.data, key), sample.symbol) for key in ("x", "y")
        }
        cases |= {"response": sample.response, "teach": sample.trial_type}
        return cases | ({"task": sample.task} if self.heads > 1 else {})

    def each_head(self, loss: Loss, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        """The `losses`, and the `misses`: 1 for a wrong class, or a number's squared error in
        standard deviations. Both are 0 where `known` is."""
        known = (case["y"] == case["y"]) & (case["response"] >= 0)
        targets = (case["y"].where(known, 0) - fixed["scaling/target_shift"]) * fixed[
            "scaling/target_scale"
        ]
        outputs, losses, misses, at, first = self.head(outputs, case), [], [], 0, 0
        for classes, run in itertools.groupby(self.data.heads, lambda head: len(head.classes)):
            heads = list(run)  # those that are alike are marked together
            own = outputs[at : (at := at + len(heads) * heads[0].outputs)].view(len(heads), -1)
            target = targets[first : (first := first + len(heads)), None]
            if classes:
                logits, right = loss.logits(own), target == torch.arange(classes)
                losses.append(loss.of(logits, right.float()))
                best, rival = (logits.where(side, -math.inf).amax(1) for side in (right, ~right))
                misses.append((~(best > rival)).float())
            else:
                losses.append((own - target).square().sum(1))
                misses.append(losses[-1].detach())
        marks = {"losses": torch.cat(losses), "misses": torch.cat(misses)}
        return {key: own.where(known, 0) for key, own in marks.items()} | {"known": known.float()}

    def marks(
        self, loss: Loss, outputs: Tensor, fixed: Tensors, case: Tensors, tolerance: float
    ) -> Tensors:
        """The gradient is that of all the heads that are taught. The record is the main one's."""
        each = self.each_head(loss, outputs, fixed, case)
        losses, miss = each["losses"], each["misses"][0]
        error = (~(miss < tolerance**2)).float() if tolerance else miss
        if len(losses) == 1:
            return {"loss": losses[0] * fixed.get("training/head_weights", [1])[0], "error": error}
        taught = case["teach"] != torch.where(torch.arange(len(losses)) == 0, 2.0, 1.0)
        total = (losses * taught * fixed.get("training/head_weights", 1)).sum()
        return {"loss": losses[0].detach() + (total - total.detach()), "error": error}
