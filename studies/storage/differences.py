"""What keeps a study from extending a run folder."""

import difflib
import json
import re
import tomllib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from slotlab.reports.store.folder import tables_of
from slotlab.reports.store.names import folder_names
from slotlab.studies.config.applying import section_settings
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.provenance import Provenance, other_sums, other_versions
from slotlab.studies.config.settings import Table
from slotlab.studies.config.study import Study
from slotlab.studies.digests import digest, file_digest

LONGEST_VALUE, MOST_LINES = 80, 6


def differences(study: Study, folder: Path, manifest: Table) -> list[str]:
    """One line for each change that forbids extending. Wording and `[verify]` may change freely.

    The study is compared with the manifest, since the folder's copies of files can be edited.
    """
    files, provenance, versions = study.files(), study.provenance, manifest["versions"]
    new, old = tomllib.loads(files.pop("study.toml").decode()), tomllib.loads(manifest["study"])
    found = [
        _line(f"the version of {name}", versions[name], provenance.versions[name])
        for name in other_versions(versions, provenance.versions)
    ]
    found += dict.fromkeys(
        [*_changed_files(files, folder, manifest), *_changed_reads(files, provenance, manifest)]
    )
    if not found:
        found += _added_files(study, files, manifest, old["conditions"])
    if new["first_seed"] != old["first_seed"]:
        found.append(_line("first_seed", old["first_seed"], new["first_seed"]))
    if new["seeds"] < old["seeds"]:
        found.append(_line("seeds", old["seeds"], new["seeds"]))
    before, now = tables_of(old), tables_of(new)
    found += [f"the condition '{name}' is gone" for name in before if name not in now]
    found += _changed_search(old.get("search"), new.get("search"), list(before))
    if any(
        folder_names(now).get(name, slug) != slug for name, slug in folder_names(before).items()
    ):
        found.append("a new condition's name is too like an old one's; put it after that one")
    for contrast in old["contrasts"] + new["contrasts"]:
        names = contrast["condition"], contrast["against"], *contrast["relative_to"]
        if set(names) <= set(before) and (contrast in old["contrasts"]) != (
            contrast in new["contrasts"]
        ):
            change = "gone" if contrast in old["contrasts"] else "new"
            found.append(f"the contrast of '{names[0]}' against '{names[1]}' is {change}")
    where: dict[str, list[str]] = {}
    for condition in (each for each in study.conditions if each.name in before):
        name, searched = condition.name, "search" in old and not old["search"]["max_epochs"]
        for line in _changed_settings(condition, before[name], now[name], searched):
            where.setdefault(line, []).append(name)
    if not found and not where:
        found += [
            f"the task of '{name}' gives other steps, though its files are the same"
            for name, checksum in manifest["tasks"].items()
            if provenance.tasks.get(name) != checksum
        ]
        found += [
            f"the model of '{name.rpartition(' ')[0]}' is another, though its files are the same"
            for name, sums in manifest["models"].items()
            if other_sums(sums, provenance.models.get(name, sums))
        ]
    everywhere = len(before.keys() & now.keys())
    return found + [
        line + ("" if len(names) == everywhere else f" (in {', '.join(map(repr, names[:3]))})")
        for line, names in where.items()
    ]


def _changed_settings(
    condition: Condition, old: Table, new: Table, searched: bool
) -> Iterator[str]:
    for section, table in new.items():
        for key in dict.fromkeys([*old[section], *table]):
            was, now = old[section].get(key), table.get(key)
            if was is None and old[section] and old[section].get("kind") == table.get("kind"):
                # A setting that is younger than the folder had its default.
                setting = section_settings(condition.tables, section, condition.code).get(key)
                was = setting and setting.default
            if was == now:
                continue
            if (section, key) == ("training", "max_epochs") and now > was:
                if searched:
                    yield f"{_line('training.max_epochs', was, now)}, and the search depends on it"
            else:
                yield _line(f"{section}.{key}", was, now)


def _changed_search(old: Table | None, new: Table | None, conditions: list[str]) -> list[str]:
    if old is None or new is None:
        return [f"[search] is {'new' if new else 'gone'}"] if old != new else []
    old, new = (
        search | {"conditions": [search["conditions"].get(name) for name in conditions]}
        for search in (old, new)
    )
    return [
        _line(f"search.{key}", old.get(key), new[key]) for key in new if old.get(key) != new[key]
    ]


def _changed_files(files: dict[str, bytes], folder: Path, manifest: Table) -> Iterator[str]:
    """Changes to the files that the folder has copies of."""
    by_plain_name = {_plain_name(name): content for name, content in files.items()}
    for name, checksum in manifest["files"].items():
        content = files.get(name, by_plain_name.get(_plain_name(name)))
        if content is None:
            yield f"{_plain_name(name)} is no longer used"
        elif digest(content) != checksum:
            yield f"{_plain_name(name)} has changed"
            if name.endswith(".py") and file_digest(folder / name) == checksum:
                texts = (folder / name).read_bytes(), content
                was, now = (text.decode(errors="replace").splitlines() for text in texts)
                lines = list(difflib.unified_diff(was, now, n=0))[2:]
                yield from [f"  {line}" for line in lines if line[0] in "+-"][:MOST_LINES]


def _changed_reads(
    files: dict[str, bytes], provenance: Provenance, manifest: Table
) -> Iterator[str]:
    """Changes to the files that are known only by digest. Paths are ignored, as projects move."""
    now = _contents({name: digest(content) for name, content in files.items()} | provenance.reads)
    for path, checksum in manifest["reads"].items():
        if (Path(path).name, checksum) not in now:
            yield f"{path} has changed, or is no longer read"
    for path, checksum in manifest.get("late_reads", {}).items():
        if Path(path).parent.exists() and file_digest(Path(path)) != checksum:
            yield f"{path} has changed"


def _added_files(
    study: Study, files: dict[str, bytes], manifest: Table, before: Container[str]
) -> Iterator[str]:
    """Files that are newly used. Only a new condition may add one, by its code or its settings."""
    known = _contents(manifest["files"] | manifest["reads"] | manifest.get("late_reads", {}))
    now = {name: digest(content) for name, content in files.items()} | study.provenance.reads
    settings = repr([each.tables for each in study.conditions if each.name not in before])
    kept = [each for each in study.conditions if each.name in before]
    used = {
        name
        for each in kept
        for code in (*each.code.values(), *each.plugins.values())
        for name in code.snapshot.data.opened_names()
    }
    for name, _ in sorted(_contents(now) - known):
        if len(kept) == len(study.conditions) or (name in used and name not in settings):
            yield f"{name} was not used before"


def _contents(digests: dict[str, str]) -> set[tuple[str, str]]:
    return {(Path(path).name, checksum) for path, checksum in digests.items()}


def _plain_name(name: str) -> str:
    """A file's path in `code/`, without the digest that a task's or an optimiser's has in it."""
    return re.sub(r"-[0-9a-f]{12}\b", "", name).partition("/")[2]


def _line(key: str, was: Any, now: Any) -> str:
    texts = ("not set" if value is None else json.dumps(value) for value in (was, now))
    was, now = (
        text[:LONGEST_VALUE] + ("..." if len(text) > LONGEST_VALUE else "") for text in texts
    )
    return f"{key} was {was}, and is now {now}"
