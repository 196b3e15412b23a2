"""How far a learner's predictions are from the true probabilities of the next symbol."""

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, Rule, Tensors, count
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.encodings.encoding import looked_up
from slotlab.training.model.learner import frozen
from slotlab.training.setup import Setup
from slotlab.training.types import StepResult

PIECE = 256


def divergence(
    setup: Setup, backend: Backend, population: Population, steps: int, purpose: Purpose
) -> NDArray[np.float64]:
    """The mean Kullback–Leibler divergence over a stream, in nats."""
    from slotlab.tasks.draws import add_up

    def step(weights: Tensors, fixed: Tensors, state: Tensors, case: Tensors) -> StepResult:
        state, outputs = setup.learner.step(weights, fixed, state, setup.encoding.inputs(case))
        true, predicted = case["true"], setup.encoding.logits(outputs, case).log_softmax(0)
        terms = true * (true.clamp(min=1e-30).log() - predicted)
        return state, {"divergence": terms.sum(0, keepdim=True)}

    machine, learners = setup.machine, frozen(population)
    rule = Rule(step, None, 1, setup.encoding.shapes | {"true": (len(machine.symbols),)})
    cohort = backend.engine(setup.computation("divergence", rule, lambda: learners)).load(learners)
    stream, sampler = Stream.start(population["seed"], purpose), sampler_of(machine)
    total, chances = np.zeros((1, count(learners))), machine.probability.astype(np.float32)
    for done in range(0, steps, PIECE):
        before = stream.state.copy()
        sample = sampler.draw(stream, min(PIECE, steps - done))
        true = looked_up(chances, machine.following[machine.walk(sample.symbol, before)])
        add_up(total, cohort.run(setup.encoding.cases(sample) | {"true": true})["divergence"])
    return np.asarray(total[0] / steps)
