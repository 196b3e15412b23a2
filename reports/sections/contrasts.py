"""The contrasts: their table, their forest plot, and each one in plain words."""

import math

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.caveats import quoted
from slotlab.reports.contrasts import USUAL_SEEDS, contrasts_of, declared_contrasts
from slotlab.reports.figures.figure import COLOURS, Figure, canvas
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import ALPHA
from slotlab.reports.section import Heading, Role, Section, Sentence
from slotlab.reports.tables.table import (
    Cell,
    Row,
    Table,
    decimal,
    estimate,
    percent,
    points,
    records,
    signed,
    small,
)
from slotlab.training.tables.measures import measure_named

CONTRASTS = Heading("contrasts", "Contrasts", stream_rank=3)
NARROW_TICKS = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2)
WIDE_TICKS = (0.01, 0.05, 0.2, 0.5, 1, 2, 5, 20, 100)
FARTHEST = 200  # an interval may reach 0 or infinity
MOST_SPOKEN = 6  # contrasts with no name; the rest are left to the table
MOST_NAMED = 16


def contrasts(findings: Findings) -> list[Table]:
    found = records(contrasts_of(findings))
    are_times = [measure_named(row["measure"]).is_time for row in found]
    heading, names = labels(found)
    rows = [
        {heading: Cell(name, _who_counts(row, findings))}
        | {f"Difference in {findings.unit}" if all(are_times) else "Difference": _difference(row)}
        | ({"Ratio": estimate(row, "ratio", decimal)} if any(are_times) else {})
        | {
            f"Chance of being {'sooner' if all(are_times) else 'lower'}": estimate(
                row, "chance_sooner", decimal
            ),
            "p (Holm)": estimate(row, "p_holm", _p_value),
        }
        | {f"Power at {n} seeds": estimate(row, f"power_{n}", decimal) for n in USUAL_SEEDS}
        for row, name in zip(found, names, strict=True)
    ]
    return [Table("contrasts", "", _note(findings, found, are_times), contrasts_of(findings), rows)]


def _note(findings: Findings, found: list[Row], are_times: list[bool]) -> str:
    if declared_contrasts(findings):
        note = "These contrasts were declared in the study."
    elif findings.namesakes:
        note = (
            "Each condition is compared with its match in the earliest run, or else with the "
            "first condition; treat these as exploratory."
        )
    else:
        note = (
            "No contrasts were declared, so each condition is compared with the first; "
            "treat them as exploratory."
        )
    if any(are_times):
        note += " Times are compared as restricted means, and a diverged learner counts as the cap."
    if not all(are_times):
        note += " Scores and errors are compared as plain means."
    note += (
        " Seeds that the conditions share are paired. A 95% interval and its p value come from "
        "one t test, which allows for skewness. The p values then have Holm's correction, and a "
        "difference is called clear if that is below 0.05. Power is that of one uncorrected test, "
        "if the effect is the one seen here."
    )
    if any(row["relative_to"] for row in found):
        note += (
            " An interaction is a difference of two differences. For times it is also a ratio of "
            "two ratios, and is tested on the logarithm of that ratio."
        )
    if any(row["by_ranks"] for row in found):
        note += (
            " Where a diverged learner has no value, there is no difference of means. The chance "
            "and the test then rank it as the worst."
        )
    return note


def _difference(row: Row) -> Cell:
    measure = measure_named(row["measure"])
    show = signed if measure.is_time else points if measure.is_percentage else small
    if row["by_ranks"] and np.isfinite(rest := row["difference_of_the_rest"]):
        return Cell("–", f"{show(rest)} without the diverged")
    return estimate(row, "difference", show)


def _p_value(p: float) -> str:
    return "<\xa00.001" if p < 0.001 else f"{p:.3f}"


def _who_counts(row: Row, findings: Findings) -> str:
    """Remarks on a contrast that is unpaired, leaves learners out or has diverged ones."""
    remarks = []
    if len(findings.runs) > 1:
        paired = row["paired_seeds"]
        remarks.append(f"{paired:,} seeds paired" if paired else "unpaired")
    counted = row["learners"], row["learners_against"]
    if counted != tuple(len(findings.by_condition[row[k]]) for k in ("condition", "against")):
        remarks.append(f"of {counted[0]:,} and {counted[1]:,} learners")
    if any(diverged := [findings.diverged[name] for name in compared(row)]):
        remarks.append("diverged: " + " and ".join(f"{count:,}" for count in diverged))
    return "; ".join(remarks)


def compared(row: Row) -> list[str]:
    """A contrast's two or four conditions."""
    keys = "condition", "against", "relative_to", "relative_against"
    return [row[key] for key in keys if row[key]]


def sides(row: Row) -> tuple[list[str], str]:
    """A contrast's two or four conditions, and the point of the grid that they share."""
    names = [name.split(", ") for name in compared(row)]
    shared: list[str] = []
    while all(parts[1:] and "=" in parts[-1] and parts[-1] == names[0][-1] for parts in names):
        shared.insert(0, names[0][-1])
        names = [parts[:-1] for parts in names]
    return [", ".join(parts) for parts in names], ", ".join(shared)


def labels(found: list[Row]) -> tuple[str, list[str]]:
    """A column heading, and each contrast's name. A reference that many share is in the heading."""
    against = {(row["against"], row["measure"], row["relative_to"]) for row in found}
    if len(found) > MOST_SPOKEN and len(against) == 1 and not found[0]["relative_to"]:
        aside = measure_named(found[0]["measure"]).aside
        heading = f"Against {quoted(found[0]['against'])}" + (f" ({aside})" if aside else "")
        return heading, [row["condition"] for row in found]
    return "Contrast", list(map(label, found))


def label(row: Row) -> str:
    names, point = sides(row)
    a, b, *rest = map(quoted, names)
    if rest and row["name"]:
        return str(row["name"])
    text = f"{a} against {b}" + (f", relative to {rest[0]} against {rest[1]}" if rest else "")
    asides = ", ".join(filter(None, [measure_named(row["measure"]).aside, point]))
    return f"{text} ({asides})" if asides else text


def effects(findings: Findings) -> list[Figure]:
    found = [
        row for row in records(contrasts_of(findings)) if measure_named(row["measure"]).is_time
    ]
    if not found:
        return []
    (heading, names), columns = labels(found), ["ratio", "ratio_low", "ratio_high"]
    data = pd.DataFrame(found)[columns].assign(contrast=names)
    ends = data[columns].to_numpy()
    ends = ends[(ends > 0) & (ends < np.inf)]
    reach = min(1.08 * float(np.max([ends, 1 / ends], initial=1.1)), FARTHEST)
    drawn = data.assign(**{key: data[key].clip(1 / reach, reach) for key in columns})
    ticks = WIDE_TICKS if reach > 2.2 else NARROW_TICKS

    title = f"Ratio of restricted mean {findings.unit} (below 1 is sooner)"
    x = (
        alt.X("ratio:Q", title=title)
        .scale(type="log", domain=[1 / reach, reach], nice=False)
        .axis(values=[tick for tick in ticks if 1 / reach <= tick <= reach], format="~g")
    )
    plot = canvas(420, alt.Step(28 if len(found) < 12 else 18))
    rows = plot.encode(
        y=alt.Y("contrast:N", title=None).scale(domain=names).axis(ticks=False, domain=False)
    )
    chart = (
        plot.mark_rule(color="#777", strokeDash=[3, 3]).encode(x=alt.datum(1))
        + rows.mark_rule(color=COLOURS[0], strokeWidth=2).encode(x="ratio_low:Q", x2="ratio_high:Q")
        + rows.mark_circle(color=COLOURS[0], size=70, opacity=1).encode(
            x=x, tooltip=["contrast:N", alt.Tooltip("ratio:Q", format=".3f")]
        )
    )
    caption = (
        f"{heading}. " if heading != "Contrast" else ""
    ) + "Each ratio, with its 95% interval."
    if not drawn.equals(data):
        caption += " One that reaches the edge goes on beyond it."
    return [Figure("effect-sizes", "Effect sizes", caption, data, chart, drawn)]


def metric_sentences(findings: Findings) -> list[Sentence]:
    rows = [row for row in records(contrasts_of(findings)) if row["condition"] in findings.untimed]
    return [Sentence(Role.DETAIL, text) for text in _spoken(findings, rows)]


def timed_sentences(findings: Findings) -> list[Sentence]:
    texts = _spoken(findings, rows := _informative(findings))
    texts = texts if any(row["name"] for row in rows) else [" ".join(texts)]
    return [Sentence(Role.DETAIL, text) for text in texts]


def _informative(findings: Findings) -> list[Row]:
    """The contrasts, without those of the time to solve if no learner solved the task."""
    solved = findings.count_within_cap("solved")
    return [row for row in records(contrasts_of(findings)) if solved or row["measure"] != "solved"]


def _spoken(findings: Findings, contrasts: list[Row]) -> list[str]:
    """A sentence for each named contrast, or for each if they are few. The rest are counted."""
    named = [row for row in contrasts if row["name"]][:MOST_NAMED]
    spoken = named or (contrasts if len(contrasts) <= MOST_SPOKEN else [])
    sentences = [contrast_sentence(row, findings) for row in spoken]
    if len(spoken) < len(contrasts):
        clear = sum(row["clear"] for row in contrasts)
        sentences.append(f"{clear} of the {len(contrasts)} contrasts show a clear difference.")
    return sentences


def standing(findings: Findings) -> str:
    """A sentence that ranks the reference in time to solve, if a few contrasts all share one."""
    contrasts = _informative(findings)
    references = {(row["against"], row["measure"], row["relative_to"]) for row in contrasts}
    if len(contrasts) > MOST_SPOKEN or [each[1:] for each in references] != [("solved", "")]:
        return ""
    found: dict[str, list[str]] = {"sooner": [], "later": [], "unclear": []}
    for row in contrasts:
        side = "sooner" if row["ratio"] > 1 else "later"
        found[side if row["clear"] else "unclear"].append(quoted(row["condition"]))
    unclear = " or ".join(found.pop("unclear"))
    sides = [f"{side} than {' and '.join(names)}" for side, names in found.items() if names]
    clauses = [f"solved the task {', and '.join(sides)}"] if sides else []
    if unclear:
        when = "" if sides else " in time to solve the task"
        clauses.append(f"did not clearly differ from {unclear}{when}")
    return f"{quoted(contrasts[0]['against'])} {', but '.join(clauses)}."


def contrast_sentence(row: Row, findings: Findings) -> str:
    names = list(map(quoted, sides(row)[0] if row["name"] else compared(row)))
    if not measure_named(row["measure"]).is_time:
        text = _of_means(row, findings, names)
    elif row["relative_to"]:
        text = _interaction_of_times(row, findings, names)
    else:  # this begins with a name, whose letters must stay as they are
        text = _of_times(row, findings, *names)
        return f"{row['name']}: {text}" if row["name"] else text
    return f"{row['name']}: {text}" if row["name"] else text[0].upper() + text[1:]


def _doubt(row: Row, findings: Findings) -> str:
    """Why a contrast is not clear, if its interval does not show why."""
    if min(row["learners"], row["learners_against"]) < 2:
        return "one seed gives no interval"
    if row["p"] < ALPHA and not row["clear"]:
        return f"not clear after correcting for {len(contrasts_of(findings)):,} contrasts"
    if np.isnan(row["difference_low"]) and row["p"] < 1 and not row["by_ranks"]:
        return "every seed agrees, but they are too few"
    return ""


def _of_means(row: Row, findings: Findings, names: list[str]) -> str:
    measure = measure_named(row["measure"])
    parts = [
        _mean_in(findings, condition, name, row["measure"])
        for condition, name in zip(compared(row), names, strict=True)
    ]
    means = f"{measure.phrase} {', '.join(parts[:-1])} and {parts[-1]}"
    if row["by_ranks"]:
        return f"{means}. {_of_ranks(row, findings, names)}"
    cell = estimate(
        row, "difference", (lambda x: signed(100 * x, 1)) if measure.is_percentage else small
    )
    details = "an interaction" if row["relative_to"] else "a difference"
    details += f" of {cell.text}" + (" points" if measure.is_percentage else "")
    details += f", {cell.aside}" if cell.aside else ""
    details += "" if row["clear"] else f"; {_doubt(row, findings) or 'not clear'}"
    return f"{means} ({details})."


def _mean_in(findings: Findings, condition: str, name: str, measure: str) -> str:
    values, total = findings.times(condition, measure), len(findings.by_condition[condition])
    finite = values[np.isfinite(values)]
    diverged = max(len(values) - len(finite), findings.diverged[condition])
    if not len(finite):
        return f"undefined in {name} ({diverged:,} of its {total:,} learners diverged)"
    mean = float(finite.mean())
    text = f"{mean:z.1%}".replace("-", "−") if measure_named(measure).is_percentage else small(mean)
    if len(finite) == total:
        return f"{text} in {name}"
    lost = f"; {diverged:,} diverged" if diverged else ""
    return f"{text} in {name} ({len(finite):,} of its {total:,} learners{lost})"


def _of_ranks(row: Row, findings: Findings, names: list[str]) -> str:
    if row["relative_to"]:
        return "Without the diverged learners, an interaction would be biased, so none is given."
    lead = "With the diverged learners ranked as the worst,"
    if not row["clear"]:
        doubt = _doubt(row, findings)
        return f"{lead} neither condition is clearly better" + (f" ({doubt})." if doubt else ".")
    values = np.concatenate([findings.times(name, row["measure"]) for name in compared(row)])
    chance = row["chance_sooner"] if values.max() == math.inf else 1 - row["chance_sooner"]
    better, worse = names if chance > 0.5 else names[::-1]
    return (
        f"{lead} {better} is better: one of its learners beats one of {worse} in "
        f"{percent(max(chance, 1 - chance))} of comparisons."
    )


def _interaction_of_times(row: Row, findings: Findings, names: list[str]) -> str:
    cell = estimate(row, "ratio", decimal)
    means = [
        findings.times(name, row["measure"]).clip(max=row["cap"]).mean() for name in compared(row)
    ]
    first, second = (decimal(x / y if y else math.inf) for x, y in (means[:2], means[2:]))
    text = f"the interaction is {cell.text}"
    text += f" (95% interval {cell.aside})" if cell.aside else ""
    text += "" if row["clear"] else f", {_doubt(row, findings) or 'not clearly other than 1'}"
    a, b, c, d = names
    return (
        f"{text}. In time {measure_named(row['measure']).phrase}, {a} over {b} is {first}, "
        f"and {c} over {d} is {second}."
    )


def _of_times(row: Row, findings: Findings, a: str, b: str) -> str:
    goal, ratio, unit = measure_named(row["measure"]).phrase, row["ratio"], findings.unit
    cut_short = [findings.times(name, row["measure"]) > row["cap"] for name in compared(row)]
    if all(flags.all() for flags in cut_short):
        return f"{a} and {b} cannot be compared in time {goal}: every learner counts as the cap."
    if not row["clear"]:
        cell, doubt = estimate(row, "ratio", decimal), _doubt(row, findings)
        detail = ", ".join(filter(None, cell)) + (f"; {doubt}" if doubt else "")
        return f"{a} and {b} did not clearly differ in time {goal} (ratio {detail})."
    if ratio >= 2 or not 0 < row["ratio_low"] < row["ratio_high"] < math.inf:
        cell = estimate(row, "ratio", lambda x: f"{x:,.1f}" if 2 <= x < math.inf else decimal(x))
        bound = "at least " if [flags.any() for flags in cut_short] == [True, False] else ""
        interval = f" ({cell.aside})" if cell.aside else ""
        return f"{a} needed {bound}{cell.text} times as many {unit} as {b} {goal}{interval}."
    low, high = sorted(abs(row[end] - 1) for end in ("ratio_low", "ratio_high"))
    change = f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'fewer'} {unit}"
    return f"{a} needed {change} than {b} {goal} ({low:.0%} to {high:.0%})."


SECTION = Section(
    CONTRASTS,
    lambda findings: len(contrasts_of(findings)),
    tables=[contrasts],
    figures=[effects],
    sentences=metric_sentences,
    timed_sentences=timed_sentences,
)
