"""Writes a class or a function from this Python session to a file that a study can name.

Workers and run folders take source, never a pickle. So a definition from a notebook or a script is
written out with the definitions, imports and values that it uses. The file is then executed, and
any change made since the definition, such as `Net.gain = 2`, is appended to it.
"""

import ast
import inspect
import linecache
import math
import symtable
import sys
import textwrap
import types
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch

from slotlab.studies.code.libraries import is_installed
from slotlab.studies.code.session import ABSENT, changed_names
from slotlab.studies.code.snapshot import Snapshot
from slotlab.studies.code.user_code import UserCode, user_errors
from slotlab.studies.errors import StudyError

Definition = type | types.FunctionType
MAX_ARRAY_SIZE = 10_000  # elements of an array that is written as a literal


def as_files(node: Any, folder: Path, paths: list[Path]) -> Any:
    """A copy of a study or its overrides, with `file.py:Name` in place of each class or function.

    New files are written in `folder`. The path of each file, new or not, is appended to `paths`.
    """
    if isinstance(node, Mapping):
        return {key: as_files(value, folder, paths) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [as_files(value, folder, paths) for value in node]
    if not isinstance(node, Definition):
        return node
    name, module = node.__name__, node.__module__
    if node.__qualname__ != name or not name.isidentifier():
        raise StudyError(f"{node.__qualname__} must be defined, with a name, at the top level.")
    path = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    is_in_package = bool(getattr(sys.modules.get(module.partition(".")[0]), "__path__", None))
    if module == "__main__" or is_in_package or path.suffix != ".py" or is_installed(path):
        source = _SourceWriter(path := folder / f"{name}.py").source_of(node)
        if path.exists() and path.read_text("utf-8") != source:
            raise StudyError(f"two different definitions are called {name}. Rename one.")
        path.write_text(source, "utf-8")
    paths.append(path.resolve())
    return f"{path}:{name}"


class _SourceWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: dict[str, str] = {}  # name -> the source that binds it
        self.live: dict[str, Any] = {}  # name -> its value in the session

    def source_of(self, definition: Definition) -> str:
        self._bind(definition.__name__, definition)
        patches: dict[str, str] = {}
        while True:
            source = "\n\n".join([*self.parts.values(), *patches.values()]) + "\n"
            snapshot = Snapshot(self.path, source.encode(), None, None)
            with user_errors(UserCode(self.path, definition.__name__, snapshot)):
                fresh = vars(snapshot.main())
            if not (changed := list(changed_names(self.live, fresh, list(self.live)))):
                return source
            # Patch attributes first: patching a base class may make its subclasses match too.
            ordinary = [name for name in changed if not name.endswith(".__bases__")]
            for name in ordinary or changed:
                if name in patches or not ordinary:
                    what = name.removesuffix(".__bases__")
                    raise StudyError(
                        f"{what} is not what its source now gives: the source, a base class or a "
                        "name that it uses has changed since it was defined. Define it again."
                    )
                patches[name] = self._patch(name)

    def _patch(self, name: str) -> str:
        """A statement that sets an attribute, or a function's defaults, to the current value."""
        owner, _, attribute = name.partition(".")
        value = vars(self.live[owner]).get(attribute, ABSENT) if attribute else self.live[owner]
        if value is ABSENT:
            return f"del {name}"
        if isinstance(value, types.FunctionType) and value.__qualname__.endswith(name):
            return "\n".join(
                f"{name}.{key} = {self._expression(getattr(value, key), name)}"
                for key in ("__defaults__", "__kwdefaults__")
            )
        return f"{name} = {self._expression(value, name)}" if attribute else ""

    def _bind(self, name: str, value: Any) -> None:
        """Add the source that binds `name`, after the source of everything that it uses."""
        if name in self.parts:
            return
        self.parts[name] = ""  # a placeholder, since the definition may be recursive
        if isinstance(value, types.ModuleType):
            text = _import_statements(name, value)
        elif isinstance(value, Definition) and value.__module__ == "__main__":
            self.live[name], scope = value, vars(sys.modules["__main__"])
            text = _source(value) or self._empty_class(name, value)
            for other in sorted(_globals_used(text) & scope.keys()):
                self._bind(other, scope[other])
            if value.__name__ not in (name, "<lambda>"):
                text += f"\n{name} = {value.__name__}"
            elif value.__name__ != name:
                text = f"{name} = {text}"
        elif origin := _origin(value):
            text = f"from {origin[0]} import {origin[1]}"
            text += "" if name == origin[1] else f" as {name}"
        else:
            text = f"{name} = {self._expression(value, name)}"
        del self.parts[name]
        self.parts[name] = text

    def _empty_class(self, name: str, value: Definition) -> str:
        """A stub for a class with no methods, whose source is lost. Patches add its attributes."""
        functions = filter(inspect.isfunction, vars(value).values())
        has_methods = any(each.__qualname__.startswith(f"{value.__name__}.") for each in functions)
        if has_methods or not isinstance(value, type):
            raise StudyError(f"the source of {name} cannot be found. Put it in a file.")
        bases = ", ".join(self._expression(base, name) for base in value.__bases__)
        return f"class {value.__name__}({bases}):\n    pass"

    def _expression(self, value: Any, name: str) -> str:
        def source(*values: Any) -> str:
            return ", ".join(self._expression(each, name) for each in values)

        def terminated(values: Any) -> str:
            return f"{source(*values)}, " if values else ""

        if type(value) is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if type(value) in (list, tuple):
            return f"[{source(*value)}]" if type(value) is list else f"({terminated(value)})"
        if type(value) in (set, frozenset):
            return f"{type(value).__name__}([{terminated(sorted(value, key=repr))}])"
        if type(value) is dict:
            pairs = (f"{source(key)}: {source(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if type(value) in (staticmethod, classmethod):
            return f"{type(value).__name__}({source(value.__func__)})"
        if type(value) is property and not value.fset:
            return f"property({source(value.fget)})"
        if isinstance(value, torch.device):
            return f"{self._name_for(torch)}.device({str(value)!r})"
        if isinstance(value, torch.dtype):
            return self._name_for(torch) + str(value).removeprefix("torch")
        if isinstance(value, PurePath):
            return f"{self._name_for(Path)}({str(value)!r})"
        if type(value) is torch.Tensor and value.numel() <= MAX_ARRAY_SIZE:
            numbers, dtype = source(value.tolist()), source(value.dtype)
            return f"{self._name_for(torch)}.tensor({numbers}, dtype={dtype})"
        if isinstance(value, np.ndarray | np.generic) and value.size <= MAX_ARRAY_SIZE:
            return f"{self._name_for(np)}.array({source(value.tolist(), value.dtype.str)})[()]"
        if _origin(value) or (isinstance(value, Definition) and value.__module__ == "__main__"):
            return self._name_for(value)
        raise StudyError(
            f"the code uses {name}, with a {type(value).__name__} that cannot be written in a "
            "file. Make it inside the class or function, or make it a setting. If it was imported "
            "from a module that has since been reloaded, import it again."
        )

    def _name_for(self, value: Any) -> str:
        """Bind a value to its `__name__`, with `_` added if the session has another use for it."""
        name = str(value.__name__).strip("<>").replace("lambda", "function")
        scope = vars(sys.modules["__main__"])
        while scope.get(name, value) is not value or self.live.get(name, value) is not value:
            name += "_"
        self._bind(name, value)
        return name


def _import_statements(name: str, module: types.ModuleType) -> str:
    """Source that imports a module and, for a user's package, its submodules that are loaded."""
    full, file = module.__name__, Path(getattr(module, "__file__", None) or "")
    lines = [f"import {full}" if name == full else f"import {full} as {name}"]
    if name == full and name != "slotlab" and not is_installed(file):
        lines += [
            f"import {other}" for other in sorted(sys.modules) if other.startswith(f"{full}.")
        ]
    return "\n".join(lines)


def _origin(value: Any) -> tuple[str, str] | None:
    """The module and the name by which a value can be imported."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(module, str) and isinstance(name, str) and module != "__main__":
        return (module, name) if getattr(sys.modules.get(module), name, None) is value else None
    return None


def _source(value: Any) -> str:
    """The source of a definition, or "". Only its methods locate a class in a notebook's cells."""
    for member in vars(value).values() if isinstance(value, type) else [value]:
        function = inspect.unwrap(getattr(member, "fget", member))
        if not isinstance(function, types.FunctionType):
            continue
        code = function.__code__
        lines = linecache.getlines(code.co_filename)
        try:
            nodes = list(ast.walk(ast.parse("".join(lines))))
        except SyntaxError:  # a script that has been edited since it began
            continue
        for node in nodes:
            if isinstance(node, ast.Lambda) and value.__name__ == "<lambda>":
                if node.lineno == code.co_firstlineno:
                    return ast.unparse(node)
            elif isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                first = min(each.lineno for each in (node, *node.decorator_list))
                if first <= code.co_firstlineno <= (last := node.end_lineno or first):
                    return textwrap.dedent("".join(lines[first - 1 : last])).rstrip()
    return ""


def _globals_used(text: str) -> set[str]:
    tables, names = [symtable.symtable(text, "<cell>", "exec")], set[str]()
    for table in tables:
        tables += table.get_children()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return {name for name in names if not name.startswith("__")}
