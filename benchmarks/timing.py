"""Runs a command in a process of its own, for its wall time and its peak memory."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tomli_w

# A child's peak memory starts from its parent's, so a small process stands between.
WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds >= 1 else 2}f} s, {self.gigabytes:.2f} GB"


def python(*words: Any) -> Cost:
    command = [sys.executable, "-c", WATCHER, sys.executable, *map(str, words)]
    seconds, most = map(float, subprocess.check_output(command).split())
    return Cost(seconds, most * (1 if sys.platform == "darwin" else 1024) / 1e9)


def slotlab(*words: Any) -> Cost:
    return python("-m", "slotlab", *words)


def trained(study: dict[str, Any], changes: dict[str, Any]) -> tuple[pd.DataFrame, Cost]:
    """The results and the cost of `slotlab run --local`."""
    with tempfile.TemporaryDirectory() as home:
        (file := Path(home, "bench.toml")).write_text(tomli_w.dumps(study))
        settings = [f"--set={key}={value}" for key, value in changes.items()]
        cost = slotlab("run", file, "--local", "--out", Path(home, "run"), *settings)
        return pd.read_parquet(Path(home, "run/results.parquet")), cost


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))
