"""`training.schedule`: settings of `[training]` that change at given epochs."""

from collections.abc import Mapping

from slotlab.studies.config.settings import Setting, Table, checked
from slotlab.studies.config.tables.optimizer import optimizer_settings
from slotlab.studies.errors import StudyError


def schedulable_settings(training: Table) -> list[str]:
    """The settings that a schedule may change. Clipping and noise count only if they are on."""
    if "optimizer" not in training:
        return []
    enabled = [key for key in ("clip", "input_noise", "state_noise") if training[key]]
    return ["learning_rate", "weight_decay", *optimizer_settings(training), *enabled]


def resolve_schedule(training: Table, settings: Mapping[str, Setting]) -> list[Table]:
    entries, allowed = list[Table](), {key: settings[key] for key in schedulable_settings(training)}
    for entry in training["schedule"]:
        numbers = dict(entry)
        epoch = numbers.pop("epoch", 0)
        if epoch != int(epoch) or epoch <= (entries[-1]["epoch"] if entries else 0):
            raise StudyError("each entry of training.schedule needs a later epoch than the last.")
        entries.append({"epoch": int(epoch)} | checked(numbers, allowed, "training.schedule."))
    return entries
