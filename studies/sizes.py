"""How much a learner takes up, and so how many go in a block."""

import math
from typing import NamedTuple

import numpy as np

from slotlab.engine.cuda.backend import WORKING_SHARE
from slotlab.training.backends import Backend
from slotlab.training.pieces import LONGEST_PIECE, SHORTEST_PIECE, VECTOR, vectors
from slotlab.training.recipe import Recipe

LARGEST = {"cpu": 1024, "cuda": 65_536}  # learners in a block
DWINDLING = 4096  # in one that thins out, where more must share its last, half-empty vectors
SMALLEST = {"cpu": 128, "cuda": 2048}  # that are worth a trial of their own
NUMBERS = {"cpu": 20_000_000, "cuda": 100_000_000}  # in a block; the host holds them too
WORK_IN_EPOCH = {"cpu": 5e10, "cuda": 2e12}  # weights × steps, since a checkpoint waits for it
ROWS_IN_BLOCK = 5_000_000
COPIES = 4  # of a learner on a GPU: a cohort and its next epoch, before and after compaction


class Footprint(NamedTuple):
    """Of one learner, at its largest."""

    weights: int
    held: int  # further numbers: a buffer, or a cascade's cached values
    window: int  # numbers that the torch back end keeps of a window
    epoch_steps: int
    rows: int  # of its curve, at most
    dwindles: bool  # learners stop when they are solved

    @staticmethod
    def of(recipe: Recipe) -> "Footprint":
        recipe, training = recipe.largest(), recipe.training
        held = sum(array.size for array in recipe.remedy.begin(recipe, np.arange(1)).values())
        rows = 25 + round(45 * math.log10(max(training.max_epochs / 25, 1)))
        rows = training.max_epochs // training.log_every + 1 if training.log_every else rows
        if recipe.phases:
            width = len(recipe.machine.inputs) + recipe.learner.units + 4 * recipe.machine.outputs
            held, rows = recipe.epoch_steps * (width + recipe.phases.pool), 4 * width
        if lesson := recipe.machine.lesson:  # its split, a piece of an epoch, and what it stores
            width = len(lesson.data.inputs) + len(lesson.data.heads)
            held += 2 * sum(lesson.counts) + 2 * width * max(1024, training.window)
            held += sum(own.numel() for own in recipe.learner.template.buffers())
        weights = recipe.learner.parameters
        window = weights * training.window * (1 + len(recipe.remedy.tracks))
        if recipe.fit:  # its steps are taken together, so no weight's gradient is kept for each
            window = 8 * weights + 4 * training.window * (
                recipe.learner.units + recipe.machine.outputs
            )
        dwindles = training.stop_when_solved and not (recipe.fit or recipe.phases)
        rows = min(rows, training.max_epochs)
        return Footprint(weights, held, window, recipe.epoch_steps, rows, dwindles)

    def largest_block(self, device: str, on_lanes: bool, share: float = 1) -> int:
        numbers = self.held + (self.weights if on_lanes else self.window)
        limits = (
            max(LARGEST[device], DWINDLING if self.dwindles and on_lanes else 0),
            share * NUMBERS[device] / numbers,
            WORK_IN_EPOCH[device] / (self.weights * self.epoch_steps),
            ROWS_IN_BLOCK / self.rows,
        )
        return _in_vectors(min(limits))


def room_on_gpu(free_bytes: int, recipe: Recipe, backend: Backend) -> int:
    """The learners that so much memory would hold, at their largest."""
    steps = max(min(recipe.epoch_steps, LONGEST_PIECE), SHORTEST_PIECE, recipe.training.window)
    cases = steps * (3 + sum(math.prod(shape) for shape in recipe.rule.case_shapes.values()))
    rows = [lowered.population.buffer.size for lowered in backend.lowered.values()]
    numbers = COPIES * (cases + (max(rows) if rows else Footprint.of(recipe).window))
    return max(0, int(free_bytes * (1 - WORKING_SHARE) / (4 * numbers)))


def block_size(largest: int, device: str, left: int, planned: int, slots: float) -> int:
    """On a cluster, blocks shrink as the queue does, so that unlike workers end together.

    `slots` counts the workers as multiples of this one's speed.
    """
    floor = min(SMALLEST[device], planned / (slots if device == "cpu" else min(slots, 2)))
    return min(largest, _in_vectors(max(floor, left / (2 * slots)))) if slots > 1 else largest


def equal_share(largest: int, own: int, planned: int, slots: int) -> int:
    """Where the workers are alike, they end together if each has as much of a condition's seeds.

    Those of a small condition stay in one block, since each block has a cost in every epoch.
    """
    if own <= min(largest, planned / (4 * slots)):
        return largest
    return _in_vectors(own / (slots * math.ceil(own / (slots * largest))))


def _in_vectors(learners: float) -> int:
    return vectors(max(learners, 1)) * VECTOR
