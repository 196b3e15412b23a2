"""Times growing nets against fixed nets of the sizes that they pass through, on one core.

The fixed nets have the same task, stages and length, and give a speed for each size. At those
speeds, the steps that the growing nets took at each size would need a certain time. The share is
that time over the time that they did need, births, allocations and repacking included.
"""

import argparse
import statistics
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import pandas as pd

from slotlab.engine.backend import Backend
from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.observers.criterion import Criterion
from slotlab.training.trainer import Trainer

SEEDS = range(1000)  # one block, as in `slotlab run shaping --seeds 1000`
TURN = 0.03  # seconds
COMMON = {"task.variant": "standard", "training.stop_when_solved": False, "analysis.seeds": 0}

# Conditions of the study `shaping`. Its growing nets take about 400 epochs to solve the task.
WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "manual": ("shaped, manual", {"training.max_epochs": 400}),
    "error": ("shaped, error", {"training.max_epochs": 400}),
    "plateau": ("unshaped, plateau", {"training.max_epochs": 400}),
    "random": ("shaped, random", {"training.max_epochs": 400}),
    "slow": ("shaped, random", {"growth.max_slots": 8, "growth.mean_gap": 250}),
}


class Timed:
    """A block, with the seconds that it has taken, and those of its probes."""

    def __init__(self, trainer: Trainer, backend: Backend) -> None:
        self.seconds = self.probing = 0.0
        self.block = self._timed("seconds", Block)(trainer, backend, SEEDS)
        prober = next(each.prober for each in self.block.observers if isinstance(each, Criterion))
        prober.passing = self._timed("probing", prober.passing)
        self.step = self._timed("seconds", self.block.step)

    def _timed(self, clock: str, function: Any) -> Any:
        def timed(*arguments: Any) -> Any:
            began, result = time.perf_counter(), function(*arguments)
            setattr(self, clock, getattr(self, clock) + time.perf_counter() - began)
            return result

        return timed


def steps_by_size(trainer: Trainer, backend: Backend) -> Counter[int]:
    tables = Block(trainer, backend, SEEDS).advance(float("inf")).tables
    epochs = Counter[int]()
    for units, own in zip(tables["results"]["units"], tables["results"]["epochs"], strict=True):
        epochs[units] += own
    for event in pd.DataFrame(tables["events"]).query("event == 'grow'").itertuples():
        epochs[event.units] -= event.epoch
        epochs[event.units - 1] += event.epoch
    return Counter({int(size): own * trainer.epoch_steps for size, own in epochs.items() if own})


def race(nets: list[tuple[Trainer, Backend]], lengths: list[float]) -> list[Timed]:
    """A machine's speed drifts. So the blocks take short turns, and all end at about one time."""
    blocks = [Timed(*net) for net in nets]
    while left := [k for k, each in enumerate(blocks) if not each.block.done]:
        behind = blocks[min(left, key=lambda k: blocks[k].seconds / lengths[k])]
        until = behind.seconds + TURN
        while behind.seconds < until and not behind.block.done:
            behind.step()
    return blocks


def measure(name: str, changes: dict[str, Any], repeats: int) -> list[str]:
    conditions = read_study("shaping", COMMON | changes | {"tuned": {}, "search": {}}).conditions
    trainer = next(each for each in conditions if each.name == name).trainer()
    nets = [(trainer, choose_backend(trainer))]
    steps = steps_by_size(*nets[0])
    for size in steps:
        fixed = replace(trainer.resized(size), growth=None)
        nets.append((fixed, choose_backend(fixed)))

    blocks, total, rounds = race(nets, [1] * len(nets)), sum(steps.values()), []  # compiles
    for _ in range(repeats):
        growing, *rest = blocks = race(nets, [each.seconds for each in blocks])
        shares = list(zip(steps.values(), rest, strict=True))
        needed = sum(own / total * each.seconds for own, each in shares)
        aside = needed - sum(own / total * each.probing for own, each in shares)
        speeds = total / needed / 1e6, total / growing.seconds / 1e6
        rounds.append(
            (*speeds, needed / growing.seconds, aside / (growing.seconds - growing.probing))
        )
    fixed_speed, speed, share, share_aside = map(statistics.median, zip(*rounds, strict=True))
    sizes = f"{min(steps)} to {max(steps)}"
    return [sizes, f"{fixed_speed:.1f}", f"{speed:.1f}", f"{share:.0%}", f"{share_aside:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="report the median of this many")
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    print(f"Million learner-steps a second, with {len(SEEDS)} seeds\n")
    print("| Workload | Slots | Fixed nets | Growing nets | Share | Share, probes aside |")
    print("| --- " * 6 + "|")
    for workload in options.workloads or WORKLOADS:
        cells = measure(*WORKLOADS[workload], options.repeats)
        print("|", " | ".join([workload, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
