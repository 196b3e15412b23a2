"""Applies settings that suit only some conditions: a search's, or those that one has found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slotlab.models import MODELS
from slotlab.studies.code.plugins import plugin, register_plugins
from slotlab.studies.code.user_code import UserCode, is_reference
from slotlab.studies.config.overrides import Key, overridden
from slotlab.studies.config.settings import Setting, Table, kind_of, settings_of
from slotlab.studies.config.tables.curriculum import CurriculumTable
from slotlab.studies.config.tables.growth import growth_code, growth_settings
from slotlab.studies.config.tables.model import (
    model_class,
    model_settings,
    training_keys,
)
from slotlab.studies.config.tables.optimizer import optimizer_settings
from slotlab.studies.config.tables.task import has_rows, task_settings
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.training.remedies import REMEDIES
from slotlab.training.settings import Analysis, RowTraining, Training

# The key of each table that decides what other keys it takes.
LEADS = {"model": "kind", "training": "optimizer", "curriculum": "stages"}
LEADS |= {"growth": "rule", "remedy": "kind"}


def section_settings(
    tables: Table, section: str, code: Mapping[str, UserCode]
) -> Mapping[str, Setting]:
    """The settings that one of a condition's tables takes. An unknown kind takes none."""
    table = tables[section]
    kind = kind_of(table)
    match section:
        case "task" if kind in (*TASKS, *DATASETS):
            return task_settings(kind)
        case "task" if plugin(table.get("kind")):
            return task_settings(table["kind"])
        case "remedy" if kind in REMEDIES:
            return settings_of(REMEDIES[kind])
        case "model" if kind in MODELS or "model.kind" in code:
            return model_settings(model_class(kind, code.get("model.kind")))
        case "training":
            for_rows = settings_of(RowTraining) if has_rows(tables) else {}
            settings = settings_of(Training) | optimizer_settings(table) | for_rows
            return {key: settings[key] for key in training_keys(tables) or settings}
        case "growth" if table.get("rule", "none") != "none":
            return growth_settings(table, code)
        case "curriculum" if table.get("stages"):
            return settings_of(CurriculumTable)
        case "analysis":
            return settings_of(Analysis)
    return {}


def applied(tables: Table, changes: Mapping[Key, Any], folder: Path) -> tuple[Table, list[Key]]:
    """Applies each change that the condition takes. Returns the new tables and the keys used."""
    leading = {key: value for key, value in changes.items() if LEADS.get(key[0]) == key[1]}
    if "optimizer" not in (training_keys(overridden(tables, leading)) or ["optimizer"]):
        leading = {k: value for k, value in leading.items() if k[0] in ("model", "curriculum")}
    tables = register_plugins(overridden(tables, leading), folder)
    code, kind = growth_code(tables["growth"], folder), tables["model"].get("kind")
    code |= {"model.kind": UserCode.read(kind, folder)} if is_reference(kind) else {}

    def takes(section: str, key: str) -> bool:
        return key in section_settings(tables, section, code) or (section, key) in leading

    for section in {section for section, _ in leading} - {"model"}:
        tables[section] = {key: v for key, v in tables[section].items() if takes(section, key)}
    if ("model", "kind") in leading:
        tables["training"] = {k: v for k, v in tables["training"].items() if takes("training", k)}
    used = {key: value for key, value in changes.items() if takes(*key[:2])}
    return overridden(tables, used), list(used)
