"""Reads a study file, and refuses whatever is wrong with it."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slotlab.studies.condition import Condition, optimizer_of, optimizers_with
from slotlab.studies.document import Contrast, Document, locate, parse
from slotlab.studies.errors import StudyError, unknown
from slotlab.studies.overrides import SECTIONS, Cell, Key, cells, edited, overridden, parse_key
from slotlab.studies.settings import Table, checked, settings_of
from slotlab.studies.study import Study
from slotlab.studies.user_code import forget_loaded, is_reference
from slotlab.training.settings import Training

MOST_LEARNERS = 1_000_000


def read_study(study: str | Path, changes: Mapping[str, Any] | None = None) -> Study:
    """Read a shipped study or a file, with `changes` such as `{"training.window": 20}`."""
    path = locate(study)
    forget_loaded()
    edits = {parse_key(key): _as_toml(value) for key, value in (changes or {}).items()}
    edits = {key: _from_here(value) if key[-1] == "kind" else value for key, value in edits.items()}
    written = parse(path)
    _check_names(edits, written)
    document = Document(**checked(edited(written, edits), settings_of(Document)))

    arms = cells(document.conditions, document.grid)
    if (learners := len(arms) * document.seeds) > MOST_LEARNERS:
        raise StudyError(f"seeds × conditions is {learners:,}, and the limit is {MOST_LEARNERS:,}.")
    base = document.model_dump(include=set(SECTIONS))
    tables = [overridden(base, arm.overrides) for arm in arms]
    _check_effect(edits, arms, tables)
    _share_out_optimizer_settings(tables)
    conditions = []
    for arm, table in zip(arms, tables, strict=True):
        try:
            conditions.append(Condition.resolve(arm.name, table, path.parent))
        except StudyError as error:
            where = f"in condition '{arm.name}', " if arm.name else ""
            raise StudyError(f"{where}{error}") from error
    for condition in {condition.model_key: condition for condition in conditions}.values():
        condition.check()

    seeds = range(document.first_seed, document.first_seed + document.seeds)
    contrasts = [found for table in document.contrasts for found in _contrasts(table, arms)]
    return Study(
        document.name or path.stem,
        document.question,
        seeds,
        document.block_size,
        document.assumptions,
        conditions,
        list(dict.fromkeys(contrasts)),
    )


def _as_toml(value: Any) -> Any:
    """From Python come ranges, tuples and numpy's numbers."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_as_toml, value)) if isinstance(value, list | tuple | range) else value


def _from_here(kind: Any) -> Any:
    """A file named on the command line is looked for in the current folder, then the study's."""
    if is_reference(kind) and Path(kind.rpartition(":")[0]).is_file():
        return str(Path.cwd() / kind)
    return kind


def _check_names(edits: Mapping[Key, Any], written: Table) -> None:
    """Two slips that the edited file would hide: a missing section, and a mistyped condition."""
    conditions = written.get("conditions")
    for key in edits:
        if key[0] not in Document.model_fields and len(key) == 1:
            known = [f"training.{name}" for name in Training.model_fields]
            known += [
                f"{s}.{k}" for s in SECTIONS if isinstance(written.get(s), dict) for k in written[s]
            ]
            if found := [name for name in known if name.endswith(f".{key[0]}")]:
                raise StudyError(f"unknown key '{key[0]}'. The nearest is '{found[0]}'.")
        elif key[0] == "conditions" and key[1:] and isinstance(conditions, dict):
            near = difflib.get_close_matches(key[1], conditions, n=1, cutoff=0.75)
            if near and near != [key[1]]:
                raise unknown("condition", key[1], conditions)


def _check_effect(edits: Mapping[Key, Any], arms: list[Cell], tables: list[Table]) -> None:
    def survives(key: Key) -> bool:
        pairs = zip(arms, tables, strict=True)
        return any(key not in arm.overrides and key[1] in table[key[0]] for arm, table in pairs)

    for key in edits:
        if len(key) == 2 and key[0] in SECTIONS and not survives(key):
            name = ".".join(key)
            raise StudyError(
                f"setting {name} would change nothing, because every condition overrides it. "
                f"Set conditions.NAME.{name} instead."
            )


def _share_out_optimizer_settings(tables: list[Table]) -> None:
    """Momentum, say, goes only to the conditions that use SGD. If none does, it stays an error."""
    trainings = [table["training"] for table in tables]
    for key in {key for training in trainings for key in training}:
        holders = [training for training in trainings if key in training]
        strangers = [t for t in holders if optimizer_of(t) not in optimizers_with(key)]
        if len(strangers) < len(holders):
            for training in strangers:
                del training[key]


def _contrasts(table: Table, arms: list[Cell]) -> list[Contrast]:
    """A contrast between two named conditions is made at each point of the grid."""
    contrast = Contrast(**checked(table, settings_of(Contrast), "contrasts."))
    if contrast.condition == contrast.against:
        raise StudyError(f"a contrast compares '{contrast.condition}' with itself.")
    sides = []
    for name in (contrast.condition, contrast.against):
        sides.append([arm for arm in arms if name and name in (arm.name, arm.condition)])
        if not sides[-1]:
            raise unknown("condition in contrasts:", name, [arm.name for arm in arms if arm.name])
    return [
        Contrast(condition=a.name, against=b.name, measure=contrast.measure)
        for a in sides[0]
        for b in sides[1]
        if a != b and (a.point == b.point or 1 in map(len, sides))
    ]
