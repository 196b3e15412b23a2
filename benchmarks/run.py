"""Times the whole `slotlab run` command beside its peers, and the other commands, on one core.

Each workload runs twice: for one epoch, and for many. "Per epoch" divides the extra steps by the
extra time, so it counts streams, metrics, probes, logging, saving and the report, and leaves out
only what a run of any length pays. "Whole command" leaves out nothing.
"""

import argparse
import os
import statistics
import subprocess
import sys
from typing import Any

import cascade
import commands
import logic
from timing import Cost, heading, row, trained
from workloads import HERE, WORKLOADS, Workload

from slotlab.engine.lanes.native import Processor


def peer(script: str, *words: Any) -> float:
    return float(subprocess.check_output([sys.executable, HERE / script, *map(str, words)]))


def measure(work: Workload) -> dict[str, float]:
    (short, fixed), (long, cost) = trained(work.study, work.short), trained(work.study, {})
    few, many = short["steps"].sum(), long["steps"].sum()
    return {name: peer(*words) for name, words in work.peers.items()} | {
        "per epoch": (many - few) / (cost.seconds - fixed.seconds),
        "weights": long["weights"].median(),
        "steps": many,
        "fixed": fixed.seconds,
        **cost._asdict(),
    }


def millions(rate: float | None) -> str:
    return "" if rate is None else f"{rate / 1e6:#.3g}".rstrip(".")


def report(workloads: list[Workload], repeats: int) -> None:
    columns = "Net", "Weights", "Seeds", "torch", "JAX", "slotlab, per epoch", "Whole command"
    heading("Million learner-steps a second", *columns, "Time, memory", "Fixed cost")
    for work in workloads:
        rounds = [measure(work) for _ in range(repeats)]
        found = {key: statistics.median(own[key] for own in rounds) for key in rounds[0]}
        best = max((found[name] for name in work.peers), default=None)
        ours = [found["per epoch"], found["steps"] / found["seconds"]]
        row(
            work.label,
            f"{found['weights']:,.0f}",
            f"{work.study['seeds']:,}",
            *(millions(found.get(name)) for name in ("torch", "jax")),
            *(
                millions(rate) + (f" ({rate / best:.{1 if rate > best else 2}f}×)" if best else "")
                for rate in ours
            ),
            Cost(found["seconds"], found["gigabytes"]),
            f"{found['fixed']:.1f} s",
        )


def spirals(repeats: int) -> None:
    baselines = [peer(*WORKLOADS["reference"].peers["jax"]) for _ in range(repeats)]
    cascade.report(repeats, statistics.median(baselines))


TABLES = {
    "stopping": commands.stopping,
    "commands": commands.report,
    "remedies": logic.report,
    "spirals": spirals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*WORKLOADS, *TABLES]
    parser.add_argument("workloads", nargs="*", default=names, help=f"of {', '.join(names)}")
    parser.add_argument("--repeats", type=int, default=1, help="report the median of this many")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"unknown workload {unknown.pop()}")
    cores = "all cores, since this system cannot pin a process"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # every child inherits this
        cores = "one core"

    host, reference = Processor.host(), WORKLOADS["reference"]
    print(f"{host.cpu}, {host.lanes} lanes, {cores}")
    trained(reference.study, reference.short)  # fills the caches of bytecode, numba and the page
    if workloads := [WORKLOADS[name] for name in options.workloads if name in WORKLOADS]:
        report(workloads, options.repeats)
    for name in options.workloads:
        if name in TABLES:
            TABLES[name](options.repeats)


if __name__ == "__main__":
    main()
