"""The exact settings and stages, the data that was read, and what each run ran on."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
from markupsafe import Markup

from slotlab.reports.findings import Findings
from slotlab.reports.section import Heading, Notes, Section, small_print
from slotlab.reports.tables.table import Cell, Table
from slotlab.reports.templates import template


def data_read(findings: Findings) -> list[Table]:
    found = [
        {"file": name, "line": line}
        for run in findings.runs
        for name, lines in run.manifest.get("tables", {}).items()
        for line in lines
    ]
    rows = [{"File": Cell(row["file"]), "What was read": Cell(row["line"])} for row in found]
    return [Table("data-read", "The data", "", pd.DataFrame(found), rows, "text")] if found else []


def shared_settings(findings: Findings) -> dict[str, str]:
    """The settings on which all conditions agree, ignoring those that lack the whole table."""
    texts = [texts_of(flat) for flat in findings.settings.values()]
    shared = {}
    for key in dict.fromkeys(key for each in texts for key in each):
        section = key.partition(".")[0] + "."
        values = {each.get(key) for each in texts if any(k.startswith(section) for k in each)}
        named = section in ("suites.", "relearning.", "withhold.")
        leads = (named or key in ("curriculum.stages", "growth.rule", "remedy.kind")) and any(
            key not in each for each in texts
        )
        if len(values) == 1 and not leads:
            shared[key] = str(values.pop())
    return shared


def settings(findings: Findings) -> list[Table]:
    shared, rows = shared_settings(findings), []
    for name, flat in findings.settings.items():
        rest = "; ".join(
            f"{key} = {text}" for key, text in texts_of(flat).items() if key not in shared
        )
        rows.append({"Condition": Cell(name), "Own settings": Cell(rest)})
    data = pd.DataFrame.from_dict(findings.settings, orient="index", dtype=object)
    rows = rows if any(row["Own settings"].text for row in rows) else []
    return [Table("settings", "", "", data.reset_index(names="condition"), rows, "text")]


def stages(findings: Findings) -> list[Table]:
    found = [
        {"condition": name, "stage": stage["name"], "subtask": stage["subtask"]}
        | {"task": ", ".join(f"{key} = {text}" for key, text in texts_of(stage["task"]).items())}
        | {"ends": _ending(stage)}
        for name, listed in findings.stages.items()
        for stage in listed
    ]
    if not found:
        return []
    data, rows = pd.DataFrame(found), []
    for (stage, subtask, task, ends), same in data.groupby(list(data.columns[1:]), sort=False):
        rows.append(
            {"Stage": Cell(str(stage)), "Sub-task": Cell(str(subtask)), "Task": Cell(str(task))}
            | {"Ends after": Cell(str(ends)), "Conditions": Cell(f"{len(same):,}")}
        )
    note = "The file tables/stages.csv lists each condition's own."
    return [Table("stages", "Stages", note, data, rows, "text")]


def _ending(stage: Mapping[str, Any]) -> str:
    if "epochs" in stage:
        return f"{stage['epochs']:,} epochs"
    return f"{stage['criterion_epochs']:,} epochs in a row at {100 * stage['accuracy']:g}%"


def texts_of(values: Mapping[str, Any]) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v, default=str) for k, v in values.items()}


def notes(findings: Findings) -> Notes:
    macros: Any = template("settings.html.jinja").module
    assumed = list(
        dict.fromkeys(line for run in findings.runs for line in run.study["assumptions"])
    )
    after = macros.shared(shared_settings(findings), findings.runs)
    if not assumed:
        return Notes(after=after)
    link = Markup('This holds under <a href="#settings">assumed settings</a>.')
    return Notes(macros.assumptions(assumed), after, small_print(link))


SECTION = Section(
    Heading("settings", "Exact settings"), tables=[data_read, settings, stages], notes=notes
)
