"""The trainers. A condition gets the first that suits it."""

from typing import Any

from slotlab.training.trainer import Choice, Trainer
from slotlab.training.trainers.cascade.trainer import CascadeTrainer
from slotlab.training.trainers.gradient.trainer import GradientTrainer
from slotlab.training.trainers.rows.trainer import EarlyStopping, RandomSearch

TRAINERS: list[type[Trainer]] = [
    CascadeTrainer,
    RandomSearch,
    EarlyStopping,
    GradientTrainer,
]


def trainer_class(choice: Choice) -> type[Trainer]:
    return next(trainer for trainer in TRAINERS if trainer.suits(choice))


def optimizers() -> dict[str, Any]:
    """The values of `training.optimizer`, each with an object whose `Settings` it adds."""
    return {name: found for kind in TRAINERS[::-1] for name, found in kind.optimizers.items()}
