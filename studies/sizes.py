"""How many learners go in a block."""

import math

from slotlab.engine.backend import Backend
from slotlab.engine.cuda.backend import WORKING_SHARE
from slotlab.engine.rule import VECTOR, vectors
from slotlab.tasks.pieces import LONGEST_PIECE, SHORTEST_PIECE
from slotlab.training.trainer import Footprint, Trainer

LARGEST = {"cpu": 1024, "cuda": 65_536}  # learners in a block
DWINDLING = 4096  # in a block that thins out, so that more share its last, half-empty vectors
SMALLEST = {"cpu": 128, "cuda": 2048}  # the fewest that are worth a Tune trial
NUMBERS = {"cpu": 20_000_000, "cuda": 100_000_000}  # in a block; the host holds them too
WORK_IN_EPOCH = {"cpu": 5e10, "cuda": 2e12}  # weights × steps, since a checkpoint waits for it
ROWS_IN_BLOCK = 5_000_000
COPIES = 4  # of a learner on a GPU: a cohort and its next epoch, before and after compaction


def largest_block(size: Footprint, device: str, on_lanes: bool, share: float = 1) -> int:
    """The most learners for one block, if it may have this `share` of the device's memory."""
    numbers = size.held + (size.weights if on_lanes else size.window)
    limits = (
        max(LARGEST[device], DWINDLING if size.stops_early and on_lanes else 0),
        share * NUMBERS[device] / numbers,
        WORK_IN_EPOCH[device] / (size.weights * size.epoch_steps),
        ROWS_IN_BLOCK / size.curve_rows,
    )
    return _in_vectors(min(limits))


def room_on_gpu(free_bytes: int, trainer: Trainer, backend: Backend) -> int:
    """How many learners, at their largest size, fit in this much GPU memory."""
    steps = max(min(trainer.epoch_steps, LONGEST_PIECE), SHORTEST_PIECE, trainer.training.window)
    learning = trainer.largest().learning
    cases = steps * (3 + sum(map(math.prod, learning.rule.case_shapes.values())))
    held = sum(map(math.prod, learning.shapes.values()))
    numbers = COPIES * (cases + (held if backend.compiles else trainer.footprint().window))
    return max(0, int(free_bytes * (1 - WORKING_SHARE) / (4 * numbers)))


def block_size(largest: int, device: str, left: int, planned: int, slots: float) -> int:
    """The next block's size on a cluster. It shrinks with the queue, so that workers end together.

    `slots` counts the workers as multiples of this one's speed.
    """
    floor = min(SMALLEST[device], planned / (slots if device == "cpu" else min(slots, 2)))
    return min(largest, _in_vectors(max(floor, left / (2 * slots)))) if slots > 1 else largest


def equal_share(largest: int, seeds: int, planned: int, slots: int) -> int:
    """A block size that shares a condition's seeds equally among workers of equal speed.

    A small condition stays in one block, since each block has a fixed cost in every epoch.
    """
    if seeds <= min(largest, planned / (4 * slots)):
        return largest
    return _in_vectors(seeds / (slots * math.ceil(seeds / (slots * largest))))


def _in_vectors(learners: float) -> int:
    return vectors(max(learners, 1)) * VECTOR
