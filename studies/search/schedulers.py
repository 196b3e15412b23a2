"""Which trials go on. Each scheduler is a generator: it yields trials, and each is trained to its
`epochs` before the scheduler is resumed.

Every decision depends on scores alone, and never on which worker was quicker. So a search gives
the same winner on a laptop and on a cluster, and can be taken up again after a crash.
"""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import optuna

from slotlab.engine.rule import Population
from slotlab.studies.config.overrides import Key
from slotlab.studies.config.search.plan import Plan, Space
from slotlab.studies.config.search.ranges import Range
from slotlab.studies.config.search.scores import Columns
from slotlab.studies.config.tables.schedule import schedulable_settings
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.search.proposals import OPTUNA_BATCH, Proposals, searcher, suggested
from slotlab.tasks.sampler import Purpose, hashed

FIRST_SEED = 1_100_000_000  # beyond every study's
RUNGS, GENERATIONS = 4, 16
REPLACED, FACTORS, RESAMPLED = 0.25, (0.8, 1.25), 0.25  # as in Jaderberg et al. (2017)
SCHEDULE = "training", "schedule"


@dataclass(eq=False)
class Trial:
    number: int
    changes: dict[Key, Any]
    seeds: range
    epochs: int = 0
    status: str = ""
    donor: int | None = None
    rows: Columns = field(default_factory=dict)
    continuation: Population = field(default_factory=dict)
    rank: tuple[float, float] = math.inf, math.inf  # its score and then its loss; lower is better

    @property
    def is_over(self) -> bool:
        """Whether a higher cap would change nothing."""
        return not self.continuation


Scheduler = Generator[list[Trial], None, list[Trial]]  # returns the trials that reached the cap


def halving(plan: Plan, space: Space) -> Scheduler:
    """ASHA (Li et al. 2020): a trial goes on if it is among the best that have reached its rung.
    With no scheduler there is one rung, at the cap."""
    settings, cap = plan.settings, plan.cap(space)
    first = settings.first_epochs or cap / settings.reduction ** (RUNGS - 1)
    ladder = (first * settings.reduction**k for k in range(64))
    early = [round(rung) for rung in ladder if rung < 0.9 * cap and settings.scheduler == "asha"]
    rungs = sorted({*filter(None, early), cap})
    proposals, finished, seen = Proposals(settings, space), [], defaultdict[int, list[Any]](list)
    size = settings.batch or (OPTUNA_BATCH if settings.searcher == "optuna" else settings.trials)
    study, seeds = proposals.study, range(FIRST_SEED, FIRST_SEED + settings.seeds)
    numbered = enumerate(itertools.islice(proposals, settings.trials))
    while proposed := list(itertools.islice(numbered, size)):
        asked = {number: each for number, (each, _) in proposed}
        trials = batch = [Trial(number, changes, seeds) for number, (_, changes) in proposed]
        for rung in rungs:
            for trial in trials:
                trial.epochs = rung
            yield trials
            seen[rung] += [trial.rank for trial in trials]
            bar = sorted(seen[rung] or [None])[math.ceil(len(seen[rung]) / settings.reduction) - 1]
            for trial in trials:
                asked[trial.number].report(trial.rank[0], rung)
                good = rung == cap or trial.rank <= bar or trial.is_over
                trial.status = trial.status or ("" if good else "stopped")
            trials = [trial for trial in trials if not trial.status]
        for each, trial in zip(asked.values(), batch, strict=True):
            if trial in trials:
                study.tell(each, trial.rank[0])
            else:
                study.tell(each, state=optuna.trial.TrialState.PRUNED)
            trial.continuation = {}
        finished += trials
    return finished


def population(plan: Plan, space: Space) -> Scheduler:
    """Population-based training: the worst trials copy the best ones' nets, of whatever size, and
    go on with perturbed settings. Each trial keeps its seeds, and so its streams."""
    settings, cap = plan.settings, plan.cap(space)
    # A seed picks its split of rows, and a net must not be validated on its donor's training rows.
    apart = 0 if build_task(space.base.task).training_rows else settings.seeds
    study, firsts = searcher(settings), (FIRST_SEED + k * apart for k in range(settings.trials))
    trials = [
        Trial(number, suggested(space, study.ask()), range(first, first + settings.seeds))
        for number, first in enumerate(firsts)
    ]
    draw = random.Random(settings.seed)
    interval = settings.first_epochs or math.ceil(cap / GENERATIONS)
    for epochs in [*range(interval, cap, interval), cap]:
        trials = [trial for trial in trials if not trial.status]
        for trial in trials:
            trial.epochs = epochs
        yield trials
        ranked = sorted(trials, key=lambda trial: trial.rank)
        share = math.ceil(len(ranked) * REPLACED) if len(ranked) > 1 and epochs < cap else 0
        donors = [t for t in ranked[:share] if not t.is_over and t.rank[0] < math.inf]
        for trial in trials:
            trial.donor = None
        for trial in ranked[len(ranked) - share :] if donors else []:
            _take_over(trial, draw.choice(donors))
            _perturb(trial, space, draw)
    return [trial for trial in trials if not trial.status]


def _take_over(trial: Trial, donor: Trial) -> None:
    shift = trial.seeds.start - donor.seeds.start
    trial.changes, trial.donor = dict(donor.changes), donor.number
    trial.rows = donor.rows | {"seed": donor.rows["seed"] + shift}
    state = dict(donor.continuation)
    state |= {key: seeds + shift for key, seeds in state.items() if key.split("/")[-1] == "seed"}
    for key in (key for key in state if key.endswith("/counter")):
        seeds = state[f"{key.partition('/')[0]}/seed"]
        state[key] = hashed(seeds, Purpose.TRAIN, state[key])
    trial.continuation = state


def _perturb(trial: Trial, space: Space, draw: random.Random) -> None:
    """Adds perturbed settings to the trial's schedule, which is what a winner hands on."""
    schedule, entry = trial.changes.get(SCHEDULE, []), {"epoch": trial.epochs}
    for name in schedulable_settings(space.condition(trial.changes).training):
        if (key := ("training", name)) in space.ranges and key in trial.changes:
            now = next((past[name] for past in schedule[::-1] if name in past), trial.changes[key])
            entry[name] = _near(space.ranges[key], now, draw)
    trial.changes[SCHEDULE] = [*schedule, entry]


def _near(bounds: Range, value: float, draw: random.Random) -> Any:
    if bounds.kind == "choice":
        return draw.choice(list(bounds.choices.values()))
    if draw.random() >= RESAMPLED:
        return bounds.round_and_clip(value * draw.choice(FACTORS))
    if "log" in bounds.kind:
        return bounds.round_and_clip(math.exp(draw.uniform(*np.log(bounds.values))))
    return bounds.round_and_clip(draw.uniform(*bounds.values))
