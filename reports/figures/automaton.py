"""A small state machine, with its states on a circle."""

import altair as alt
import numpy as np
import pandas as pd

from slotlab.reports.figures.figure import COLOURS, Figure, canvas

MOST_STATES, MOST_SYMBOLS = 12, 12
SIDE, REACH, RADIUS = 660, 1.42, 0.1  # pixels; and half of that, and a state's, as the circle's
POINTS = np.linspace(0, 1, 41)


def automaton(transitions: pd.DataFrame) -> list[Figure]:
    if transitions.empty:
        return []
    states = list(pd.unique(transitions[["state", "following"]].to_numpy().ravel()))
    if len(states) > MOST_STATES or transitions["symbol"].nunique() > MOST_SYMBOLS:
        return []
    states.sort(key=lambda name: "" if name == "start" else name)
    place = {s: 1j * np.exp(-2j * np.pi * k / len(states)) for k, s in enumerate(states)}
    rows = [{"kind": "state", "at": at, "text": name} for name, at in place.items()]
    usual = transitions["response"].mode()[0]
    for number, ((state, after), moves) in enumerate(transitions.groupby(["state", "following"])):
        curve = _curve(place[state], place[after])
        edge = {"edge": number, "usual": bool((moves["response"] == usual).all())}
        rows += [{"kind": "line", "at": at, "order": k} | edge for k, at in enumerate(curve)]
        heading = 90 - np.angle(curve[-1] - curve[-2], deg=True)
        rows.append({"kind": "arrow", "at": curve[-1], "angle": heading % 360} | edge)
        labels = moves["symbol"].where(
            moves["response"] == usual, moves["symbol"] + "/" + moves["response"]
        )
        at = curve[len(curve) // 2 if state == after else len(curve) // 4]
        rows.append({"kind": "label", "at": at, "text": " ".join(labels)} | edge)
    data = pd.DataFrame(rows)
    at = data.pop("at").to_numpy(complex)
    data = data.assign(x=at.real.round(4), y=at.imag.round(4))
    scale = alt.Scale(domain=[-REACH, REACH], nice=False)
    plot = canvas(SIDE, SIDE).encode(
        x=alt.X("x:Q", axis=None, scale=scale), y=alt.Y("y:Q", axis=None, scale=scale)
    )
    circles, lines, arrows, texts = (
        plot.transform_filter(alt.datum.kind == kind)
        for kind in ("state", "line", "arrow", "label")
    )
    tint = alt.Color("usual:N", legend=None).scale(domain=[True, False], range=["#666", COLOURS[1]])
    size = (SIDE * RADIUS / REACH) ** 2 * 0.8
    chart = alt.layer(
        lines.mark_line(strokeWidth=1).encode(detail="edge:N", order="order:Q", color=tint),
        arrows.mark_point(shape="triangle", filled=True, size=55, opacity=1).encode(
            angle=alt.Angle("angle:Q", scale=None), color=tint
        ),
        circles.mark_point(size=size, fill="#e8f1f8", stroke=COLOURS[0], opacity=1),
        circles.mark_text(fontSize=13, fontWeight="bold", limit=44).encode(text="text:N"),
        texts.mark_text(fontSize=12, stroke="white", strokeWidth=5).encode(text="text:N"),
        texts.mark_text(fontSize=12).encode(text="text:N", color=tint),
    )
    caption = (
        f"An arrow lists its symbols near its start. The response is {usual} unless another "
        "follows a slash, and then the arrow is coloured."
    )
    return [Figure("automaton", "The extracted machine", caption, data, chart)]


def _curve(start: complex, end: complex) -> np.ndarray:
    """The points of an arrow. It bends to one side, so that it does not overlap the reverse one."""
    if start == end:
        points = start * (1 + 1.6 * RADIUS * (1 - np.exp(2j * np.pi * POINTS)) / 1.1)
    else:
        middle = (start + end) / 2 + 0.16j * (end - start)
        points = (1 - POINTS) ** 2 * start + 2 * POINTS * (1 - POINTS) * middle + POINTS**2 * end
    return np.asarray(
        points[(np.abs(points - start) > 0.9 * RADIUS) & (np.abs(points - end) > RADIUS)]
    )
