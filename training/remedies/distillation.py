"""At each boundary the net is copied. The copy's outputs are then targets too."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from slotlab.engine.rule import Population, Steps, Tensors, count, group, named
from slotlab.tasks.sampler import Purpose, Sample, hashed, uniforms
from slotlab.training.remedies.remedy import (
    BOUNDARIES,
    Boundary,
    Remedy,
    Rows,
    Shapes,
    Strength,
    Term,
)

if TYPE_CHECKING:
    from slotlab.training.recipe import Recipe


@dataclass(frozen=True)
class LwF(Remedy):
    """Keep the earlier net's outputs on the new cases (Li & Hoiem 2017)."""

    strength: Strength = 1.0
    temperature: Annotated[
        float, Field(ge=0.01, le=100, description="softens the outputs, under cross-entropy")
    ] = 2.0

    told = (BOUNDARIES,)

    @property
    def tracks(self) -> tuple[str, ...]:
        return ("teacher",)

    def equipment(self, recipe: "Recipe", models: Population) -> Population:
        known = np.zeros((count(models), recipe.encoding.heads), np.float32)
        copy = {name: weight.copy() for name, weight in group(models, "weights").items()}
        return named("fixed/teacher", copy) | {"fixed/remedy/known": known}

    def consolidate(self, recipe: "Recipe", arrays: Population, boundary: Boundary) -> None:
        """`known` marks the heads to keep: those of the earlier tasks, or the one for all."""
        rows, known = boundary.rows, arrays["fixed/remedy/known"]
        for name, weight in group(arrays, "weights").items():
            arrays[f"fixed/teacher/{name}"][rows] = weight[rows]
        known[rows, recipe.curriculum.task_of[boundary.left] % recipe.encoding.heads] = 1

    def loss(
        self,
        recipe: "Recipe",
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        outputs: Tensor,
    ) -> Term:
        x, asked = recipe.encoding.inputs(case), case["response"] >= 0
        term = self._matched(recipe, fixed, state, case, x, outputs)
        return term._replace(loss=term.loss * asked)

    def _matched(
        self,
        recipe: "Recipe",
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        x: Tensor,
        outputs: Tensor,
    ) -> Term:
        heads, own = recipe.encoding.heads, group(fixed, "remedy")
        before = {key: part.detach() for key, part in group(state, "teacher").items()}
        after, taught = recipe.learner.step(group(fixed, "teacher"), fixed, before, x)
        apart = recipe.loss.apart(
            outputs.view(heads, -1), taught.view(heads, -1), own["temperature"]
        )
        kept = own["known"] * (case["task"] != torch.arange(heads)) if heads > 1 else own["known"]
        mean = (apart * kept).sum() / kept.sum().clamp(min=1)
        return Term(named("teacher", after), mean, own["strength"] * kept.amax())


@dataclass(frozen=True)
class PseudoRehearsal(LwF):
    """Keep the earlier net's outputs on random inputs (Robins 1995)."""

    @property
    def tracks(self) -> tuple[str, ...]:
        return "teacher", "pseudo"

    def begin(self, recipe: "Recipe", seeds: Rows) -> Population:
        return {"remedy/counter": hashed(seeds, Purpose.REMEDY, 0)}

    def case_shapes(self, recipe: "Recipe") -> Shapes:
        return {"pseudo": (len(recipe.machine.inputs),)}

    def cases(self, recipe: "Recipe", arrays: Population, sample: Sample) -> Steps:
        draws = uniforms(arrays["remedy/counter"], len(sample.symbol), len(recipe.machine.inputs))
        return {"pseudo": recipe.encoding.mixed(draws)}

    def loss(
        self,
        recipe: "Recipe",
        weights: Tensors,
        fixed: Tensors,
        state: Tensors,
        case: Tensors,
        outputs: Tensor,
    ) -> Term:
        before, x = group(state, "pseudo"), case["pseudo"]
        after, outputs = recipe.learner.step(weights, fixed, before, x, training=True)
        term = self._matched(recipe, fixed, state, case, x, outputs)
        return term._replace(tracks=term.tracks | named("pseudo", after))
