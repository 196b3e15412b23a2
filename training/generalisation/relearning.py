"""After training, a copy of each learner goes on to a changed task, beside a newborn net."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slotlab.engine.rule import Population, group, named
from slotlab.training import noise
from slotlab.training.curriculum import Curriculum
from slotlab.training.generalisation.suites import Tests
from slotlab.training.recipe import Recipe
from slotlab.training.table_buffer import Table

FORGOTTEN = ("curriculum/", "visits/", "audit/", "streak/")
KEPT = ("status", "epochs", "epochs_to_criterion", "epochs_to_solved", "units")


class Sitting(NamedTuple):
    """One test, for the nets that ended at one size or for newborn ones with as many slots."""

    test: str
    recipe: Recipe
    seeds: list[int]
    trained: Population | None

    def rows(self, results: Table) -> dict[str, object]:
        about = {"test": self.test, "start": "fresh" if self.trained is None else "trained"}
        return {"seed": results["seed"]} | about | {key: results[key] for key in KEPT}


def sittings(recipe: Recipe, learners: Mapping[int, Population]) -> Iterator[Sitting]:
    for name, machine in recipe.tests.relearning.items():
        plain = {"stop_when_solved": True, "after_solved": 0, "test_steps": 1}
        if recipe.phases and machine.truth_table:  # a cascade's epoch is all the cases of its task
            plain["epoch_steps"] = machine.truth_table.steps(recipe.learner.state_size > 0)
        curriculum = Curriculum(
            replace(machine, blocks=None),
            stream=f"relearning {name}",
            earlier=recipe.curriculum.targets,
        )
        changed = replace(
            recipe,
            encoding=replace(recipe.encoding, targets=curriculum.targets),
            training=recipe.training.model_copy(update=plain),
            curriculum=curriculum,
            tests=Tests(machine),
            analysed=range(0),
        )
        for units, population in sorted(learners.items()):
            sized = changed if units == recipe.learner.units else changed.resized(units)
            for trained in (_carried(sized, population), None):
                yield Sitting(name, sized, population["seed"].tolist(), trained)


def _carried(recipe: Recipe, population: Population) -> Population:
    """Its clock starts again: so does its schedule, and its last allocation is in the past."""
    kept = {key: array.copy() for key, array in population.items() if not key.startswith(FORGOTTEN)}
    kept = noise.begin(recipe, kept["seed"]) | kept
    if recipe.training.schedule:
        kept |= named("fixed/training", group(recipe.equipped(kept), "fixed/training"))
    if "growth/last_at" in kept:
        kept["growth/last_at"] -= kept["progress/epochs"]
    return kept | {key: np.zeros_like(kept[key]) for key in ("growth/capped",) if key in kept}
