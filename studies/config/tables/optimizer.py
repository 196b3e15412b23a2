"""`training.optimizer`, and the settings that it adds to `[training]`."""

import functools
from collections.abc import Mapping
from typing import Any

from slotlab.studies.code.plugins import plugin
from slotlab.studies.code.user_code import UserCode, user_errors
from slotlab.studies.config.settings import Setting, Table, settings_of
from slotlab.studies.errors import refuse_keys_of_other_kinds
from slotlab.training.optimizers.custom import Custom
from slotlab.training.settings import RowTraining, Training
from slotlab.training.trainers import optimizers

RESERVED_NAMES = {*Training.model_fields, *RowTraining.model_fields, "epoch", "output_rates"}


def optimizer_of(training: Mapping[str, Any]) -> Any:
    """The built-in or user optimiser that the table names. None if the name is unknown."""
    name = training.get("optimizer", Training.model_fields["optimizer"].default)
    return _custom(code) if (code := plugin(name)) else optimizers().get(str(name).lower())


def optimizer_settings(training: Mapping[str, Any]) -> dict[str, Setting]:
    return settings_of(optimizer.Settings) if (optimizer := optimizer_of(training)) else {}


def training_settings(training: Table) -> dict[str, Setting]:
    """The common settings and those of the table's optimiser."""
    settings = settings_of(Training) | optimizer_settings(training)
    owners = {name: optimizer.Settings.model_fields for name, optimizer in optimizers().items()}
    chosen = f"optimizer is {training['optimizer']}"
    refuse_keys_of_other_kinds("training", training.keys() - settings.keys(), owners, chosen)
    return settings


@functools.lru_cache(maxsize=64)
def _custom(code: UserCode) -> Custom:
    with user_errors(code):
        optimizer = Custom(code.load())
        if clash := RESERVED_NAMES & optimizer.arguments.keys():
            raise ValueError(f"its setting {min(clash)} has a name that [training] has taken")
    return optimizer
