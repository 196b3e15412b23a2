"""Turns a sheet's columns into inputs and targets, and collects every problem with them."""

import contextlib
import difflib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.dataset import Head, Units
from slotlab.tasks.data.reading.columns import (
    FEW_VALUES,
    MOST_LISTED,
    Categories,
    Numbers,
    Parser,
    as_categories,
    as_symbols,
    looks_like_symbols,
)
from slotlab.tasks.data.reading.leaks import Screen

Column = str | int
MOST_CATEGORIES, MOST_CLASSES, MOST_STAGES, MOST_NUMBERS = 256, 127, 64, 500_000_000


class Encoded(NamedTuple):
    """One column's part of the inputs."""

    values: NDArray[Any]  # float32 numbers, or `[row, place]` codes with -1 for a missing one
    names: list[str]
    offset: float = 0
    unit: float = 1


class Reader:
    """Reads columns, and records each one's kind. Rows with no main target are left out."""

    def __init__(self, parser: Parser) -> None:
        self.parser, self.sheet = parser, parser.sheet
        self.kinds: dict[int, str] = {}  # the kinds that the study declares, by position
        self.found: dict[str, list[str]] = {}  # for the summary: the columns of each kind found
        self.problems: list[str] = []
        self._has_unreadable_input = False
        if (rows := len(self.sheet.places)) < 3:
            raise ValueError(f"it has {rows} rows of data")

    def raise_problems(self) -> None:
        """Raise one ValueError with every problem so far, if there is any."""
        problems = list(dict.fromkeys(self.problems))
        if problems[1:]:
            problems[0] = f"it has {len(problems)} problems:\n  {problems[0]}"
        if self._has_unreadable_input:
            problems.append("A column that is not needed can be listed in task.exclude")
        if problems:
            raise ValueError(".\n  ".join(problems))

    def find(self, setting: str, wanted: Sequence[Column]) -> list[int]:
        """The positions of these columns. One that does not exist is recorded as a problem."""
        positions = []
        for column in wanted:
            try:
                positions.append(self._position(column))
            except ValueError as error:
                self.problems.append(f"task.{setting}: {error}")
        return positions

    def targets(self, positions: list[int]) -> dict[int, tuple[Head, NDArray[np.float64]]]:
        """The targets that can be read, by position. Drops the rows with no main target."""
        targets = {}
        for k in positions:
            with self._collecting_errors(k):
                targets[k] = self._target(k)
        if not positions or positions[0] not in targets:
            return targets
        if not (known := ~np.isnan(targets[positions[0]][1])).all():
            self.sheet.notes.append(f"{(~known).sum():,} with no target were left out")
            self.sheet.keep(known)
        return {k: (head, values[known]) for k, (head, values) in targets.items()}

    def inputs(self, positions: list[int], screen: Screen) -> list[Encoded]:
        """A number is one input, and a category or a symbol has one for each of its values."""
        parts, known_problems = [], len(self.problems)
        for k in positions:
            with self._collecting_errors(k):
                if not screen.leaves_out(k) and (part := self._input(k, screen)):
                    parts.append(part)
        unreadable = self.problems[known_problems:]
        self._has_unreadable_input = any("task.exclude" not in problem for problem in unreadable)
        self.problems += screen.problems(inputs=len(parts) + len(unreadable))
        return parts

    def labels(self, k: int, role: str) -> Categories | None:
        with self._collecting_errors(k):
            labels = as_categories(self.sheet.columns[k])
            if (labels.codes < 0).any():
                raise ValueError(f"has empty cells, so it cannot be task.{role}. Fill them in")
            if role == "stage_by" and not 1 < len(labels.names) <= MOST_STAGES:
                raise ValueError(
                    f"has {len(labels.names):,} values, and task.stage_by needs 2 to {MOST_STAGES}"
                )
            self._note(k, f"{role.removesuffix('_by')}, with {len(labels.names):,} values")
            return labels
        return None

    def values(self, k: int, is_target: bool = False) -> Numbers | Categories:
        column, declared = self.sheet.columns[k], k in self.kinds
        may_be_numbers = self.kinds.get(k, "numbers") == "numbers"
        if may_be_numbers and (found := self.parser.numbers(column, declared)):
            return found
        return self.parser.categories(column, declared, is_target)

    def are_classes(self, distinct: NDArray[np.float64], rows: int) -> bool:
        """Whether a numeric target with these distinct values is read as classes."""
        return len(distinct) <= min(FEW_VALUES, max(2, rows / 2)) and not (distinct % 1).any()

    def are_replicates(self, groups: NDArray[np.int32], target: NDArray[np.float32]) -> bool:
        """Whether rows with the same inputs are separate trials of a few treatments.

        Such rows are not duplicates, and one split for each would leave some treatments untrained.
        """
        if groups.max() >= FEW_VALUES:
            return False
        varies = np.array([np.ptp(target[groups == k]) > 0 for k in range(groups.max() + 1)])
        return bool(varies[groups].mean() > 0.5)

    def offset_and_unit(self, values: NDArray[np.float64], is_target: bool) -> tuple[float, float]:
        return Units.suiting(values)

    def _target(self, k: int) -> tuple[Head, NDArray[np.float64]]:
        name, found = self.sheet.names[k], self.values(k, is_target=True)
        if isinstance(found, Categories):
            values, classes = np.where(found.codes < 0, np.nan, found.codes), found.names
        else:
            values, missing = found.values, np.isnan(found.values)
            distinct, is_plain = np.unique(values[~missing]), found.kind.startswith("numbers")
            may_be_classes = k not in self.kinds and is_plain
            if len(distinct) > 1 and not (
                may_be_classes and self.are_classes(distinct, len(values) - missing.sum())
            ):
                kind = "a number" if found.kind == "numbers" else found.kind
                self._note(k, f"target, {kind}", missing)
                return Head(name), values
            classes = tuple(f"{value:.0f}" for value in distinct)
            values = np.where(missing, np.nan, distinct.searchsorted(values))
        if not 1 < len(classes) <= MOST_CLASSES:
            raise ValueError(
                f"has {len(classes):,} classes, and a target needs from 2 to {MOST_CLASSES}"
            )
        self._note(k, f"target, of {len(classes)} classes", np.isnan(values))
        return Head(name, classes), values

    def _input(self, k: int, screen: Screen) -> Encoded | None:
        name = self.sheet.names[k]
        if self.kinds.get(k) == "symbols":
            return self._symbols(k)
        found = self.values(k)
        if isinstance(found, Numbers):
            screen.compare(k, found)
            self._note(k, found.kind, np.isnan(found.values))
            offset, unit = self.offset_and_unit(found.values, is_target=False)
            return Encoded(Units.stored(found.values, offset, unit), [name], offset, unit)
        codes, names = found
        most = min(MOST_CATEGORIES, max(FEW_VALUES, len(codes) // 2))
        is_many = len(names) > (MOST_LISTED if k in self.kinds else most)
        if is_many and looks_like_symbols(names):
            return self._symbols(k)
        if screen.leaves_out_text(k, found):
            return None
        if is_many:
            raise ValueError(
                f"has {len(names):,} different texts, such as {names[0][:30]!r}. List it in "
                f"task.exclude, task.group, task.symbols or (up to {MOST_LISTED:,}) task.categories"
            )
        screen.compare(k, found)
        self._note(k, f"{len(names)} categories", codes < 0)
        return Encoded(codes[:, None], [f"{name}={category}" for category in names])

    def _symbols(self, k: int) -> Encoded:
        letters, alphabet = as_symbols(self.sheet.columns[k])
        self._note(k, f"{letters.shape[1]} symbols from {''.join(alphabet)}")
        name, places = self.sheet.names[k], range(1, letters.shape[1] + 1)
        return Encoded(letters, [f"{name}[{at}]={letter}" for at in places for letter in alphabet])

    @contextlib.contextmanager
    def _collecting_errors(self, k: int) -> Iterator[None]:
        """Record an error as a problem with column `k`, so that the others are still read."""
        try:
            yield
        except (ValueError, NotImplementedError) as error:
            self.problems.append(f"the column {self.sheet.names[k] or k!r} {error}")

    def _note(self, k: int, kind: str, missing: NDArray[np.bool_] | None = None) -> None:
        if missing is not None and missing.any():
            kind += f", {missing.sum():,} missing"
        self.found.setdefault(kind, []).append(self.sheet.label(k))

    def _position(self, wanted: Column) -> int:
        names = self.sheet.names
        if isinstance(wanted, int):
            if not -len(names) <= wanted < len(names):
                raise ValueError(
                    f"there is no column {wanted}: they run from 0 to {len(names) - 1}"
                )
            # A Parquet file has its index last, but nobody counts it among the columns.
            return wanted if wanted >= 0 else (wanted - len(self.sheet.index)) % len(names)
        name = wanted.strip()
        found = [k for k, other in enumerate(names) if other == name]
        found = found or [k for k, other in enumerate(names) if other.casefold() == name.casefold()]
        if found[1:]:
            raise ValueError(
                f"the columns {found[0]} and {found[1]} are both {wanted!r}. Give a position"
            )
        if not found:
            nearest = difflib.get_close_matches(wanted, names, n=1, cutoff=0)[0]
            listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
            raise ValueError(
                f"there is no column {wanted!r}. The nearest is {nearest!r}. "
                f"Its header has: {listed}"
            )
        return found[0]


def input_matrix(parts: list[Encoded]) -> tuple[NDArray[np.float32], NDArray[np.bool_], Units]:
    """All the inputs as `[row, input]`, which of them are numbers, and their units."""
    rows, width = len(parts[0].values), sum(len(part.names) for part in parts)
    if rows * width > MOST_NUMBERS:
        raise ValueError(f"rows × inputs is {rows * width:,}, and the limit is {MOST_NUMBERS:,}")
    x = np.zeros((rows, width), np.float32)
    scaled, units = np.zeros(width, bool), Units.plain(width)
    at = 0
    for values, names, offset, unit in parts:
        if values.dtype == np.float32:
            x[:, at], scaled[at], units.offset[at], units.unit[at] = values, True, offset, unit
        else:
            row, place = np.nonzero(values >= 0)
            x[row, at + place * (len(names) // values.shape[1]) + values[row, place]] = 1
        at += len(names)
    return x, scaled, units
