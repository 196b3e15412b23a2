"""The learning rule of gradient descent: a training step, and the update after each window."""

import functools
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slotlab.engine.backend import Computation
from slotlab.engine.rule import Population, Rule, Steps, Tensors, count, group, named
from slotlab.tasks.sampler import Sample
from slotlab.training import audit
from slotlab.training.growth.allocation import Growth, rate_index
from slotlab.training.remedies.remedy import Remedy, Step
from slotlab.training.setup import Setup
from slotlab.training.trainers.gradient import noise, wiping
from slotlab.training.types import StepResult

LARGEST_MINIBATCH = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class Backpropagation(Setup):
    optimizer: Any  # as `training/optimizers` describes
    settings: Mapping[str, Any]  # the optimiser's, and any others that `update` reads
    growth: Growth | None
    remedy: Remedy

    @property
    def tracks(self) -> tuple[str, ...]:
        return self.remedy.tracks

    @functools.cached_property
    def rule(self) -> Rule:
        shapes = self.encoding.shapes | self.remedy.case_shapes(self)
        shapes |= noise.shapes(self) | wiping.shapes(self)
        update = functools.partial(self.update, unused=self.learner.unused)
        return Rule(self._training_step, update, self.training.window, shapes)

    @property
    def learning(self) -> Computation:
        sizes = range(1, 1 + LARGEST_MINIBATCH) if self.encoding.independent else [1]
        minibatch = max(size for size in sizes if self.training.window % size == 0)
        return self.computation("learning", self.rule, lambda: self.population([0]), minibatch)

    def cases(self, arrays: Population, sample: Sample) -> Steps:
        """The rule's cases, for these learners to train on this sample."""
        steps = len(sample.symbol)
        audit.read(self, arrays, sample.symbol)
        further = self.remedy.cases(self, arrays, sample) | wiping.cases(self, arrays, steps)
        return self.encoding.cases(sample) | further | noise.cases(self, arrays, steps)

    def _training_step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> StepResult:
        """A remedy's term changes the gradient, but the recorded loss is the task's alone."""
        state, case = noise.added(self, fixed, wiping.wiped(self, state, case), case)
        if not self.remedy.tracks:
            return self.step(weights, fixed, state, case, training=True)
        x = self.encoding.inputs(case)
        after, outputs = self.learner.step(weights, fixed, state, x, training=True)
        term = self.remedy.loss(self, Step(weights, fixed, state, case, outputs))
        marks = self.encoding.marks(outputs, fixed, case)
        mean = (marks["loss"] + term.weight * term.loss) / (1 + term.weight)
        loss = marks["loss"].detach() + (mean - mean.detach())
        return after | term.tracks, marks | {"loss": loss}

    def update(
        self,
        weights: Tensors,
        gradients: Tensors,
        optimizer: Tensors,
        fixed: Tensors,
        unused: Container[str] = (),
    ) -> tuple[Tensors, Tensors]:
        """One learner's new weights and optimiser state. The `unused` weights do not decay."""
        settings, method = group(fixed, "training"), self.optimizer
        counts = {key: optimizer[key] for key in method.STEP_COUNTS}
        corrections, new_optimizer = method.bias_correction(counts, settings)
        # A slot's rate scales its update. Scaling its gradient would not stop Adam or decay.
        rates = settings["learning_rate"] * fixed.get("rates", 1)
        task_gradients, penalised = gradients, self.remedy.penalised
        gradients = {k: penalised(self, k, weights[k], g, fixed) for k, g in gradients.items()}
        gradients = self.learner.hooked(weights, fixed, gradients)
        if self.training.clip:
            gradients = self._clipped(gradients, fixed)
        new_weights: Tensors = {}
        for name, weight in weights.items():
            decay = 0 if name in unused else settings["weight_decay"]
            gradient = gradients[name] + decay * weight
            corrected = settings | {k: self._by_slot(v, name) for k, v in corrections.items()}
            step, state = method.step(gradient, group(optimizer, name), corrected)
            by_head = name.startswith("readout.") and "output_rates" in settings
            if by_head and len(weight) == len(settings["output_rates"]):
                step = step * settings["output_rates"].view(-1, *[1] * (step.dim() - 1))
            new_weights[name] = weight - self._by_slot(rates, name, rate=True) * step
            change = new_weights[name] - weight
            state |= self.remedy.after_update(task_gradients[name], change, group(optimizer, name))
            new_optimizer |= named(name, state)
        return new_weights, new_optimizer

    def population(self, seeds: Sequence[int]) -> Population:
        return self.with_optimizer(super().population(seeds))

    def with_optimizer(self, models: Population) -> Population:
        """The models' arrays, with their settings, a fresh optimiser and the remedy's arrays."""
        population, method = dict(models), self.optimizer
        noises = ["input_noise", "state_noise"] if noise.shapes(self) else []
        keys = {"learning_rate", "weight_decay", "clip", *noises}
        settings = self.training.model_dump(include=keys) | dict(self.settings)
        strengths = {k: v for k, v in asdict(self.remedy).items() if isinstance(v, float)}
        numbers = named("fixed/training", settings) | named("fixed/remedy", strengths)
        shared = {key: torch.tensor(value) for key, value in numbers.items()}
        if self.growth:
            shared["fixed/rates"] = torch.ones(1 + 2 * self.learner.units)
        zero = torch.zeros([1 + self.learner.units] if self.growth else [])
        shared |= named("optimizer", dict.fromkeys(method.STEP_COUNTS, zero))
        for name, array in group(population, "weights").items():
            shared |= named(f"optimizer/{name}", method.initial(torch.tensor(array[0])))
        for key, tensor in shared.items():
            population[key] = np.repeat(tensor.float().numpy()[None], count(models), axis=0)
        states = group(models, "state")
        for track in self.remedy.tracks:
            population |= {f"state/{track}/{k}": a.copy() for k, a in states.items()}
        return population | self.remedy.rule_arrays(self, models)

    def _clipped(self, gradients: Tensors, fixed: Tensors) -> Tensors:
        """As `clip_grad_norm_`. The gradients of frozen slots do not count towards the norm."""
        moving = (
            g.where(self._by_slot(fixed["rates"], name, rate=True) > 0, 0) if self.growth else g
            for name, g in gradients.items()
        )
        norm = torch.stack([g.square().sum() for g in moving]).sum().sqrt()
        limit = fixed["training/clip"]
        scale = (limit / (norm + 1e-6)).clamp(max=1).where(limit > 0, 1)  # a schedule may set 0
        return {name: gradient * scale for name, gradient in gradients.items()}

    def _by_slot(self, values: Tensor, name: str, rate: bool = False) -> Tensor:
        """Spreads the slots' rates, or their bias corrections, over the elements of a weight."""
        slots = self.learner.slots
        if not (self.growth and slots):
            return values
        index = rate_index(slots, name) if rate else 1 + slots.newest(name)
        return values[torch.tensor(index.ravel())].view(index.shape)
