"""Compares what a Python session holds with what its source gives when it is executed afresh.

A study always runs from source. So a change that exists only in memory, such as `Net.gain = 2`,
must be written into that source or refused.
"""

import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from slotlab.studies.code.snapshot import Snapshot
from slotlab.studies.code.source_text import names_used
from slotlab.studies.code.user_code import UserCode
from slotlab.studies.digests import stamp
from slotlab.studies.errors import StudyError

DEEPEST = 8
ABSENT = object()
# These vary with the place where the same source was compiled.
IDLE_OPERATIONS = ("PUSH_NULL", "EXTENDED_ARG", "NOP")
_AGREED: dict[types.ModuleType, bytes] = {}  # the source that each imported module last matched


def refuse_changes_in_memory(code: UserCode, *, is_live: bool) -> None:
    """For those of its modules that the session has imported too.

    `is_live` says that the study was given the session's own class. If it names a file instead,
    the file is what is meant, so an edit that has not been reloaded is no fault.
    """
    snapshot = code.snapshot
    files = {snapshot.path.stem: (snapshot.path, snapshot.source)}
    files |= {
        name: (each.file, each.source) for name, each in snapshot.modules.items() if each.file
    }
    imported = _imported_files({file.name for file, _ in files.values()})
    for name, (file, source) in files.items():
        if not (live := imported.get(file.resolve())):
            continue
        if not (changed := _changed_in_memory(code, name, live)):
            _AGREED[live] = source
        elif is_live or _AGREED.get(live) == source or _is_older_than_import(file, live):
            raise StudyError(
                f"{name}.{changed[0]} in this session differs from {file}, and a study runs from "
                f"the file. Make the change in the file, and reload {name}."
            )


def _imported_files(names: set[str]) -> dict[Path, types.ModuleType]:
    """The session's own modules whose files have these names."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if (
            isinstance(file, str)
            and file.endswith(tuple(names))
            and not name.startswith("slotlab_")
        ):
            found[Path(file).resolve()] = module
    return found


def _changed_in_memory(code: UserCode, name: str, live: types.ModuleType) -> list[str]:
    snapshot = code.snapshot

    def afresh(seed: int) -> dict[str, Any]:
        again = Snapshot(snapshot.path, snapshot.source, snapshot.guard, None, seed)
        with contextlib.suppress(Exception):  # a module that no function ever comes to import
            return vars(again.module(name))
        return {}

    if not (fresh := afresh(0)):
        return []
    used = names_used(code.name, snapshot.sources().values())
    names = [key for key in fresh if key in used and not key.startswith("__")]
    if not (changed := list(changed_names(vars(live), fresh, names))):
        return []
    by_chance = set(changed_names(afresh(1), fresh, names))
    return [key for key in changed if key not in by_chance]


def _is_older_than_import(file: Path, live: types.ModuleType) -> bool:
    compiled = stamp(Path(getattr(live, "__cached__", None) or ""))
    imported_after = max(psutil.Process().create_time() * 1e9, compiled[0] if compiled else 0)
    return (stamp(file) or [imported_after])[0] < imported_after


def changed_names(
    live: Mapping[str, Any], fresh: Mapping[str, Any], names: Collection[str]
) -> Iterator[str]:
    """Those whose values differ. For a class it is the attribute, as in `Net.gain`."""
    for name in names:
        first, second = live.get(name, ABSENT), fresh.get(name, ABSENT)
        if isinstance(first, type) and isinstance(second, type) and first is not second:
            if not alike(first.__bases__, second.__bases__):
                yield f"{name}.__bases__"
            yield from (f"{name}.{key}" for key in _changed_members(vars(first), vars(second), 0))
        elif not alike(first, second):
            yield name


def alike(live: Any, fresh: Any, depth: int = 0) -> bool:
    """Equality, but for functions, classes and instances that were defined twice."""
    if live is fresh or depth > DEEPEST:
        return True
    same = functools.partial(alike, depth=depth + 1)
    if type(live).__name__ != type(fresh).__name__:
        return False
    match live:
        case types.ModuleType():
            return getattr(live, "__file__", None) == getattr(fresh, "__file__", None)
        case type():
            return same(live.__bases__, fresh.__bases__) and not any(
                _changed_members(vars(live), vars(fresh), depth + 1)
            )
        case types.FunctionType():
            return _does_the_same(live, fresh) and same(_bound_values(live), _bound_values(fresh))
        case staticmethod() | classmethod():
            return same(live.__func__, fresh.__func__)
        case property():
            return same(live.fget, fresh.fget)
        case functools.partial():
            return same(*((each.func, each.args, each.keywords) for each in (live, fresh)))
        case torch.Tensor() | np.ndarray():
            return repr(live.dtype) + repr(live.tolist()) == repr(fresh.dtype) + repr(
                fresh.tolist()
            )
        case dict():
            is_cache = not fresh and any(map(_is_array, live.values()))
            return is_cache or same(list(live.items()), list(fresh.items()))
        case list() | tuple():
            return len(live) == len(fresh) and all(map(same, live, fresh))
        case float():
            return repr(live) == repr(fresh)
    if hasattr(live, "__dict__") and not isinstance(live, str | int):
        return not any(_changed_members(vars(live), vars(fresh), depth + 1))
    if type(live) is type(fresh) and any(
        "__eq__" in vars(base) for base in type(live).__mro__[:-1]
    ):
        return bool(live == fresh)
    return True


def _is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _changed_members(
    live: Mapping[str, Any], fresh: Mapping[str, Any], depth: int
) -> Iterator[str]:
    for key in {**fresh, **live}:
        values = live.get(key, ABSENT), fresh.get(key, ABSENT)
        is_pythons = key.startswith(("__", "_abc_")) and not any(map(inspect.isfunction, values))
        if not is_pythons and not alike(*values, depth + 1):
            yield key


def _does_the_same(live: types.FunctionType, fresh: types.FunctionType) -> bool:
    """One definition in one file counts as the same: only an edit or an import hook changed it."""
    first, second = live.__code__, fresh.__code__
    is_one_definition = first.co_qualname == second.co_qualname and (
        Path(first.co_filename).resolve() == Path(second.co_filename).resolve()
    )
    return is_one_definition or _steps(first) == _steps(second)


def _bound_values(function: types.FunctionType) -> list[Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    held = []
    for name, cell in cells:
        with contextlib.suppress(ValueError):  # an empty cell
            held += [] if name == "__class__" else [cell.cell_contents]
    return [function.__defaults__, function.__kwdefaults__, held, vars(function)]


@functools.lru_cache(maxsize=1024)
def _steps(code: types.CodeType) -> list[tuple[str, object]]:
    """What a function does, without its line numbers."""
    steps: list[tuple[str, object]] = [("arguments", code.co_varnames)]
    for each in dis.get_instructions(code):
        value = None if each.opcode in dis.hasjrel else each.argval
        if each.opname == "KW_NAMES":
            value = code.co_consts[each.arg or 0]
        if each.opname not in IDLE_OPERATIONS:
            value = _steps(value) if isinstance(value, types.CodeType) else value
            steps.append((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), value))
    return steps
