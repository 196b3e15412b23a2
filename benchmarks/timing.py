"""Runs a command in a process of its own, for its wall time and its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import tomli_w


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds >= 1 else 2}f} s, {self.gigabytes:.2f} GB"


def python(*words: Any) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - began, usage.ru_maxrss * unit / 1e9)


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
