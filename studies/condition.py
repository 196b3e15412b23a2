"""One arm of a study: a task, a model and a way to train, with every setting spelt out."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from slotlab.models import MODELS
from slotlab.studies.errors import StudyError, choose
from slotlab.studies.settings import Setting, Table, checked, resolved, settings_of
from slotlab.studies.task_table import build_task, resolve_task, split_kind
from slotlab.studies.user_code import UserClass, is_reference
from slotlab.training.checks import check_model
from slotlab.training.learner import Learner
from slotlab.training.losses import LOSSES
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.recipe import Recipe
from slotlab.training.settings import Training

MOST_WEIGHTS = 1_000_000


@dataclass(frozen=True)
class Condition:
    name: str
    task: Table
    model: Table
    training: Table
    code: UserClass | None

    @staticmethod
    def resolve(name: str, tables: Table, folder: Path) -> "Condition":
        task = resolve_task(tables["task"])
        kind, given = split_kind("model", tables["model"])
        code = UserClass.read(kind, folder) if is_reference(kind) else None
        kind = kind if code else choose("model", kind, MODELS)
        with code.blamed() if code else contextlib.nullcontext():
            model = {"kind": kind} | resolved(given, settings_of(_class(kind, code)), "model.")
        training = {"epoch_steps": build_task(task).epoch_steps} | tables["training"]
        for key, registry in (("optimizer", OPTIMIZERS), ("loss", LOSSES)):
            value = training.get(key, Training.model_fields[key].default)
            training[key] = choose(f"training.{key}", value, registry)
        training = resolved(training, training_settings(training), "training.")
        return Condition(name or (code.name if code else kind), task, model, training, code)

    @property
    def tables(self) -> Table:
        return {"task": self.task, "model": self.model, "training": self.training}

    @property
    def model_class(self) -> Callable[..., nn.Module]:
        return _class(self.model["kind"], self.code)

    @property
    def model_key(self) -> tuple[Any, ...]:
        """Equal for conditions whose models are the same."""
        return json.dumps(self.model), self.code

    def recipe(self) -> Recipe:
        machine = build_task(self.task)
        settings = checked(split_kind("model", self.model)[1], settings_of(self.model_class))
        sizes = len(machine.symbols), len(machine.responses)
        learner = Learner(functools.partial(self.model_class, *sizes, **settings))
        own = {k: v for k, v in self.training.items() if k not in Training.model_fields}
        return Recipe(machine, learner, Training(**self.training), own)

    def check(self) -> None:
        """Build the model and take a step with it."""
        with self.blamed():
            recipe = self.recipe()
            if (weights := recipe.learner.weights) > MOST_WEIGHTS:
                raise ValueError(f"it has {weights:,} weights, and the limit is {MOST_WEIGHTS:,}")
            check_model(recipe.learner, recipe.machine)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a complaint from the model into a message that says where it came from."""
        try:
            with self.code.blamed() if self.code else contextlib.nullcontext():
                yield
        except ValueError as error:
            raise StudyError(f"the model of condition '{self.name}': {error}") from error


def training_settings(training: Table) -> dict[str, Setting]:
    """The common settings and those of the table's optimiser."""
    optimizer = training["optimizer"]
    settings = settings_of(Training) | settings_of(OPTIMIZERS[optimizer].Settings)
    for key in training.keys() - settings.keys():
        if owners := optimizers_with(key):
            raise StudyError(
                f"training.{key} belongs to {owners[0]}, but the optimizer is {optimizer}."
            )
    return settings


def optimizer_of(training: Mapping[str, Any]) -> str:
    return str(training.get("optimizer", Training.model_fields["optimizer"].default)).lower()


def optimizers_with(key: str) -> list[str]:
    return [name for name, module in OPTIMIZERS.items() if key in module.Settings.model_fields]


def _class(kind: str, code: UserClass | None) -> Callable[..., nn.Module]:
    if code is None:
        return MODELS[kind]
    found = code.load()
    if not issubclass(found, nn.Module):
        raise StudyError(f"{kind} is not a torch.nn.Module.")
    return found
