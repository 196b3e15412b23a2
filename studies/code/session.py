"""Compares the objects in this Python session with those from a fresh run of their source.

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
from slotlab.studies.digests import stat_signature
from slotlab.studies.errors import StudyError

MAX_DEPTH = 8
ABSENT = object()
Array = torch.Tensor | np.ndarray
# These opcodes depend on the context in which the same source is compiled.
IGNORED_OPCODES = ("PUSH_NULL", "EXTENDED_ARG", "NOP")
_LAST_MATCHED: dict[types.ModuleType, bytes] = {}  # imported module -> the source it matched


def refuse_changes_in_memory(code: UserCode, *, is_live: bool) -> None:
    """Raise if the session has imported one of `code`'s modules and then changed it in memory.

    `is_live` means that the study was given a class from the session. If the study names a file
    instead, an edit to that file that has not been reloaded is not an error.
    """
    snapshot = code.snapshot
    files = {snapshot.path.stem: (snapshot.path, snapshot.source)}
    files |= {
        name: (each.file, each.source) for name, each in snapshot.modules.items() if each.file
    }
    imported = _imported_files(tuple(file.name for file, _ in files.values()))
    for name, (file, source) in files.items():
        if not (live := imported.get(file.resolve())):
            continue
        if not (changed := _changed_in_memory(code, name, live)):
            _LAST_MATCHED[live] = source
        elif is_live or _LAST_MATCHED.get(live) == source or _is_older_than_import(file, live):
            raise StudyError(
                f"{name}.{changed[0]} in this session differs from {file}, and a study runs from "
                f"the file. Make the change in the file, and reload {name}."
            )


def _imported_files(names: tuple[str, ...]) -> dict[Path, types.ModuleType]:
    """The imported modules whose files have these names, without those of snapshots."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if isinstance(file, str) and file.endswith(names) and not name.startswith("slotlab_"):
            found[Path(file).resolve()] = module
    return found


def _changed_in_memory(code: UserCode, name: str, live: types.ModuleType) -> list[str]:
    snapshot = code.snapshot

    def execute(seed: int) -> dict[str, Any]:
        copy = Snapshot(snapshot.path, snapshot.source, snapshot.guard, None, seed)
        with contextlib.suppress(Exception):  # the module may be one that is never imported
            return vars(copy.module(name))
        return {}

    if not (fresh := execute(0)):
        return []
    used = names_used(code.name, snapshot.sources().values())
    names = [key for key in fresh if key in used and not key.startswith("__")]
    if not (changed := list(changed_names(vars(live), fresh, names))):
        return []
    random_names = set(changed_names(execute(1), fresh, names))
    return [key for key in changed if key not in random_names]


def _is_older_than_import(file: Path, live: types.ModuleType) -> bool:
    compiled = stat_signature(Path(getattr(live, "__cached__", None) or ""))
    imported_after = max(psutil.Process().create_time() * 1e9, compiled[0] if compiled else 0)
    return (stat_signature(file) or [imported_after])[0] < imported_after


def changed_names(
    live: Mapping[str, Any], fresh: Mapping[str, Any], names: Collection[str]
) -> Iterator[str]:
    """The names whose values differ. For a class, yields the attribute, as in `Net.gain`."""
    for name in names:
        first, second = live.get(name, ABSENT), fresh.get(name, ABSENT)
        if isinstance(first, type) and isinstance(second, type) and first is not second:
            if not equivalent(first.__bases__, second.__bases__):
                yield f"{name}.__bases__"
            yield from (f"{name}.{key}" for key in _changed_members(vars(first), vars(second), 0))
        elif not equivalent(first, second):
            yield name


def equivalent(live: Any, fresh: Any, depth: int = 0) -> bool:
    """Like `==`, but compares functions, classes and instances by structure, not by identity."""
    if live is fresh or depth > MAX_DEPTH:
        return True
    same = functools.partial(equivalent, depth=depth + 1)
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
            return _same_code(live, fresh) and same(_bound_values(live), _bound_values(fresh))
        case staticmethod() | classmethod():
            return same(live.__func__, fresh.__func__)
        case property():
            return same(live.fget, fresh.fget)
        case functools.partial():
            return same(*((each.func, each.args, each.keywords) for each in (live, fresh)))
        case torch.Tensor() | np.ndarray():
            return repr((live.dtype, live.tolist())) == repr((fresh.dtype, fresh.tolist()))
        case dict():
            is_cache = not fresh and any(isinstance(each, Array) for each in live.values())
            return is_cache or same(list(live.items()), list(fresh.items()))
        case list() | tuple():
            return len(live) == len(fresh) and all(map(same, live, fresh))
        case float():
            return repr(live) == repr(fresh)
    if hasattr(live, "__dict__") and not isinstance(live, str | int):
        return not any(_changed_members(vars(live), vars(fresh), depth + 1))
    defines_eq = any("__eq__" in vars(base) for base in type(live).__mro__[:-1])
    return bool(live == fresh) if defines_eq and type(live) is type(fresh) else True


def _changed_members(
    live: Mapping[str, Any], fresh: Mapping[str, Any], depth: int
) -> Iterator[str]:
    for key in {**fresh, **live}:
        values = live.get(key, ABSENT), fresh.get(key, ABSENT)
        is_internal = key.startswith(("__", "_abc_")) and not any(map(inspect.isfunction, values))
        if not is_internal and not equivalent(*values, depth + 1):
            yield key


def _same_code(live: types.FunctionType, fresh: types.FunctionType) -> bool:
    """One name in one file always matches: only an edit or an import hook could have changed it."""
    first, second = live.__code__, fresh.__code__
    is_one_definition = first.co_qualname == second.co_qualname and (
        Path(first.co_filename).resolve() == Path(second.co_filename).resolve()
    )
    return is_one_definition or _instructions(first) == _instructions(second)


def _bound_values(function: types.FunctionType) -> list[Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    captured = []
    for name, cell in cells:
        with contextlib.suppress(ValueError):  # an empty cell
            captured += [] if name == "__class__" else [cell.cell_contents]
    return [function.__defaults__, function.__kwdefaults__, captured, vars(function)]


@functools.lru_cache(maxsize=1024)
def _instructions(code: types.CodeType) -> list[tuple[str, object]]:
    """A function's bytecode, without line numbers or jump targets."""
    instructions: list[tuple[str, object]] = [("arguments", code.co_varnames)]
    for instruction in dis.get_instructions(code):
        value = None if instruction.opcode in dis.hasjrel else instruction.argval
        if instruction.opname not in IGNORED_OPCODES:
            value = _instructions(value) if isinstance(value, types.CodeType) else value
            instructions.append((instruction.opname, value))
    return instructions
