"""Small studies that between them use every built-in model, and each way of training."""

from pathlib import Path
from typing import Any

import numpy as np

from slotlab.engine.backend import Backend
from slotlab.engine.cuda.devices import Device
from slotlab.models import MODELS
from slotlab.studies.config.reading import read_study
from slotlab.training.block import Block
from slotlab.training.table_buffer import joined
from slotlab.training.trainer import Trainer

SEEDS = range(37)  # which leaves the last thread block part empty
USER_CELL = f"{Path(__file__).parents[1]}/user_cell.py:Cell"
STAGES = {"stages": [{"task": {"max_pairs": 1}, "epochs": 3}, {"epochs": 2}]}


def sequence(model: str, task: str = "12ax", training: Any = None, **tables: Any) -> dict[str, Any]:
    short = {"max_epochs": 12, "test_steps": 300} | (training or {})
    analysis = {"seeds": 2, "steps": 300} if model == "gated-memory" else {}
    study = {"task": {"kind": task}, "model": {"kind": model}, "training": short}
    return study | {"analysis": analysis} | tables


def rows(model: str) -> dict[str, Any]:
    task = {"kind": "four-tasks", "train": 64, "validation": 32, "test": 32}
    return {"task": task, "model": {"kind": model}, "training": {"max_epochs": 6}}


def cascade(model: str, task: str) -> dict[str, Any]:
    return {"task": {"kind": task}, "model": {"kind": model, "max_units": 3, "phase_epochs": 12}}


STUDIES = {model: sequence(model) for model in MODELS} | {
    "gated-memory": sequence("gated-memory", training={"max_epochs": 150}),
    "cascade": cascade("cascade", "two-spirals"),
    "recurrent-cascade": cascade("recurrent-cascade", "reber"),
    "feature-net": rows("feature-net"),
    "kernel-regression": rows("kernel-regression"),
    "table": rows("mlp"),
    "users-cell": sequence(USER_CELL),
    "noise": sequence("gru", training={"window": 40, "state_noise": 0.2, "input_noise": 0.1}),
    "online": sequence("srn", "reber", {"window": 1}),
    "growing": sequence("gated-memory", growth={"rule": "random", "mean_gap": 4, "max_slots": 5}),
    "ewc": sequence("lstm", curriculum=STAGES, remedy={"kind": "ewc"}),
    "rehearsal": sequence("gru", curriculum=STAGES, remedy={"kind": "rehearsal"}),
}


def outcome(trainer: Trainer, backend: Backend) -> dict[str, Any]:
    """Every column of every table, and every array of the trained learners."""
    block, news = Block(trainer, backend, SEEDS), []
    while not block.done:
        news.append(block.advance(60))
    found = {}
    for name in {name for each in news for name in each.tables}:
        table = joined([each.tables[name] for each in news if name in each.tables])
        found |= {f"{name}/{key}": np.ma.filled(column, 0) for key, column in table.items()}
    for units, learners in news[-1].learners.items():
        found |= {f"{units}/{key}": array for key, array in learners.items()}
    return found


def differences(name: str, devices: list[Device]) -> list[list[str]]:
    """For each device, the arrays that are not those of CPU lanes. A NaN's bits do not count."""
    (condition,) = read_study(STUDIES[name]).conditions
    trainer, backend = condition.trainer(), condition.backend()
    assert backend.compiles, f"lanes lacks {backend.lacking}"
    expected = _bits(outcome(trainer, backend))
    found = (_bits(outcome(trainer, backend.on(device))) for device in devices)
    return [sorted({key for key, _ in each ^ expected}) for each in found]


def _bits(arrays: dict[str, Any]) -> set[tuple[str, bytes]]:
    return {
        (key, (np.where(np.isnan(a), np.nan, a) if a.dtype.kind == "f" else a).tobytes())
        for key, a in arrays.items()
    }
