"""The test suites of a report's conditions."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from slotlab.reports.generalisation import suite_scores

if TYPE_CHECKING:
    from slotlab.reports.findings import Findings


class SuiteFindings:
    def __init__(self, findings: "Findings") -> None:
        self.findings = findings
        self.declared: dict[str, dict[str, Any]] = {}  # by the first condition that has each
        for settings in findings.settings.values():
            for key, own in settings.items():
                if key.startswith("suites."):
                    self.declared.setdefault(key.removeprefix("suites."), own)

    def rows(self, suite: str) -> pd.DataFrame:
        return self._rows[self._rows["suite"] == suite]

    def scores(self, suite: str) -> dict[tuple[str, str], pd.DataFrame]:
        """By condition and moment, a row for each learner that got there."""
        parts: Any = self.rows(suite).groupby(["condition", "moment"], sort=False)
        return {key: suite_scores(own, self._settings(suite, key[0])) for key, own in parts}

    def trials(self, suite: str) -> "pd.Series[float]":
        """By condition, the mean number of withheld steps that count."""
        rows = self.rows(suite).query("part == 'withheld'")
        return rows.groupby("condition")["trials"].mean()

    def reference_rows(self, suite: str, condition: str) -> dict[str, pd.DataFrame]:
        table = self._references
        table = table[(table["suite"] == suite) & (table["condition"] == condition)]
        return {str(name): own for name, own in table.groupby("reference", sort=False)}

    def references(self, suite: str, condition: str) -> dict[str, pd.DataFrame]:
        """By reference learner, a row for each stream that it was tested on."""
        settings, rows = self._settings(suite, condition), self.reference_rows(suite, condition)
        return {name: suite_scores(own, settings) for name, own in rows.items()}

    def split(self, condition: str) -> str:
        """What it withholds."""
        own = self.findings.settings[condition]
        if strings := own.get("withhold.strings"):
            return f"all but {strings:,} strings"
        return ", ".join(own.get("withhold.patterns", []))

    def _settings(self, suite: str, condition: str) -> Any:
        return self.findings.settings[condition][f"suites.{suite}"]

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return self.findings.table("suites")

    @cached_property
    def _references(self) -> pd.DataFrame:
        table = self.findings.table("references")
        return table if len(table) else table.assign(suite="", reference="")
