"""Checks a table of a study file against the signature of whatever it configures."""

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from slotlab.studies.errors import StudyError, unknown

Table = dict[str, Any]
REQUIRED = inspect.Parameter.empty
MAX_INTEGER = 10**18  # so that a sum of a few still fits in 64 bits
FROM_TASK = ("input_names", "layout")  # model arguments that the task supplies, besides the sizes


@dataclass(frozen=True)
class Setting:
    default: Any
    description: str
    adapter: TypeAdapter[Any]

    def check(self, key: str, value: Any) -> Any:
        """Validate a value as strict JSON: a list passes as a tuple, but not "4" or 4.5 as int."""
        if _too_large(value):
            raise StudyError(f"{key} is too large: a whole number may be up to 10^18.")
        try:
            if isinstance(value, dict):  # a table's keys are checked later, one by one
                return self.adapter.validate_python(value, strict=True)
            return self.adapter.validate_json(json.dumps(value, allow_nan=False), strict=True)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].replace("Input", "it", 1)
            problem = problem.replace("an object", "a table").replace("valid array", "list")
        except ValueError:
            problem = "it should be a finite number"
        except TypeError:
            problem = f"a {type(value).__name__} is not valid here"
        shown = json.dumps(value, default=str, ensure_ascii=False)
        raise StudyError(f"{key} is {shown}: {problem}.")


@functools.lru_cache(maxsize=256)
def settings_of(target: Callable[..., Any]) -> dict[str, Setting]:
    """The fields of a pydantic model, or the arguments of a task, a model or a growth rule."""
    if isinstance(target, type) and issubclass(target, BaseModel):
        fields = target.model_fields
        defaults = {k: REQUIRED if f.is_required() else f.default for k, f in fields.items()}
    else:
        parameters = list(inspect.signature(target, eval_str=True).parameters.values())
        supplied = 2 if hasattr(target, "forward") else int(inspect.isgeneratorfunction(target))
        parameters = [
            p
            for p in parameters[supplied:]
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in FROM_TASK
        ]
        hints = {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters}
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
    """The table's values, converted to their declared types. Raises at a bad or missing key."""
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
    kept = {key: value for key, value in typed.items() if _is_toml(value) or key in table}
    return {key: value if _is_toml(value) else table[key] for key, value in kept.items()}


def parsed[T: BaseModel](schema: type[T], table: Mapping[str, Any], prefix: str = "") -> T:
    return schema(**checked(table, settings_of(schema), prefix))


def kind_of(table: Mapping[str, Any]) -> str:
    """An unresolved table's `kind` in lower case, as registries spell it, or else "none"."""
    return str(table.get("kind", "none")).lower()


@contextlib.contextmanager
def refusal(prefix: str = "") -> Iterator[None]:
    """Turns a ValueError into a StudyError, as a sentence that begins with `prefix`."""
    try:
        yield
    except ValueError as error:
        raise StudyError(f"{prefix}{str(error).removesuffix('.')}.") from None


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Begins a StudyError's message with where in the study it arose, if `place` is not empty."""
    try:
        yield
    except StudyError as error:
        raise StudyError(f"in {place}, {error}" if place else str(error)) from error


def _too_large(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_too_large, value))
    return isinstance(value, int) and abs(value) > MAX_INTEGER


def _is_toml(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_toml, value))
    return type(value) in (bool, int, str) or (type(value) is float and abs(value) < float("inf"))
