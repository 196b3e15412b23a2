"""The exact settings and stages."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import Cell, Table


def shared_settings(findings: Findings) -> dict[str, str]:
    """Those on which all conditions agree. One that lacks a whole table has no say in it."""
    texts = [texts_of(own) for own in findings.settings.values()]
    shared = {}
    for key in dict.fromkeys(key for own in texts for key in own):
        section = key.partition(".")[0] + "."
        values = {own.get(key) for own in texts if any(k.startswith(section) for k in own)}
        named = section in ("suites.", "relearning.", "withhold.")
        leads = (named or key in ("curriculum.stages", "growth.rule", "remedy.kind")) and any(
            key not in own for own in texts
        )
        if len(values) == 1 and not leads:
            shared[key] = str(values.pop())
    return shared


def settings(findings: Findings) -> list[Table]:
    shared, rows = shared_settings(findings), []
    for name, own in findings.settings.items():
        rest = "; ".join(
            f"{key} = {text}" for key, text in texts_of(own).items() if key not in shared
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
        for name, own in findings.stages.items()
        for stage in own
    ]
    if not found:
        return []
    data, rows = pd.DataFrame(found), []
    for (stage, subtask, task, ends), own in data.groupby(list(data.columns[1:]), sort=False):
        rows.append(
            {"Stage": Cell(str(stage)), "Sub-task": Cell(str(subtask)), "Task": Cell(str(task))}
            | {"Ends after": Cell(str(ends)), "Conditions": Cell(f"{len(own):,}")}
        )
    note = "The file tables/stages.csv lists each condition's own."
    return [Table("stages", "Stages", note, data, rows, "text")]


def _ending(stage: Mapping[str, Any]) -> str:
    if "epochs" in stage:
        return f"{stage['epochs']:,} epochs"
    return f"{stage['criterion_epochs']:,} epochs in a row at {100 * stage['accuracy']:g}%"


def texts_of(own: Mapping[str, Any]) -> dict[str, str]:
    return {k: v if isinstance(v, str) else json.dumps(v, default=str) for k, v in own.items()}
