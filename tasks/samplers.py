"""A state machine's stream, a recording and a table's rows are drawn alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slotlab.tasks.data.rows import RowSampler
from slotlab.tasks.machine import Machine
from slotlab.tasks.recorded.recording import Player
from slotlab.tasks.sampler import Sample, Sampler, Stream

KIND_SHIFT = 30  # the bits of a stream's state above these say which sampler it is in


def sampler_of(*machines: Machine) -> Any:
    """It has `draw(stream, steps)`, and in `starts` the first state of each machine."""
    kinds = set(map(_kind, machines))
    return MixedSampler(*machines) if len(kinds) > 1 else _kind(machines[0])[0](*machines)


def placed(stream: Stream, sampler: Any, hold: Callable[[Any], Any]) -> Stream:
    """The stream as `hold` moves it to a device, if the sampler can draw there."""
    if not isinstance(sampler, Sampler):
        return stream
    return Stream(hold(stream.counter), hold(stream.state), stream.seed)


def _kind(machine: Machine) -> tuple[type, bool]:
    sampler = RowSampler if machine.lesson else Player if machine.recording else Sampler
    return sampler, machine.predicts


class MixedSampler:
    """For stages that no one sampler can draw, such as a state machine and then a generator."""

    def __init__(self, *machines: Machine) -> None:
        self.samplers, self.starts = [], np.zeros(len(machines), np.int64)
        for number, kind in enumerate(dict.fromkeys(map(_kind, machines))):
            alike = [k for k, machine in enumerate(machines) if _kind(machine) == kind]
            self.samplers.append(sampler := sampler_of(*(machines[k] for k in alike)))
            self.starts[alike] = sampler.starts + (number << KIND_SHIFT)

    def draw(self, stream: Stream, steps: int) -> Sample:
        sample, kinds = Sample.empty(steps, len(stream.state)), stream.state >> KIND_SHIFT
        for number in np.unique(kinds):
            rows, offset = np.flatnonzero(kinds == number), number << KIND_SHIFT
            part = Stream(stream.counter[rows], stream.state[rows] - offset, stream.seed[rows])
            for whole, drawn in zip(sample, self.samplers[number].draw(part, steps), strict=True):
                np.asarray(whole)[:, rows] = drawn
            stream.counter[rows], stream.state[rows] = part.counter, part.state + offset
        return sample
