"""Times each command on the study `12ax`: with few seeds, and with ten times its usual number."""

import statistics
import tempfile
from pathlib import Path

from timing import Cost, heading, python, row, slotlab, trained
from workloads import WORKLOADS

SEEDS, STOPPING_SEEDS = (16, 2560), 8192
LOAD = "import slotlab, sys; run = slotlab.load(sys.argv[1]); run.results, run.curves"


def costs(seeds: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as home:
        out = Path(home, "run")
        return {
            "`run --local`": slotlab("run", "12ax", "--local", "--seeds", seeds, "--out", out),
            "`report`": slotlab("report", out),
            "`verify`": slotlab("verify", out),
            "`inspect`": slotlab("inspect", out, "--condition", "gated-memory"),
            "`slotlab.load`, with results and curves": python("-c", LOAD, out),
            "`--help`": slotlab("--help"),
        }


def report(repeats: int) -> None:
    heading("Commands, on 12ax", "Command", *(f"{4 * seeds:,} learners" for seeds in SEEDS))
    rounds = [[costs(seeds) for _ in range(repeats)] for seeds in SEEDS]
    for name in rounds[0][0]:
        row(name, *(statistics.median_low(each[name] for each in own) for own in rounds))


def stopping(repeats: int) -> None:
    """The reference net, with seeds that stop when solved and with seeds that go on."""
    work = WORKLOADS["reference"]
    study, rounds = work.study | {"seeds": STOPPING_SEEDS}, []
    for _ in range(repeats):
        few, fixed = trained(study, work.short)
        stops = {"training.stop_when_solved": "true", "training.max_epochs": 2000}
        stopped = trained(study, stops)
        steady = trained(study, {"training.max_epochs": round(stopped[0]["epochs"].mean())})
        rounds.append(
            [
                (results["steps"].sum() - few["steps"].sum()) / (cost.seconds - fixed.seconds) / 1e6
                for results, cost in (stopped, steady)
            ]
        )
    early, late = map(statistics.median, zip(*rounds, strict=True))
    title = f"Stopping: million learner-steps a second, per epoch, with {STOPPING_SEEDS:,} seeds"
    heading(title, "Stopping when solved", "Fixed length, of the same mean", "Share")
    row(f"{early:.1f}", f"{late:.1f}", f"{early / late:.0%}")
