"""A task, a model and a way to train, joined into the rule that the engine runs."""

import functools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slotlab.engine.rule import Population, Rule, Steps, Tensors, count, group, named
from slotlab.tasks.data.splits import VALIDATION
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sample
from slotlab.training import noise, wiping
from slotlab.training.cascade.settings import Phases
from slotlab.training.curriculum import Curriculum
from slotlab.training.encoding import Encoding
from slotlab.training.fitting.births import from_training_rows
from slotlab.training.fitting.heads import Fit, RowEncoding
from slotlab.training.generalisation import audit
from slotlab.training.generalisation.suites import Tests
from slotlab.training.growth.allocation import Growth, rate_index
from slotlab.training.learner import Learner
from slotlab.training.losses import LOSSES, Loss
from slotlab.training.remedies.remedy import BOUNDARIES, TASK, Remedy
from slotlab.training.settings import Analysis, Training


@dataclass(frozen=True)
class Recipe:
    learner: Learner
    encoding: Encoding
    training: Training
    optimizer: Any  # as `training/optimizers` describes
    optimizer_settings: Mapping[str, float]
    curriculum: Curriculum
    growth: Growth | None
    remedy: Remedy
    phases: Phases | None  # of a cascade, which they train in place of `update`
    fit: Fit | None  # for a task of rows
    tests: Tests
    analysis: Analysis
    analysed: range  # seeds

    @property
    def machine(self) -> Machine:
        return self.curriculum.machine

    @property
    def loss(self) -> Loss:
        return LOSSES[self.training.loss]

    @property
    def epoch_steps(self) -> int:
        return self.training.epoch_steps or self.machine.epoch_steps

    @property
    def rule(self) -> Rule:
        shapes = self.encoding.shapes | self.remedy.case_shapes(self) | noise.shapes(self)
        shapes |= wiping.shapes(self)
        update = None if self.phases else functools.partial(self.update, unused=self.learner.unused)
        return Rule(self._training_step, update, self.training.window, shapes)

    @property
    def structure(self) -> tuple[object, ...]:
        """All that the rule depends on, the model aside. Other settings are per-learner numbers."""
        t, cap = self.training, self.growth and self.growth.settings.max_slots
        learning = t.optimizer, t.window, t.clip > 0, cap, type(self.remedy), self.remedy.tracks
        return *self.frozen_structure, *learning, *noise.shapes(self), *wiping.shapes(self)

    @property
    def frozen_structure(self) -> tuple[object, ...]:
        """The part of that on which a frozen learner's answers, and their marking, depend."""
        machine, columns = self.machine, self.has_columns and type(self.remedy)
        task = machine.inputs, machine.features.tobytes(), machine.outputs, machine.responses
        marking = self.encoding.heads, machine.tolerance, self.training.loss
        heads = machine.lesson and [len(head.classes) for head in machine.lesson.data.heads]
        layout = machine.lesson and machine.lesson.data.extra_inputs
        return (
            *task,
            *marking,
            str(heads),
            layout,
            columns,
            self.learner.parameters,
            self.training.engine,
        )

    @property
    def validates(self) -> bool:
        """Whether its rows include some for validation. A stream of blocks has a set length."""
        lesson = self.machine.lesson
        return bool(lesson and lesson.counts[VALIDATION] and not self.machine.blocks)

    @property
    def has_columns(self) -> bool:
        return TASK in self.remedy.told

    @property
    def told(self) -> str:
        """What the arm knows beside its cases and their right answers."""
        told = [*(self.growth.trigger.told if self.growth else []), *self.remedy.told]
        told += [BOUNDARIES] * bool(self.phases and self.curriculum.final)  # each brings a batch
        return ", ".join(dict.fromkeys(told + [TASK] * (self.encoding.heads > 1))) or "nothing"

    @property
    def analyses_slots(self) -> bool:
        small = self.learner.units <= self.analysis.max_slots
        symbolic = not self.machine.recording or self.machine.recording.symbolic
        return self.learner.slots is not None and small and symbolic and not self.has_columns

    def is_analysed(self, seeds: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (seeds >= self.analysed.start) & (seeds < self.analysed.stop)

    def units(self, arrays: Population, rows: Any = slice(None)) -> Any:
        """One number for all these learners or, as cascades differ, one for each."""
        if self.phases:
            return arrays["fixed/model/installed"][rows].sum(1).astype(np.int64)
        return self.learner.units

    def weights(self, arrays: Population) -> Any:
        """As `units`. Frozen columns count, and a cascade's empty places do not."""
        if not self.phases:
            return self.learner.parameters if self.has_columns else self.learner.weights
        units, inputs = self.units(arrays), 1 + len(self.machine.inputs)
        hidden = units * (inputs + self.learner.state_size) + units * (units - 1) // 2
        return hidden + self.machine.outputs * (inputs + units)

    def resized(self, slots: int) -> "Recipe":
        return replace(self, learner=self.learner.resized(slots))

    def fitted(self, learners: Population) -> "Recipe":
        """The recipe at the size that these learners have grown to."""
        slots = learners["growth/held"].shape[1] if self.growth else self.learner.units
        return self if slots == self.learner.units else self.resized(slots)

    def largest(self) -> "Recipe":
        """The recipe at the greatest size that its nets can reach."""
        growth = self.growth
        return self.resized(growth.settings.max_slots) if growth and growth.adds_slots else self

    def cases(self, arrays: Population, sample: Sample) -> Steps:
        """What the rule takes, for these learners to train on this sample."""
        audit.read(self, arrays, sample.symbol)
        further = self.remedy.cases(self, arrays, sample)
        further |= wiping.cases(self, arrays, len(sample.symbol))
        return self.encoding.cases(sample) | further | noise.cases(self, arrays, len(sample.symbol))

    def logits(self, outputs: Tensor, case: Tensors) -> Tensor:
        """One for each response."""
        return self.loss.logits(self.encoding.head(outputs, case))

    def step(
        self,
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        training: bool = False,
    ) -> tuple[Tensors, Tensors]:
        """The next state, and the step's `loss` and `error`."""
        x = self.encoding.inputs(case)
        state, outputs = self.learner.step(weights, fixed, state, x, training=training)
        return state, self.marks(outputs, fixed, case)

    def margin(self, outputs: Tensor, case: Tensors) -> Tensor:
        """By how much the answer is right. A tie is an error, and so is NaN."""
        if "target" in case:
            apart = self.encoding.head(outputs, case) - case["target"]
            return case["tolerance"] - apart.abs().amax()
        target, logits = self._target(case), self.logits(outputs, case)
        return logits.where(target, -math.inf).amax() - logits.where(~target, -math.inf).amax()

    def _target(self, case: Tensors) -> Tensor:
        return case["response"] == torch.arange(len(self.machine.responses))

    def marks(self, outputs: Tensor, fixed: Tensors, case: Tensors) -> Tensors:
        if isinstance(self.encoding, RowEncoding):
            return self.encoding.marks(self.loss, outputs, fixed, case, self.machine.tolerance)
        asked, right = case["response"] >= 0, self.margin(outputs, case) > 0
        if "target" in case:
            loss = self.loss.of(self.encoding.head(outputs, case), case["target"])
        else:
            loss = self.loss.of(self.logits(outputs, case), self._target(case).float())
        return {"loss": loss * asked, "error": (asked & ~right).float()}

    def _training_step(
        self, weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        """A remedy's term changes the gradient, but the recorded loss is the task's own."""
        state, case = noise.added(self, fixed, wiping.wiped(self, state, case), case)
        if not self.remedy.tracks:
            return self.step(weights, fixed, state, case, training=True)
        x = self.encoding.inputs(case)
        after, outputs = self.learner.step(weights, fixed, state, x, training=True)
        term, marks = (
            self.remedy.loss(self, weights, fixed, state, case, outputs),
            self.marks(outputs, fixed, case),
        )
        mean = (marks["loss"] + term.weight * term.loss) / (1 + term.weight)
        return after | term.tracks, marks | {
            "loss": marks["loss"].detach() + (mean - mean.detach())
        }

    def update(
        self,
        weights: Tensors,
        gradients: Tensors,
        optimizer: Tensors,
        fixed: Tensors,
        unused: Container[str] = (),
    ) -> tuple[Tensors, Tensors]:
        """New weights and optimiser state. The `unused` weights do not decay."""
        settings, method = group(fixed, "training"), self.optimizer
        timely, new_optimizer = method.tick({k: optimizer[k] for k in method.CLOCKS}, settings)
        # A slot's rate scales its update. Scaling its gradient would not stop Adam or decay.
        rates = settings["learning_rate"] * fixed.get("rates", 1)
        own_gradients = gradients
        gradients = {
            k: self.remedy.restrained(self, k, weights[k], g, fixed) for k, g in gradients.items()
        }
        gradients = self.learner.hooked(weights, fixed, gradients)
        if self.training.clip:
            moving = (
                g.where(self._own(fixed["rates"], name, rate=True) > 0, 0) if self.growth else g
                for name, g in gradients.items()
            )
            norm = torch.stack([g.square().sum() for g in moving]).sum().sqrt()
            scale = (settings["clip"] / (norm + 1e-6)).clamp(max=1)
            scale = scale.where(settings["clip"] > 0, 1)  # a schedule may lift the limit
            gradients = {name: gradient * scale for name, gradient in gradients.items()}
        new_weights: Tensors = {}
        for name, weight in weights.items():
            decay = 0 if name in unused else settings["weight_decay"]
            gradient = gradients[name] + decay * weight
            own = settings | {key: self._own(value, name) for key, value in timely.items()}
            step, state = method.step(gradient, group(optimizer, name), own)
            by_head = name.startswith("readout.") and "output_rates" in settings
            if by_head and len(weight) == len(settings["output_rates"]):
                step = step * settings["output_rates"].view(-1, *[1] * (step.dim() - 1))
            new_weights[name] = weight - self._own(rates, name, rate=True) * step
            change = new_weights[name] - weight
            state |= self.remedy.remembered(own_gradients[name], change, group(optimizer, name))
            new_optimizer |= named(name, state)
        return new_weights, new_optimizer

    def population(self, seeds: Sequence[int]) -> Population:
        """Newborn learners."""
        models, lesson = self.learner.population(seeds), self.machine.lesson
        return self.equipped(models | from_training_rows(lesson, models) if lesson else models)

    def equipped(self, models: Population) -> Population:
        """The models' arrays, with their settings and a fresh optimiser."""
        if self.phases:
            return models
        population, method = dict(models), self.optimizer
        noises = ["input_noise", "state_noise"] * bool(noise.shapes(self))
        settings = self.training.model_dump(
            include={"learning_rate", "weight_decay", "clip", *noises}
        )
        if self.fit and self.machine.lesson:
            settings |= self.fit.numbers(self.machine.lesson.data)
        shared = {k: torch.tensor(v) for k, v in {**settings, **self.optimizer_settings}.items()}
        shared = named("fixed/training", shared)
        numbers = {k: v for k, v in asdict(self.remedy).items() if isinstance(v, float)}
        shared |= named("fixed/remedy", {key: torch.tensor(v) for key, v in numbers.items()})
        if self.growth:
            shared["fixed/rates"] = torch.ones(1 + 2 * self.learner.units)
        clock = torch.zeros([1 + self.learner.units] if self.growth else [])
        shared |= named("optimizer", dict.fromkeys(method.CLOCKS, clock))
        for name, array in group(population, "weights").items():
            shared |= named(f"optimizer/{name}", method.initial(torch.tensor(array[0])))
        for key, tensor in shared.items():
            population[key] = np.repeat(tensor.float().numpy()[None], count(models), axis=0)
        for track in self.remedy.tracks:
            population |= {
                f"state/{track}/{k}": a.copy() for k, a in group(models, "state").items()
            }
        return population | self.remedy.equipment(self, models)

    def _own(self, values: Tensor, name: str, rate: bool = False) -> Tensor:
        """For each element of a weight, its entry of the rates or of a clock."""
        slots = self.learner.slots
        if not (self.growth and slots):
            return values
        index = rate_index(slots, name) if rate else 1 + slots.newest(name)
        return values[torch.tensor(index.ravel())].view(index.shape)
