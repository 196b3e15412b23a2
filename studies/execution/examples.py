"""What a finished run shows beside its learners: one example of each condition, and references."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from slotlab.reports.store.folder import Run
from slotlab.studies.config.condition import Condition
from slotlab.studies.storage.store import write_table
from slotlab.training.backends import Backend
from slotlab.training.fitting.landscape import MOST_NETS, loss_slice, sharing
from slotlab.training.generalisation.references import references
from slotlab.training.recipe import Recipe
from slotlab.training.surfaces import surfaces
from slotlab.training.table_buffer import Table
from slotlab.training.traces import trace


def save_examples(
    run: Run, conditions: Iterable[Condition], backends: Mapping[str, Backend]
) -> None:
    """Trace each condition's median learner, by time to solve: a typical one, not the best.

    It is one of those whose slots were analysed, so that its trace and its roles can be compared.
    """
    ranked = run.results.sort_values(["epochs_to_solved", "test_loss", "seed"])
    by_condition = dict(iter(ranked.groupby("condition")))
    frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
    compared: dict[str, list[pd.DataFrame]] = {}
    for condition in conditions:
        recipe, own = condition.recipe(), by_condition[condition.name]
        if own["units_used"].notna().any():
            own = own[own["seed"] < recipe.analysed.stop]
        seed, units = map(int, own[["seed", "units"]].iloc[(len(own) - 1) // 2])
        with condition.blamed():
            backend = backends.get(condition.name) or Backend()
            tables = _shown(recipe, backend, run.learners(condition.name, seed), units)
        if recipe.fit and not recipe.phases:
            pairs = sharing(recipe, run.learners(condition.name, run.seeds[:MOST_NETS]))
            frames["sharing"] += [] if pairs is None else [pairs.assign(condition=condition.name)]
        for name, columns in tables.items():
            if columns:
                whose = {"condition": condition.name, "seed": seed}
                frames[name].append(pd.DataFrame(whose | columns))
        key = json.dumps([condition.task, condition.withhold, condition.suites])
        if condition.suites and key not in compared:
            compared[key] = list(map(pd.DataFrame, references(recipe.machine, recipe.tests.suites)))
        for frame in compared.get(key, []):
            frames["references"].append(frame.assign(condition=condition.name))
    for name, own_frames in frames.items():
        if own_frames:
            write_table(run, name, pd.concat(own_frames))


def _shown(recipe: Recipe, backend: Backend, learner: Table, units: int) -> dict[str, Table]:
    recipe = recipe.fitted(learner)
    if recipe.fit:
        return {} if recipe.phases else {"slices": loss_slice(recipe, backend, learner)}
    traced = trace(recipe.learner.module(learner, 0), recipe)
    if recipe.phases:  # its empty places have nothing to show
        shown = (traced["activation"] != "hidden") | (traced["unit"] <= units)
        traced = {key: column[shown] for key, column in traced.items()}
    return {"traces": traced, "surfaces": surfaces(recipe, learner, units)}
