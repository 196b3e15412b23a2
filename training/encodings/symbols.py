"""The encoding of a sequence of symbols, each of which has a fixed vector of inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import Sample
from slotlab.tasks.task import SequenceTask
from slotlab.training.encodings.encoding import Encoding, looked_up

FEW_SYMBOLS = 64  # up to so many, it is quicker for the engine to look their inputs up


@dataclass(frozen=True)
class SymbolEncoding(Encoding):
    task: SequenceTask
    by_value: bool = False  # a case brings its inputs, even if there are few symbols

    @property
    def features(self) -> NDArray[np.float32]:
        return self.task.features

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        symbols, inputs = self.features.shape
        seen = {"symbol": ()} if symbols <= FEW_SYMBOLS and not self.by_value else {"x": (inputs,)}
        wanted = {} if self.targets is None else {"target": (self.task.outputs,), "tolerance": ()}
        return {**seen, **wanted, "response": (), **({"task": ()} if self.heads > 1 else {})}

    def cases(self, sample: Sample) -> Steps:
        fields = sample._asdict() | (self.targets.cases(sample) if self.targets else {})
        return {
            key: fields[key] if key != "x" else looked_up(self.features, sample.symbol)
            for key in self.shapes
        }

    def inputs(self, case: Tensors) -> Tensor:
        if "x" in case:
            return case["x"]
        x = (case["symbol"] == torch.arange(len(self.features))).float()
        one_hot = np.array_equal(self.features, np.eye(len(self.features)))
        return x if one_hot else x @ torch.tensor(self.features)

    def marks(self, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        asked, right = case["response"] >= 0, self.margin(outputs, case) > 0
        if "target" in case:
            loss = self.loss.of(self.head(outputs, case), case["target"])
        else:
            loss = self.loss.of(self.logits(outputs, case), self._one_hot(case).float())
        return {"loss": loss * asked, "error": (asked & ~right).float()}

    def values(
        self, learners: Population, sample: Sample
    ) -> tuple[NDArray[Any], NDArray[Any] | None]:
        targets = np.moveaxis(self.targets.cases(sample)["target"], -1, 0) if self.targets else None
        return self.features[sample.symbol.T], targets
