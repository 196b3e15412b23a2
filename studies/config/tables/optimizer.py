"""`training.optimizer`, and the settings that it adds to `[training]`."""

import functools
from collections.abc import Mapping
from typing import Any

from slotlab.studies.code.plugins import plugin
from slotlab.studies.code.user_code import UserCode, blamed
from slotlab.studies.config.settings import Setting, Table, settings_of
from slotlab.studies.errors import refuse_anothers
from slotlab.training.fitting.heads import Fit
from slotlab.training.optimizers import OPTIMIZERS
from slotlab.training.optimizers.custom import Custom
from slotlab.training.settings import Training

RESERVED_NAMES = {*Training.model_fields, *Fit.model_fields, "epoch", "output_rates"}


def optimizer_of(training: Mapping[str, Any]) -> Any:
    """The built-in or user optimiser that the table names. None if the name is unknown."""
    name = training.get("optimizer", Training.model_fields["optimizer"].default)
    return _custom(code) if (code := plugin(name)) else OPTIMIZERS.get(str(name).lower())


def optimizer_settings(training: Mapping[str, Any]) -> dict[str, Setting]:
    return settings_of(optimizer.Settings) if (optimizer := optimizer_of(training)) else {}


def training_settings(training: Table) -> dict[str, Setting]:
    """The common settings and those of the table's optimiser."""
    settings = settings_of(Training) | optimizer_settings(training)
    owners = {name: optimizer.Settings.model_fields for name, optimizer in OPTIMIZERS.items()}
    chosen = f"optimizer is {training['optimizer']}"
    refuse_anothers("training", training.keys() - settings.keys(), owners, chosen)
    return settings


@functools.lru_cache(maxsize=64)
def _custom(code: UserCode) -> Custom:
    with blamed(code):
        optimizer = Custom(code.load())
        if clash := RESERVED_NAMES & optimizer.arguments.keys():
            raise ValueError(f"its setting {min(clash)} has a name that [training] has taken")
    return optimizer
