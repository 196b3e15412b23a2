"""However a run is cut short or extended, it ends as one that was never disturbed."""

import errno
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slotlab
from slotlab import FolderError, pipeline
from slotlab.reports.findings import Findings
from slotlab.reports.page import write_report
from slotlab.studies.storage.store import Store
from slotlab.training.block import Block
from slotlab.training.table_buffer import joined

EVERYTHING = {
    "model.slots": 1,
    "training": {"max_epochs": 14, "window": 7, "epoch_steps": 40, "state_noise": 0.1},
    "training.test_steps": 50,
    "curriculum.stages": [{"name": "short", "accuracy": 0.8, "task": {"max_pairs": 1}}],
    "growth": {"rule": "yoked", "donor": "random", "mean_gap": 5, "max_slots": 2},
    "remedy.kind": "rehearsal",
    "withhold.patterns": ["AXAX"],
    "suites.long": {"lengths": [5], "steps": 50},
    "analysis": {"track": ["errors"], "every": 4, "steps": 200, "score_steps": 30, "max_slots": 2},
}
CASCADE = {"task.kind": "two-spirals", "model": {"kind": "cascade", "max_units": 4}}
RELEARNING = {"relearning.back.task.swap": ["1 2"]}


@pytest.fixture
def run(study_file, monkeypatch):
    """Runs in this process with no report."""
    monkeypatch.setattr(pipeline, "_publish", lambda run, *_, **__: run)
    return lambda out, changes: slotlab.run(
        study_file(), out=out, set=changes, local=True, quiet=True
    )


@pytest.mark.parametrize("changes", [EVERYTHING | RELEARNING, CASCADE], ids=["online", "cascade"])
def test_a_block_goes_on_from_its_state_after_any_step(block_for, finish, changes):
    whole, block, news = finish(block_for(changes, range(5))), block_for(changes, range(5)), []
    while not block.done:
        news.append(block.advance(0))
        if not block.done:
            block = Block(block.trainer, block.backend, range(5), saved=block.state())
    np.testing.assert_equal(news[-1].learners, whole.learners)
    for name in vars(whole).keys() - {"learners"}:
        rows = pd.DataFrame(joined([own.tables[name] for own in news if name in own.tables]))
        rows = rows.sort_values("seed", kind="stable", ignore_index=True)
        pd.testing.assert_frame_equal(rows, getattr(whole, name), check_dtype=False)


@pytest.mark.parametrize(
    ("changes", "caps"),
    [
        ({"analysis.seeds": 0, "training.after_solved": 20}, [111, 130, 170]),
        (EVERYTHING, [9, 14]),
        (EVERYTHING | RELEARNING, [9, 14]),
        (CASCADE, [330, 600]),
    ],
    ids=["plain", "growing", "relearning", "cascade"],
)
@pytest.mark.slow
def test_a_higher_cap_and_more_seeds_give_the_folder_of_one_run(run, same_runs, changes, caps):
    for k, cap in enumerate(caps):
        run("extended", changes | {"training.max_epochs": cap, "seeds": 9 + k, "block_size": 4})
    run("direct", changes | {"training.max_epochs": cap, "seeds": 9 + k})
    same_runs("extended", "direct")


def test_only_what_is_missing_is_trained(run, monkeypatch):
    changes = {"seeds": 12, "analysis.seeds": 0, "training.max_epochs": 130, "conditions.a": {}}
    first = run("out", changes).results
    begun, begin = [], Block.__init__

    def watched(block, trainer, backend, seeds, **more):
        begin(block, trainer, backend, seeds, **more)
        begun.append((list(seeds), set(block.loop.age)))

    monkeypatch.setattr(Block, "__init__", watched)
    run("out", changes)
    run("out", changes := changes | {"training.max_epochs": 140})
    run("out", changes | {"seeds": 14, "conditions.b.training.learning_rate": 0.02})
    capped = first.loc[first["epochs"] == 130, "seed"].tolist()
    assert 0 < len(capped) < 12
    assert begun == [(capped, {129}), ([12, 13], {0}), ([*range(14)], {0})]


def test_a_folder_of_an_earlier_release_is_never_extended(run):
    old = shutil.copytree(Path(__file__).parents[2] / "reports/formats/1", "runs/sample")
    shutil.copy("runs/sample/study.toml", "sample.toml")
    quick = {"local": True, "quiet": True, "set": {"name": "sample"}}
    with pytest.raises(FolderError, match=r"trained by slotlab version 0\.1\.0"):
        slotlab.run("sample.toml", out=old, seeds=3, **quick)
    assert slotlab.run("sample.toml", **quick).path.name == "sample-2"
    assert len(slotlab.load(old).results) == 2


def test_any_other_change_is_refused_with_the_difference(run, write):
    write("cell.py", "from slotlab.models import GRU\nSIZE = 1")
    base = {"seeds": 2, "training.max_epochs": 2, "model.kind": "cell.py:GRU"}
    run("out", base)
    before = {path: path.read_bytes() for path in Path("out").rglob("*.*") if path.is_file()}
    for changes, message in [
        ({"training.window": 20}, "training.window was 30, and is now 20"),
        ({"training.max_epochs": 1}, "training.max_epochs was 2, and is now 1"),
        ({"seeds": 1}, "seeds was 2, and is now 1"),
        ({"suites.s.steps": 5}, "suites.s was not set"),
        ({"conditions.other": {}}, "the condition 'GRU' is gone"),
    ]:
        with pytest.raises(FolderError, match=message):
            run("out", base | changes)
    write("cell.py", "from slotlab.models import GRU\nSIZE = 2")
    with pytest.raises(FolderError, match=r"cell.py has changed\s+-SIZE = 1\s+\+SIZE = 2"):
        run("out", base)
    assert {path: path.read_bytes() for path in before} == before


def test_a_full_disk_at_any_write_of_a_run_or_its_extension_loses_nothing(
    run, same_runs, monkeypatch
):
    changes = {"seeds": 4, "block_size": 2, "analysis.seeds": 0, "training.test_steps": 20}
    changes |= {"resources.checkpoint_seconds": 1e-9, "training.log_every": 2}
    run("direct", changes | {"training.max_epochs": 5})
    replace, room = Path.replace, [0]

    def short_of_room(draft, path):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", short_of_room)
    failures = 0
    for cap in (3, 5):
        for writes in range(100):  # one more each time, so every kind of write fails once
            room[0] = writes
            try:
                run("out", changes | {"training.max_epochs": cap})
                break
            except OSError:
                failures += 1
    assert failures > 20
    same_runs("out", "direct")


@pytest.mark.slow
def test_a_run_that_is_killed_goes_on_from_its_checkpoints(study_file, run, same_runs):
    changes = {"seeds": 8, "analysis.seeds": 0, "training.stop_when_solved": False}
    changes |= {"training.max_epochs": 12_000, "resources.checkpoint_seconds": 0.1}
    words = [f"--set={key}={str(value).lower()}" for key, value in changes.items()]
    command = [sys.executable, "-m", "slotlab", "run", study_file(), "--local", "--out=out", *words]
    for how in (signal.SIGKILL, signal.SIGTERM):
        started = time.time()
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        ) as process:
            while not any(
                p.stat().st_mtime > started for p in Path().glob("out/checkpoints/*/[0-9]*")
            ):
                assert process.poll() is None
                time.sleep(0.02)
            time.sleep(random.Random(how).random() / 10)
            process.send_signal(how)
            said = process.stderr.read().decode()
    assert (process.returncode, "To go on: slotlab run" in said) == (130, True)
    ((_, checkpoint),) = Store(slotlab.load("out")).saved("checkpoints", "gated-memory")
    assert checkpoint["state/rung/progress/epochs"].min() > 0
    run("out", changes)
    run("direct", changes)
    same_runs("out", "direct")


def test_a_partial_report_counts_only_the_seeds_before_the_first_gap(small_run, tmp_path):
    folder = shutil.copytree(small_run.path, tmp_path / "copy")
    Store(slotlab.load(folder)).merge(without={"gru": [10, 11], "srn": [0]})
    findings = Findings([slotlab.load(folder)])
    assert {k: len(own) for k, own in findings.by_condition.items()} == {
        "gated-memory": 24,
        "lstm": 24,
        "gru": 10,
    }
    assert findings.table("curves", ["gru"])["seed"].max() == 9
    assert "Partial results. Only 93 of the 96" in write_report(findings, folder).read_text()
    Store(slotlab.load(folder)).merge(without={name: [0] for name in small_run.settings})
    result = subprocess.run(
        [sys.executable, "-m", "slotlab", "report", folder], capture_output=True
    )
    assert (result.returncode, b"Partial results" in result.stdout) == (0, True)
    assert "unfinished one: 0 in all" in (folder / "report.html").read_text()
