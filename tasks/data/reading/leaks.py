"""Keeps identifiers and copies of a target out of a table's inputs.

An identifier is left out, and the run says so. A copy cannot be told from a perfect predictor, so
it is refused until the study says which it is.
"""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.data.dataset import Head
from slotlab.tasks.data.reading import identifiers
from slotlab.tasks.data.reading.columns import Categories, Numbers
from slotlab.tasks.data.reading.copies import as_copy
from slotlab.tasks.data.reading.dates import DATES, TIMES
from slotlab.tasks.data.reading.sheets import Sheet

Target = tuple[Head, NDArray[np.float64]]
FEWEST_ALIKE = 30  # rows in which an input equals the target, for that to be no accident


class Screen:
    """Checks each candidate input column for identifiers and for target leakage."""

    def __init__(
        self,
        sheet: Sheet,
        targets: Mapping[int, Target],
        named: Collection[int],
        typed: Collection[int],
    ) -> None:
        """`named` are the columns in task.inputs, and `typed` those with a declared kind."""
        self.sheet, self.targets, self.named = sheet, list(targets.values()), named
        self.wanted = {*named, *typed}
        self.left_out: dict[str, list[int]] = {}  # by the reason
        self._suspects: dict[int, str] = {}
        self._dummies: dict[Head, dict[int, int]] = {}  # the class that each such column marks
        self._equal: set[int] = set()

    def leaves_out(self, k: int) -> bool:
        """Whether column `k` is empty or an identifier. This is asked before it is parsed."""
        column = self.sheet.columns[k]
        if k in self.wanted:
            return False
        if column.null_count == len(column):
            return self._leave_out(k, "empty")
        if k in self.sheet.index or identifiers.is_identifier(self.sheet.names[k], k, column):
            repeats = self.sheet.names[k] and len(column.unique()) < len(column) - column.null_count
            advice = " that repeats, which task.group would keep on one side of the split"
            return self._leave_out(k, "an index or identifier" + (advice if repeats else ""))
        return False

    def leaves_out_text(self, k: int, text: Categories) -> bool:
        if k not in self.wanted and identifiers.is_nearly_unique(len(text.names), len(text.codes)):
            return self._leave_out(k, "text that differs in nearly every row")
        return False

    def compare(self, k: int, column: Numbers | Categories) -> None:
        """Record whether column `k` leaks a target."""
        name = self.sheet.names[k]
        for number, (head, target) in enumerate(self.targets):
            classes = len(head.classes)
            if isinstance(column, Numbers):
                if len(target) >= FEWEST_ALIKE and np.array_equal(column.values, target):
                    self._equal.add(k)
                elif not classes and _is_a_regressor(name, column, head, target):
                    continue
            if copy := as_copy(column, target, classes, len(self.sheet.names)):
                if copy.of_class is None:
                    fault = f"is a copy of the target {head.name!r}, or a recoding of it"
                    self._suspects[k] = fault
                    return
                self._dummies.setdefault(head, {})[k] = copy.of_class
            elif not number and isinstance(column, Numbers) and _may_count_rows(name, column):
                known = ~np.isnan(target)
                values = column.values[known]
                if identifiers.is_sorted_row_number(values, k == 0, target[known], classes):
                    self._suspects[k] = (
                        f"looks like a row number or an id, and gives away the target {head.name!r}"
                    )

    def problems(self, inputs: int) -> list[str]:
        """The leaks, after every `compare`. A table's only input is always accepted."""
        if inputs < 2:
            return []
        problems = []
        for k, fault in sorted(self._faults().items()):
            lead = f"the column {self.sheet.names[k] or k!r} {fault}"
            if k not in self.named:
                problems.append(
                    f"{lead}. List it in task.exclude or, if it is a true predictor, in task.inputs"
                )
            elif k in self._equal:
                problems.append(f"{lead}. It is equal in every row, so take it out of task.inputs")
        return problems

    def notes(self) -> list[str]:
        """What was left out, and what was kept in spite of a doubt."""
        notes = [
            f"left out as {reason} (task.inputs can name it): "
            + ", ".join(map(self.sheet.label, positions))
            for reason, positions in self.left_out.items()
        ]
        kept = self._faults().items()
        return notes + [f"an input, though it {fault}: {self.sheet.label(k)}" for k, fault in kept]

    def copies_of_the_main_target(self) -> tuple[str, ...]:
        """The extra targets that would leak the main target if they were inputs."""
        (main, target), copies = self.targets[0], []
        for head, values in self.targets[1:]:
            codes = np.nan_to_num(values, nan=-1).astype(np.int32) if head.classes else None
            column = Numbers(values) if codes is None else Categories(codes, head.classes)
            copy = as_copy(column, target, len(main.classes), len(self.targets))
            if copy and copy.of_class is None:
                copies.append(head.name)
        return tuple(copies)

    def _faults(self) -> dict[int, str]:
        """What is wrong with each suspect column.

        One class may have a trait of its own, as birds have feathers. Such a column is a dummy
        variable only if its name says so, or if the other classes have such columns too.
        """
        faults = dict(self._suspects)
        for head, dummies in self._dummies.items():
            is_a_set = len(set(dummies.values())) >= len(head.classes) - 1
            for k, marked in dummies.items():
                names = head.name, head.classes[marked]
                if is_a_set or any(_mentions(self.sheet.names[k], name) for name in names):
                    faults[k] = f"marks the class {names[1]!r} of the target {head.name!r}"
        return faults

    def _leave_out(self, k: int, reason: str) -> bool:
        self.left_out.setdefault(reason, []).append(k)
        return True


def _mentions(name: str, other: str) -> bool:
    return f" {identifiers.words_of(other)} " in f" {identifiers.words_of(name)} "


def _may_count_rows(name: str, column: Numbers) -> bool:
    return column.kind == "numbers" and not identifiers.names_a_quantity(name)


def _is_a_regressor(name: str, column: Numbers, head: Head, target: NDArray[np.float64]) -> bool:
    """Whether a column is a time, a dose or a grid of x, with which a target may rise steadily."""
    if _mentions(name, head.name) or _mentions(head.name, name):
        return False
    if column.kind in (DATES, TIMES):  # a target that is a date, too, may be a fixed time from it
        return len(np.unique((column.values - target)[~np.isnan(column.values - target)])) > 1
    if identifiers.names_a_time_or_dose(name):
        return not identifiers.names_a_time_or_dose(head.name)
    is_unnamed_grid = name.isdigit() and (column.values % 1).any()  # whole numbers could be ids
    if not (identifiers.names_a_variable(name) or is_unnamed_grid):
        return False
    steps = np.diff(column.values)
    return bool(np.allclose(steps, steps[0], rtol=1e-2, atol=0))
