"""A short memory (Elman 1993): under a stage's `memory_span`, the state is often wiped."""

from typing import TYPE_CHECKING

import numpy as np

from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import uniforms

if TYPE_CHECKING:
    from slotlab.training.recipe import Recipe


def shapes(recipe: "Recipe") -> dict[str, tuple[int, ...]]:
    return {"wiped": ()} if any(stage.machine.span for stage in recipe.curriculum.stages) else {}


def cases(recipe: "Recipe", arrays: Population, steps: int) -> Steps:
    if not shapes(recipe):
        return {}
    from slotlab.tasks.draws import wipes

    spans = np.array([stage.machine.span for stage in recipe.curriculum.stages])
    coins = uniforms(arrays["noise/counter"], steps)
    return {"wiped": wipes(spans[arrays["curriculum/stage"]], arrays["noise/since_wiped"], coins)}


def wiped(recipe: "Recipe", state: Tensors, case: Tensors) -> Tensors:
    own = recipe.learner.state_shapes if "wiped" in case else {}
    return state | {key: state[key].where(case["wiped"] == 0, 0) for key in own}
