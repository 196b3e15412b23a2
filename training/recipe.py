"""A task, a model and a way to train, joined into the rule that the engine runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from slotlab.engine.rule import Population, Rule, Tensors, group, named
from slotlab.tasks.machine import Machine
from slotlab.training.learner import Learner
from slotlab.training.losses import LOSSES
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.settings import Training


@dataclass(frozen=True)
class Recipe:
    machine: Machine
    learner: Learner
    training: Training
    optimizer_settings: Mapping[str, float]

    @property
    def epoch_steps(self) -> int:
        return self.training.epoch_steps or self.machine.epoch_steps

    @property
    def rule(self) -> Rule:
        return Rule(self.step, self.update, self.training.window, {"symbol": (), "response": ()})

    @property
    def structure(self) -> tuple[object, ...]:
        """All that the rule depends on, the model aside. Other settings are per-learner numbers."""
        sizes, t = (len(self.machine.symbols), len(self.machine.responses)), self.training
        return *sizes, t.optimizer, t.loss, t.window, t.clip > 0

    def step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        x = case["symbol"] == torch.arange(len(self.machine.symbols))
        target = case["response"] == torch.arange(len(self.machine.responses))
        asked = case["response"] >= 0
        state, logits = self.learner.step(weights, fixed, state, x.float())
        loss = LOSSES[self.training.loss](logits, target.float())
        # A tie is an error, and so is NaN.
        right = logits.where(target, -math.inf).amax() > logits.where(~target, -math.inf).amax()
        return state, {"loss": loss * asked, "error": (asked & ~right).float()}

    def update(
        self, weights: Tensors, gradients: Tensors, optimizer: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        settings = group(fixed, "training")
        if self.training.clip:
            norm = torch.stack([g.square().sum() for g in gradients.values()]).sum().sqrt()
            scale = (settings["clip"] / (norm + 1e-6)).clamp(max=1)
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        new_weights: Tensors = {}
        new_optimizer: Tensors = {}
        for name, weight in weights.items():
            gradient = gradients[name] + settings["weight_decay"] * weight
            step, state = OPTIMIZERS[self.training.optimizer].step(
                gradient, group(optimizer, name), settings
            )
            new_weights[name] = weight - settings["learning_rate"] * step
            new_optimizer |= named(name, state)
        return new_weights, new_optimizer

    def population(self, seeds: Sequence[int]) -> Population:
        """Newborn learners."""
        population = self.learner.population(seeds)
        settings = self.training.model_dump(include={"learning_rate", "weight_decay", "clip"})
        shared = {k: torch.tensor(v) for k, v in {**settings, **self.optimizer_settings}.items()}
        shared = named("fixed/training", shared)
        for name, array in group(population, "weights").items():
            state = OPTIMIZERS[self.training.optimizer].initial(torch.tensor(array[0]))
            shared |= named(f"optimizer/{name}", state)
        for key, tensor in shared.items():
            population[key] = np.repeat(tensor.float().numpy()[None], len(seeds), axis=0)
        return population
