import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import slotlab
from slotlab import FolderError
from slotlab.reports.findings import Findings
from slotlab.reports.page import write_report
from slotlab.reports.store.records import FORMAT_VERSION
from slotlab.training.tables import TABLES


def test_the_files_have_the_declared_columns(small_run):
    results = pd.read_parquet(small_run.path / "results.parquet")
    assert results.equals(small_run.results)
    assert results.groupby("condition")["seed"].apply(list).tolist() == [[*range(24)]] * 4
    assert (results["epochs_to_solved"].notna() == (results["status"] == "solved")).all()
    assert (results["model.kind"] == results["condition"]).all()
    assert results.groupby("condition", sort=False)["units"].first().tolist() == [4, 6, 7, 14]
    for name, spec in TABLES.items():
        table = small_run.table(name)
        undeclared = [c for c in table.columns if not any(d.matches(c) for d in spec.columns)]
        assert {c for c in undeclared if "." not in c} == {"condition", "seed"}, name


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_released_format_opens_whole(version, tmp_path):
    """The folders were written by the release that brought each format. Never rewrite one."""
    run = slotlab.load(Path(__file__).parents[1] / "formats" / str(version))
    assert run.curves.groupby("seed")["epoch"].max().tolist() == run.results["epochs"].tolist()
    assert "criterion" in set(run.events["event"])
    assert run.errors["trials"].sum() == 2 * 5000
    assert "forget" in set(run.traces["activation"])
    assert {"stage", "grow"} < set(run.events["event"])
    assert len(run.slots) == run.results["units"].sum() == len(run.gates) / (3 * 8)
    assert "dedicated/last digit" in set(run.course["measure"])
    for seed, units in enumerate(run.results["units"]):
        gates = run.learners("gated-memory", seed)["weights/gates.weight"]
        assert gates.shape == (1, 3 * units, 8 + 2 * units)
    assert run.scores.groupby("seed").size().tolist() == [6, 6]
    assert run.visits["stage"].tolist() == ["short", "final"] * 2
    assert run.answers.empty
    assert "1 of 2 learners solved it" in write_report(Findings([run]), tmp_path).read_text()


def test_folders_that_cannot_be_read_say_why(small_run, tmp_path):
    with pytest.raises(FolderError, match="not a run folder"):
        slotlab.load(tmp_path)
    with pytest.raises(FolderError, match="There are: gated-memory, lstm"):
        small_run.learners("rnn")
    folder = shutil.copytree(small_run.path, tmp_path / "copy")
    (folder / "curves.parquet").write_bytes(b"cut short")
    with pytest.raises(FolderError, match=r"cannot read .*curves.parquet"):
        slotlab.load(folder).read("curves")
    (folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(FolderError, match="newer slotlab"):
        slotlab.load(folder)
