"""Kills a run at random moments, and checks that it ends as an undisturbed one does.

Each round starts the same command on Ray, and after a random time kills its driver or a worker
with SIGKILL. Whenever a folder is complete it is compared, and a new one is begun.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import slotlab
from slotlab.reports.store.columns import COLUMNS

STUDY = Path(__file__).parent / "survival.toml"


def start(out: Path) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "slotlab", "run", str(STUDY), "--out", str(out)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def compare(out: Path, reference: Path) -> None:
    runs = [slotlab.load(folder) for folder in (out, reference)]
    for name in (*COLUMNS, "traces"):
        pd.testing.assert_frame_equal(*(getattr(run, name) for run in runs), check_exact=True)
    for condition, units in runs[0].results[["condition", "units"]].drop_duplicates().to_numpy():
        np.testing.assert_equal(*(run.learners(condition, units=units) for run in runs))


def workers(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * ("Trainable" in "".join(child.cmdline()[:1]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    draw, kills, folders = random.Random(0), {"driver": 0, "worker": 0}, 1
    wanted = parser.parse_args().kills
    with tempfile.TemporaryDirectory() as scratch:
        began, reference = time.monotonic(), Path(scratch, "reference")
        assert start(reference).wait() == 0
        whole = time.monotonic() - began
        process = start(out := Path(scratch, str(folders)))
        while sum(kills.values()) < wanted:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(draw.uniform(0.05, 0.6) * whole)
            if process.poll() == 0:
                compare(out, reference)
                out = Path(scratch, str(folders := folders + 1))
            elif process.poll() is None and draw.random() < 0.7 and (own := workers(process)):
                draw.choice(own).kill()
                kills["worker"] += 1
                continue
            elif process.poll() is None:
                process.kill()
                process.wait()
                kills["driver"] += 1
            process = start(out)
        assert process.wait() == 0
        compare(out, reference)
    print(f"{folders} folders were identical to an undisturbed one, after these kills: {kills}")


if __name__ == "__main__":
    main()
