"""A block of seeds of one condition, from birth to its results.

Learners of one size share a compiled kernel, and a net only ever gains slots. So the block climbs
a ladder: it trains all of one size until each has finished or grown, and then takes up the next.
"""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slotlab.engine.rule import Population, count, group, named, select
from slotlab.training import criteria, noise
from slotlab.training.analysis.analyst import Analyst
from slotlab.training.backends import Backend
from slotlab.training.cascade.rounds import Rounds
from slotlab.training.donors import Donors
from slotlab.training.evaluation import Examiner
from slotlab.training.fitting.marker import Marker
from slotlab.training.fitting.stopping import Fitting, Guessing
from slotlab.training.generalisation import audit
from slotlab.training.generalisation.proctor import Proctor
from slotlab.training.generalisation.relearning import Sitting, sittings
from slotlab.training.growth.nursery import Nursery
from slotlab.training.life import COUNTERS, NEVER, Life, Services
from slotlab.training.recipe import Recipe
from slotlab.training.rung import Rung
from slotlab.training.scoring import Scorer
from slotlab.training.steps import Tally
from slotlab.training.table_buffer import Table, TableBuffer, joined


@dataclass(frozen=True)
class Progress:
    """A block's news. Its tables hold only the rows since the last time."""

    epoch: int  # that every unfinished learner has reached
    mean_epoch: float  # of the unfinished learners
    finished: int
    solved: int
    tables: dict[str, Table]
    learners: dict[int, Population] | None  # at the end, by their number of units
    checkpoint: Population | None = None  # the block's state, now and then
    continuation: Population | None = None  # that of those left, before the cap first matters
    seconds: float = 0  # that its worker has spent on it


class Block:
    def __init__(
        self,
        recipe: Recipe,
        backend: Backend,
        seeds: Sequence[int],
        trained: Population | None = None,
        saved: Population | None = None,
    ) -> None:
        """The learners are newborn, or `trained` on an earlier task, or a `saved` state's."""
        backend = backend.serving(len(seeds))
        self.recipe, self.backend, self.journal = recipe, backend, TableBuffer()
        self.sampler = recipe.curriculum.sampler()
        examiner: Any = Marker if recipe.fit else Examiner
        self.examiner = examiner(recipe, backend)
        self.analyst = Analyst(self.examiner, backend, self.journal)
        self.proctor, self.nursery = Proctor(backend, self.journal), Nursery()
        self._begin = functools.partial(Block, backend=backend)
        self.donors = Donors(recipe, self._begin, seeds, group(saved or {}, "donors"))
        self.scorer = None
        if recipe.curriculum.scored:
            self.scorer = Scorer(recipe, backend, self.journal, np.array(seeds, np.int64))
        self.learners: dict[int, Population] = {}
        self.sittings: list[Sitting] = []
        self.sitting: Block | None = None
        self.done = self.capped = False
        if saved:
            self._restore(saved)
            return
        population = dict(trained or _newborn(recipe, seeds))
        population |= recipe.curriculum.begin(population["seed"], self.sampler)
        population |= named("tally", Tally.zeros(len(seeds))._asdict())
        population |= {f"progress/{name}": np.zeros(len(seeds), np.int64) for name in COUNTERS}
        population |= audit.begin(recipe, len(seeds)) | criteria.begin(recipe, len(seeds))
        if self.scorer:
            population |= self.scorer.begin(recipe, population)
        self.rung = self._rung(recipe, population)
        if recipe.curriculum.final:
            self.rung.note("stage", np.arange(len(seeds)))

    def state(self) -> Population:
        """A copy of all that it takes to go on, once the journal's rows have been taken."""
        parts = self._parts() | {f"learners/{units}": own for units, own in self.learners.items()}
        parts |= {
            "donors": self.donors.state(),
            "sitting": self.sitting.state() if self.sitting else {},
        }
        counts = {"capped": np.array([self.capped]), "sittings": np.array([len(self.sittings)])}
        return counts | {
            f"{name}/{k}": a.copy() for name, own in parts.items() for k, a in own.items()
        }

    def continuation(self) -> Population:
        """The state of a block of the unfinished learners alone. It suits any higher cap."""
        rung = self.rung
        seeds = np.concatenate(
            [rung.arrays["seed"][rung.live], *(own["seed"] for own in rung.growing)]
        )
        return {
            f"{name}/{key}": array
            for name, own in self._parts().items()
            if own and (kept := np.isin(own["seed"], seeds)).any()
            for key, array in select(own, kept).items()
        } | {"seed": np.sort(seeds)}

    def advance(self, seconds: float, continued: bool = False) -> Progress:
        """Train for about this long. How training is cut into calls never changes its result.

        If it may be `continued` under a higher cap, it pauses once to give its continuation.
        """
        deadline, continuation = time.monotonic() + seconds, None
        while not self.done:
            if continued and not (self.capped or self.sittings) and self.rung.near_cap():
                self.capped, continuation = True, self.continuation()
                break
            self.step()
            if time.monotonic() >= deadline:
                break
        rung = self.rung
        finished = [*self.learners.values(), *rung.finished]
        rest = [*rung.growing, select(named("progress", rung.progress), rung.live)]
        epochs = np.concatenate([part["progress/epochs"] for part in rest])
        return Progress(
            int(epochs.min()) if len(epochs) else 0,
            float(epochs.mean()) if len(epochs) else 0,
            sum(map(count, finished)) - bool(self.sittings),
            sum(int(np.count_nonzero(part["progress/solved_at"])) for part in finished + rest),
            self.journal.take(),
            self.learners if self.done else None,
            continuation=continuation,
        )

    def step(self) -> None:
        """An epoch of the donors while any is training, then of each rung, then of relearning."""
        if self.donors.step():
            return
        if self.sittings:
            self._relearn()
            return
        rung, recipe = self.rung, self.rung.recipe
        before = rung.live.copy()
        rung.epoch()
        self.analyst.follow(recipe, rung.arrays, before)
        rung.repack()
        if rung.live.any():
            return
        if self.scorer:
            self.scorer.settle(recipe)
        self.proctor.settle(recipe)
        if rung.finished:
            self._conclude(recipe, joined(rung.finished))
            rung.finished.clear()
        if rung.growing:
            self.rung = self._rung(*self.nursery.enlarged(recipe, joined(rung.growing)))
        else:
            self.sittings = list(sittings(self.recipe, self.learners))
            self.done = not self.sittings

    def _relearn(self) -> None:
        _, recipe, seeds, trained = sitting = self.sittings[0]
        self.sitting = self.sitting or self._begin(recipe, seeds=seeds, trained=trained)
        self.sitting.step()
        if results := self.sitting.journal.take("results").get("results"):
            self.journal.add("relearning", sitting.rows(results))
        if self.sitting.done:
            self.sitting, self.sittings = None, self.sittings[1:]
            self.done = not self.sittings

    def _parts(self) -> dict[str, Population]:
        rung = self.rung
        lists = {"finished": rung.finished, "growing": rung.growing, "tested": self.proctor.waiting}
        lists["scored"] = self.scorer.waiting if self.scorer else []
        parts = {"rung": rung.state(), "matrices": self.scorer.matrices() if self.scorer else {}}
        return parts | {name: joined(own) for name, own in lists.items() if own}

    def _restore(self, saved: Population) -> None:
        saved = {key: array.copy() for key, array in saved.items()}

        def listed(name: str) -> list[Population]:
            return [own] if (own := group(saved, name)) else []

        arrays = group(saved, "rung")
        self.rung = self._rung(self.recipe.fitted(arrays), arrays)
        self.rung.finished, self.rung.growing = listed("finished"), listed("growing")
        self.proctor.waiting, self.capped = listed("tested"), bool(saved.get("capped", [0])[0])
        if self.scorer:
            self.scorer.restore(group(saved, "matrices"), listed("scored"))
        sizes = sorted({int(key.partition("/")[0]) for key in group(saved, "learners")})
        self.learners = {units: group(saved, f"learners/{units}") for units in sizes}
        if left := saved.get("sittings", [0])[0]:
            self.sittings = list(sittings(self.recipe, self.learners))[-left:]
            if own := group(saved, "sitting"):
                _, recipe, seeds, _ = self.sittings[0]
                self.sitting = self._begin(recipe, seeds=seeds, saved=own)

    def _rung(self, recipe: Recipe, population: Population) -> Life:
        shared = self.sampler, self.examiner, self.scorer, self.proctor, self.journal
        services = Services(self.backend, *shared, self.donors.grew)
        fitting = Guessing if recipe.training.optimizer == "random-search" else Fitting
        life = Rounds if recipe.phases else fitting if recipe.fit else Rung
        return life(recipe, population, services)

    def _conclude(self, recipe: Recipe, population: Population) -> None:
        """Test and analyse the learners that finished at one size."""
        population = select(population, np.argsort(population["seed"]))
        self.learners[recipe.learner.units] = population
        progress, engine = group(population, "progress"), self.backend.engine(recipe)
        test = self.examiner.final_test(recipe, population)
        status = np.where(progress["solved_at"] != NEVER, "solved", "unsolved")
        stage = population["curriculum/stage"]
        results = {
            "seed": population["seed"],
            "status": np.where(progress["diverged"], "diverged", status),
            "epochs": progress["epochs"],
            "steps": progress["epochs"] * recipe.epoch_steps,
            "epochs_to_criterion": np.ma.masked_equal(progress["criterion_at"], NEVER),
            "epochs_to_solved": np.ma.masked_equal(progress["solved_at"], NEVER),
            "epochs_to_final_stage": np.ma.masked_where(
                population["curriculum/position"] != recipe.curriculum.final,
                population["curriculum/epochs"].sum(1),
            ),
            "stage": recipe.curriculum.names[stage],
            "multiply_adds": progress["multiply_adds"],
            "units": recipe.units(population),
            "weights": recipe.weights(population),
            "hit_cap": population.get("growth/capped", np.zeros(len(stage))) > 0,
            "told": recipe.told,
            "stored_cases": recipe.remedy.stored_cases,
            "engine": engine.name,
            "probes": progress["probes"],
        } | criteria.columns(population)
        if self.scorer:
            results |= self.scorer.conclude(recipe, population)
        self.journal.add(
            "results", results | test.scores | self.analyst.conclude(recipe, population)
        )
        self.journal.add("errors", test.errors)
        if test.heads:
            self.journal.add("heads", test.heads)
        if recipe.tests.watcher:
            self.journal.add("audit", audit.table(recipe, population))


def _newborn(recipe: Recipe, seeds: Sequence[int]) -> Population:
    population = recipe.population(seeds)
    if recipe.growth:
        population |= recipe.growth.begin(len(seeds), recipe.learner.units)
    population |= noise.begin(recipe, population["seed"])
    return population | recipe.remedy.begin(recipe, population["seed"])
