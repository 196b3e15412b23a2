"""Trains one block of seeds of one condition, from birth to its results.

A kernel has one size, and a net only gains slots. So a block trains the learners of one size until
each has finished or grown, and then takes up the next size.
"""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.rule import Population, count, group, named, select
from slotlab.training.donors import Donors
from slotlab.training.loop import Context, no_progress
from slotlab.training.observer import NEVER
from slotlab.training.observers import observers_of
from slotlab.training.relearning import RelearningTest, relearning_tests
from slotlab.training.table_buffer import Table, TableBuffer, joined
from slotlab.training.trainer import Trainer


@dataclass(frozen=True)
class Progress:
    """What a block has done. Its tables hold only the rows since its last report."""

    epoch: int  # that every unfinished learner has reached
    mean_epoch: float  # of the unfinished learners
    finished: int
    solved: int
    tables: dict[str, Table]
    learners: dict[int, Population] | None  # at the end, by their number of units
    checkpoint: Population | None = None  # the block's state, now and then
    continuation: Population | None = None  # see `Block.continuation`
    seconds: float = 0  # that its worker has spent on it


class Block:
    """The learners of one job, which one process trains together.

    >>> block = Block(trainer, choose_backend(trainer), range(100))
    >>> block.advance(seconds=60).tables["results"]["epochs_to_solved"]
    """

    def __init__(
        self,
        trainer: Trainer,
        backend: Backend,
        seeds: Sequence[int],
        trained: Population | None = None,
        saved: Population | None = None,
    ) -> None:
        """The learners are newborn, or `trained` on an earlier task, or from a `saved` state."""
        self.trainer, self.backend = trainer, backend.serving(len(seeds))
        self.sampler, self.buffer = trainer.curriculum.sampler(), TableBuffer()
        self._begin = functools.partial(Block, backend=backend)
        self.observers = [
            observer(trainer, self.backend, self.buffer, np.array(seeds, np.int64))
            for observer in observers_of(trainer)
        ]
        self.donors = Donors(trainer, self._begin, seeds, group(saved or {}, "donors"))
        context = Context(self.backend, self.sampler, self.observers, self.buffer, self.donors.grew)
        self.learners: dict[int, Population] = {}  # the finished ones, by their number of units
        self.tests: list[RelearningTest] = []  # that are still to do
        self.relearning: Block | None = None  # the block of the first of them
        self.done = self.capped = False
        if saved:
            self._restore({key: array.copy() for key, array in saved.items()}, context)
            return
        population = dict(trained or trainer.newborn(seeds))
        population |= trainer.curriculum.begin(population["seed"], self.sampler)
        population |= no_progress(len(seeds))
        for observer in self.observers:
            population |= observer.begin(trainer, population)
        self.loop = trainer.start(population, context)
        if trainer.curriculum.final:
            self.loop.log_event("stage", np.arange(len(seeds)))

    def advance(self, seconds: float, continued: bool = False) -> Progress:
        """Trains for about this long. How training is cut into calls never changes its result.

        If it may be `continued` under a higher cap, it pauses once to give its continuation.
        """
        deadline, continuation = time.monotonic() + seconds, None
        while not self.done:
            if continued and not (self.capped or self.tests) and self.loop.near_cap():
                self.capped, continuation = True, self.continuation()
                break
            self.step()
            if time.monotonic() >= deadline:
                break
        loop = self.loop
        finished = [*self.learners.values(), *loop.finished]
        rest = [*loop.growing, select(named("progress", loop.progress), loop.live)]
        epochs = np.concatenate([part["progress/epochs"] for part in rest])
        return Progress(
            int(epochs.min()) if len(epochs) else 0,
            float(epochs.mean()) if len(epochs) else 0,
            sum(map(count, finished)) - bool(self.tests),
            sum(int(np.count_nonzero(part["progress/solved_at"])) for part in finished + rest),
            self.buffer.take(),
            self.learners if self.done else None,
            continuation=continuation,
        )

    def step(self) -> None:
        """One epoch: of the donors while any is training, then of each size, then of relearning."""
        if self.donors.step():
            return
        if self.tests:
            self._relearn()
            return
        loop = self.loop
        loop.epoch()
        if loop.live.any():
            return
        for observer in self.observers:
            observer.flush(loop.setup)
        if loop.finished:
            self._conclude(joined(loop.finished))
            loop.finished.clear()
        if loop.growing:
            self.loop = loop.successor()
        else:
            self.tests = list(relearning_tests(self.trainer, self.learners))
            self.done = not self.tests

    def state(self) -> Population:
        """A copy of all that it takes to go on, once the buffer's rows have been taken."""
        parts = self._parts() | {f"learners/{k}": done for k, done in self.learners.items()}
        parts["donors"] = self.donors.state()
        parts["sitting"] = self.relearning.state() if self.relearning else {}
        counts = {"capped": np.array([self.capped]), "sittings": np.array([len(self.tests)])}
        return counts | {
            f"{name}/{key}": array.copy()
            for name, part in parts.items()
            for key, array in part.items()
        }

    def continuation(self) -> Population:
        """The state of the unfinished learners alone, from which they can go on to a higher cap."""
        loop = self.loop
        seeds = np.concatenate([loop.arrays["seed"][loop.live], *(p["seed"] for p in loop.growing)])
        return {
            f"{name}/{key}": array
            for name, part in self._parts().items()
            if (kept := np.isin(part["seed"], seeds)).any()
            for key, array in select(part, kept).items()
        } | {"seed": np.sort(seeds)}

    def _parts(self) -> dict[str, Population]:
        """The names of the parts are those in run folders' checkpoints."""
        left = {"finished": self.loop.finished, "growing": self.loop.growing}
        parts = {"rung": self.loop.state()} | {k: joined(part) for k, part in left.items() if part}
        for observer in self.observers:
            parts |= observer.state()
        return parts

    def _restore(self, saved: Population, context: Context) -> None:
        arrays = group(saved, "rung")
        self.loop = self.trainer.at_size_of(arrays).start(arrays, context)
        self.loop.finished += filter(None, [group(saved, "finished")])
        self.loop.growing += filter(None, [group(saved, "growing")])
        self.capped = bool(saved.get("capped", [0])[0])
        for observer in self.observers:
            observer.restore(saved)
        sizes = sorted({int(key.partition("/")[0]) for key in group(saved, "learners")})
        self.learners = {units: group(saved, f"learners/{units}") for units in sizes}
        if left := saved.get("sittings", [0])[0]:
            self.tests = list(relearning_tests(self.trainer, self.learners))[-left:]
            if state := group(saved, "sitting"):
                test = self.tests[0]
                self.relearning = self._begin(test.trainer, seeds=test.seeds, saved=state)

    def _relearn(self) -> None:
        test = self.tests[0]
        block = self.relearning or self._begin(test.trainer, seeds=test.seeds, trained=test.trained)
        block.step()
        if results := block.buffer.take("results").get("results"):
            self.buffer.add("relearning", test.rows(results))
        self.relearning, self.tests = (None, self.tests[1:]) if block.done else (block, self.tests)
        self.done = not self.tests

    def _conclude(self, population: Population) -> None:
        """Writes the results of the learners that finished at one size."""
        setup, population = self.loop.setup, select(population, np.argsort(population["seed"]))
        self.learners[setup.learner.units] = population
        progress, place = group(population, "progress"), group(population, "curriculum")
        status = np.where(progress["solved_at"] != NEVER, "solved", "unsolved")
        results = {
            "seed": population["seed"],
            "status": np.where(progress["diverged"], "diverged", status),
            "epochs": progress["epochs"],
            "steps": progress["epochs"] * setup.epoch_steps,
            "epochs_to_criterion": np.ma.masked_equal(progress["criterion_at"], NEVER),
            "epochs_to_solved": np.ma.masked_equal(progress["solved_at"], NEVER),
            "epochs_to_final_stage": np.ma.masked_where(
                place["position"] != setup.curriculum.final, place["epochs"].sum(1)
            ),
            "stage": setup.curriculum.names[place["stage"]],
            "multiply_adds": progress["multiply_adds"],
            "units": setup.units(population),
            "weights": setup.weights(population),
            "hit_cap": population.get("growth/capped", np.zeros(len(status))) > 0,
            "told": ", ".join(dict.fromkeys(self.trainer.told)) or "nothing",
            "stored_cases": self.trainer.stored_cases,
            "engine": self.backend.name,
            "probes": progress["probes"],
        }
        for observer in self.observers:
            results |= observer.finish(setup, population)
        self.buffer.add("results", results)
