"""A study, checked and fully resolved, and the files that record it."""

import itertools
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli_w

from slotlab.reports.store.study_keys import SECTIONS
from slotlab.studies.code import trust
from slotlab.studies.code.plugins import register_plugins
from slotlab.studies.code.snapshot import Snapshot
from slotlab.studies.code.user_code import UserCode, references_in
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.contrasts import Contrast
from slotlab.studies.config.provenance import Provenance
from slotlab.studies.config.published import Published
from slotlab.studies.config.resources import Resources
from slotlab.studies.config.search.plan import Plan
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.digests import digest
from slotlab.studies.errors import StudyError
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.task import required


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    seeds: range
    block_size: int
    assumptions: list[str]
    conditions: list[Condition]
    contrasts: list[Contrast]
    published: list[Published]
    verify: Table | None  # how to search for failures once training is over, if at all
    search: Plan | None  # a search that has yet to choose the conditions' settings
    resources: Resources

    @cached_property
    def places(self) -> dict[UserCode, str]:
        """All of the user's code, with the `file.py:Name` that it has in a run folder."""
        places = {code: name for each in self.conditions for name, code in each.plugins.items()}
        classes = [code for each in self.conditions for code in each.code.values()]
        for key, code in self._searched_code.values():
            if key == "training.optimizer":
                reference = {"optimizer": f"{code.path}:{code.name}"}
                places[code] = register_plugins(reference, Path(), "training")["optimizer"]
            else:
                classes.append(code)
        homes: dict[Path, str] = {}
        for code in classes:
            home = homes.setdefault(code.path.parent, f"code-{len(homes) + 1}" if homes else "code")
            places[code] = f"{home}/{code.path.name}:{code.name}"
        return places

    @cached_property
    def _searched_code(self) -> dict[str, tuple[str, UserCode]]:
        """By its reference, each file that a search may choose, with the setting that it is for."""
        if not self.search:
            return {}
        folder = next(iter(self.search.spaces.values())).folder
        return {
            reference: (key, UserCode.read(reference, folder))
            for key, values in self.search.record()["ranges"].items()
            for reference in references_in(values)
        }

    @property
    def homes(self) -> dict[Snapshot, list[str]]:
        """Each Python file of the user's, with the folders of a run folder that hold a copy."""
        homes: dict[Snapshot, list[str]] = {}
        for code, place in self.places.items():
            if code.name:
                homes.setdefault(code.snapshot, []).append(place.rpartition("/")[0])
        return homes

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.of(self.conditions, self.homes, searches=bool(self.search))

    def freeze(self) -> None:
        """Fixes the files that the user's code has read so far as those that identify the study."""
        for snapshot in self.homes:
            snapshot.data.frozen = True

    def files(self) -> dict[str, bytes]:
        """`study.toml` and the user's code: all that is needed to run the study again."""
        files = {place: code.source for code, place in self.places.items() if not code.name}
        for snapshot, homes in self.homes.items():
            for home, (name, content) in itertools.product(homes, snapshot.files().items()):
                if files.setdefault(f"{home}/{name}", content) != content:
                    raise StudyError(f"the study's code uses two different files called {name}.")
        return files | {"study.toml": self.document(self.conditions, self.search).encode()}

    def document(self, conditions: list[Condition], search: Plan | None) -> str:
        """The study as TOML, with these conditions."""
        tables = {condition.name: condition.tables for condition in conditions}
        for condition in conditions:
            for key, code in condition.code.items():
                section, setting = key.split(".")
                changed = tables[condition.name]
                changed[section] = changed[section] | {setting: self.places[code]}
        data = {
            f"{home}/{name}"
            for snapshot, homes in self.homes.items()
            for home, name in itertools.product(homes, snapshot.data.copies)
        }
        moved = {text: self.places[code] for text, (_, code) in self._searched_code.items()}
        document = {
            "name": self.name,
            "question": self.question,
            "seeds": len(self.seeds),
            "first_seed": self.seeds.start,
            "assumptions": self.assumptions,
            "contrasts": [contrast.model_dump() for contrast in self.contrasts],
            "published": [entry.model_dump() for entry in self.published],
            **({} if self.verify is None else {"verify": self.verify}),
            **({"files": sorted(data)} if data else {}),
            **({"search": _renamed(search.record(), moved)} if search else {}),
            **_factored(tables),
        }
        if found := re.search(r".*[\ud800-\udfff].*", text := tomli_w.dumps(document)):
            raise StudyError(f"a name or a setting is not valid Unicode: {found[0]!a}")
        return text

    def remember_as_trusted(self) -> None:
        """The user is running this code, so a folder's copy of it may be run without asking."""
        files = self.files()
        document = tomllib.loads(files.pop("study.toml").decode())
        entries = {place: code.source for code, place in self.places.items()}
        trust.remember(files | entries, trust.importing_environments(document))

    @property
    def tables(self) -> dict[str, list[str]]:
        """How each data file of a `table` task was read, by its name in a run folder."""
        found: dict[str, dict[str, None]] = {}
        for task in (each.task for each in self.conditions if "path" in each.task):
            data = required(RowTask, build_task(task)).data
            found.setdefault(task["path"], {}).update(dict.fromkeys(data.about))
        return {name: list(lines) for name, lines in found.items()}

    @cached_property
    def fingerprint(self) -> str:
        digests = sorted((name, digest(content)) for name, content in self.files().items())
        return digest(ascii(digests).encode())


def _renamed(node: Any, names: dict[str, str]) -> Any:
    if isinstance(node, dict):
        return {key: _renamed(value, names) for key, value in node.items()}
    if isinstance(node, list):
        return [_renamed(value, names) for value in node]
    return names.get(node, node) if isinstance(node, str) else node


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
            if unshared := {k: v for k, v in tables[section].items() if k not in shared}:
                rest[name][section] = unshared
    return document | {"conditions": rest}
