"""What would bear a claim out, and the verdict that follows."""

from typing import Literal, NamedTuple

from estimates import Estimator, Result

MARGIN = 0.1  # of a published figure


class Test(NamedTuple):
    side: Literal["below", "above", "not below", "about"]
    low: float
    high: float | None = None  # of a published range

    def passes(self, result: Result) -> bool:
        found = result.estimate
        if self.side == "about":
            return self.low * (1 - MARGIN) <= found.value <= (self.high or self.low) * (1 + MARGIN)
        if self.side == "above":
            return found.low > self.low
        return (found.high < self.low) == (self.side == "below")


Cases = dict[str, tuple[Estimator, Test | None]]


class Finding(NamedTuple):
    """A question of our own has no source, and its cases have no test."""

    text: str
    source: str
    runs: str  # with spaces between them
    quantity: str
    cases: Cases
    varying: str = ""  # what the cases differ in


def verdict(finding: Finding, results: dict[str, Result]) -> str:
    held = [name for name, (_, test) in finding.cases.items() if test.passes(results[name])]
    if len(held) in (0, len(results)):
        return "**Holds**" if held else "**Does not hold**"
    return f"**Depends on {finding.varying}**: it holds for {'; '.join(held)}"
