"""What a finished run shows beside its learners: one example of each condition, and references."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

import pandas as pd

from slotlab.engine.backend import Backend
from slotlab.engine.backends import TorchBackend
from slotlab.engine.rule import Population
from slotlab.reports.store.folder import Run
from slotlab.studies.config.condition import Condition
from slotlab.studies.storage.store import write_table
from slotlab.training.evaluation.references import references


def save_examples(
    run: Run, conditions: Iterable[Condition], backends: Mapping[str, Backend]
) -> None:
    """Trace each condition's median learner, by time to solve: a typical one, not the best.

    The median is among the learners whose slots were analysed, so that it has their roles too.
    """
    ranked = run.results.sort_values(["epochs_to_solved", "test_loss", "seed"])
    by_condition = dict(iter(ranked.groupby("condition")))
    frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
    compared: dict[str, list[pd.DataFrame]] = {}
    for condition in conditions:
        trainer, rows = condition.trainer(), by_condition[condition.name]
        if rows["units_used"].notna().any():
            rows = rows[rows["seed"] < trainer.analysed.stop]
        learner = run.learners(condition.name, seed := int(rows["seed"].iloc[(len(rows) - 1) // 2]))
        with condition.user_errors():
            backend = backends.get(condition.name) or TorchBackend()
            examples = trainer.at_size_of(learner).examples(backend, learner)
        summaries = trainer.summaries(partial(_first_learners, run, condition.name))
        for name, columns in examples.items():
            if columns:
                whose = {"condition": condition.name, "seed": seed}
                frames[name].append(pd.DataFrame(whose | columns))
        for name, columns in summaries.items():
            if columns:
                frames[name].append(pd.DataFrame(columns).assign(condition=condition.name))
        key = json.dumps([condition.task, condition.withhold, condition.suites])
        if condition.suites and key not in compared:
            compared[key] = [*map(pd.DataFrame, references(trainer.machine, trainer.tests.suites))]
        for frame in compared.get(key, []):
            frames["references"].append(frame.assign(condition=condition.name))
    for name, parts in frames.items():
        write_table(run, name, pd.concat(parts))


def _first_learners(run: Run, condition: str, count: int) -> Population:
    return run.learners(condition, run.seeds[:count])
