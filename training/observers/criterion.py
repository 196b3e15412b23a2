"""Decides who meets the criterion, probes them on a fresh stream, and stops those that pass."""

import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, group, named
from slotlab.tasks.task import SequenceTask
from slotlab.training import streaks
from slotlab.training.evaluation.streams import Prober
from slotlab.training.observer import NEVER, Epoch, Observer
from slotlab.training.setup import Setup
from slotlab.training.table_buffer import Table, TableBuffer
from slotlab.training.types import Flags, Floats, Rows


class Criterion(Observer):
    """The criterion is a run of epochs with no error, or a streak of right answers."""

    def __init__(self, setup: Setup, backend: Backend, buffer: TableBuffer, seeds: Rows) -> None:
        super().__init__(setup, backend, buffer, seeds)
        self.prober = Prober(setup, backend)

    @classmethod
    def applies(cls, setup: Setup) -> bool:
        return isinstance(setup.task, SequenceTask) and not setup.full_batch

    def begin(self, setup: Setup, population: Population) -> Population:
        return streaks.begin(setup, count(population))

    def after_epoch(
        self, setup: Setup, arrays: Population, epoch: Epoch, mark: Callable[[str, Rows], None]
    ) -> Flags:
        training, solved_at = setup.training, arrays["progress/solved_at"]
        final = epoch.live & (arrays["curriculum/position"] == setup.curriculum.final)
        meets, probed = _count_epoch(setup, arrays, epoch.live, final, epoch.clean)
        mark("criterion", np.flatnonzero(meets & (arrays["progress/criterion_at"] == NEVER)))
        if len(probed):
            if epoch.probe_ahead:
                passes = functools.partial(self.prober.passes, setup)
                forecast = functools.partial(_forecast, setup, arrays, final)
                passed = epoch.probe_ahead(probed, passes, forecast)
            else:
                passed = self.prober.passing(setup, arrays, probed)
            if training.probe_after_solved:
                mark("relapse", np.setdiff1d(probed[solved_at[probed] != NEVER], passed))
            mark("solved", passed[solved_at[passed] == NEVER])
        since = arrays["progress/epochs"] - solved_at
        stops = (solved_at != NEVER) & (since >= training.after_solved)
        return np.asarray(stops & training.stop_when_solved)

    def finish(self, setup: Setup, population: Population) -> Table:
        return streaks.columns(population)


def _count_epoch(
    setup: Setup, arrays: Population, live: Flags, final: Flags, clean: Flags
) -> tuple[Flags, Rows]:
    """Updates `progress`, and gives who meets the criterion and who is due for a probe.

    `final` flags the live learners that are in their last stage.
    """
    training, age = setup.training, arrays["progress/epochs"]
    run = (arrays["progress/clean_epochs"] + 1) * (final & clean)
    arrays["progress/clean_epochs"][:] = run
    streak = training.criterion_streak
    meets = live & (streaks.meets(arrays, streak) if streak else run >= training.criterion_epochs)
    eligible = meets if training.probe_when == "criterion" else final
    if not training.probe_after_solved:
        eligible = eligible & (arrays["progress/solved_at"] == NEVER)
    rows = np.flatnonzero(eligible)
    if len(rows):
        last = arrays["progress/probed_at"][rows]
        rows = rows[(last == NEVER) | (age[rows] - last >= training.probe_every)]
        arrays["progress/probed_at"][rows] = age[rows]
        arrays["progress/probes"][rows] += 1
    return meets, rows


def _forecast(
    setup: Setup, arrays: Population, final: Flags, coming_errors: Iterable[Floats]
) -> Iterator[Rows]:
    """The rows due for a probe after each coming epoch if none passes, up to a cohort's worth."""
    progress = {key: array.copy() for key, array in group(arrays, "progress").items()}
    room = len(final)
    for errors in coming_errors:
        progress["epochs"] += 1
        _, rows = _count_epoch(setup, named("progress", progress), final, final, errors == 0)
        if (room := room - len(rows)) < 0:
            return
        yield rows
