"""The `[model]` table of a study, and the trainer that a condition's tables call for."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from slotlab.models import MODELS
from slotlab.models.cascade import Cascade
from slotlab.models.types import Layout
from slotlab.reports.store.study_keys import CASCADES
from slotlab.studies.code.user_code import UserCode
from slotlab.studies.config.settings import FROM_TASK, Setting, Table, checked, kind_of, settings_of
from slotlab.studies.config.tables.optimizer import optimizer_settings
from slotlab.studies.config.tables.task import has_rows, split_kind
from slotlab.studies.errors import StudyError
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import Task
from slotlab.training.trainer import Choice, Trainer
from slotlab.training.trainers import trainer_class


def trainer_of(tables: Table) -> type[Trainer]:
    """The class of a condition's trainer. Its tables need not have been resolved."""
    optimizer = str(tables["training"].get("optimizer")).lower()
    return trainer_class(Choice(MODELS.get(kind_of(tables["model"])), optimizer, has_rows(tables)))


def training_keys(tables: Table) -> tuple[str, ...] | None:
    """The settings of `[training]` that the condition's trainer takes, or None for all."""
    keys = trainer_of(tables).training_keys
    return (
        (*keys, *optimizer_settings(tables["training"])) if keys and "optimizer" in keys else keys
    )


def model_settings(model: Callable[..., nn.Module]) -> dict[str, Setting]:
    """The model's settings, and then its trainer's. The model's win where they share a name."""
    added = trainer_class(Choice(model, "", False)).ModelSettings
    return settings_of(model) | settings_of(added) | settings_of(model)


def model_class(kind: str, code: UserCode | None) -> Callable[..., nn.Module]:
    if code is None:
        return MODELS[kind]
    found = code.load()
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise StudyError(f"{kind} is not a torch.nn.Module.")
    if issubclass(found, Cascade):
        raise StudyError(
            f"{kind} is a cascade, which only the kinds {' and '.join(CASCADES)} train."
        )
    return found


def configured_model(
    table: Table, code: UserCode | None, task: Task
) -> tuple[Callable[..., nn.Module], dict[str, Any]]:
    """The model as a function of its numbers of inputs and outputs, and its trainer's settings."""
    kind, given = split_kind("model", table)
    model = model_class(kind, code)
    settings = checked(given, model_settings(model))
    added = {key: settings.pop(key) for key in list(settings) if key not in settings_of(model)}
    offered = zip(FROM_TASK, (task.inputs, layout(task)), strict=True)
    settings |= {key: value for key, value in offered if key in inspect.signature(model).parameters}
    return functools.partial(model, **settings), added


def layout(task: Task) -> Layout | None:
    """How a task of rows lays out its targets, for a model that asks."""
    if not isinstance(task, RowTask):
        return None
    kinds = tuple(len(head.classes) for head in task.data.heads for _ in range(head.outputs))
    return Layout(task.data.heads[0].outputs, kinds, task.data.extra_inputs)
