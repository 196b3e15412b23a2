"""A task, a model and a way to train, joined into the rule that the engine runs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from slotlab.engine.rule import Population, Rule, Tensors, count, group, named
from slotlab.tasks.machine import Machine
from slotlab.training.curriculum import Curriculum
from slotlab.training.growth.allocation import Growth, rate_index
from slotlab.training.learner import Learner
from slotlab.training.losses import LOSSES
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.settings import Analysis, Training


@dataclass(frozen=True)
class Recipe:
    machine: Machine
    learner: Learner
    training: Training
    optimizer_settings: Mapping[str, float]
    curriculum: Curriculum
    growth: Growth | None
    analysis: Analysis
    analysed: range  # seeds

    @property
    def epoch_steps(self) -> int:
        return self.training.epoch_steps or self.machine.epoch_steps

    @property
    def rule(self) -> Rule:
        return Rule(self.step, self.update, self.training.window, {"symbol": (), "response": ()})

    @property
    def structure(self) -> tuple[object, ...]:
        """All that the rule depends on, the model aside. Other settings are per-learner numbers."""
        machine, t = self.machine, self.training
        task = machine.inputs, machine.features.tobytes(), len(machine.responses)
        cap = self.growth and self.growth.settings.max_slots
        return *task, t.optimizer, t.loss, t.window, t.clip > 0, cap

    @property
    def analyses_slots(self) -> bool:
        return self.learner.slots is not None and self.learner.units <= self.analysis.max_slots

    def resized(self, slots: int) -> "Recipe":
        return replace(self, learner=self.learner.resized(slots))

    def largest(self) -> "Recipe":
        """The recipe at the greatest size that its nets can reach."""
        growth = self.growth
        return self.resized(growth.settings.max_slots) if growth and growth.adds_slots else self

    def inputs(self, case: Tensors) -> Tensor:
        features = self.machine.features
        x = (case["symbol"] == torch.arange(len(features))).float()
        return x if np.array_equal(features, np.eye(len(features))) else x @ torch.tensor(features)

    def step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        target = case["response"] == torch.arange(len(self.machine.responses))
        asked = case["response"] >= 0
        state, logits = self.learner.step(weights, fixed, state, self.inputs(case))
        loss = LOSSES[self.training.loss](logits, target.float())
        # A tie is an error, and so is NaN.
        right = logits.where(target, -math.inf).amax() > logits.where(~target, -math.inf).amax()
        return state, {"loss": loss * asked, "error": (asked & ~right).float()}

    def update(
        self, weights: Tensors, gradients: Tensors, optimizer: Tensors, fixed: Tensors
    ) -> tuple[Tensors, Tensors]:
        settings, method = group(fixed, "training"), OPTIMIZERS[self.training.optimizer]
        timely, new_optimizer = method.tick({k: optimizer[k] for k in method.CLOCKS}, settings)
        # A slot's rate scales its update. Scaling its gradient would not stop Adam or decay.
        rates = settings["learning_rate"] * fixed.get("rates", 1)
        if self.training.clip:
            moving = (
                g.where(self._own(fixed["rates"], name, rate=True) > 0, 0) if self.growth else g
                for name, g in gradients.items()
            )
            norm = torch.stack([g.square().sum() for g in moving]).sum().sqrt()
            scale = (settings["clip"] / (norm + 1e-6)).clamp(max=1)
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        new_weights: Tensors = {}
        for name, weight in weights.items():
            gradient = gradients[name] + settings["weight_decay"] * weight
            own = settings | {key: self._own(value, name) for key, value in timely.items()}
            step, state = method.step(gradient, group(optimizer, name), own)
            new_weights[name] = weight - self._own(rates, name, rate=True) * step
            new_optimizer |= named(name, state)
        return new_weights, new_optimizer

    def population(self, seeds: Sequence[int]) -> Population:
        """Newborn learners."""
        return self.equipped(self.learner.population(seeds))

    def equipped(self, models: Population) -> Population:
        """The models' arrays, with their settings and a fresh optimiser."""
        population, method = dict(models), OPTIMIZERS[self.training.optimizer]
        settings = self.training.model_dump(include={"learning_rate", "weight_decay", "clip"})
        shared = {k: torch.tensor(v) for k, v in {**settings, **self.optimizer_settings}.items()}
        shared = named("fixed/training", shared)
        if self.growth:
            shared["fixed/rates"] = torch.ones(1 + 2 * self.learner.units)
        clock = torch.zeros([1 + self.learner.units] if self.growth else [])
        shared |= named("optimizer", dict.fromkeys(method.CLOCKS, clock))
        for name, array in group(population, "weights").items():
            shared |= named(f"optimizer/{name}", method.initial(torch.tensor(array[0])))
        for key, tensor in shared.items():
            population[key] = np.repeat(tensor.float().numpy()[None], count(models), axis=0)
        return population

    def _own(self, values: Tensor, name: str, rate: bool = False) -> Tensor:
        """For each element of a weight, its entry of the rates or of a clock."""
        slots = self.learner.slots
        if not (self.growth and slots):
            return values
        index = rate_index(slots, name) if rate else 1 + slots.newest(name)
        return values[torch.tensor(index.ravel())].view(index.shape)
