"""A search's winners, its history, and how much each setting mattered."""

from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.figure import Figure, canvas, colour, in_groups
from slotlab.reports.findings import Findings, once
from slotlab.reports.search import edge, importance, levels, score_title, searches, winning
from slotlab.reports.section import Heading, Role, Section, Sentence, says
from slotlab.reports.tables.table import (
    Cell,
    Table,
    aligned,
    condition_rows,
    decimal,
    estimate,
    large,
    records,
    row_name,
)
from slotlab.training.tables.measures import score_column

MOST_DOTS = 300  # of a condition


@once
def winners(findings: Findings) -> list[Table]:
    table, rows, data = findings.table("search", findings.conditions), [], []
    found = searches(findings)
    for name, (settings, _) in found.items():
        trials = table[table["condition"] == name]
        best, changes = winning(trials)
        last = trials.drop_duplicates("trial", keep="last")["status"].value_counts()
        ends = {
            key: edge(spec, changes[key])
            for key, spec in settings["ranges"].items()
            if key in changes
        }
        spent = {"trials": last.sum(), "steps": trials["steps"].sum()}
        data.append({**best, **spent, "on_edge": ", ".join(key for key in ends if ends[key])})
        lost = ", ".join(f"{last[key]} {key}" for key in ("stopped", "failed") if key in last)
        row = {"Condition": row_name(name), "Trials": Cell(str(spent["trials"]), lost)}
        row |= {
            "Steps": Cell(large(spent["steps"])),
            "Best score": estimate(best, "score", "{:,.4g}".format),
        }
        for key, end in ends.items():
            row[key.partition(".")[2]] = Cell(_shown(best[key]), end and f"⚑ {end} edge")
        if schedule := changes.get("training.schedule"):
            row["Then"] = Cell(f"{len(schedule)} changes", "see chosen.toml")
        rows.append(row)
    score = score_title(settings["score"]).lower()
    note = (
        f"Each condition had a budget of {settings['trials']} trials of {settings['seeds']} seeds, "
        f"from the searcher “{settings['searcher']}” under the scheduler "
        f"“{settings['scheduler']}”. The score is {score}. "
        "A best score flatters its winner, so everything else in this report "
        "is from fresh seeds. ⚑ marks a winner at the edge of its range: a wider one may do better."
    )
    if rest := [name for name in findings.conditions if name not in found]:
        note += f" Nothing was searched for: {'; '.join(rest)}."
    return [Table("search-winners", "The winners", note, pd.DataFrame(data), aligned(rows))]


def importances(findings: Findings) -> list[Table]:
    data = pd.DataFrame(
        {"condition": name} | {k: importance(trials, k) for k in settings["ranges"] if k in trials}
        for name, (settings, trials) in searches(findings).items()
    )
    rows = condition_rows(data, {key.partition(".")[2]: (key, decimal) for key in data.columns[1:]})
    note = (
        "The share of the variance in the trials' standing that a setting explains by itself, less "
        "what chance would. With few trials it is rough, and it misses interactions."
    )
    return [Table("search-importance", "Importance", note, data, rows)]


def edge_warning(findings: Findings) -> str:
    flagged = [row for table in winners(findings) for row in records(table.data) if row["on_edge"]]
    keys = ", ".join(dict.fromkeys(key for row in flagged for key in row["on_edge"].split(", ")))
    count = f"{len(flagged)} winners lie" if flagged[1:] else "One winner lies"
    return keys and f"{count} at the edge of a searched range ({keys})."


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:g}"


@in_groups
def history(findings: Findings, conditions: list[str]) -> Figure | None:
    found = {name: search for name, search in searches(findings).items() if name in conditions}
    if not found:
        return None
    settings, table = next(iter(found.values()))[0], findings.table("search", list(found))
    data = table.drop_duplicates(["condition", "trial"], keep="last")
    data = data[["condition", "trial", "status", "epochs", "score"]]
    complete = data["score"].where(data["status"] == "complete").groupby(data["condition"])
    column = score_column(settings["score"])
    best = complete.cummin() if column.better == "lower" else complete.cummax()
    data = data.assign(best=best.groupby(data["condition"]).ffill())
    x = alt.X("trial:Q", title="Trial").scale(nice=False, padding=8).axis(tickMinStep=1, grid=False)
    tint = colour(list(found), symbolOpacity=1)
    y: Any = alt.Y("score:Q", title=score_title(settings["score"]))
    kind = "log" if column.kind == "censored time" else "linear"
    y = y.scale(type=kind, nice=False, padding=10, **({} if kind == "log" else {"zero": False}))
    plot = canvas().encode(x=x, color=tint)
    scores = plot.mark_line(interpolate="step-after", strokeWidth=1.4).encode(y="best:Q")
    scores += (
        plot.transform_filter(alt.datum.status == "complete")
        .mark_circle(size=36, opacity=0.8)
        .encode(y=y, tooltip=["condition:N", "trial:Q", "score:Q"])
    )
    rungs = plot.mark_circle(size=24, opacity=0.6).encode(
        y=alt.Y("epochs:O", title="Epochs at which it was last judged", sort="descending"),
        yOffset=alt.YOffset("condition:N").scale(padding=1),
    )
    caption = "Each trial that reached the cap, with the best so far as a line."
    stopped = data["epochs"].nunique() > 1
    if stopped:
        caption += " On the right, how far every trial got."
    chart = alt.hconcat(scores, rungs) if stopped else scores
    return Figure("search-history", "The history of the search", caption, data, chart)


@in_groups
def setting_effects(findings: Findings, conditions: list[str]) -> Figure | None:
    found = {name: search for name, search in searches(findings).items() if name in conditions}
    frames, ranges = [], dict[str, Any]()
    for name, (settings, trials) in found.items():
        for key in (k for k in settings["ranges"] if k in trials and trials[k].notna().any()):
            ranges[key], tried = settings["ranges"][key], trials.dropna(subset=key)
            named = not pd.api.types.is_numeric_dtype(tried[key])
            points = pd.DataFrame({"value": tried[key], "standing": tried["standing"]})
            means = points.groupby(levels(tried[key]).to_numpy()).agg(
                {"value": "first" if named else "median", "standing": "mean"}
            )
            rows = pd.concat(
                [points.head(MOST_DOTS).assign(kind="trial"), means.assign(kind="mean")]
            )
            rows = rows.rename(columns={"value": "choice"}) if named else rows
            frames.append(rows.assign(condition=name, setting=key))
    if not frames:
        return None
    y = alt.Y("standing:Q", title="Standing").scale(domain=[0, 1]).axis(format="%", tickCount=3)
    panels = []
    for key, spec in ranges.items():
        ((kind, values),) = spec.items()
        if kind == "choice":
            x: Any = alt.X("choice:N", title=key, sort=None).axis(labelAngle=0, labelLimit=80)
        else:
            scale = {"type": "log"} if "log" in kind else {"zero": False}
            x = alt.X("value:Q", title=key).scale(domain=values, nice=False, **scale)
            x = x.axis(tickCount=3, format="~g", grid=False, labelOverlap=True)
        plot = canvas(250, 160).encode(x=x, y=y, color=colour(list(found), symbolOpacity=1))
        dots, means_of = (
            plot.transform_filter((alt.datum.setting == key) & (alt.datum.kind == kind))
            for kind in ("trial", "mean")
        )
        line = (
            means_of.mark_tick(thickness=3, orient="horizontal")
            if kind == "choice"
            else means_of.mark_line()
        )
        panels.append(dots.mark_circle(size=14, opacity=0.35) + line)
    caption = (
        "A dot is a trial, and a line joins the means. Its standing is its rank in its own "
        "condition: by how far it got, and then by its score. The best is at the top."
    )
    chart = alt.concat(*panels, columns=3)
    return Figure("search-effects", "Each setting's effect", caption, pd.concat(frames), chart)


SECTION = Section(
    Heading("search", "The search for settings"),
    searches,
    tables=[winners, importances],
    figures=[history, setting_effects],
    sentences=lambda f: [] if f.timed else [Sentence(Role.CAVEAT, edge_warning(f))],
    timed_sentences=says(Role.CAVEAT, edge_warning),
)
