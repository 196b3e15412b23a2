"""The settings that a search tries next. None is tried twice."""

import itertools
import json
import math
import random
from collections.abc import Iterator
from typing import Any

import optuna

from slotlab.studies.config.overrides import Key
from slotlab.studies.config.search.plan import SearchTable, Space

OPTUNA_BATCH = 8
MOST_LISTED = 100_000  # combinations of choices
SPARE_DRAWS = 20  # for each trial, where the combinations cannot be listed


class Proposals:
    """Draws from the searcher, and puts an untried setting in the place of one that repeats."""

    def __init__(self, settings: SearchTable, space: Space) -> None:
        self.space, self.study = space, searcher(settings)
        self._tried: set[str] = set()
        self._spares = self._in_random_order(settings)

    def __iter__(self) -> Iterator[tuple[optuna.Trial, dict[Key, Any]]]:
        """Each with the Optuna trial that awaits its score. It ends when none is left untried."""
        while True:
            asked = self.study.ask()
            if not self._is_new(changes := suggested(self.space, asked)):
                self.study.tell(asked, state=optuna.trial.TrialState.FAIL)
                for spare in self._spares:
                    if self._is_new(suggested(self.space, optuna.trial.FixedTrial(spare))):
                        break
                else:
                    return
                self.study.enqueue_trial(spare)
                changes = suggested(self.space, asked := self.study.ask())
            yield asked, changes

    def _is_new(self, changes: dict[Key, Any]) -> bool:
        text = json.dumps(sorted(changes.items()))
        is_new = text not in self._tried
        self._tried.add(text)
        return is_new

    def _in_random_order(self, settings: SearchTable) -> Iterator[dict[str, Any]]:
        """Optuna's parameters for every combination or, if they are too many, for a sample."""
        options = {".".join(key): span.options for key, span in self.space.ranges.items()}
        if 0 < math.prod(map(len, options.values())) <= MOST_LISTED:
            combinations = list(itertools.product(*options.values()))
            random.Random(settings.seed).shuffle(combinations)
            yield from (dict(zip(options, values, strict=True)) for values in combinations)
            return
        draws = optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed ^ 1))
        for _ in range(SPARE_DRAWS * settings.trials):
            asked = draws.ask()
            for key, span in self.space.ranges.items():
                span.suggest(asked, ".".join(key))
            yield asked.params


def searcher(settings: SearchTable) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if settings.searcher == "random":
        return optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed))
    startup = settings.batch or OPTUNA_BATCH
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=startup)
    return optuna.create_study(sampler=sampler)


def suggested(space: Space, asked: optuna.trial.BaseTrial) -> dict[Key, Any]:
    """A value from each range that has an effect beside the others."""
    values = {key: span.suggest(asked, ".".join(key)) for key, span in space.ranges.items()}
    return {key: values[key] for key in space.used(values)}
