"""A block of seeds of one condition, from birth to its results.

Learners of one size share a compiled kernel, and a net only ever gains slots. So the block climbs
a ladder: it trains all of one size until each has finished or grown, and then takes up the next.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slotlab.engine.rule import Population, count, group, named, select
from slotlab.tasks.sampler import Purpose, hashed
from slotlab.training import noise
from slotlab.training.analysis.analyst import Analyst
from slotlab.training.backends import Backend
from slotlab.training.cascade.rounds import Rounds
from slotlab.training.evaluation import Examiner
from slotlab.training.generalisation import audit
from slotlab.training.generalisation.proctor import Proctor
from slotlab.training.generalisation.relearning import Sitting, sittings
from slotlab.training.generalisation.suites import Tests
from slotlab.training.growth.allocation import Growth
from slotlab.training.growth.nursery import Nursery
from slotlab.training.journal import Journal, Table, joined
from slotlab.training.life import COUNTERS, NEVER, Flags, Life, Rows, Services
from slotlab.training.recipe import Recipe
from slotlab.training.rung import Rung
from slotlab.training.scoring import Scorer
from slotlab.training.steps import Tally


@dataclass(frozen=True)
class Progress:
    """A block's news. Its tables hold only the rows since the last time."""

    epoch: int  # that every unfinished learner has reached
    mean_epoch: float  # of the unfinished learners
    finished: int
    solved: int
    tables: dict[str, Table]
    learners: dict[int, Population] | None  # at the end, by their number of units


class Block:
    def __init__(
        self,
        recipe: Recipe,
        backend: Backend,
        seeds: Sequence[int],
        trained: Population | None = None,
    ) -> None:
        """The learners are newborn, unless they come `trained` on an earlier task."""
        self.recipe, self.backend, self.journal = recipe, backend, Journal()
        self.sampler, self.examiner = recipe.curriculum.sampler(), Examiner(recipe)
        self.analyst = Analyst(self.examiner, backend, self.journal)
        self.proctor = Proctor(backend, self.journal)
        self.donors, self.nursery = Donors(recipe, backend, seeds), Nursery()
        self.learners: dict[int, Population] = {}
        self.sittings: list[Sitting] = []
        self.sitting: Block | None = None
        population = dict(trained or _newborn(recipe, seeds))
        population |= recipe.curriculum.begin(population["seed"], self.sampler)
        population |= named("tally", Tally.zeros(len(seeds))._asdict())
        population |= {f"progress/{name}": np.zeros(len(seeds), np.int64) for name in COUNTERS}
        population |= audit.begin(recipe, len(seeds))
        self.scorer = None
        if recipe.curriculum.scored:
            self.scorer = Scorer(recipe, backend, self.journal, population["seed"])
            population |= self.scorer.begin(recipe, population)
        self.rung = self._rung(recipe, population)
        if recipe.curriculum.final:
            self.rung.note("stage", np.arange(len(seeds)))
        self.done = False

    def advance(self, seconds: float) -> Progress:
        """Train for about this long. How training is cut into calls never changes its result."""
        deadline = time.monotonic() + seconds
        while not self.done:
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
        self.sitting = self.sitting or Block(recipe, self.backend, seeds, trained)
        self.sitting.step()
        if results := self.sitting.journal.take("results").get("results"):
            self.journal.add("relearning", sitting.rows(results))
        if self.sitting.done:
            self.sitting, self.sittings = None, self.sittings[1:]
            self.done = not self.sittings

    def _rung(self, recipe: Recipe, population: Population) -> Life:
        shared = self.sampler, self.examiner, self.scorer, self.proctor, self.journal
        services = Services(self.backend, *shared, self.donors.grew)
        return (Rounds if recipe.phases else Rung)(recipe, population, services)

    def _conclude(self, recipe: Recipe, population: Population) -> None:
        """Test and analyse the learners that finished at one size."""
        population = select(population, np.argsort(population["seed"]))
        self.learners[recipe.learner.units] = population
        progress, engine = group(population, "progress"), self.backend.engine(recipe)
        test = self.examiner.test(
            self.backend.examining(recipe), population, recipe.training.test_steps
        )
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
        }
        if self.scorer:
            results |= self.scorer.conclude(recipe, population)
        self.journal.add(
            "results", results | test.scores | self.analyst.conclude(recipe, population)
        )
        self.journal.add("errors", test.errors)
        if recipe.tests.watcher:
            self.journal.add("audit", audit.table(recipe, population))


def _newborn(recipe: Recipe, seeds: Sequence[int]) -> Population:
    population = recipe.population(seeds)
    if recipe.growth:
        population |= recipe.growth.begin(len(seeds), recipe.learner.units)
    if noise.shapes(recipe):
        population["noise/counter"] = hashed(population["seed"], Purpose.NOISE, 0)
    return population | recipe.remedy.begin(recipe, population["seed"])


class Donors:
    """The block that a yoked one takes its times from. Nothing else of it is kept."""

    def __init__(self, recipe: Recipe, backend: Backend, seeds: Sequence[int]) -> None:
        self.block: Block | None = None
        self._times = np.array([np.iinfo(np.int64).max])
        self._span = recipe.training.max_epochs + 1
        if (growth := recipe.growth) and growth.donor:
            self._offset = growth.trigger.rule.offset
            own = replace(
                recipe,
                growth=Growth(growth.settings, growth.donor),
                training=recipe.training.model_copy(
                    update={"stop_when_solved": True, "after_solved": 0}
                ),
                tests=Tests(recipe.tests.whole),
                analysed=range(0),
            )
            self.block = Block(own, backend, [seed + self._offset for seed in seeds])

    def step(self) -> bool:
        """False once there is nothing left to train."""
        if self.block is None:
            return False
        self.block.step()
        if self.block.done:
            if events := self.block.journal.take("events").get("events"):
                times = (events["seed"] - self._offset) * self._span + events["epoch"]
                self._times = np.union1d(self._times, times[events["event"] == "grow"])
            self.block = None
        return True

    def grew(self, seeds: Rows, epochs: Rows) -> Flags:
        now = seeds * self._span + epochs
        return np.asarray(self._times[self._times.searchsorted(now)] == now)
