import resource
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

import slotlab
from slotlab import FolderError
from slotlab.reports import page, sections
from slotlab.reports.figures import drawing
from slotlab.reports.figures.figure import Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.section import Section
from slotlab.reports.sections.learning import LEARNING
from slotlab.reports.sections.learning.survival import survival
from slotlab.reports.sections.outcomes import solving


def labelled(name):
    chart = canvas().mark_point().encode(y={"field": "name", "type": "nominal"})
    return Figure("labelled", "Labelled", "", pd.DataFrame({"name": [name]}), chart)


@pytest.mark.parametrize(
    "part", ["🚀", "a🚀", "ab\U0001d400", "👩\u200d🔬", "日本語", "مرحبا ", "\ue000🚀"]
)
def test_a_long_label_in_any_script_is_shortened_between_characters(part):
    svg = labelled(part * 200).svg
    label = next(text for text in ElementTree.fromstring(svg).itertext() if "…" in text)
    assert (part * 200).startswith(label.removesuffix("…"))
    assert len(label) > 20
    assert drawing.to_pdf(svg).startswith(b"%PDF")


def test_a_character_that_svg_cannot_hold_is_replaced():
    assert "a\N{REPLACEMENT CHARACTER}b" in labelled("a\x01b").svg


def test_drawing_goes_on_after_the_converter_has_crashed():
    unsafe = labelled("a\x01b").specification  # vl-convert aborts on this character
    with pytest.raises(drawing.DrawingError, match="vl-convert"):
        drawing._convert("vegalite_to_svg", unsafe)
    assert "plain" in labelled("plain").svg


def test_a_figure_that_fails_is_named_and_costs_nothing_else(
    small_run, tmp_path, monkeypatch, caplog
):
    def roles(findings):
        raise KeyError("role")

    def invalid(findings):
        chart = canvas().mark_point().transform_filter("datum.(")
        return [Figure("stale", "Not valid", "", pd.DataFrame({"x": [1]}), chart)]

    failing = Section(LEARNING, figures=[roles, invalid, survival])
    monkeypatch.setattr(sections, "SECTIONS", [solving.SECTION, failing])
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/stale.svg").write_text("from an earlier report")
    text = page.write_report(Findings([small_run]), tmp_path).read_text("utf-8")
    for problem in ("Could not draw “Roles”: KeyError", "Could not draw “Not valid”: Vega-Lite"):
        assert problem in text
        assert problem in caplog.text
    assert {path.name for path in tmp_path.glob("figures/*")} == {"survival.svg", "survival.pdf"}
    assert {"conditions.csv", "stale.csv"} < {path.name for path in tmp_path.glob("tables/*")}
    caplog.clear()


def test_a_report_is_written_under_a_limit_on_address_space(small_run, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "slotlab", "report", small_run.path, "--out", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)),
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "Restricted mean to solve" in text
    if not (tmp_path / "figures/survival.svg").exists():  # some versions of vl-convert need less
        assert "“Time to learn”" in text
        assert "ulimit -v allows 8 GB" in text
        assert "ulimit -v allows 8 GB" in done.stderr


def test_an_emptied_table_is_refused_by_name(small_run, tmp_path):
    folder = shutil.copytree(small_run.path, tmp_path / "run")
    small_run.curves[:0].to_parquet(folder / "curves.parquet")
    with pytest.raises(FolderError, match=r"curves\.parquet"):
        page.write_report(Findings([slotlab.load(folder)]), folder)
