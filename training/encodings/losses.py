"""Losses for one step. Logits lie along the last axis."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class Loss(ABC):
    @abstractmethod
    def of(self, logits: Tensor, target: Tensor) -> Tensor:
        """The loss. `target` is one-hot, or the probabilities of the responses."""

    @abstractmethod
    def logits(self, outputs: Tensor) -> Tensor:
        """One logit for each response. A single output chooses between two responses."""

    @abstractmethod
    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: Tensor) -> Tensor:
        """The distillation loss, with the outputs of a `teacher` net as the target."""

    @abstractmethod
    def hessian_sample(self, outputs: Tensor, signs: Tensor) -> Tensor:
        """From random signs, a vector whose covariance is the loss's Hessian in the outputs."""


class CrossEntropy(Loss):
    def of(self, logits: Tensor, target: Tensor) -> Tensor:
        shifted = logits - logits.detach().amax(-1, keepdim=True)
        return shifted.exp().sum(-1).log() - (shifted * target).sum(-1)

    def logits(self, outputs: Tensor) -> Tensor:
        if outputs.shape[-1] > 1:
            return outputs
        return torch.cat([torch.zeros_like(outputs), outputs], -1)

    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: Tensor) -> Tensor:
        target = self.logits(teacher / temperature).softmax(-1)
        return self.of(self.logits(outputs / temperature), target)

    def hessian_sample(self, outputs: Tensor, signs: Tensor) -> Tensor:
        if outputs.shape[-1] == 1:
            return signs * (outputs.sigmoid() * (-outputs).sigmoid()).sqrt()
        chance = outputs.softmax(-1)
        spread = signs * chance.sqrt()
        return spread - chance * spread.sum()


class SquaredError(Loss):
    """Mean squared error of the raw outputs."""

    def of(self, logits: Tensor, target: Tensor) -> Tensor:
        return (logits - target).square().mean(-1)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs if outputs.shape[-1] > 1 else torch.cat([1 - outputs, outputs], -1)

    def distillation(self, outputs: Tensor, teacher: Tensor, temperature: Tensor) -> Tensor:
        return self.of(outputs, teacher)

    def hessian_sample(self, outputs: Tensor, signs: Tensor) -> Tensor:
        return signs * float((2 / outputs.shape[-1]) ** 0.5)


LOSSES: dict[str, Loss] = {"cross-entropy": CrossEntropy(), "squared-error": SquaredError()}
