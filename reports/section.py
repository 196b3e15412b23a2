"""What a topic of the report provides. `sections/` has a module for each topic."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from markupsafe import Markup

from slotlab.reports.figures.figure import Figure
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Table


class Role(Enum):
    """Where a sentence stands in the answer at the top of the page. See `wording.answer`."""

    HEADLINE = auto()  # opens the answer
    RESULT = auto()  # follows the headlines
    TEST = auto()  # of a test that the study asked for; it opens the answer in place of a time
    REFERENCE = auto()  # a published figure
    DETAIL = auto()
    FILLER = auto()  # a detail that is given only if there is no test and no reference
    CAVEAT = auto()  # these share the last paragraph


class Sentence(NamedTuple):
    """One or more sentences that make a paragraph. One with no text is dropped."""

    role: Role
    text: str
    brief: str = ""  # what is left of a headline that a test displaces


class Heading(NamedTuple):
    """Sections that share a heading show all their tables, and then all their figures."""

    anchor: str
    title: str
    stream_rank: float = math.inf  # if tasks come in turn, low ranks move to the top of the page
    retitle: Callable[[Findings], str] = lambda findings: ""  # another title for some studies


class Notes(NamedTuple):
    """Text for the page alone. Plain strings are escaped, and `Markup` is not."""

    before: str = ""  # the section's tables
    after: str = ""  # its figures
    under_answer: str = ""


@dataclass(frozen=True)
class Section:
    """One topic. Its other functions are called only with findings to which it `applies`.

    `sentences` is given all the conditions. `timed_sentences` is given only those whose task can
    be solved, so that it can speak of times.

    >>> SECTION = Section(Heading("probes", "Probes"), tables=[probe_counts])
    """

    heading: Heading
    applies: Callable[[Findings], object] = lambda findings: True
    tables: Sequence[Callable[[Findings], list[Table]]] = ()
    figures: Sequence[Callable[[Findings], list[Figure]]] = ()
    sentences: Callable[[Findings], Iterable[Sentence]] = lambda findings: ()
    timed_sentences: Callable[[Findings], Iterable[Sentence]] = lambda findings: ()
    notes: Callable[[Findings], Notes] = lambda findings: Notes()


def says(role: Role, *texts: Callable[[Findings], str]) -> Callable[[Findings], list[Sentence]]:
    """A section's sentences, from functions that each write one paragraph."""
    return lambda findings: [Sentence(role, text(findings)) for text in texts]


def small_print(text: str) -> Markup:
    return Markup('<p class="note">{}</p>').format(text) if text else Markup()
