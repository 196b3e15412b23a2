"""Times one order of the study `forgetting`, plain and with each remedy.

A time is that of a block of 1,000 seeds once its kernels are compiled: births, streams, 16,000
online updates each, boundaries, scores, probes, logging and the final test.
"""

import statistics
import time

from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.remedies import REMEDIES

SEEDS, UPDATES = range(1000), 16_000


def report(repeats: int) -> None:
    study = read_study("forgetting", {"grid.remedy.kind": list(REMEDIES)})
    trainers = [each.trainer() for each in study.conditions if each.name.startswith("xor-last")]
    nets = {kind: (own, choose_backend(own)) for kind, own in zip(REMEDIES, trainers, strict=True)}
    seconds: dict[str, list[float]] = {kind: [] for kind in nets}
    for net in nets.values():
        Block(*net, SEEDS[:16]).advance(float("inf"))
    for _ in range(repeats):  # in turns, since a machine's speed drifts
        for kind, net in nets.items():
            began = time.perf_counter()
            results = Block(*net, SEEDS).advance(float("inf")).tables["results"]
            seconds[kind].append(time.perf_counter() - began)
            assert set(results["engine"]) == {"lanes"}
            assert results["steps"].mean() > 0.98 * UPDATES  # few may diverge and stop

    medians = {kind: statistics.median(own) for kind, own in seconds.items()}
    print(f"\nLogic streams: {len(SEEDS):,} seeds of the 3-4-4-1 net, {UPDATES:,} updates each\n")
    print("| Remedy | Seconds | Over plain training |\n| --- | --- | --- |")
    for kind, median in medians.items():
        print(f"| {kind} | {median:.2f} | {median / medians['none']:.1f}× |", flush=True)
