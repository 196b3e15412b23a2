"""The scores of a report's conditions on their test suites."""

from functools import cached_property
from typing import Any

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.findings import Findings, once
from slotlab.reports.generalisation import suite_scores
from slotlab.reports.statistics import SHARE, spread


class SuiteFindings:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.declared: dict[str, dict[str, Any]] = {}  # by the first condition that has each
        for settings in findings.settings.values():
            for key, suite in settings.items():
                if key.startswith("suites."):
                    self.declared.setdefault(key.removeprefix("suites."), suite)

    def rows(self, suite: str) -> pd.DataFrame:
        return self._rows[self._rows["suite"] == suite]

    def scores(self, suite: str) -> dict[tuple[str, str], pd.DataFrame]:
        """By condition and moment, a row for each learner that got there."""
        parts: Any = self.rows(suite).groupby(["condition", "moment"], sort=False)
        return {key: suite_scores(rows, self._settings(suite, key[0])) for key, rows in parts}

    def trials(self, suite: str) -> "pd.Series[float]":
        """By condition, the mean number of withheld steps that count."""
        rows = self.rows(suite).query("part == 'withheld'")
        return rows.groupby("condition")["trials"].mean()

    def reference_rows(self, suite: str, condition: str) -> dict[str, pd.DataFrame]:
        if (table := self._references).empty:
            return {}
        table = table[(table["suite"] == suite) & (table["condition"] == condition)]
        return {str(name): rows for name, rows in table.groupby("reference", sort=False)}

    def references(self, suite: str, condition: str) -> dict[str, pd.DataFrame]:
        """By reference learner, a row for each stream that it was tested on."""
        settings, rows = self._settings(suite, condition), self.reference_rows(suite, condition)
        return {name: suite_scores(marks, settings) for name, marks in rows.items()}

    def split(self, condition: str) -> str:
        """What a condition withholds from training, in words."""
        settings = self.findings.settings[condition]
        if strings := settings.get("withhold.strings"):
            return f"all but {strings:,} strings"
        return ", ".join(settings.get("withhold.patterns", []))

    def _settings(self, suite: str, condition: str) -> Any:
        return self.findings.settings[condition][f"suites.{suite}"]

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return self.findings.table("suites")

    @cached_property
    def _references(self) -> pd.DataFrame:
        return self.findings.table("references")


@once
def suites_of(findings: Findings) -> SuiteFindings:
    return SuiteFindings(findings)


def suite_summary(findings: Findings, suite: str) -> pd.DataFrame:
    """A row for each condition and moment."""
    found = []
    for (condition, moment), scores in suites_of(findings).scores(suite).items():
        row: dict[str, Any] = {"condition": condition, "moment": moment, "learners": len(scores)}
        means = {
            key: scores[key].dropna().to_numpy() for key in ("accuracy", "seen") if key in scores
        }
        row |= spread(**{key: statistics.mean(values, SHARE) for key, values in means.items()})
        if "horizon" in scores:
            row |= spread(horizon=statistics.median(scores["horizon"].to_numpy(), float("inf")))
        if "memorised" in scores:
            flags = scores["memorised"].dropna().to_numpy()
            row |= {"matched": len(flags), "memorised_count": int(flags.sum())}
            row |= spread(memorised=statistics.proportion(int(flags.sum()), len(flags)))
        found.append(row)
    return pd.DataFrame(found)
