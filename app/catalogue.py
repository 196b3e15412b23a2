"""Describes what slotlab offers, from the definitions themselves: `slotlab list` and `new`."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from slotlab.models import MODELS
from slotlab.reports.store.study_keys import SECTIONS
from slotlab.studies.code.user_code import CODE_KEYS, is_reference
from slotlab.studies.config.contrasts import Contrast
from slotlab.studies.config.document import Document, locate, parse, shipped
from slotlab.studies.config.published import Published
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.resources import Resources
from slotlab.studies.config.search.plan import SearchTable
from slotlab.studies.config.settings import REQUIRED, Setting, kind_of, settings_of
from slotlab.studies.config.tables.curriculum import CurriculumTable, StageTable
from slotlab.studies.config.tables.model import model_settings
from slotlab.studies.config.tables.optimizer import optimizer_settings
from slotlab.studies.config.tables.relearning import RelearningTable
from slotlab.studies.config.tables.suites import SuiteTable
from slotlab.studies.config.tables.task import AnyTask
from slotlab.studies.config.tables.user_task import AnyGenerator
from slotlab.studies.config.tables.withhold import Withhold
from slotlab.studies.errors import StudyError
from slotlab.tasks import CURRICULA, TASKS
from slotlab.tasks.data import DATASETS
from slotlab.tasks.data.splits import Use
from slotlab.training.growth import RULES
from slotlab.training.growth.allocation import Allocation
from slotlab.training.remedies import REMEDIES
from slotlab.training.settings import Analysis, RowTraining, Training
from slotlab.training.trainers import optimizers
from slotlab.training.verify.settings import Search

COMMON: dict[str, Any] = {
    "training": Training,
    "curriculum": CurriculumTable,
    "growth": Allocation,
    "analysis": Analysis,
    "withhold": Withhold,
}
REGISTRIES: dict[str, Mapping[str, Any]] = {
    "Tasks": {**TASKS, **DATASETS},
    "Models": MODELS,
    "Optimizers": optimizers(),
    "Growth rules": RULES,
    "Remedies": REMEDIES,
}
TABLES: dict[str, Any] = {
    "Top level": Document,
    **{section.capitalize(): table for section, table in COMMON.items()},
    "Each of curriculum.stages": StageTable,
    "Any task but rows": AnyTask,
    "Any generator": AnyGenerator,
    "Any task of rows": Use,
    "Training on rows": RowTraining,
    "Suites.NAME": SuiteTable,
    "Relearning.NAME": RelearningTable,
    "Verify": Search,
    "Search": SearchTable,
    "Resources": Resources,
    "Each of contrasts": Contrast,
    "Each of published": Published,
}
STARTER = {
    "question": "How soon does a gated memory learn 12AX?",
    "seeds": 256,
    "task": {"kind": "12ax"},
    "model": {"kind": "gated-memory", "slots": 4, "cells": 2},
    "training": {"optimizer": "adam", "learning_rate": 0.01},
}
EXAMPLES = {
    "grid": """\
# Settings to cross with each other and with the conditions:
# [grid]
# "training.window" = [10, 30]
""",
    "conditions": """\
# Named overrides. A change of kind replaces that whole table:
# [conditions.usual]
# [conditions.fast]
# training.learning_rate = 0.03
""",
    "suites": """\
# Tests of frozen weights, at the criterion, when solved and at the end:
# [suites.longer]
# lengths = [4, 8, 16, 32]
# [suites.noisy]
# noise = [0.1, 0.2]
""",
    "relearning": """\
# A changed task for the trained nets, beside fresh ones:
# [relearning.reversal]
# task.swap = ["1 2"]
""",
    "verify": """\
# After training, search for a string that each learner gets wrong:
# [verify]
""",
    "search": """\
# Find each condition's settings first, on other seeds:
# [search]
# ranges."training.learning_rate" = { log = [0.001, 0.1] }
""",
    "tuned": "",
    "resources": """\
# Use any GPUs as well:
# [resources]
# device = "auto"
""",
    "contrasts": """\
# The comparisons that the report leads with:
# [[contrasts]]
# condition = "fast"
# against = "usual"
""",
    "published": """\
# Figures that the report sets beside its own:
# [[published]]
# condition = "usual"
# quantity = "epochs"
# figure = "353"
# source = "O'Reilly & Frank 2006"
""",
}


def listing() -> Iterator[str]:
    yield "Studies"
    for name, path in shipped().items():
        study = parse(path)
        yield f"  {name}: {study['question']}"
        conditions = "; ".join(study.get("conditions", []))
        yield f"      seeds = {study['seeds']}; conditions: {conditions}"
    for heading, registry in REGISTRIES.items():
        yield f"\n{heading}"
        for name, entry in registry.items():
            yield f"  {name}: {(inspect.getdoc(entry) or '').splitlines()[0]}"
            yield from _listed(settings_for(registry, name))
    yield f"\nCurricula\n  {', '.join(CURRICULA)}: the stages that lead up to 12ax"
    for heading, table in TABLES.items():
        yield f"\n{heading}"
        yield from _listed(settings_of(table))


def settings_for(registry: Mapping[str, Any], name: str) -> dict[str, Setting]:
    entry = registry[name]
    if registry is MODELS:
        return model_settings(entry)
    return settings_of(getattr(entry, "Settings", entry))


def new_study(name: str, source: str | None) -> Path:
    """Write a study file in which every other setting stands as a comment."""
    if not name.isprintable() or not Path(name).name.removesuffix(".toml"):
        raise StudyError(f"{name!a} cannot be the name of a study file.")
    path = Path(name if name.endswith(".toml") else f"{name}.toml")
    document, folder = dict[str, Any](STARTER), Path()
    if source:
        if source not in shipped():  # a shipped study may lack its data file until it is edited
            read_study(source)
        document, folder = parse(locate(source)), locate(source).parent
    document = _relocated(document, folder, path.parent) | {"name": path.stem}

    top = {k: v for k, v in settings_of(Document).items() if k not in (*SECTIONS, *EXAMPLES)}
    lines = [f"# Run this with: slotlab run {path.name}", *_commented(document, top)]
    # TOML reads a bare key as part of the table above it, so an inline list must come first.
    written = {key for key in document if document[key] or key == "verify"}
    rest = [tomli_w.dumps({k: document[k]}) if k in written else EXAMPLES[k] for k in EXAMPLES]
    lines += [f"\n{text.rstrip()}" for text in rest if text and text[0] not in "[#"]
    for section in SECTIONS:
        table = document.get(section, {})
        if section not in EXAMPLES and (table or section in COMMON):
            lines.append(f"\n[{section}]")
            lines += _commented(table, _settings(section, table), everything=True)
    lines += [f"\n{text.rstrip()}" for text in rest if text and text[0] in "[#"]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        raise StudyError(f"cannot create {path}: {error.strerror}.") from None
    return path


def _settings(section: str, table: Mapping[str, Any]) -> Mapping[str, Setting]:
    if section == "training":
        return settings_of(COMMON[section]) | optimizer_settings(table)
    if section in COMMON:
        rule = RULES.get(str(table.get("rule")).lower()) if section == "growth" else None
        return settings_of(COMMON[section]) | (settings_of(rule) if rule else {})
    registry = REGISTRIES[{"task": "Tasks", "model": "Models", "remedy": "Remedies"}[section]]
    kind = kind_of(table)
    settings = settings_for(registry, kind) if kind in registry else {}
    return settings | (settings_of(Use) if section == "task" and kind in DATASETS else {})


def _listed(settings: Mapping[str, Setting]) -> Iterator[str]:
    for key, setting in settings.items():
        default = setting.default
        shown = key if default in (None, REQUIRED) else f"{key} = {json.dumps(default)}"
        yield f"      {shown:<31} {setting.description}"


def _commented(
    table: Mapping[str, Any], settings: Mapping[str, Setting], everything: bool = False
) -> Iterator[str]:
    """The table's own lines, and a comment for each of `settings` that it leaves at its default."""
    for key in [*(key for key in table if everything and key not in settings), *settings]:
        about = settings[key].description if key in settings else ""
        value = table.get(key, settings[key].default if key in settings else None)
        text = f"{key} =" if value is None else f"{key} = {_inline(value)}"
        text = text if key in table else f"# {text}"
        yield f"{text:<31} # {about}" if about else text


def _inline(value: Any) -> str:
    """TOML with no table headings, which would capture the lines that follow."""
    if isinstance(value, dict):
        pairs = (f"{tomli_w.dumps({key: 0})[:-2]}{_inline(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        items = list(map(_inline, value))
        if sum(map(len, items)) < 60:
            return f"[{', '.join(items)}]"
        return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip()


def _relocated(node: Any, old: Path, new: Path, key: str = "") -> Any:
    """The document, with the files that it names found from another folder."""
    if isinstance(node, dict):
        return {name: _relocated(value, old, new, name) for name, value in node.items()}
    if isinstance(node, list):
        return [_relocated(value, old, new, key) for value in node]
    is_data = key in ("files", "path") and node
    is_code = key.endswith(CODE_KEYS) and is_reference(node)
    return os.path.relpath(old / node, new) if is_data or is_code else node
