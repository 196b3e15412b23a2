"""What keeps a study from extending a run folder."""

import difflib
import json
import tomllib
from collections.abc import Iterator
from typing import Any

from slotlab.reports.folder import Run, tables_of
from slotlab.reports.names import folder_names
from slotlab.studies.applying import section_settings
from slotlab.studies.condition import Condition
from slotlab.studies.settings import Table
from slotlab.studies.study import Study

LONGEST_VALUE, MOST_LINES = 80, 6


def differences(study: Study, run: Run) -> list[str]:
    """Each in a line. Its wording and its `[verify]` may change freely."""
    files = study.files()
    new, old = tomllib.loads(files.pop("study.toml").decode()), run.study
    found = list(_changed_files(files, run))
    if new["first_seed"] != old["first_seed"]:
        found.append(_line("first_seed", old["first_seed"], new["first_seed"]))
    if new["seeds"] < old["seeds"]:
        found.append(_line("seeds", old["seeds"], new["seeds"]))
    before, now = tables_of(old), tables_of(new)
    found += [f"the condition '{name}' is gone" for name in before if name not in now]
    found += _changed_search(old.get("search"), new.get("search"), list(before))
    if any(folder_names(now).get(name, own) != own for name, own in run.folders.items()):
        found.append("a new condition's name is too like an old one's; put it after that one")
    for contrast in old["contrasts"] + new["contrasts"]:
        names = contrast["condition"], contrast["against"], *contrast["relative_to"]
        if set(names) <= set(before) and (contrast in old["contrasts"]) != (
            contrast in new["contrasts"]
        ):
            change = "gone" if contrast in old["contrasts"] else "new"
            found.append(f"the contrast of '{names[0]}' against '{names[1]}' is {change}")
    where: dict[str, list[str]] = {}
    for condition in (own for own in study.conditions if own.name in before):
        name, searched = condition.name, "search" in old and not old["search"]["max_epochs"]
        for line in _changed_settings(condition, before[name], now[name], searched):
            where.setdefault(line, []).append(name)
    everywhere = len(before.keys() & now.keys())
    return found + [
        line + ("" if len(names) == everywhere else f" (in {', '.join(map(repr, names[:3]))})")
        for line, names in where.items()
    ]


def _changed_settings(
    condition: Condition, old: Table, new: Table, searched: bool
) -> Iterator[str]:
    for section, own in new.items():
        for key in dict.fromkeys([*old[section], *own]):
            was, now = old[section].get(key), own.get(key)
            if was is None and old[section] and old[section].get("kind") == own.get("kind"):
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
        return [f"[search] is {'new' if new else 'gone'}"] * (old != new)
    old, new = (
        own | {"conditions": [own["conditions"].get(name) for name in conditions]}
        for own in (old, new)
    )
    return [
        _line(f"search.{key}", old.get(key), new[key]) for key in new if old.get(key) != new[key]
    ]


def _changed_files(files: dict[str, bytes], run: Run) -> Iterator[str]:
    for name, content in files.items():
        if (path := run.path / name).exists() and (before := path.read_bytes()) != content:
            yield f"{name.partition('/')[2]} has changed"
            if name.endswith(".py"):
                was, now = (own.decode(errors="replace").splitlines() for own in (before, content))
                lines = list(difflib.unified_diff(was, now, n=0))[2:]
                yield from [f"  {own}" for own in lines if own[0] in "+-"][:MOST_LINES]


def _line(key: str, was: Any, now: Any) -> str:
    texts = ("not set" if own is None else json.dumps(own) for own in (was, now))
    was, now = (own[:LONGEST_VALUE] + "..." * (len(own) > LONGEST_VALUE) for own in texts)
    return f"{key} was {was}, and is now {now}"
