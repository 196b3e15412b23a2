"""A short memory (Elman 1993): under a stage's `memory_span`, the state is often wiped."""

import numpy as np

from slotlab.engine.rule import Population, Steps, Tensors
from slotlab.tasks.sampler import uniforms
from slotlab.training.setup import Setup
from slotlab.training.types import Shapes


def shapes(setup: Setup) -> Shapes:
    return {"wiped": ()} if any(stage.task.span for stage in setup.curriculum.stages) else {}


def cases(setup: Setup, arrays: Population, steps: int) -> Steps:
    if not shapes(setup):
        return {}
    from slotlab.tasks.draws import wipes

    spans = np.array([stage.task.span for stage in setup.curriculum.stages])
    coins = uniforms(arrays["noise/counter"], steps)
    return {"wiped": wipes(spans[arrays["curriculum/stage"]], arrays["noise/since_wiped"], coins)}


def wiped(setup: Setup, state: Tensors, case: Tensors) -> Tensors:
    keys = setup.learner.state_shapes if "wiped" in case else {}
    return state | {key: state[key].where(case["wiped"] == 0, 0) for key in keys}
