"""A study, checked and fully resolved."""

import difflib
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from slotlab.studies.condition import Condition, optimizer_of, optimizers_with
from slotlab.studies.document import Contrast, Document, locate, parse
from slotlab.studies.errors import StudyError, unknown
from slotlab.studies.overrides import SECTIONS, Cell, Key, cells, edited, overridden, parse_key
from slotlab.studies.settings import Table, checked, settings_of
from slotlab.studies.user_code import forget_loaded, is_reference
from slotlab.training.settings import Training

MOST_LEARNERS = 1_000_000


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    seeds: range
    block_size: int
    assumptions: list[str]
    conditions: list[Condition]
    contrasts: list[Contrast]

    def files(self) -> dict[str, bytes]:
        """`study.toml` and the user's code: all that is needed to run the study again."""
        files: dict[str, bytes] = {}
        homes: dict[Path, str] = {}
        conditions = {condition.name: condition.tables for condition in self.conditions}
        for condition in self.conditions:
            if code := condition.code:
                home = homes.setdefault(
                    code.path.parent, f"code-{len(homes) + 1}" if homes else "code"
                )
                files |= {f"{home}/{name}": source for name, source in code.files().items()}
                kind = f"{home}/{code.path.name}:{code.name}"
                conditions[condition.name]["model"] = condition.model | {"kind": kind}
        document = {
            "name": self.name,
            "question": self.question,
            "seeds": len(self.seeds),
            "first_seed": self.seeds.start,
            "assumptions": self.assumptions,
            "contrasts": [contrast.model_dump() for contrast in self.contrasts],
            **_factored(conditions),
        }
        return files | {"study.toml": tomli_w.dumps(document).encode()}

    def fingerprint(self) -> str:
        return hashlib.sha256(repr(sorted(self.files().items())).encode()).hexdigest()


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
            raise StudyError(
                f"in condition '{arm.name}', " * bool(arm.name) + str(error)
            ) from error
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


def _factored(conditions: dict[str, Table]) -> Table:
    """Base tables with what every condition shares, and `[conditions]` with the rest."""
    document: Table = {}
    rest: dict[str, Table] = {name: {} for name in conditions}
    for section in SECTIONS:
        first, *others = (tables[section] for tables in conditions.values())
        shared = {k: v for k, v in first.items() if all(repr(o.get(k)) == repr(v) for o in others)}
        if "kind" in first and "kind" not in shared:
            shared = {}
        if shared:
            document[section] = shared
        for name, tables in conditions.items():
            if own := {key: value for key, value in tables[section].items() if key not in shared}:
                rest[name][section] = own
    return document | {"conditions": rest}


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
    for key in edits:
        if (
            len(key) == 2
            and key[0] in SECTIONS
            and not any(
                key not in arm.overrides and key[1] in table[key[0]]
                for arm, table in zip(arms, tables, strict=True)
            )
        ):
            name = ".".join(key)
            raise StudyError(
                f"setting {name} would change nothing, because every condition overrides it. "
                f"Set conditions.NAME.{name} instead."
            )


def _share_out_optimizer_settings(tables: list[Table]) -> None:
    """Momentum, say, goes only to the conditions that use SGD. If none does, it stays an error."""
    used = [optimizer_of(table["training"]) for table in tables]
    for key in {key for table in tables for key in table["training"]}:
        owners = optimizers_with(key)
        holders = [
            (o, t["training"]) for o, t in zip(used, tables, strict=True) if key in t["training"]
        ]
        if any(optimizer in owners for optimizer, _ in holders):
            for optimizer, training in holders:
                if optimizer not in owners:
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
