"""At each boundary the net is copied. The copy's outputs are then targets too."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from slotlab.engine.rule import Population, Steps, count, group, named
from slotlab.tasks.sampler import Purpose, Sample, hashed, uniforms
from slotlab.training.remedies.remedy import (
    BOUNDARIES,
    ONE_HEAD,
    Boundary,
    Remedy,
    Step,
    Strength,
    Term,
)
from slotlab.training.setup import Setup
from slotlab.training.types import Rows, Shapes


@dataclass(frozen=True)
class LwF(Remedy):
    """Keep the earlier net's outputs on the new cases (Li & Hoiem 2017)."""

    strength: Strength = 1.0
    temperature: Annotated[
        float, Field(ge=0.01, le=100, description="softens the outputs, under cross-entropy")
    ] = 2.0

    description, refuses, told = "the remedy lwf", ONE_HEAD, (BOUNDARIES,)

    @property
    def tracks(self) -> tuple[str, ...]:
        return ("teacher",)

    def rule_arrays(self, setup: Setup, models: Population) -> Population:
        known = np.zeros((count(models), setup.encoding.heads), np.float32)
        copy = {name: weight.copy() for name, weight in group(models, "weights").items()}
        return named("fixed/teacher", copy) | {"fixed/remedy/known": known}

    def consolidate(self, setup: Setup, arrays: Population, boundary: Boundary) -> None:
        """`known` marks the heads to keep: those of the earlier tasks, or the one for all."""
        rows, known = boundary.rows, arrays["fixed/remedy/known"]
        for name, weight in group(arrays, "weights").items():
            arrays[f"fixed/teacher/{name}"][rows] = weight[rows]
        known[rows, setup.curriculum.task_of[boundary.left] % setup.encoding.heads] = 1

    def loss(self, setup: Setup, step: Step) -> Term:
        term = self._matched(setup, step, setup.encoding.inputs(step.case), step.outputs)
        return term._replace(loss=term.loss * (step.case["response"] >= 0))

    def _matched(self, setup: Setup, step: Step, x: Tensor, outputs: Tensor) -> Term:
        """The distillation loss between these `outputs` and the teacher's, on the input `x`."""
        heads, numbers = setup.encoding.heads, group(step.fixed, "remedy")
        before = {key: part.detach() for key, part in group(step.state, "teacher").items()}
        after, taught = setup.learner.step(group(step.fixed, "teacher"), step.fixed, before, x)
        apart = setup.encoding.loss.distillation(
            outputs.view(heads, -1), taught.view(heads, -1), numbers["temperature"]
        )
        kept = numbers["known"]
        if heads > 1:
            kept = kept * (step.case["task"] != torch.arange(heads))
        mean = (apart * kept).sum() / kept.sum().clamp(min=1)
        return Term(named("teacher", after), mean, numbers["strength"] * kept.amax())


@dataclass(frozen=True)
class PseudoRehearsal(LwF):
    """Keep the earlier net's outputs on random inputs (Robins 1995)."""

    description = "the remedy pseudo-rehearsal"

    @property
    def tracks(self) -> tuple[str, ...]:
        return "teacher", "pseudo"

    def begin(self, setup: Setup, seeds: Rows) -> Population:
        return {"remedy/counter": hashed(seeds, Purpose.REMEDY, 0)}

    def case_shapes(self, setup: Setup) -> Shapes:
        return {"pseudo": (len(setup.task.inputs),)}

    def cases(self, setup: Setup, arrays: Population, sample: Sample) -> Steps:
        """Each input unit copies that unit of a random symbol."""
        from slotlab.tasks.draws import mixed_inputs

        draws = uniforms(arrays["remedy/counter"], len(sample.symbol), len(setup.task.inputs))
        return {"pseudo": mixed_inputs(setup.encoding.features, draws)}

    def loss(self, setup: Setup, step: Step) -> Term:
        before, x = group(step.state, "pseudo"), step.case["pseudo"]
        after, outputs = setup.learner.step(step.weights, step.fixed, before, x, training=True)
        term = self._matched(setup, step, x, outputs)
        return term._replace(tracks=term.tracks | named("pseudo", after))
