"""Where new slots come from: a newborn net, whose seed depends on the learner's and on its size.

A birth costs as much as dozens of epochs. So that net's size is the next power of two from 4, or
the cap, and it serves each allocation up to that size.
"""

import numpy as np

from slotlab.engine.rule import Population, select
from slotlab.tasks.sampler import Purpose, hashed
from slotlab.training.trainers.gradient.rule import Backpropagation

SMALLEST = 4


class NewSlots:
    """Each call's learners must be among those of the call before, as in a block they are."""

    def __init__(self) -> None:
        self._size = 0

    def grow(
        self, setup: Backpropagation, population: Population
    ) -> tuple[Backpropagation, Population]:
        """The set-up one size up, and the learners at that size."""
        growth = setup.growth
        assert growth
        size = growth.next_size(setup.learner.units)
        assert size
        if size > self._size:
            self._size = min(max(SMALLEST, 1 << (size - 1).bit_length()), growth.settings.max_slots)
            self._learner = setup.learner.resized(self._size)
            self._seeds = np.sort(population["seed"])
            seeds = hashed(self._seeds, Purpose.NEW_SLOT, self._size) >> np.uint64(32)
            self._born = self._learner.population(seeds.tolist())
        larger = setup.resized(size)
        born = select(self._born, self._seeds.searchsorted(population["seed"]))
        assert self._learner.slots
        newborn = larger.with_optimizer(self._learner.slots.first(size, born))
        return larger, growth.enlarged(population, newborn, larger.learner)
