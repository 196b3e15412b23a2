"""Chooses a back end from a condition's settings alone, never from timing or its seeds."""

from dataclasses import replace

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.backends import LanesBackend, TorchBackend
from slotlab.engine.batched import Batched
from slotlab.engine.lanes.layout import Layout
from slotlab.engine.lanes.memory import Memory
from slotlab.engine.lanes.schedule import Lowered
from slotlab.engine.rule import Unsupported
from slotlab.training.observers import observers_of
from slotlab.training.setup import Setup
from slotlab.training.trainer import Trainer

MOST_NUMBERS = 32_000_000  # for one learner, which is 2 GB for a vector of 16


class TooLarge(ValueError):
    """A net and its window need more working memory than lanes allows."""


def choose_backend(trainer: Trainer) -> Backend:
    """Lanes, with the trainer's rules lowered, unless only torch can train it or is asked for."""
    lacking = None
    if trainer.training.engine != "torch":
        backend = LanesBackend()
        try:
            for sized in dict.fromkeys([trainer, trainer.largest()]):
                _check_memory(backend.lowered(sized.learning))
            for observer in observers_of(trainer):
                for computation in observer.computations(trainer):
                    backend.prepare(computation)
            return backend
        except Unsupported as operation:
            lacking = str(operation)
        except TooLarge:  # torch takes independent cases all at once, and so needs no tape
            if not trainer.encoding.independent or trainer.training.engine == "lanes":
                raise
    # Whatever vmap cannot do should fail now, not in every trial.
    rule = replace(trainer.learning.rule, window=1)
    cohort = Batched(rule).load(trainer.population([0]))
    one_step = {key: np.zeros((1, *shape, 1)) for key, shape in rule.case_shapes.items()}
    (cohort.train if rule.update else cohort.run)(one_step)
    return TorchBackend(lacking)


def frozen_backend(setup: Setup) -> Backend:
    """The back end for learners that will not train."""
    return TorchBackend() if setup.training.engine == "torch" else LanesBackend()


def _check_memory(lowered: Lowered) -> None:
    numbers = Memory(lowered, Layout.abreast(lowered.train or lowered.run)).size
    if numbers > MOST_NUMBERS:
        raise TooLarge(
            f"with this training.window it needs {numbers:,} numbers of working memory, "
            f"and the limit is {MOST_NUMBERS:,}"
        )
