"""Times the whole `slotlab run` command beside the JAX and torch baselines, on one core.

Each workload runs twice: for one epoch, and for many. "Per epoch" divides the extra steps by the
extra time, so it counts streams, metrics, probes, logging, saving and the report, and leaves out
only what a run of any length pays. "Whole command" leaves out nothing.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cascade
import logic
import pandas as pd
import rows

from slotlab.engine.lanes.native import Processor

HERE = Path(__file__).parent


class Workload(NamedTuple):
    slots: int
    cells: int
    window: int
    epochs: int
    engine: str = "lanes"


WORKLOADS = {
    "reference": Workload(4, 2, 30, 20_000),
    "online": Workload(4, 2, 1, 6000),
    "8x2": Workload(8, 2, 30, 5000),
    "16x1": Workload(16, 1, 30, 3000),
    "32x1": Workload(32, 1, 30, 1000),
    "fallback": Workload(4, 2, 30, 60, "torch"),
}


def command(work: Workload, epochs: int) -> tuple[int, float]:
    """The steps trained, as the results record them, and the seconds taken."""
    settings = {
        "model.slots": work.slots,
        "model.cells": work.cells,
        "training.window": work.window,
        "training.engine": work.engine,
        "training.max_epochs": epochs,
    }
    with tempfile.TemporaryDirectory() as out:
        words = ["run", str(HERE / "reference.toml"), "--local", "--out", out]
        words += [f"--set={key}={value}" for key, value in settings.items()]
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "slotlab", *words], check=True, stdout=subprocess.DEVNULL
        )
        seconds = time.perf_counter() - began
        return int(pd.read_parquet(Path(out, "results.parquet"))["steps"].sum()), seconds


def peer(name: str, work: Workload) -> float:
    return float(
        subprocess.check_output([sys.executable, HERE / "peers.py", name, *map(str, work[:3])])
    )


def measure(work: Workload) -> tuple[float, ...]:
    (few, start_up), (many, seconds) = command(work, 1), command(work, work.epochs)
    per_epoch = (many - few) / (seconds - start_up)
    return peer("torch", work), peer("jax", work), per_epoch, many / seconds, start_up


def shown(x: float) -> str:
    return f"{x:.1f}" if x >= 1 else f"{x:.2f}"


def report(workloads: list[Workload], repeats: int) -> None:
    command(WORKLOADS["reference"], 1)  # fills the caches of bytecode and of numba
    print("\n12AX: million learner-steps a second, with 256 seeds and Adam\n")
    print("| Slots × cells | Back end | Window | Epochs | torch | JAX ", end="")
    print("| slotlab, per epoch | slotlab, whole command | Fixed cost |")
    print("| --- " * 9 + "|")
    for work in workloads:
        rounds = [measure(work) for _ in range(repeats)]
        torch, jax, *ours, start_up = map(statistics.median, zip(*rounds, strict=True))
        cells = [f"{work.slots}×{work.cells}", work.engine, str(work.window), f"{work.epochs:,}"]
        cells += [f"{torch / 1e6:.3f}", f"{jax / 1e6:.2f}"]
        cells += [f"{shown(rate / 1e6)} ({shown(rate / jax)}× JAX)" for rate in ours]
        print("|", " | ".join([*cells, f"{start_up:.1f} s"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*WORKLOADS, "logic", "spirals", "rows"]
    parser.add_argument("workloads", nargs="*", default=names, help=f"of {', '.join(names)}")
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"unknown workload {unknown.pop()}")
    cores = "all cores, since this system cannot pin a process"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # every child inherits this
        cores = "one core"

    host = Processor.host()
    print(f"{host.cpu}, {host.lanes} lanes, {cores}\n")
    if "logic" in options.workloads:
        logic.report(options.repeats)
    if "rows" in options.workloads:
        rows.report(options.repeats)
    if "spirals" in options.workloads:
        baselines = [peer("jax", WORKLOADS["reference"]) for _ in range(options.repeats)]
        cascade.report(options.repeats, statistics.median(baselines))
    if workloads := [WORKLOADS[name] for name in options.workloads if name in WORKLOADS]:
        report(workloads, options.repeats)


if __name__ == "__main__":
    main()
