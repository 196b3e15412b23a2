"""Turns a class or a function of this Python session into a file, which is what a study names.

Workers and run folders need source, and never a pickle. So a definition from a notebook or a script
is written out, with the definitions, imports and plain values that it uses.
"""

import ast
import inspect
import linecache
import symtable
import sys
import textwrap
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from slotlab.studies.errors import StudyError

Definition = type | types.FunctionType


def as_files(node: Any, folder: Path) -> Any:
    """A copy of a study or its changes, with `file.py:Name` in place of each definition."""
    if isinstance(node, Mapping):
        return {key: as_files(own, folder) for key, own in node.items()}
    if isinstance(node, list | tuple):
        return [as_files(own, folder) for own in node]
    if not isinstance(node, Definition):
        return node
    name, module = node.__name__, node.__module__
    if node.__qualname__ != name or not name.isidentifier():
        raise StudyError(f"{node.__qualname__} must be defined, with a name, at the top level.")
    file = getattr(sys.modules.get(module), "__file__", None)
    if file and module != "__main__" and "." not in module:
        return f"{file}:{name}"
    parts: dict[str, str] = {}
    _write_out(name, node, parts)
    source = "\n\n".join(parts.values()) + "\n"
    path = folder / f"{name}.py"
    if path.exists() and path.read_text("utf-8") != source:
        raise StudyError(f"two different definitions are called {name}. Rename one.")
    path.write_text(source, "utf-8")
    return f"{path}:{name}"


def _write_out(name: str, value: Any, parts: dict[str, str]) -> None:
    """Add what binds this name, after whatever that needs."""
    if isinstance(value, types.ModuleType):
        parts[name] = f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
    elif isinstance(value, Definition) and value.__module__ == "__main__":
        text, scope = _source(value), vars(sys.modules["__main__"])
        parts[name] = ""  # it may refer to itself
        for other in sorted(_globals_used(text) & scope.keys()):
            if other not in parts:
                _write_out(other, scope[other], parts)
        del parts[name]
        parts[name] = text + f"\n{name} = {value.__name__}" * (name != value.__name__)
    elif imported := _importing(name, value):
        parts[name] = imported
    else:
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            raise StudyError(
                f"the code uses {name}, a {type(value).__name__} that cannot be written in a file. "
                "Make it inside the class or function, or make it a setting."
            ) from None
        parts[name] = f"{name} = {value!r}"


def _importing(name: str, value: Any) -> str | None:
    module, own = getattr(value, "__module__", None), getattr(value, "__name__", name)
    if module != "__main__" and getattr(sys.modules.get(module or ""), own, None) is value:
        return f"from {module} import {own}" + f" as {name}" * (name != own)
    return None


def _source(value: Any) -> str:
    """A class is found by its methods, since in a notebook only they know their cell."""
    members = vars(value).values() if isinstance(value, type) else [value]
    for function in map(inspect.unwrap, members):
        if isinstance(function, types.FunctionType):
            code = function.__code__
            lines = linecache.getlines(code.co_filename)
            for node in ast.walk(ast.parse("".join(lines))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                    first = min(own.lineno for own in (node, *node.decorator_list))
                    if first <= code.co_firstlineno <= (last := node.end_lineno or first):
                        return textwrap.dedent("".join(lines[first - 1 : last])).rstrip()
    raise StudyError(f"the source of {value.__name__} cannot be found. Put it in a file.")


def _globals_used(text: str) -> set[str]:
    tables, names = [symtable.symtable(text, "<cell>", "exec")], set[str]()
    for table in tables:
        tables += table.get_children()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return {name for name in names if not name.startswith("__")}
