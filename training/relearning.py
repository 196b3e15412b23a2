"""After training, a copy of each learner goes on to a changed task, beside a newborn net."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from slotlab.engine.rule import Population
from slotlab.training.curriculum import Curriculum
from slotlab.training.table_buffer import Table
from slotlab.training.trainer import Trainer

RESET = ("curriculum/", "visits/", "audit/", "streak/")
KEPT = ("status", "epochs", "epochs_to_criterion", "epochs_to_solved", "units")


class RelearningTest(NamedTuple):
    """One changed task, for the nets that ended at one size or for newborn ones of that size."""

    name: str
    trainer: Trainer
    seeds: list[int]
    trained: Population | None

    def rows(self, results: Table) -> dict[str, object]:
        """Rows of the table `relearning`, from the results of the test's own block."""
        about = {"test": self.name, "start": "fresh" if self.trained is None else "trained"}
        return {"seed": results["seed"]} | about | {key: results[key] for key in KEPT}


def relearning_tests(
    trainer: Trainer, learners: Mapping[int, Population]
) -> Iterator[RelearningTest]:
    """The tests for the finished `learners`, which are keyed by their number of units."""
    for name, task in trainer.tests.relearning.items():
        stream, earlier = f"relearning {name}", trainer.curriculum.targets
        curriculum = Curriculum(replace(task, blocks=None), stream=stream, earlier=earlier)
        changed = replace(
            trainer.until_solved(task).with_training(epoch_steps=trainer.epoch_steps_on(task)),
            encoding=trainer.encoding.with_targets(curriculum.targets),
            curriculum=curriculum,
        )
        for units, population in sorted(learners.items()):
            sized = changed.resized(units)
            kept = {k: array.copy() for k, array in population.items() if not k.startswith(RESET)}
            if "growth/capped" in kept:
                kept["growth/capped"][:] = 0
            for trained in (sized.carried_over(kept), None):
                yield RelearningTest(name, sized, population["seed"].tolist(), trained)
