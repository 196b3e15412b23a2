import importlib
from pathlib import Path

import pytest

from slotlab.reports.contrasts import contrasts_of
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import Estimate


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "findings")
    return importlib.import_module


def test_a_verdict_needs_the_whole_interval_or_a_close_figure(script):
    rules, result = script("verdicts"), script("estimates").Result

    def verdict(test, **estimates):
        finding = rules.Finding("", "", "", "", dict.fromkeys(estimates, (None, test)), "size")
        results = {key: result(Estimate(*ends), 1, str) for key, ends in estimates.items()}
        return rules.verdict(finding, results)

    below, clear, unclear = rules.Test("below", 1), (0.8, 0.7, 0.9), (0.9, 0.7, 1.1)
    assert verdict(below, a=clear) == "**Holds**"
    assert verdict(below, a=unclear) == "**Not reproduced under these settings**"
    assert verdict(below, a=unclear, b=clear) == "**Depends on size**: it holds for b"
    assert verdict(rules.Test("above", 0.75), a=clear).startswith("**Not reproduced")
    assert verdict(rules.Test("about", 0.95), a=unclear, b=clear).endswith("holds for a")


def test_estimates_are_those_of_the_report(script, small_run):
    estimates, findings = script("estimates"), Findings([small_run])
    row, summary = (
        contrasts_of(findings).iloc[1],
        findings.summary.set_index("condition").loc["gru"],
    )
    ratio = estimates.versus(row["condition"], row["against"])(findings)
    assert (ratio.estimate.high, ratio.seeds) == (row["ratio_high"], 24)
    assert estimates.mean("gru", "solved")(findings).estimate.low == summary["share_solved_low"]


def test_every_finding_names_a_run(script):
    make = script("make")
    findings = [finding for topic in (make.CLAIMS | make.QUESTIONS).values() for finding in topic]
    named = {run for finding in findings for run in finding.runs.split()}
    assert named ^ set(make.RUNS) == {"remedies-tuning"}
