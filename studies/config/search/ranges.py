"""The range of one setting."""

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
    values: Any  # its two ends, or its choices: a list, or a table that names each

    @property
    def choices(self) -> dict[str, Any]:
        """By name. A range of numbers gives its ends."""
        if isinstance(self.values, dict):
            return self.values
        return {v if isinstance(v, str) else json.dumps(v): v for v in self.values}

    @property
    def options(self) -> Sequence[Any]:
        """All that Optuna can draw from it, or nothing if it is continuous."""
        if "integer" in self.kind:
            return range(self.values[0], min(self.values[1], self.values[0] + 10**9) + 1)
        return list(self.choices) if self.kind == "choice" else []

    def suggest(self, trial: Any, name: str) -> Any:
        """From an Optuna trial."""
        if self.kind == "choice":
            return self.choices[trial.suggest_categorical(name, list(self.choices))]
        draw = trial.suggest_int if "integer" in self.kind else trial.suggest_float
        value = draw(name, *self.values, log="log" in self.kind)
        return value if "integer" in self.kind else self.tidy(value)

    def tidy(self, value: float) -> float:
        """Within the range, and with few enough digits to print in full."""
        low, high = self.values
        digits = 3 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return float(min(max(float(f"{value:.{digits}g}"), low), high))

    def label(self, value: Any) -> float | str:
        if self.kind != "choice":
            return float(value)
        return next(name for name, own in self.choices.items() if own == value)


def read_ranges(table: Table) -> dict[Key, Range]:
    ranges: dict[Key, Range] = {}
    for name, spec in _flat(table):
        section, _, setting = name.partition(".")
        if section not in SEARCHABLE or not setting or name in FIXED:
            raise StudyError(
                f"search.ranges cannot have {name}. It takes settings of {', '.join(SEARCHABLE)}, "
                "other than those that say how a run is measured."
            )
        ranges[section, *setting.split(".", 1)] = _checked(f"search.ranges.{name}", spec)
    return ranges


def _flat(table: Table) -> Iterator[tuple[str, Any]]:
    """Whether the dots were quoted or not."""
    for name, value in table.items():
        if "." not in name and isinstance(value, dict) and not value.keys() & {*KINDS}:
            yield from ((f"{name}.{key}", own) for key, own in value.items())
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
    numbers = (
        isinstance(values, list) and len(values) == 2 and all(type(v) in types for v in values)
    )
    if not (numbers and (0 if "log" in kind else -math.inf) < values[0] < values[1] < math.inf):
        what = "whole numbers" if "integer" in kind else "numbers"
        raise StudyError(
            f"{where} needs two {'positive ' * ('log' in kind)}{what}, the lower first."
        )
    return Range(kind, values)
