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
MAX_COMBINATIONS = 100_000  # that are enumerated in full
FALLBACK_DRAWS = 20  # random draws per search trial, if there are more combinations than that


class Proposals:
    """Draws settings from Optuna, and replaces any repeat with an untried setting."""

    def __init__(self, settings: SearchTable, space: Space) -> None:
        self.space, self.study = space, searcher(settings)
        self._tried: set[str] = set()
        self._fallbacks = self._in_random_order(settings)

    def __iter__(self) -> Iterator[tuple[optuna.Trial, dict[Key, Any]]]:
        """Yield each Optuna trial with its settings, until no untried setting is left."""
        while True:
            trial = self.study.ask()
            if not self._is_new(changes := suggested(self.space, trial)):
                self.study.tell(trial, state=optuna.trial.TrialState.FAIL)
                for fallback in self._fallbacks:
                    if self._is_new(suggested(self.space, optuna.trial.FixedTrial(fallback))):
                        break
                else:
                    return
                self.study.enqueue_trial(fallback)
                changes = suggested(self.space, trial := self.study.ask())
            yield trial, changes

    def _is_new(self, changes: dict[Key, Any]) -> bool:
        text = json.dumps(sorted(changes.items()))
        is_new = text not in self._tried
        self._tried.add(text)
        return is_new

    def _in_random_order(self, settings: SearchTable) -> Iterator[dict[str, Any]]:
        """Optuna's parameters for every combination or, if they are too many, for a sample."""
        options = {".".join(key): span.options for key, span in self.space.ranges.items()}
        if 0 < math.prod(map(len, options.values())) <= MAX_COMBINATIONS:
            combinations = list(itertools.product(*options.values()))
            random.Random(settings.seed).shuffle(combinations)
            yield from (dict(zip(options, values, strict=True)) for values in combinations)
            return
        draws = optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed ^ 1))
        for _ in range(FALLBACK_DRAWS * settings.trials):
            trial = draws.ask()
            for key, span in self.space.ranges.items():
                span.suggest(trial, ".".join(key))
            yield trial.params


def searcher(settings: SearchTable) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if settings.searcher == "random":
        return optuna.create_study(sampler=optuna.samplers.RandomSampler(settings.seed))
    startup = settings.batch or OPTUNA_BATCH
    sampler = optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=startup)
    return optuna.create_study(sampler=sampler)


def suggested(space: Space, trial: optuna.trial.BaseTrial) -> dict[Key, Any]:
    """Draw a value from each range, and drop those that the other values make irrelevant."""
    values = {key: span.suggest(trial, ".".join(key)) for key, span in space.ranges.items()}
    return {key: values[key] for key in space.used(values)}
