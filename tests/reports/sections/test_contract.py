"""What every registered section must do."""

import json
from pathlib import Path

import pytest

import slotlab
from slotlab.reports import sections
from slotlab.reports.findings import Findings
from slotlab.reports.section import Role
from slotlab.reports.sections import MODULES, SECTIONS
from slotlab.reports.store.names import slug
from slotlab.reports.tables.latex import latex


@pytest.fixture(scope="module")
def cases(small_run):
    """One run, and a comparison with the old formats, which have stages, growth and suites."""
    old = [slotlab.load(path) for path in sorted(Path(__file__).parents[1].glob("formats/*"))]
    return [Findings([small_run], ["gru"]), Findings(old)]


@pytest.mark.parametrize("section", SECTIONS, ids=MODULES)
def test_a_section_gives_whole_tables_figures_and_sentences(section, cases):
    assert section.tables or section.figures
    for findings in filter(section.applies, cases):
        tables = [table for make in section.tables for table in make(findings)]
        figures = [figure for make in section.figures for figure in make(findings)]
        names = [each.name for each in (*tables, *figures)]
        assert names == list(dict.fromkeys(map(slug, names)))  # each names a file
        for table in (table for table in tables if table.rows):
            assert len({tuple(row) for row in table.rows}) == 1
            assert latex(table, section.heading.title)
        for figure in figures:
            assert figure.title
            assert figure.caption.endswith(".")
            json.dumps(figure.specification, allow_nan=False)
        for role, text, _ in (*section.sentences(findings), *section.timed_sentences(findings)):
            assert role in Role
            assert not text or (text == text.strip() and text.endswith("."))
        assert all(isinstance(note, str) for note in section.notes(findings))


def test_every_section_is_registered_and_an_anchor_has_one_heading():
    folder = Path(sections.__file__).parent
    files = [path for path in folder.rglob("*.py") if "\nSECTION = " in path.read_text("utf-8")]
    found = [".".join(path.relative_to(folder).with_suffix("").parts) for path in files]
    assert sorted(found) == sorted(MODULES)
    headings = {section.heading for section in SECTIONS}
    assert len({heading.anchor for heading in headings}) == len(headings)
