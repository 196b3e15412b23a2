"""The torch side of a task: from its samples to a rule's cases, and from outputs to marks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import Sample
from slotlab.tasks.task import Task
from slotlab.training.encodings.losses import Loss
from slotlab.training.model.learner import Learner
from slotlab.training.targets import Targets


@dataclass(frozen=True)
class Encoding(ABC):
    """Methods that take tensors are for one learner and one step, and are traced into rules."""

    independent: ClassVar[bool] = False  # whether a step's answer never needs an earlier step
    minibatch: ClassVar[int] = 1  # steps that frozen learners take at once

    task: Task
    loss: Loss
    heads: int  # sets of outputs: 1, or one for each task of the curriculum
    targets: Targets | None  # for regression on symbols

    @property
    @abstractmethod
    def features(self) -> NDArray[np.float32]:
        """`[symbol, input]`: what the model sees of each symbol of a sample."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array in one learner's case."""

    @abstractmethod
    def cases(self, sample: Sample) -> Steps:
        """The arrays of `shapes`, each as `[step, ..., learner]`."""

    @abstractmethod
    def marks(self, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        """The step's `loss`, and its `error`: 1 for a wrong answer, and otherwise 0."""

    @abstractmethod
    def values(
        self, learners: Population, sample: Sample
    ) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The model's inputs and any numeric targets, each as `[learner, step, ...]`."""

    def inputs(self, case: Tensors) -> Tensor:
        return case["x"]

    def head(self, outputs: Tensor, case: Tensors) -> Tensor:
        """The outputs of the head that belongs to the case's task."""
        if self.heads == 1:
            return outputs
        chosen = case["task"] == torch.arange(self.heads)
        return outputs.view(self.heads, -1).where(chosen[:, None], 0).sum(0)

    def logits(self, outputs: Tensor, case: Tensors) -> Tensor:
        """One for each response."""
        return self.loss.logits(self.head(outputs, case))

    def margin(self, outputs: Tensor, case: Tensors) -> Tensor:
        """By how much the answer is right. A tie is an error, and so is NaN."""
        if "target" in case:
            return case["tolerance"] - (self.head(outputs, case) - case["target"]).abs().amax()
        right, logits = self._one_hot(case), self.logits(outputs, case)
        return logits.where(right, -torch.inf).amax() - logits.where(~right, -torch.inf).amax()

    def with_targets(self, targets: Targets | None) -> Self:
        return replace(self, targets=targets)

    def equipped(self, models: Population) -> Population:
        """Newborn models, with any arrays that they take from their training data."""
        return models

    def held(self, learner: Learner, window: int) -> int:
        """How many numbers a block holds for each learner on the task's account."""
        return 0

    def exported(self, model: nn.Module, learners: Population, row: int) -> nn.Module:
        """A learner's model, made to take the task's inputs in their original units."""
        return model

    def _one_hot(self, case: Tensors) -> Tensor:
        return case["response"] == torch.arange(len(self.task.responses))


def looked_up(table: Any, rows: NDArray[Any]) -> NDArray[np.float32]:
    """`[step, column, learner]`, from `[step, learner]` rows of a table."""
    found: NDArray[np.float32] = np.take(np.asarray(table, like=rows), rows, 0).swapaxes(1, 2)
    return found
