"""A task that is known only by its episodes, and the sampler that plays them in random order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.sampler import Sample, Sampler, Stream
from slotlab.tasks.task import SequenceTask

LEAD_IN = 64  # steps that ask nothing, after a cut of which the learner was given no sign


class Episodes(NamedTuple):
    """Episodes laid end to end. The first three arrays have an entry for each step."""

    symbol: NDArray[np.uint32]  # a row of the task's features
    response: NDArray[np.int8]
    trial_type: NDArray[np.uint8]
    starts: NDArray[np.int64]  # the first step of each episode


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording(SequenceTask):
    """Training, probes and the final test each have episodes of their own."""

    description = "a recorded task"
    refuses = {  # noqa: RUF012
        feature: f"takes no {feature}, for which it must be a state machine"
        for feature in ("[withhold]", "[suites]", "[relearning]", "training.criterion_streak")
    }

    train: Episodes
    probe: Episodes
    test: Episodes
    example_responses: NDArray[np.int32]  # -1 where none is asked for
    unscored: int | None = None  # a trial type that is trained and probed, but counts in no score

    @classmethod
    def joint_sampler(cls, tasks: Sequence["Recording"]) -> Sampler:
        return EpisodeSampler(tasks)

    def has_same_stream(self, other: "Recording") -> bool:
        return self.train is other.train

    def preview(self, seed: int) -> str:
        return self.aligned(self.read(self.example))

    def answers(self, symbols: Sequence[int]) -> list[str]:
        if list(symbols) != self.read(self.example):
            raise ValueError("a recorded task has answers only for the recorded sequences.")
        return [(*self.responses, "-")[k] for k in self.example_responses]

    def majority_response(self) -> int:
        counted = (self.train.response >= 0) & (self.train.trial_type != self.unscored)
        return int(np.bincount(self.train.response[counted]).argmax())

    def describe_size(self) -> str:
        steps, episodes = len(self.train.symbol), len(self.train.starts)
        return f"recorded: {steps:,} steps for training, in {episodes:,} episodes"

    def fingerprint(self) -> tuple[list[NDArray[Any]], float]:
        """The example counts as a cycle of states, in each of which all symbols are as likely."""
        steps, symbols = len(self.example_responses), len(self.symbols)
        columns = self.example_responses, np.roll(np.arange(steps, dtype=np.int32), -1)
        tables = [np.repeat(column[:, None], symbols, 1) for column in columns]
        return [*tables, *self.train, *self.probe, *self.test], steps / symbols

    def check(self, training: Mapping[str, Any], has_stages: bool) -> None:
        if has_stages and not self.symbolic:
            raise ValueError("of numbers takes no curriculum")
        for key in ("epoch_steps", "probe_steps", "test_steps"):
            if training[key] < 2 * LEAD_IN:
                raise ValueError(
                    f"needs training.{key} of {2 * LEAD_IN} or more, since its first {LEAD_IN} "
                    "steps may ask for nothing"
                )

    def for_probe(self) -> "Recording":
        return replace(self, train=self.probe)

    def for_test(self) -> "Recording":
        return replace(self, train=self.test)

    def without_test_cases(self) -> "Recording":
        return replace(self, test=self.probe)

    def scored(self, sample: Sample) -> Sample:
        if self.unscored is None:
            return sample
        response = sample.response.copy()
        response[sample.trial_type == self.unscored] = -1
        return sample._replace(response=response)


class EpisodeSampler(Sampler):
    """A stream's state is its position among all the recordings' steps.

    Before each recording is one further position, at which a stream rests between episodes.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        following, steps, choices, starts, at = [], [], [], [], 0
        firsts: list[NDArray[np.int64]] = []
        for recording in recordings:
            episodes, size = recording.train, 1 + len(recording.train.symbol)
            following.append(after := np.arange(at + 1, at + 1 + size, dtype=np.uint32))
            after[[*episodes.starts[1:], -1]] = at
            number = np.full(size - 1, recording.number, np.uint8)
            steps.append([np.insert(field, 0, 0) for field in (*episodes[:3], number)])
            choices.append((at, sum(map(len, firsts)), len(episodes.starts)))
            firsts.append(at + 1 + episodes.starts)
            starts.append(at)
            at += size
        self.starts, self._choices = np.array(starts), np.array(choices)
        self._following, self._firsts = np.concatenate(following), np.concatenate(firsts)
        self._steps = [np.concatenate(field) for field in zip(*steps, strict=True)]

    def draw(self, stream: Stream, steps: int) -> Sample:
        from slotlab.tasks.draws import play

        places = np.empty((steps, len(stream.state)), np.uint32)
        choices = self._choices[self.starts.searchsorted(stream.state, "right") - 1]
        play(self._following, self._firsts, choices, stream.counter, stream.state, places)
        return Sample._make(field[places] for field in self._steps)
