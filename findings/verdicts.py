"""What would bear a claim out, and the verdict that follows."""

import math
from typing import Literal, NamedTuple

from estimates import Estimator, Result

MARGIN = 0.1  # of a published figure


class Test(NamedTuple):
    side: Literal["below", "above", "not below", "about"]
    low: float
    high: float | None = None  # of a published range

    def passes(self, result: Result) -> bool:
        """Whether the result bears the claim out. With no interval, its value decides."""
        found = result.estimate
        if self.side == "about":
            return self.low * (1 - MARGIN) <= found.value <= (self.high or self.low) * (1 + MARGIN)
        low, high = (found.value,) * 2 if math.isnan(found.low) else found[1:]
        if self.side == "above":
            return low > self.low
        return high < self.low if self.side == "below" else high >= self.low


Cases = dict[str, tuple[Estimator, Test | None]]


class Finding(NamedTuple):
    """A published claim, or an open question, which has no source and no tests."""

    text: str
    source: str
    runs: str  # with spaces between them
    quantity: str
    cases: Cases
    varying: str = ""  # what the cases differ in
    regime: str = ""  # what is known of how the result depends on the settings


def verdict(finding: Finding, results: dict[str, Result]) -> str:
    if any(math.isnan(result.estimate.value) for result in results.values()):
        return "**No estimate**"
    held = [name for name, (_, test) in finding.cases.items() if test.passes(results[name])]
    if len(held) in (0, len(results)):
        return "**Holds**" if held else "**Not reproduced under these settings**"
    return f"**Depends on {finding.varying}**: it holds for {'; '.join(held)}"
