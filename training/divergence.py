"""How far a learner's predictions are from the true probabilities of the next symbol."""

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, Rule, Tensors, count
from slotlab.tasks.sampler import Purpose, Sampler, Stream
from slotlab.training.backends import Backend
from slotlab.training.encoding import looked_up
from slotlab.training.learner import frozen
from slotlab.training.recipe import Recipe

PIECE = 256


def divergence(
    recipe: Recipe, backend: Backend, population: Population, steps: int, purpose: Purpose
) -> NDArray[np.float64]:
    """The mean Kullback–Leibler divergence over a stream, in nats."""
    from slotlab.tasks.draws import add_up

    def step(
        weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors
    ) -> tuple[Tensors, Tensors]:
        state, outputs = recipe.learner.step(weights, fixed, state, recipe.encoding.inputs(case))
        true, said = case["true"], recipe.logits(outputs, case).log_softmax(0)
        return state, {"apart": (true * (true.clamp(min=1e-30).log() - said)).sum(0, keepdim=True)}

    machine, learners = recipe.machine, frozen(population)
    rule = Rule(step, None, 1, recipe.encoding.shapes | {"true": (len(machine.symbols),)})
    cohort = backend.aid("divergence", recipe, lambda: (rule, learners)).load(learners)
    stream, sampler = Stream.start(population["seed"], purpose), Sampler(machine)
    total, chances = np.zeros((1, count(learners))), machine.probability.astype(np.float32)
    for done in range(0, steps, PIECE):
        before = stream.state.copy()
        sample = sampler.draw(stream, min(PIECE, steps - done))
        true = looked_up(chances, machine.following[machine.walk(sample.symbol, before)])
        add_up(total, cohort.run(recipe.encoding.cases(sample) | {"true": true})["apart"])
    return np.asarray(total[0] / steps)
