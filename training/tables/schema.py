"""How a table and its columns are declared."""

import re
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Column:
    """One column of a table. In a name, `{...}` stands for a name that the study chooses.

    `if_diverged` says what the value of a diverged learner is worth:

    - "void": nothing, so the learner ranks last.
    - "overflows": the same, and also wherever the value is not finite.
    - "counts": as much as any other, since its answers were marked wrong. A null ranks last.
    - "optional": as much as any other. Learners with a null are left out, diverged or not.
    """

    name: str
    dtype: str  # as pyarrow names it
    meaning: str
    unit: str = ""  # a "fraction" is shown as a percentage, like a share, but may be negative
    kind: Literal["censored time", "share", "number", "label"] = "number"
    better: Literal["higher", "lower"] | None = None
    title: str = ""  # its name in a report's sentences
    if_diverged: Literal["void", "overflows", "counts", "optional"] = "void"
    censored_at: str = ""  # of a censored time: the column that says how far the learner got
    nullable: bool = False  # a censored time always is
    always: bool = True  # if not, only the studies that measure it have the column
    on_board: bool = False  # TensorBoard shows its mean over seeds

    @property
    def heading(self) -> str:
        return self.title[:1].upper() + self.title[1:]

    def matches(self, name: str) -> bool:
        if "{" not in self.name:
            return name == self.name
        return bool(re.fullmatch(re.sub(r"\\{\w+\\}", "[^/]+", re.escape(self.name)), name))


@dataclass(frozen=True)
class TableSpec:
    """Every table also has the column `condition`, and `seed` unless `has_seed` is false.

    `source` says what writes it: each block of seeds in "training"; the "verifier", or the
    "examples" of a finished run, from the saved learners; or the "study", whatever its learners.
    """

    name: str
    meaning: str  # of one row
    columns: tuple[Column, ...]
    source: Literal["training", "verifier", "examples", "study"] = "training"
    has_seed: bool = True

    def column(self, name: str) -> Column:
        """The declaration that covers this name. An undeclared column is a plain number.

        >>> RESULTS.column("suite/long/solved").kind
        'share'
        """
        declared = (column for column in self.columns if column.matches(name))
        return next(declared, number(name, "", always=False))


def table(name: str, meaning: str, *columns: Column, **more: Any) -> TableSpec:
    return TableSpec(name, meaning, columns, **more)


def label(name: str, meaning: str, dtype: str = "string") -> Column:
    return Column(name, dtype, meaning, kind="label")


def count(name: str, meaning: str, unit: str = "", **more: Any) -> Column:
    return Column(name, "int64", meaning, unit, **more)


def number(name: str, meaning: str, unit: str = "", **more: Any) -> Column:
    return Column(name, "float64", meaning, unit, **more)


def share(name: str, meaning: str, **more: Any) -> Column:
    """From 0 to 1. By default it is like an accuracy."""
    defaults: dict[str, Any] = {"better": "higher", "if_diverged": "counts"}
    return number(name, meaning, kind="share", **defaults | more)


def time(
    name: str, meaning: str, unit: str = "epochs", dtype: str = "int64", **more: Any
) -> Column:
    """Null for a learner that never got there. The column named `unit` says how far it got."""
    return Column(name, dtype, meaning, unit, "censored time", "lower", censored_at=unit, **more)
