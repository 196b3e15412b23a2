"""Times nets that learn rows, on each back end and beside JAX.

A time is that of a block once its kernels are compiled: splits, births, drawing rows, training,
logging and the final test. Like JAX's nets, these train for a set time and do not validate.
The back end that was not chosen has a tenth of the epochs.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

from slotlab.studies.reading import read_study
from slotlab.training.backends import Backend
from slotlab.training.block import Block

# The study, its condition, the hidden units, the batch, the seeds and the epochs.
WORKLOADS = [
    ("multitask", "4 heads, train=128", 100, 32, 128, 1000),
    ("peaks", "120 functions", 64, 32, 32, 400),
    ("peaks", "120 functions", 256, 128, 32, 100),
]


def rate(
    study: str, name: str, hidden: int, batch: int, seeds: int, epochs: int, engine: str
) -> tuple[float, str]:
    training = {"window": batch, "max_epochs": epochs, "patience": 0, "engine": engine}
    changes = {f"training.{key}": value for key, value in training.items()} | {
        "model.hidden": hidden
    }
    recipe = next(c for c in read_study(study, changes).conditions if c.name == name).recipe()
    backend = Backend.choose(recipe)
    Block(recipe, backend, range(seeds, seeds + 1)).advance(float("inf"))  # compiles
    began = time.perf_counter()
    results = Block(recipe, backend, range(seeds)).advance(float("inf")).tables["results"]
    return results["steps"].sum() / (time.perf_counter() - began), results["engine"][0]


def report(repeats: int) -> None:
    torch.set_num_threads(1)  # as a worker does
    print("\nRows: million rows trained a second, with Adam\n")
    print("| Study | Net | Batch | JAX | Back end chosen | The other |\n" + "| --- " * 6 + "|")
    for work in WORKLOADS:
        study, _, hidden, batch, *_ = work
        inputs, outputs, kind = (8, 4, "classes") if study == "multitask" else (60, 120, "numbers")
        peer = [sys.executable, Path(__file__).with_name("rows_peer.py")]
        peer += map(str, (inputs, hidden, outputs, batch, kind))
        rounds = []
        for _ in range(repeats):
            ours, chosen = rate(*work, "auto")
            other, _ = rate(*work[:-1], work[-1] // 10, "torch" if chosen == "lanes" else "lanes")
            rounds.append((float(subprocess.check_output(peer)), ours, other))
        jax, ours, other = (statistics.median(own) / 1e6 for own in zip(*rounds, strict=True))
        cells = [study, f"{inputs}-{hidden}-{outputs}", str(batch), f"{jax:.2f}"]
        cells += [f"{chosen}: {ours:.2f} ({ours / jax:.1f}× JAX)", f"{other:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)
