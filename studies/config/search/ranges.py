"""The `[search.ranges]` table: the values that a search may try for each setting."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from slotlab.studies.config.overrides import Key
from slotlab.studies.config.settings import Table
from slotlab.studies.errors import StudyError, unknown

KINDS = ("uniform", "log", "integer", "log-integer", "choice")
SEARCHABLE = ("model", "training", "curriculum", "growth", "remedy")
FIXED = ("training.max_epochs", "training.epoch_steps", "training.engine", "training.schedule")


class Range(NamedTuple):
    kind: str
    values: Any  # [low, high], or the choices as a list or a table by label

    @property
    def choices(self) -> dict[str, Any]:
        """The choices by label. For a numeric range, these are its two ends."""
        if isinstance(self.values, dict):
            return self.values
        return {v if isinstance(v, str) else json.dumps(v): v for v in self.values}

    @property
    def options(self) -> Sequence[Any]:
        """Every value that Optuna can draw. Empty for a continuous range."""
        if "integer" in self.kind:
            return range(self.values[0], min(self.values[1], self.values[0] + 10**9) + 1)
        return list(self.choices) if self.kind == "choice" else []

    def suggest(self, trial: Any, name: str) -> Any:
        """Draw a value for an Optuna trial."""
        if self.kind == "choice":
            return self.choices[trial.suggest_categorical(name, list(self.choices))]
        draw = trial.suggest_int if "integer" in self.kind else trial.suggest_float
        value = draw(name, *self.values, log="log" in self.kind)
        return value if "integer" in self.kind else self.round_and_clip(value)

    def round_and_clip(self, value: float) -> float:
        """Round a value to few enough digits to print in full, and clip it to the range."""
        low, high = self.values
        digits = 3 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return float(min(max(float(f"{value:.{digits}g}"), low), high))

    def label(self, value: Any) -> float | str:
        if self.kind != "choice":
            return float(value)
        return next(name for name, choice in self.choices.items() if choice == value)


def read_ranges(table: Table) -> dict[Key, Range]:
    ranges: dict[Key, Range] = {}
    for name, spec in _dotted_items(table):
        section, _, setting = name.partition(".")
        if section not in SEARCHABLE or not setting or name in FIXED:
            raise StudyError(
                f"search.ranges cannot have {name}. It takes settings of {', '.join(SEARCHABLE)}, "
                "other than those that say how a run is measured."
            )
        ranges[section, *setting.split(".", 1)] = _checked(f"search.ranges.{name}", spec)
    return ranges


def _dotted_items(table: Table) -> Iterator[tuple[str, Any]]:
    """Each range with its dotted name, from either nested tables or quoted dotted keys."""
    for name, value in table.items():
        if "." not in name and isinstance(value, dict) and not value.keys() & {*KINDS}:
            yield from ((f"{name}.{key}", spec) for key, spec in value.items())
        else:
            yield name, value


def _checked(where: str, spec: Any) -> Range:
    if not isinstance(spec, dict) or len(spec) != 1:
        raise StudyError(
            f"{where} should be like {{ log = [0.001, 0.1] }}, with one of {', '.join(KINDS)}."
        )
    ((kind, values),) = spec.items()
    if kind not in KINDS:
        raise unknown(f"range in {where}:", kind, KINDS)
    if kind == "choice":
        if not isinstance(values, list | dict) or not values:
            raise StudyError(f"{where} needs a list of choices, or a table that names them.")
        return Range(kind, values)
    types = (int,) if "integer" in kind else (int, float)
    valid = isinstance(values, list) and len(values) == 2 and all(type(v) in types for v in values)
    lowest, sign = (0, "positive ") if "log" in kind else (-math.inf, "")
    if not (valid and lowest < values[0] < values[1] < math.inf):
        what = "whole numbers" if "integer" in kind else "numbers"
        raise StudyError(f"{where} needs two {sign}{what}, the lower first.")
    return Range(kind, values)
