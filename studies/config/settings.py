"""Checks a table of a study file against the signature of whatever it configures."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from slotlab.studies.errors import StudyError, unknown

Table = dict[str, Any]
REQUIRED = inspect.Parameter.empty
LARGEST_INTEGER = 10**18  # so that a sum of a few still fits in 64 bits
FROM_TASK = ("input_names", "layout")  # it fills these arguments of a model, and the first two


@dataclass(frozen=True)
class Setting:
    default: Any
    description: str
    adapter: TypeAdapter[Any]

    def check(self, key: str, value: Any) -> Any:
        """As JSON, so that a list serves as a tuple while "4" and 4.5 are not whole numbers."""
        if _too_large(value):
            raise StudyError(f"{key} is too large: a whole number may be up to 10^18.")
        try:
            if isinstance(value, dict):  # its own keys are checked later, each by name
                return self.adapter.validate_python(value, strict=True)
            return self.adapter.validate_json(json.dumps(value, allow_nan=False), strict=True)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input", "it", 1)
            problem = problem.replace("an object", "a table").replace("valid array", "list")
        except ValueError:
            problem = "it should be a finite number"
        except TypeError:
            problem = f"a {type(value).__name__} is not valid here"
        raise StudyError(
            f"{key} is {json.dumps(value, default=str, ensure_ascii=False)}: {problem}."
        )


@functools.lru_cache(maxsize=256)
def settings_of(target: Callable[..., Any]) -> dict[str, Setting]:
    """The fields of a pydantic model, or the arguments of a task, a model or a growth rule."""
    if isinstance(target, type) and issubclass(target, BaseModel):
        fields = target.model_fields
        defaults = {k: REQUIRED if f.is_required() else f.default for k, f in fields.items()}
    else:
        parameters = list(inspect.signature(target, eval_str=True).parameters.values())
        given = 2 if hasattr(target, "forward") else inspect.isgeneratorfunction(target)
        parameters = [
            p
            for p in parameters[given:]
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in FROM_TASK
        ]
        hints: Table = {
            p.name: Any if p.annotation is p.empty else p.annotation for p in parameters
        }
        fields = {name: FieldInfo.from_annotation(hint) for name, hint in hints.items()}
        defaults = {p.name: p.default for p in parameters}
    config = ConfigDict(arbitrary_types_allowed=True)
    return {
        name: Setting(
            defaults[name],
            field.description or "",
            TypeAdapter(field.rebuild_annotation(), config=config),
        )
        for name, field in fields.items()
    }


def checked(table: Mapping[str, Any], settings: Mapping[str, Setting], prefix: str = "") -> Table:
    """The table's values, as the types that their settings declare."""
    for key in table:
        if key not in settings:
            raise unknown("key", key, settings, prefix)
    for key, setting in settings.items():
        if key not in table and setting.default is REQUIRED:
            raise StudyError(f"{prefix}{key} is missing, and has no default.")
    return {key: settings[key].check(prefix + key, value) for key, value in table.items()}


def resolved(table: Mapping[str, Any], settings: Mapping[str, Setting], prefix: str = "") -> Table:
    """The table, checked, with every default that a study file could hold written out."""
    defaults = {key: setting.default for key, setting in settings.items()}
    typed = defaults | checked(table, settings, prefix)
    return {k: v if _plain(v) else table[k] for k, v in typed.items() if _plain(v) or k in table}


def _too_large(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_too_large, value))
    return isinstance(value, int) and abs(value) > LARGEST_INTEGER


def _plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_plain, value))
    return type(value) in (bool, int, str) or (type(value) is float and abs(value) < float("inf"))
