"""A run folder's conditions and learners, rebuilt. This runs any model code that it holds."""

import copy
from collections.abc import Iterator

from slotlab.engine.rule import Population
from slotlab.reports.folder import Run
from slotlab.studies.condition import Condition
from slotlab.studies.table_files import as_it_was_read
from slotlab.training.recipe import Recipe


def saved_condition(run: Run, name: str) -> Condition:
    name = run.condition(name)
    tables = as_it_was_read(copy.deepcopy(run.tables[name]), run)
    return Condition.resolve(name, tables, run.path, run.seeds.start)


def saved_learner(run: Run, condition: Condition, seed: int) -> tuple[Recipe, Population]:
    """A population of one, and the recipe at its size."""
    learner = run.learners(condition.name, seed)
    return condition.recipe().fitted(learner), learner


def saved_blocks(run: Run, condition: Condition) -> Iterator[tuple[Recipe, Population]]:
    recipe = condition.recipe()
    for learners in run.blocks(condition.name):
        yield recipe.fitted(learners), learners
