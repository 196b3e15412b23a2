"""The learning rule with no learning, and with the gates and the state on record."""

import numpy as np

from slotlab.engine.rule import Population, Rule, Tensors, group, named
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe


def observing_rule(recipe: Recipe) -> Rule:
    """Where `fixed/clamped` is set, the state is replaced by `fixed/clamp` before each step."""
    gates = recipe.learner.slots.gates if recipe.learner.slots else []

    def step(
        weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        state = {
            k: s.where(fixed[f"clamped/{k}"] == 0, fixed[f"clamp/{k}"]) for k, s in state.items()
        }
        after, records = recipe.step(weights, fixed, state, case)
        if gates:
            shown = recipe.learner.activations(weights, fixed, state, recipe.encoding.inputs(case))
            records |= {f"gate/{name}": shown[name] for name in gates}
        return after, records | named("state", after)

    return Rule(step, None, 1, recipe.encoding.shapes)


def observed(population: Population) -> Population:
    """The learners in their initial state, with nothing clamped."""
    learners = frozen(population)
    for key, array in group(learners, "state").items():
        learners |= {f"fixed/{name}/{key}": np.zeros_like(array) for name in ("clamped", "clamp")}
    return learners
