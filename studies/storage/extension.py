"""Under a higher `max_epochs`, the learners that the old cap touched are no longer finished.

Their block left a continuation: their state just before the cap first mattered. That becomes a
checkpoint, so they end as if the cap had always been higher. With none, they start from birth.
"""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa

from slotlab.engine.rule import Population, group, named
from slotlab.reports.store.columns import COLUMNS, schema
from slotlab.reports.store.folder import Run
from slotlab.studies.config.study import Study
from slotlab.studies.storage.store import Store, write_arrays
from slotlab.studies.work import packed_tables

DERIVED = ("verdicts", "traces", "surfaces", "slices", "sharing")


def reopen_capped(store: Store, study: Study) -> None:
    run, stale = store.run, {}
    raised = [
        (own, cap)
        for own in study.conditions
        if own.name in run.settings
        and (cap := run.settings[own.name]["training.max_epochs"]) < own.training["max_epochs"]
    ]
    if not raised:
        return
    store.merge()
    for condition, cap in raised:
        name = condition.name
        for path, checkpoint in store.saved("checkpoints", name):
            further = "state/sittings" in checkpoint and (
                condition.relearning or "donor" in condition.growth
            )
            if further or checkpoint.get("state/capped", [0])[0]:
                path.unlink()
        results, tests = (run.read(table, name) for table in ("results", "relearning"))
        left = set(results["seed"])
        seeds = {
            *results.query(f"epochs >= {cap}")["seed"],
            *tests.query(f"epochs >= {cap}")["seed"],
        }
        for _, continuation in store.saved("continuations", name):
            if (own := set(continuation["seed"].tolist())) <= left:
                path = store.path("checkpoints", name, continuation["seed"])
                write_arrays(path, _checkpoint(run, name, continuation))
                left, seeds = left - own, seeds | own
        stale[name] = sorted(seeds)
    for name in DERIVED if any(stale.values()) else []:
        (run.path / f"{name}.parquet").unlink(missing_ok=True)
    store.merge(without=stale)
    for name in stale:
        shutil.rmtree(run.folder_of("continuations", name), ignore_errors=True)


def _checkpoint(run: Run, condition: str, continuation: Population) -> Population:
    """With the rows that its learners had written by then."""
    seeds, tables = continuation["seed"], {}
    for name, counts in group(continuation, "rows").items():
        if counts.any() and name in COLUMNS:
            rows = run.read(name, condition, range(seeds[0], seeds[-1] + 1))
            limit = rows["seed"].map(pd.Series(counts, seeds))
            rows = rows[rows.groupby("seed").cumcount() < limit]
            tables[name] = pa.Table.from_pandas(
                rows, schema(name, rows.columns)
            ).replace_schema_metadata()
    state = {key: array for key, array in continuation.items() if not key.startswith("rows/")}
    return named("state", state) | packed_tables(tables) | {"seed": np.array(seeds)}
