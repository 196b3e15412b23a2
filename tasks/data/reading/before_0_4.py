"""Reads a table as releases before 0.4 did, so that their saved nets get the same inputs.

Only their run folders need this. Each such file was accepted once, so nothing here checks it.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.data.reading.assembly import Roles, assemble
from slotlab.tasks.data.reading.columns import (
    FEW_VALUES,
    SAMPLE,
    Categories,
    Numbers,
    Parser,
    as_categories,
    as_floats,
    as_text,
    is_numeric,
)
from slotlab.tasks.data.reading.formats import read_sheet
from slotlab.tasks.data.reading.leaks import Screen
from slotlab.tasks.data.reading.missing import Markers
from slotlab.tasks.data.reading.reader import Reader
from slotlab.tasks.data.reading.sheets import PLAIN_NUMBER
from slotlab.tasks.data.reading.text_files import read_text

MARKERS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?"]  # only in a column of numbers
NUMBER_CELL = f"^{PLAIN_NUMBER}$"


def table_before_0_4(path: str, header: bool | None = None, **settings: Any) -> Dataset:
    roles = Roles(**{key: settings[key] for key in Roles._fields if key in settings})
    names = roles._replace(categories=(), numbers=(), symbols=()).names
    if (file := Path(path)).suffix.lower() in (".parquet", ".pq"):
        sheet = replace(read_sheet(file, None), index=frozenset())
    else:  # even if it is called .xls
        sheet = read_text(file, True if names else header, names, "utf-8")
    return assemble(_Reader(Parser(sheet, settings.get("decimal"))), roles, _NoScreen)


class _Reader(Reader):
    def values(self, k: int, is_target: bool = False) -> Numbers | Categories:
        column, declared = self.sheet.columns[k], k in self.kinds
        is_category = pa.types.is_dictionary(column.type) and not declared
        if is_category or self.kinds.get(k, "numbers") != "numbers":
            return as_categories(column)
        if is_numeric(column):
            return Numbers(as_floats(column))
        text = as_text(column)
        if self.parser.decimal != ",":
            try:
                return Numbers(as_floats(text))
            except pa.ArrowInvalid:
                pass
        text = Markers().with_nulls(text, MARKERS)
        if declared or (_share(text[:SAMPLE], r"\d") >= 0.5 and _share(text, NUMBER_CELL) == 1):
            return Numbers(as_floats(pc.replace_substring(text, ",", ".")))
        return as_categories(column)

    def are_classes(self, distinct: NDArray[np.float64], rows: int) -> bool:
        return len(distinct) <= FEW_VALUES and not (distinct % 1).any()

    def are_replicates(self, groups: NDArray[np.int32], target: NDArray[np.float32]) -> bool:
        return False

    def offset_and_unit(self, values: NDArray[np.float64], is_target: bool) -> tuple[float, float]:
        spread = np.ptp(np.nan_to_num(values, nan=values[0]))
        is_far = not is_target and np.nanmin(np.r_[np.abs(values), 1e31]) > 1e4 * spread
        return float(values[0]) if is_far else 0, 1


class _NoScreen(Screen):
    def leaves_out(self, k: int) -> bool:
        return False

    def leaves_out_text(self, k: int, text: Categories) -> bool:
        return False

    def compare(self, k: int, column: Numbers | Categories) -> None:
        pass

    def copies_of_the_main_target(self) -> tuple[str, ...]:
        return ()


def _share(text: Any, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0)
