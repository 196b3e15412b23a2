"""Detects side effects in a user's code, and finds the line that causes them.

The code is traced once for all learners and steps, so a side effect would happen only once. A
comparison with plain torch misses one that matters only later, such as a counter that ends a
warm-up. So this compares everything that the code can reach, before and after it runs.
"""

import collections
import contextlib
import functools
import itertools
import linecache
import pickle
import random
import sys
import types
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from slotlab.training.model.attributes import all_tensors, derived_tensors

LIBRARIES = sys.stdlib_module_names | {"numpy", "slotlab", "torch"}
TO_PYTHON = {"__bool__", "__float__", "__int__", "__index__", "__array__", "item", "tolist"}
TO_PYTHON |= {"numpy", "equal", "allclose", "is_nonzero"}
RANDOM = "the random number generators"
GENERATORS = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
CONTAINERS = nn.Module, types.SimpleNamespace  # library classes that hold a user's values
MOST_ITEMS = 1000  # items that are inspected in one list or dict

Snapshot = dict[str, object]


def check_no_side_effects(make: Callable[[], Any], run: Callable[[Any], object]) -> None:
    """Raises ValueError if `run(make())` changes the object, or anything that it reaches."""
    subject = make()
    derived = derived_tensors(subject) if isinstance(subject, nn.Module) else {}
    recomputed = {f"self.{name}" for name in derived}
    before = _snapshot(subject, recomputed)
    with _TraceGuard(all_tensors(subject) if isinstance(subject, nn.Module) else {}):
        run(subject)
    if not (changed := _first_change(before, _snapshot(subject, recomputed))):
        return
    where = _changing_line(make(), run, recomputed)
    if changed.endswith(RANDOM):
        raise ValueError(f"it draws random numbers (dropout, say), which no seed governs{where}")
    raise ValueError(f"it changes {changed}{where}. What changes belongs in the state")


def users_line(frame: types.FrameType | None = None) -> str:
    """The innermost line of the user's code, as in ", at cell.py, line 3 (h = x)"."""
    frame = frame or sys._getframe()
    while frame and _is_library(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return line_of(frame.f_code, frame.f_lineno) if frame else ""


def line_of(code: types.CodeType, number: int = 0) -> str:
    """A line of a function, by default its first, in the format of `users_line`."""
    number = number or code.co_firstlineno
    text = linecache.getline(code.co_filename, number).strip()
    return f", at {Path(code.co_filename).name}, line {number} ({text})"


class _TraceGuard(TorchFunctionMode):
    """Refuses to convert a tensor to a Python value, or to write to the module's own tensors."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.names = {_address(tensor): name for name, tensor in tensors.items() if tensor.numel()}

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        listed = name in ("tensor", "as_tensor", "new_tensor") and any(
            isinstance(arg, list | tuple) and any(map(torch.is_tensor, arg)) for arg in args
        )
        if name in TO_PYTHON or listed:
            raise ValueError(
                "it turns a tensor into a Python value, as `if` and .item() do. "
                "Keep it a tensor: choose with torch.where, and join with torch.stack"
            )
        held = [
            (tensor, tensor._version, owner)
            for tensor in (*args, *(kwargs or {}).values())
            if isinstance(tensor, Tensor) and (owner := self.names.get(_address(tensor)))
        ]
        result = function(*args, **(kwargs or {}))
        for tensor, version, owner in held:
            if tensor._version != version or name == "__set__":
                raise ValueError(
                    f"it writes to self.{owner} in place, which only the optimiser may do. "
                    "Compute a new tensor from it, and keep what changes in the state"
                )
        if name == "__set__" and function.__self__ is Tensor.data:
            raise ValueError(
                "it assigns to a tensor's .data, which cannot be traced. For a straight-through "
                "gradient, write h + (new - h).detach()"
            )
        return result


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _changing_line(subject: Any, run: Callable[[Any], object], ignored: Container[str]) -> str:
    """Runs the code again, to find the first of the user's lines that changes anything."""
    before, last, found = _snapshot(subject, ignored), "", ""

    def follow(frame: types.FrameType, event: str, _: object) -> Any:
        nonlocal last, found
        if found or _is_library(frame.f_globals.get("__name__")):
            return None
        if last and _first_change(before, _snapshot(subject, ignored)):
            found = last
        last = users_line(frame.f_back if event == "return" else frame)
        return follow

    previous = sys.gettrace()
    sys.settrace(follow)
    try:
        run(subject)
    finally:
        sys.settrace(previous)
    return found


def _first_change(before: Snapshot, after: Snapshot) -> str | None:
    return next((path for path in before | after if before.get(path) != after.get(path)), None)


def _snapshot(subject: Any, ignored: Container[str]) -> Snapshot:
    """Every value that the object's code can reach, by an expression that names it."""
    generators = torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()
    found: Snapshot = {RANDOM: pickle.dumps(generators)}
    waiting, seen = collections.deque([("self", subject)]), dict[int, object]()
    while waiting:
        path, value = waiting.popleft()
        if path in ignored:
            continue
        if isinstance(value, int | float | str | bytes | None):
            found[path] = repr(value)
        elif isinstance(value, GENERATORS):
            found[f"{path}, one of {RANDOM}"] = pickle.dumps(value)
        elif isinstance(value, Tensor):
            found[path] = id(value), value.requires_grad, value.detach().numpy().tobytes()
            hooks = [*(value._backward_hooks or {}).values()]
            waiting += [(f"a hook of {path}", hook) for hook in hooks]
        elif id(value) not in seen:
            seen[id(value)] = value
            found[path] = _fingerprint(value)
            waiting += _members(path, value)
    return found


def _fingerprint(value: Any) -> object:
    if isinstance(value, dict | list | tuple | set | collections.deque):
        return len(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    return repr(value) if isinstance(value, itertools.count) else type(value)


def _members(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        items = itertools.islice(value.items(), MOST_ITEMS)
        yield from ((f"{path}[{key!r}]", item) for key, item in items)
    elif isinstance(value, list | tuple | collections.deque):
        items = itertools.islice(enumerate(value), MOST_ITEMS)
        yield from ((f"{path}[{k}]", item) for k, item in items)
    elif isinstance(value, types.MethodType):
        yield from ((f"{path}.__self__", value.__self__), (f"{path}.__func__", value.__func__))
    elif isinstance(value, staticmethod | classmethod):
        yield f"{path}.__func__", value.__func__
    elif isinstance(value, functools.partial):
        yield f"{path}'s arguments", (value.func, value.args, value.keywords)
    elif isinstance(value, types.FunctionType):
        yield from () if _is_library(value.__module__) else _variables(value)
    elif isinstance(value, type | types.ModuleType):
        if not _is_library(value.__module__ if isinstance(value, type) else value.__name__):
            yield from _attributes(value.__name__, value)
    elif isinstance(value, CONTAINERS) or not _is_library(type(value).__module__):
        yield from _attributes(path, value)
        yield from ((base.__name__, base) for base in type(value).__mro__)


def _attributes(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    attributes = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        for registry in ("_parameters", "_buffers", "_modules"):
            attributes |= attributes.pop(registry)
    return ((f"{path}.{k}", item) for k, item in attributes.items() if not k.startswith("__"))


def _variables(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """A function's defaults and attributes, and the enclosing and global variables it names."""
    code, scope = function.__code__, function.__globals__
    yield f"the defaults of {function.__qualname__}", function.__defaults__
    yield from _attributes(function.__qualname__, function)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not yet bound
            yield f"{name} in {function.__qualname__}", cell.cell_contents
    yield from ((name, scope[name]) for name in code.co_names if name in scope)


def _is_library(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return (module or "").partition(".")[0] in LIBRARIES or "site-packages" in file
