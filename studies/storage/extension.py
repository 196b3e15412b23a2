"""Reopens the learners that stopped at `max_epochs`, when a study raises it.

Their block saved a continuation: their state just before the cap first mattered. That becomes a
checkpoint, so they end as if the cap had always been higher. With none, they start from birth.
"""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa

from slotlab.engine.rule import Population, group, named
from slotlab.reports.store.columns import schema
from slotlab.reports.store.folder import Run
from slotlab.studies.config.study import Study
from slotlab.studies.storage.store import Store, write_arrays
from slotlab.studies.work import block_tables, packed_tables
from slotlab.training.tables import TABLES

# Tables that are computed from the finished learners, and so go stale with them.
DERIVED = [name for name, spec in TABLES.items() if spec.source in ("verifier", "examples")]


def reopen_capped(store: Store, study: Study) -> None:
    run, stale = store.run, {}
    raised = [
        (condition, cap)
        for condition in study.conditions
        if condition.name in run.settings
        and (cap := run.settings[condition.name]["training.max_epochs"])
        < condition.training["max_epochs"]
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
            if (block := set(continuation["seed"].tolist())) <= left:
                path = store.path("checkpoints", name, continuation["seed"])
                write_arrays(path, _checkpoint(run, name, continuation))
                left, seeds = left - block, seeds | block
        stale[name] = sorted(seeds)
    for name in DERIVED if any(stale.values()) else []:
        (run.path / f"{name}.parquet").unlink(missing_ok=True)
    store.merge(without=stale)
    for name in stale:
        shutil.rmtree(run.folder_of("continuations", name), ignore_errors=True)


def _checkpoint(run: Run, condition: str, continuation: Population) -> Population:
    """A checkpoint of a continuation, with the rows that its learners had written by then."""
    seeds, tables = continuation["seed"], {}
    for name, counts in group(continuation, "rows").items():
        if counts.any() and (spec := block_tables().get(name)):
            rows = run.read(name, condition, range(seeds[0], seeds[-1] + 1))
            limit = rows["seed"].map(pd.Series(counts, seeds))
            rows = rows[rows.groupby("seed").cumcount() < limit]
            table = pa.Table.from_pandas(rows, schema(spec, rows.columns))
            tables[name] = table.replace_schema_metadata()
    state = {key: array for key, array in continuation.items() if not key.startswith("rows/")}
    return named("state", state) | packed_tables(tables) | {"seed": np.array(seeds)}
