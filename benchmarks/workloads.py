"""The rows of the table: each is a study of one condition, and the peers that do the same work."""

from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).parent
ADAM = {"optimizer": "adam", "learning_rate": 0.01, "stop_when_solved": False}


class Workload(NamedTuple):
    label: str
    study: dict[str, Any]
    peers: dict[str, list[Any]]  # a script and its arguments; it prints learner-steps a second
    short: dict[str, Any]  # the changes that leave only what a run of any length pays


def study(seeds: int, task: Any, model: Any, epochs: int, **training: Any) -> dict[str, Any]:
    training |= {"max_epochs": epochs}
    return {"seeds": seeds, "task": task, "model": model, "training": training}


def twelve_ax(
    kind: str, size: Any, epochs: int, window: int = 30, seeds: int = 256, **training: Any
) -> Workload:
    slots, cells = size if kind == "gated-memory" else (size, 1)
    sizes = {"slots": slots, "cells": cells} if kind == "gated-memory" else {"hidden": size}
    model = {"kind": f"{HERE}/user_cell.py:Cell" if kind == "user" else kind} | sizes
    label = f"{kind} {'×'.join(map(str, sizes.values()))}" + f", window {window}" * (window != 30)
    label += "".join(f", on {engine}" for engine in training.values())
    return Workload(
        label,
        study(seeds, {"kind": "12ax"}, model, epochs, window=window, **ADAM, **training),
        {p: ["peers.py", p, kind, slots, cells, window, seeds] for p in ("jax", "torch")},
        {"training.max_epochs": 1},
    )


def logic(width: int, block: int, seeds: int) -> Workload:
    sgd = {"optimizer": "sgd", "learning_rate": 0.6 / width, "momentum": 0.5, "window": 1}
    tables = {"task": {"kind": "logic", "block": block, "cue": "scalar"}, "seeds": seeds}
    tables["model"] = {"kind": "mlp", "hidden": [width, width]}
    return Workload(
        f"mlp 3-{width}-{width}-1, logic, window 1",
        tables | {"training": sgd | {"loss": "squared-error"}},
        {"jax": ["logic_peer.py", seeds, width]},
        {"task.block": 50},
    )


def rows(
    task: str, model: dict[str, Any], epochs: int, seeds: int, batch: int = 32, **engine: str
) -> Workload:
    kind, size = model.values()
    inputs, outputs, loss = (8, 4, "classes") if task == "four-tasks" else (60, 120, "numbers")
    training = ADAM | {"window": batch, "epoch_steps": 256, "patience": 0} | engine
    return Workload(
        f"{kind} {size}, {task}, batch {batch}" + "".join(f", on {own}" for own in engine.values()),
        study(seeds, {"kind": task}, model, epochs, **training),
        {"jax": ["rows_peer.py", inputs, size, outputs, batch, loss]} if kind == "mlp" else {},
        {"training.max_epochs": 1},
    )


def cascade(kind: str, task: str, units: int, seeds: int) -> Workload:
    return Workload(
        f"{kind}, {task}, up to {units} units",
        study(seeds, {"kind": task}, {"kind": kind, "max_units": units}, 6000),
        {},
        {"training.max_epochs": 1},
    )


GATED = "gated-memory"
WORKLOADS = {
    "reference": twelve_ax(GATED, (4, 2), 20_000),
    "online": twelve_ax(GATED, (4, 2), 6000, window=1),
    "8x2": twelve_ax(GATED, (8, 2), 3000),
    "16x1": twelve_ax(GATED, (16, 1), 2000),
    "32x1": twelve_ax(GATED, (32, 1), 700),
    "40x2": twelve_ax(GATED, (40, 2), 800, seeds=32),
    "7x3": twelve_ax(GATED, (7, 3), 1500),
    "window-200": twelve_ax(GATED, (4, 2), 5000, window=200),
    "1-seed": twelve_ax(GATED, (4, 2), 80_000, seeds=1),
    "1-seed-wide": twelve_ax(GATED, (32, 1), 50_000, seeds=1),
    "17-seeds": twelve_ax(GATED, (4, 2), 40_000, seeds=17),
    "10000-seeds": twelve_ax(GATED, (4, 2), 300, seeds=10_000),
    "lstm": twelve_ax("lstm", 8, 5000),
    "lstm-wide": twelve_ax("lstm", 80, 600, seeds=32),
    "lstm-widest": twelve_ax("lstm", 400, 150, seeds=4),
    "gru": twelve_ax("gru", 8, 6000),
    "gru-wide": twelve_ax("gru", 80, 800, seeds=32),
    "srn": twelve_ax("srn", 16, 6000),
    "srn-wide": twelve_ax("srn", 160, 600, seeds=32),
    "user": twelve_ax("user", 11, 4000),
    "user-wide": twelve_ax("user", 111, 400, seeds=32),
    "logic": logic(4, 100_000, 1000),
    "logic-wide": logic(40, 25_000, 256),
    "mlp": rows("four-tasks", {"kind": "mlp", "hidden": 100}, 2500, 128),
    "peaks": rows("peaks", {"kind": "mlp", "hidden": 64}, 1200, 32),
    "peaks-wide": rows("peaks", {"kind": "mlp", "hidden": 640}, 200, 32, batch=128),
    "peaks-widest": rows("peaks", {"kind": "mlp", "hidden": 1024}, 400, 8, batch=256),
    "feature-net": rows("four-tasks", {"kind": "feature-net", "hidden": 16}, 3000, 128),
    "feature-net-wide": rows("four-tasks", {"kind": "feature-net", "hidden": 160}, 600, 128),
    "kernel": rows("four-tasks", {"kind": "kernel-regression", "rows": 64}, 600, 128),
    "kernel-wide": rows("peaks", {"kind": "kernel-regression", "rows": 640}, 30, 32),
    "cascade": cascade("cascade", "two-spirals", 25, 100),
    "cascade-many": cascade("cascade", "two-spirals", 25, 1000),
    "recurrent-cascade": cascade("recurrent-cascade", "reber", 25, 100),
    "recurrent-cascade-many": cascade("recurrent-cascade", "reber", 25, 1000),
    "fallback": twelve_ax(GATED, (4, 2), 30, engine="torch"),
    "fallback-lstm": twelve_ax("lstm", 400, 10, seeds=4, engine="torch"),
    "fallback-peaks": rows("peaks", {"kind": "mlp", "hidden": 1024}, 200, 8, 256, engine="torch"),
}
