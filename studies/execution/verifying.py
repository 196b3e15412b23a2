"""Verifies every learner in a run folder."""

import json
from collections.abc import Callable, Iterable

import pandas as pd
import pyarrow as pa

from slotlab.engine.rule import count
from slotlab.reports.store.columns import schema
from slotlab.reports.store.folder import Run
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.reading import NEEDS_RULE
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError
from slotlab.studies.storage.saved import saved_blocks
from slotlab.studies.storage.store import write_table
from slotlab.training.backends import frozen_backend
from slotlab.training.verify.settings import Search
from slotlab.training.verify.verifier import Verifier


def verify(
    run: Run,
    conditions: Iterable[Condition],
    search: Search,
    threads: int,
    progress: Callable[[int], None],
) -> None:
    """Write `verdicts.parquet`. `progress` is called with each number of learners done."""
    verifiers: dict[str, Verifier] = {}
    tables = [schema("verdicts").empty_table()]
    for condition in conditions:
        name = condition.name
        if not build_task(condition.task).has_rule:
            continue
        task = json.dumps([condition.task, condition.withhold, len(condition.stages().tasks)])
        with condition.user_errors():
            for trainer, learners in saved_blocks(run, condition):
                if task not in verifiers:
                    verifiers = {task: Verifier(trainer, search, threads)}
                rows = verifiers[task].verdicts(trainer, frozen_backend(trainer), learners)
                labelled = [row | {"condition": name} for row in rows]
                tables.append(pa.Table.from_pylist(labelled, schema("verdicts")))
                progress(count(learners))
    if not tables[1:]:
        raise StudyError(f"`verify` {NEEDS_RULE}")
    table: pd.DataFrame = pa.concat_tables(tables).to_pandas()
    write_table(run, "verdicts", run.in_order(table.sort_values("domain"), "verdicts"))
