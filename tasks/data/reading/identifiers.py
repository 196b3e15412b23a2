"""Detects identifier columns, such as row numbers and patient ids.

A file is often sorted by its target, so a net could read the answer from such a column.
"""

import math
import re
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotlab.tasks.data.reading.columns import FEW_VALUES, SAMPLE, as_text
from slotlab.tasks.data.reading.numerals import matches

# These match a whole name, once it is in lower case with one space between its words.
PERSON = "patient|pat|subject|subj|participant|respondent"
ITEM = (
    f"{PERSON}|row|line|record|entry|case|obs|observation|sample|specimen|serial|person|user|"
    "customer|client|student|employee|passenger|animal|instance|example"
)
NUMBER = "no|nr|num|number|#"
NO_NAME = r"|unnamed \d+( \d+)?|index level \d+|level \d+"
FORM = "invoice|order|account|ticket|transaction|chart|phone|registration|admission|study"
ID = "id|uid|uuid|guid|identifier"
NAMES_AN_ID = (
    rf"(({ITEM}) ?)?({ID})|({ITEM}|{FORM}) ?(code )?({NUMBER})|({ITEM}) ?(idx|index|code|key)"
)
MAY_REPEAT = rf"(.* )?({ID})( ({NUMBER}))?|id .*|pid|mrn|idx|index"
IF_UNIQUE = rf"(.* )?(no|nr|#|key)|{NUMBER}|s ?n|s[lr]? ?no|row ?names?"
TIME_OR_DOSE = (
    "time|timestamp|date|year|month|week|day|hour|minute|second|age|dose|dosage|concentration|"
    "trial|step|epoch|period|generation"
)
MEASURE = "distance|depth|size|length|height|width|weight|temperature|temp|frequency|income|score"
VARIABLE = r"[a-hj-mo-z]( \d+)?"  # as in a formula. The letters i and n usually count rows
NEARLY_ALL, FEWEST_ROWS = 0.95, 10


def words_of(name: str) -> str:
    """`PatientID` and `patient_id` both give "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.lower()))


def names_a_time_or_dose(name: str) -> bool:
    return bool(re.fullmatch(rf"({TIME_OR_DOSE})s?( \w+)?", words_of(name)))


def names_a_variable(name: str) -> bool:
    return bool(re.fullmatch(VARIABLE, words_of(name)))


def names_a_quantity(name: str) -> bool:
    is_measure = re.fullmatch(rf"({MEASURE})s?( \w+)?", words_of(name))
    return bool(is_measure) or names_a_time_or_dose(name) or names_a_variable(name)


def is_identifier(name: str, position: int, column: Any) -> bool:
    """Whether the column's name suggests an identifier, and its cells agree."""
    words = words_of(name)
    is_from_r = position == 0 and name in ("X", "...1", "V1")  # what R calls an unnamed column
    patterns = NO_NAME, NAMES_AN_ID, ITEM, MAY_REPEAT, IF_UNIQUE
    if not (is_from_r or any(re.fullmatch(pattern, words) for pattern in patterns)):
        return False
    if position == 0 and re.fullmatch(NO_NAME, words):
        return True
    cells = pc.unique(as_text(column)).drop_null()
    rows = len(column) - column.null_count
    if is_from_r:
        row_numbers = list(map(str, range(1, rows + 1)))
        return is_nearly_unique(len(cells), rows) and cells.to_pylist() == row_numbers
    if matches(cells[:SAMPLE], r"^-?\d*[.,]\d*[1-9]0*$").any():  # a measurement
        return False
    has_digits = matches(cells[:SAMPLE], r"\d").mean() > 0.5 if len(cells) else False
    if re.fullmatch(NAMES_AN_ID, words) or (has_digits and re.fullmatch(PERSON, words)):
        return len(cells) > 2
    if is_nearly_unique(len(cells), rows):
        return True
    may_repeat = f"{NO_NAME}|{MAY_REPEAT}" + (f"|{ITEM}" if has_digits else "")
    return len(cells) > FEW_VALUES and bool(re.fullmatch(may_repeat, words))


def is_nearly_unique(different: int, rows: int) -> bool:
    return rows >= FEWEST_ROWS and different >= NEARLY_ALL * rows


def is_sorted_row_number(
    values: NDArray[np.float64], is_first: bool, target: NDArray[np.float64], classes: int
) -> bool:
    """Whether a column looks like a row number in a file that is sorted by the target.

    Such a column could also be a true predictor, so only the user can decide.
    """
    rows, sample = len(values), values[:SAMPLE]
    if rows < 2 * FEWEST_ROWS or (sample % 1).any() or len(np.unique(sample)) < len(sample):
        return False
    order = np.argsort(values)
    if not (np.diff(values[order]) > 0).all():
        return False
    is_dense, steps = np.ptp(values) <= 4 * rows, np.diff(target[order])
    if classes:
        changes = np.count_nonzero(steps)
        by_chance = rows * (1 - np.square(np.bincount(target.astype(int)) / rows).sum())
        in_order = bool((np.diff(values) > 0).all())
        if (is_dense or in_order or is_first) and changes < classes and by_chance >= FEWEST_ROWS:
            return True
    else:
        changes, by_chance = np.square(steps).sum(), 2 * rows * target.var()
    # Under a random order the ratio is near 1, with a standard error of about 1 / sqrt(rows).
    bound = min(0.5, 1 - 4 / math.sqrt(by_chance if classes else rows)) if by_chance else 0
    return bool(is_dense and (is_first or values.min() in (0, 1)) and changes < bound * by_chance)
