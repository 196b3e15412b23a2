"""Which conditions are compared, and what comes of each comparison."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.measures import MEASURES, leading
from slotlab.reports.statistics import spread

if TYPE_CHECKING:
    from slotlab.reports.findings import Findings

USUAL_SEEDS = (20, 100)
FEWEST_PAIRED = 16  # seeds in each arm, when they share only some


def contrasts_of(findings: "Findings") -> pd.DataFrame:
    wanted = findings.declared or _usual(findings)
    table = pd.DataFrame([contrast(findings, **own) for own in wanted])
    if wanted:
        table["p_holm"] = statistics.holm(table["p"])
        excludes_none = (table["difference_low"] > 0) | (table["difference_high"] < 0)
        excludes_one = (table["ratio_low"] > 1) | (table["ratio_high"] < 1)
        excludes = excludes_one | (table["ratio_high"].isna() & excludes_none)
        table["clear"] = excludes & (table["p_holm"] < statistics.ALPHA)
    return table


def _usual(findings: "Findings") -> list[dict[str, Any]]:
    """Each condition against its namesake in the earliest run, or else against the first of all."""
    earliest = {name: line[0] for line in findings.namesakes for name in line}
    firsts: dict[str, str] = {}
    measures, found = {}, []
    for name, own in findings.by_condition.items():
        measure = leading(own).replace("_", "-") if name in findings.untimed else "solved"
        measures[name] = measure = "final-accuracy" if findings.sequential else measure
        first = firsts.setdefault(measure, name)
        other = earliest.get(name, first)
        if other != name and measures[other] == measure:
            found.append({"condition": name, "against": other, "measure": measure})
    return [
        own
        for own in found
        if all(len(findings.values(own[key], own["measure"])) for key in ("condition", "against"))
    ]


def contrast(
    findings: "Findings",
    condition: str,
    against: str,
    relative_to: Sequence[str] = (),
    measure: str = "solved",
    name: str = "",
) -> dict[str, Any]:
    values = [findings.values(each, measure) for each in (condition, against, *relative_to)]
    paired, cap = all(own.index.equals(values[0].index) for own in values), findings.cap
    a, b, *rest = samples = [own.to_numpy() for own in values]
    sizes, other = list(map(len, samples)), relative_to or ("", "")
    shared = len(a) * paired
    if rest:
        difference, ratio = statistics.interaction(samples, cap, paired)
        (z, p), chance = statistics.ratio_test(ratio), np.nan
    else:
        both = pd.concat(values, axis=1).to_numpy(float, na_value=np.nan).T
        if not paired and min(sizes) >= FEWEST_PAIRED and len(both[0]) <= statistics.MOST_RESAMPLED:
            shared = sum(sizes) - len(both[0])
        sides = both if shared else samples
        difference, ratio = statistics.effect(sides[0], sides[1], cap, bool(shared))
        (z, p), chance = statistics.log_rank(a, b, cap), statistics.chance_sooner(a, b, cap)
    if not MEASURES[measure].is_time:
        (z, p), ratio = statistics.mean_test(samples, paired), statistics.UNKNOWN
    return {
        "name": name,
        "condition": condition,
        "against": against,
        "relative_to": other[0],
        "relative_against": other[1],
        "measure": measure,
        "paired": paired,
        "paired_seeds": shared,
        "learners": sizes[0],
        "learners_against": sizes[1],
        **spread(difference=difference, ratio=ratio),
        "chance_sooner": chance,
        **{f"power_{n}": statistics.power(z, sizes, n) for n in USUAL_SEEDS},
        "p": p,
    }
