"""Whole commands at scale: many learners, Ray against one core, and ASHA against a full search."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import slotlab

REFERENCE = str(Path(__file__).parent / "reference.toml")


def timed(*words: object, one_core: bool = False) -> tuple[float, float]:
    """The seconds, and the most GB that the command's own process held."""
    began, most = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "slotlab", *map(str, words)], stdout=subprocess.DEVNULL
    )
    if one_core:
        process.cpu_affinity([min(os.sched_getaffinity(0))])
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            most = max(most, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, most / 1e9


def learners(folder: Path) -> None:
    for seeds in (2500, 25_000):
        out = folder / str(seeds)
        run, report = timed("run", "12ax", "--seeds", seeds, "--out", out), timed("report", out)
        page = (out / "report.html").stat().st_size / 1e6
        print(f"{4 * seeds:,} learners: {run[0]:.0f} s, {run[1]:.2f} GB; ", end="")
        print(f"the report: {report[0]:.1f} s, {report[1]:.2f} GB, {page:.1f} MB")


def cores(folder: Path) -> None:
    words = "run", REFERENCE, "--seeds=2048", "--set=training.max_epochs=12000"
    local, _ = timed(*words, "--local", "--out", folder / "local", one_core=True)
    ray, _ = timed(*words, "--out", folder / "ray")
    print(
        f"--local on one core: {local:.0f} s; Ray: {ray:.0f} s, which is {local / ray:.2f}× as fast"
    )


def asha(folder: Path) -> None:
    search = {"trials": 81, "seeds": 32, "first_epochs": 74}
    search["ranges"] = {
        "training.learning_rate": {"log": [0.001, 0.2]},
        "training.window": {"choice": [5, 10, 15, 30, 50]},
    }
    for scheduler in ("none", "asha"):
        changes = {"search": search | {"scheduler": scheduler}, "tuned": {}, "seeds": 16}
        table = slotlab.run(
            "12ax", out=folder / scheduler, set=changes, local=True, quiet=True
        ).search
        best = table[table["winner"]].set_index("condition")[
            ["trial", "score", "score_low", "score_high"]
        ]
        best = best.join(table.groupby("condition")["steps"].sum()).round(1)
        print(f"Scheduler {scheduler}:\n{best}")


if __name__ == "__main__":
    parts = {"learners": learners, "cores": cores, "asha": asha}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"of {', '.join(parts)}")
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
