"""A task that is known only by its episodes, and the sampler that plays them in random order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.sampler import Sample, Stream

if TYPE_CHECKING:
    from slotlab.tasks.machine import Machine


class Tape(NamedTuple):
    """Episodes, end to end."""

    symbol: NDArray[np.uint32]  # a row of the machine's features
    response: NDArray[np.int8]
    trial_type: NDArray[np.uint8]
    starts: NDArray[np.int64]


class Recording(NamedTuple):
    """Probes and tests have episodes of their own."""

    playing: Tape
    probe: Tape
    test: Tape
    symbolic: bool  # or else every step has an input of its own
    unscored: int | None = None  # a trial type that is trained and probed, but counts in no score

    def majority_response(self) -> int:
        """The commonest among the scored steps of the training episodes."""
        tape = self.playing
        counted = (tape.response >= 0) & (tape.trial_type != self.unscored)
        return int(np.bincount(tape.response[counted]).argmax())


def scored_steps(machine: "Machine", sample: Sample) -> Sample:
    """The sample as accuracy, loss and the criterion see it: an unscored step asks for nothing."""
    if machine.recording is None or machine.recording.unscored is None:
        return sample
    response = sample.response.copy()
    response[sample.trial_type == machine.recording.unscored] = -1
    return sample._replace(response=response)


class Player:
    """A stream's state is its place on the tapes, before each of which is a place to rest."""

    def __init__(self, *machines: "Machine") -> None:
        following, steps, choices, starts, at = [], [], [], [], 0
        episodes: list[NDArray[np.int64]] = []
        for machine in machines:
            assert machine.recording
            tape, size = machine.recording.playing, 1 + len(machine.recording.playing.symbol)
            following.append(after := np.arange(at + 1, at + 1 + size, dtype=np.uint32))
            after[[*tape.starts[1:], -1]] = at
            task = np.full(size - 1, machine.task, np.uint8)
            steps.append([np.insert(own, 0, 0) for own in (*tape[:3], task)])
            choices.append((at, sum(map(len, episodes)), len(tape.starts)))
            episodes.append(at + 1 + tape.starts)
            starts.append(at)
            at += size
        self.starts, self._choices = np.array(starts), np.array(choices)
        self._following, self._episodes = np.concatenate(following), np.concatenate(episodes)
        self._steps = [np.concatenate(own) for own in zip(*steps, strict=True)]

    def draw(self, stream: Stream, steps: int) -> Sample:
        from slotlab.tasks.draws import play

        places = np.empty((steps, len(stream.state)), np.uint32)
        choices = self._choices[self.starts.searchsorted(stream.state, "right") - 1]
        play(self._following, self._episodes, choices, stream.counter, stream.state, places)
        return Sample._make(own[places] for own in self._steps)
