"""A test suite: the streams that it is made of, and how answers to them are marked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.pieces import pieces
from slotlab.tasks.sampler import Purpose, Sample, Sampler, Stream, stage_occasion
from slotlab.tasks.task import Task, sampler_of
from slotlab.tasks.transforms.product import product
from slotlab.tasks.transforms.withholding import Watcher
from slotlab.training.table_buffer import Table
from slotlab.training.types import Floats

UNMARKED = 255  # in place of a stratum
DEEPEST = 16  # steps into a string, up to which steps are matched


@dataclass(frozen=True, eq=False)
class Part:
    """One stream. If it has `strata`, its task's trial types are their numbers."""

    name: str
    task: Task
    steps: int
    level: float = np.nan  # its length of loop, or its noise
    noise: float = 0
    strata: NDArray[np.int64] | None = None  # the response of each

    @cached_property
    def sampler(self) -> Sampler:
        return sampler_of(self.task)


# From a part's samples, in order, to those samples and the errors on them.
Respondent = Callable[[Part, Iterator[Sample]], Iterable[tuple[Sample, NDArray[Any]]]]


@dataclass(frozen=True, eq=False)
class Suite:
    name: str
    parts: list[Part]

    def marked(self, seeds: NDArray[np.int64], respondent: Respondent) -> Iterator[Table]:
        """Yields a table for each part, with a row for each seed."""
        counts = [self._counts(part, seeds, respondent) for part in self.parts]
        if (strata := self.parts[0].strata) is None:
            scores = [_accuracy(*part) for part in counts]
        else:
            counts, scores = _matched(counts[0], counts[1], strata)
        for part, (trials, errors), score in zip(self.parts, counts, scores, strict=True):
            about: dict[str, Any] = {"suite": self.name, "part": part.name, "level": part.level}
            yield about | {"trials": trials.sum(1), "errors": errors.sum(1), "accuracy": score}

    def _counts(self, part: Part, seeds: NDArray[np.int64], respondent: Respondent) -> NDArray[Any]:
        """Trials and errors, each as `[learner, stratum]`."""
        stream = Stream.start(seeds, Purpose.SUITE, stage_occasion(self.name))
        samples = (part.sampler.draw(stream, length) for length in pieces(part.steps))
        width = 1 if part.strata is None else UNMARKED + 1
        counts = np.zeros((2, len(seeds) * width), np.int64)
        for sample, errors in respondent(part, samples):
            kinds = sample.response >= 0, errors > 0
            if part.strata is None:
                counts += [kind.sum(0) for kind in kinds]
            else:
                cell = np.arange(len(seeds)) * width + sample.trial_type
                counts += [np.bincount(cell[kind], minlength=counts.shape[1]) for kind in kinds]
        return counts.reshape(2, len(seeds), width)[..., :UNMARKED]


@dataclass(frozen=True)
class Tests:
    """A condition's tests of generalisation. `whole` is its task with nothing withheld."""

    whole: Task
    watcher: Watcher | None = None
    suites: list[Suite] = field(default_factory=list)
    relearning: dict[str, Task] = field(default_factory=dict)


def seen_and_withheld(trained: Machine, whole: Machine, watcher: Watcher, steps: int) -> list[Part]:
    """The seen and withheld parts, matched on response, trial type and place in the string."""
    pairs = np.unique(whole.trial_type * len(whole.responses) + whole.response.clip(0))
    places = max(1, min(DEEPEST, UNMARKED // len(pairs)))
    strata = np.resize(np.repeat(pairs % len(whole.responses), places), UNMARKED)

    def stratified(machine: Machine, marked: NDArray[np.bool_]) -> Machine:
        pair = machine.trial_type * len(whole.responses) + machine.response.clip(0)
        kind = np.where(marked, pairs.searchsorted(pair) * places, -1).astype(np.int32)
        later = np.minimum(np.arange(places)[:, None] + 1, places - 1) * ~whole.openers
        marked_machine = replace(machine, trial_type=kind)
        joint, place = product(marked_machine, lambda _, place: later[place].tolist())
        stratum = np.where(joint.trial_type < 0, UNMARKED, joint.trial_type + later[place])
        return replace(joint, trial_type=stratum)

    watched, watching = watcher.beside(whole)
    machines = {
        "seen": stratified(trained, trained.response >= 0),
        "withheld": stratified(watched, watcher.hit[watching]),
    }
    return [Part(name, machine, steps, strata=strata) for name, machine in machines.items()]


def _accuracy(trials: NDArray[Any], errors: NDArray[Any]) -> Floats:
    total = trials.sum(1)
    return np.asarray(1 - errors.sum(1) / np.where(total, total, np.nan))


def _matched(
    seen: NDArray[Any], withheld: NDArray[Any], responses: NDArray[np.int64]
) -> tuple[list[NDArray[Any]], list[Floats]]:
    """Scores seen and withheld steps on the latter's mix of strata, weighting responses equally.

    If no stratum has steps of both kinds, the withheld ones are scored as they come.
    """
    both = (seen[0] > 0) & (withheld[0] > 0)
    mix = withheld[0] * both
    by_response = mix @ (responses[:, None] == np.arange(responses.max() + 1))
    weight = mix / np.maximum(by_response[:, responses], 1)
    total = np.where(matched := both.any(1), weight.sum(1), np.nan)
    scores = [1 - (weight * e / np.maximum(n, 1)).sum(1) / total for n, e in (seen, withheld)]
    scores[1] = np.where(matched, scores[1], _accuracy(*withheld))
    return [seen * both, withheld * (both | ~matched[:, None])], scores
