"""One learner's slots: when their gates open, what they hold, and what losing them costs."""

from typing import Any

import altair as alt
import pandas as pd

from slotlab.reports.figures.charts import shaded
from slotlab.reports.figures.figure import COLOURS, Figure, canvas

MOST_SLOTS, MOST_SYMBOLS, ROW = 32, 40, 20
NUMBERS = {"retention": "retains", "lesion_cost": "lesion", "memory_cost": "memory"}


def slot_map(
    condition: str, seed: int, file: str, slots: pd.DataFrame, gates: pd.DataFrame
) -> list[Figure]:
    """One figure, or none if this learner's slots were not analysed."""
    slots, gates = (t[(t["seed"] == seed) & (t["condition"] == condition)] for t in (slots, gates))
    if slots.empty:
        return []
    slots = slots.head(MOST_SLOTS).dropna(axis=1, how="all")
    labels = {
        slot: f"{slot}: {role}" for slot, role in zip(slots["slot"], slots["role"], strict=True)
    }
    gates = gates[gates["slot"].isin(labels) & (pd.factorize(gates["symbol"])[0] < MOST_SYMBOLS)]
    cells = [
        (f"{gate} gate", slot, symbol, openness, "")
        for slot, gate, symbol, openness in gates[["slot", "gate", "symbol", "openness"]].to_numpy()
    ]
    for row in slots.to_dict("records"):
        for key, value in row.items():
            if (name := str(key)).startswith("readable/"):
                cells.append(("readable", row["slot"], name[9:], value, f"{value:.2f}"))
            elif name in NUMBERS:
                text = f"{value:.1f}" if name == "retention" else f"{value:z.1%}"
                cells.append(("steps, and costs", row["slot"], NUMBERS[name], 0, text))
    data = pd.DataFrame(cells, columns=["measure", "slot", "column", "value", "text"])
    data = data.assign(slot=data["slot"].map(labels), panel=pd.factorize(data["measure"])[0])

    width = max(16, 8 * gates["symbol"].str.len().max()) if len(gates) else 0
    panels = {str(name): part for name, part in data.groupby("measure", sort=False)}
    top = [part for name, part in panels.items() if name.endswith(" gate")]
    bottom = [panels[name] for name in ("readable", "steps, and costs") if name in panels]
    wide = gates["symbol"].nunique() * width > 260
    rows = [[part] for part in top] if wide else [top]
    chart = alt.vconcat(
        *(
            alt.hconcat(
                *(_panel(part, list(labels.values()), k == 0, step) for k, part in enumerate(row))
            )
            for row, step in [*((row, 20 if wide else width) for row in rows), (bottom, 64)]
            if row
        )
    ).resolve_scale(color="independent")
    caption = (
        f"Seed {seed}, on a fresh stream. A dark gate is open, on average, at that "
        "symbol. Readability runs from 0, for chance, to 1. A slot retains a change to its state "
        "for so many steps. The costs are the rise in errors when nothing can read the slot, and "
        "when it only loses its memory between steps."
    )
    return [Figure(f"map-{file}", f"The slots of {condition}", caption, data, chart)]


def _panel(data: pd.DataFrame, slots: list[str], labelled: bool, step: int) -> Any:
    title, columns = data["measure"].iloc[0], list(data["column"].unique())
    upright = step >= 7 * max(map(len, columns)) or step > 60
    plain: dict[str, Any] = {"ticks": False, "domain": False}
    cells = (
        canvas(alt.Step(step), alt.Step(ROW))
        .transform_filter(alt.datum.panel == int(data["panel"].iloc[0]))
        .encode(
            x=alt.X("column:N", title=title)
            .scale(domain=columns)
            .axis(labelAngle=0 if upright else -90, **plain),
            y=alt.Y("slot:N", title=None).scale(domain=slots).axis(labels=labelled, **plain),
        )
    )
    dark = "black" if title.endswith(" gate") else COLOURS[2]
    tooltip = ["slot:N", "column:N", alt.Tooltip("value:Q", format=".3f")]
    boxes = shaded(cells, "value", dark, tooltip)
    return boxes + cells.mark_text().encode(text="text:N") if data["text"].any() else boxes
