"""The page that `slotlab inspect` writes on one learner."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from slotlab.reports.figures.automaton import automaton
from slotlab.reports.figures.figure import Figure
from slotlab.reports.figures.gallery import Gallery
from slotlab.reports.figures.slot_map import slot_map
from slotlab.reports.figures.traces import long_trace, trace_figure
from slotlab.reports.page import render
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.folder import Run
from slotlab.reports.tables.table import Cell, Table, percent, records, shortened

STEPS_IN_ROW, MOST_STEPS, MOST_SYMBOLS, MOST_SPELT = 32, 64, 40, 80


def write_inspection(
    run: Run,
    condition: str,
    seed: int,
    lesion: int | None,
    source: str,
    tables: Mapping[str, pd.DataFrame],
) -> Path:
    """Write the page, and return its path. `source` says where the string came from.

    `tables` has the string's `trace`, the learner's `verdicts`, and the extracted machine's
    `transitions` and `fidelity`.
    """
    steps, transitions = tables["trace"].drop_duplicates("step"), tables["transitions"]
    asked = steps[steps["expected"] != "-"]
    answer = [f"This is {source}, of {len(steps):,} symbols."]
    if len(transitions):
        wrong = asked.loc[asked["response"] != asked["expected"], "step"]
        first = f", first at step {wrong.iloc[0]:,}" if len(wrong) else ""
        answer[0] += f" The learner gets {len(wrong):,} of {len(asked):,} answers wrong{first}."
        agreements = " and ".join(
            f"{percent(row['agreed'] / max(row['answers'], 1))} of {row['answers']:,} answers on "
            + row["stream"]
            for row in records(tables["fidelity"])
        )
        answer.append(
            f"The extracted machine has {transitions['state'].nunique()} states. Its fidelity: "
            f"on fresh streams it agrees with the learner in {agreements}."
        )
    cut = f", with slot {lesion} lesioned" if lesion else ""
    figures = {
        "string": _traces(tables["trace"], f"Final weights{cut}."),
        "machine": automaton(transitions),
        "slots": [] if lesion else slot_map(condition, seed, "", run.slots, run.gates),
    }
    gallery = Gallery()
    page = render(
        "inspection.html.jinja",
        name=f"{condition}, seed {seed}{cut}",
        study=run.study["name"],
        answer=answer,
        figures={key: list(map(gallery.embedded, drawn)) for key, drawn in figures.items()},
        tables={
            "verdicts": [_verdicts(tables["verdicts"], bool(lesion))],
            "transitions": [_transitions(transitions)] if len(transitions) else [],
        },
    )
    name = f"{run.folders[condition]}-{seed}" + (f"-lesion-{lesion}" if lesion else "")
    atomic_write(path := run.path / "inspect" / f"{name}.html", page)
    gallery.warn()
    return path


def _traces(trace: pd.DataFrame, lead: str) -> list[Figure]:
    """A long string is drawn whole as lines, and its beginning and end in full."""
    length = int(trace["step"].max())
    firsts = range(1, length + 1, STEPS_IN_ROW)
    firsts = firsts if length <= MOST_STEPS else range(1, length, length - STEPS_IN_ROW)
    figures = []
    for first in firsts:
        last = min(first + STEPS_IN_ROW - 1, length)
        figure = trace_figure("", "", trace[trace["step"].between(first, last)], lead)
        figures.append(replace(figure, title=f"Steps {first:,} to {last:,}"))
    return figures + ([long_trace(trace)] if length > MOST_STEPS else [])


def _verdicts(verdicts: pd.DataFrame, lesioned: bool) -> Table:
    rows = [
        {
            "Domain": Cell(row["domain"]),
            "Verdict": Cell(row["verdict"]),
            "Exhaustive to": Cell(str(row["exhaustive_to"])),
            "Witness": Cell(shortened(row["witness"], MOST_SPELT), f"{row['length']:,} symbols")
            if row["verdict"] == "refuted"
            else Cell("–"),
            "Expected, and got": Cell(
                f"{row['expected']}, {row['got']}" if row["verdict"] == "refuted" else "–"
            ),
        }
        for row in records(verdicts)
    ]
    note = "A search is no proof." + (" These are the intact learner's." if lesioned else "")
    return Table("verdicts", "", note, verdicts, rows, "text")


def _transitions(data: pd.DataFrame) -> Table:
    symbols = list(data["symbol"].unique())
    shown = sorted(symbols[:MOST_SYMBOLS])
    marks = np.where((data["response"] != data["expected"]) & (data["expected"] != "-"), " ✗", "")
    cells = {
        (row["state"], row["symbol"]): Cell(row["response"] + mark, f"to {row['following']}")
        for row, mark in zip(records(data), marks, strict=True)
    }
    rows = [
        {"In state": Cell(state)} | {s: cells.get((state, s), Cell("")) for s in shown}
        for state in data["state"].unique()
    ]
    note = (
        "A state is named after a shortest string that leads to it. A cell is the response to a "
        "symbol, and the next state. ✗ marks a response that is wrong after that string. Two of "
        "the learner's states are merged if it answers all short strings alike from both."
    )
    if len(symbols) > MOST_SYMBOLS:
        note += f" {MOST_SYMBOLS} symbols are shown."
    return Table("transitions", "Transitions", note, data, rows)
