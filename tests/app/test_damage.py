"""A damaged run folder is named as such, and running its study again restores it."""

import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest

import slotlab
from slotlab import FolderError, StudyError, pipeline
from slotlab.reports.store.columns import COLUMNS
from slotlab.studies.jobs import choose_backends
from slotlab.studies.storage.store import Store

STUDY = """
seeds = 2
block_size = 1
task.kind = "12ax"
model = { kind = "cell.py:Cell", hidden = 2 }
training = { max_epochs = 2, test_steps = 20, window = 5 }
analysis.seeds = 0
search = { trials = 2, seeds = 2, ranges.training.learning_rate.log = [0.01, 0.1] }
"""
DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "garbage": lambda path: path.write_bytes(bytes(range(255, -1, -1)) * 4),
}
BACKENDS = {}


def run_again(home, out):
    """With no report, and with the net compiled once."""

    def backends(conditions, announce):
        BACKENDS.update({} if BACKENDS else choose_backends(conditions, announce))
        return BACKENDS

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "choose_backends", backends)
        patch.setattr(pipeline, "_publish", lambda run, *_, **__: run)
        return slotlab.run(home / "s.toml", out=out, local=True, quiet=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A study, its folder `whole`, and `killed`, which is that folder before its last merge."""
    home = tmp_path_factory.mktemp("damage")
    (home / "s.toml").write_text(STUDY)
    (home / "cell.py").write_text("from helper import GRU\nclass Cell(GRU): pass")
    (home / "helper.py").write_text("from slotlab.models import GRU")
    merge = Store.merge

    def watched(store):
        shutil.copytree(store.run.path, home / "killed")
        merge(store)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "merge", watched)
        run_again(home, home / "whole")
    return home


def answers(folder):
    """What each way of reading gives, or None where it is refused."""
    calls = {name: lambda run, name=name: run.read(name).to_csv() for name in COLUMNS}
    calls["search"] = lambda run: run.search.to_csv()
    calls["settings"] = lambda run: run.settings
    calls["learners"] = lambda run: run.learners("Cell")["weights/readout.weight"].tolist()
    calls["blocks"] = lambda run: [block["seed"].tolist() for block in run.blocks("Cell")]
    calls["respond"] = lambda run: run.respond("Cell", 1, "1AXBY")
    found = dict.fromkeys(calls)
    for name, call in calls.items():
        with contextlib.suppress(FolderError, StudyError):
            found[name] = call(slotlab.load(folder))
    return found


@pytest.mark.parametrize(
    "how",
    [
        "missing",
        pytest.param("empty", marks=pytest.mark.slow),
        pytest.param("truncated", marks=pytest.mark.slow),
        pytest.param("garbage", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_file_gives_the_same_answers_or_a_refusal(home, tmp_path, how):
    folder = shutil.copytree(home / "whole", tmp_path / "copy")
    right, refusals = answers(folder), 0
    assert None not in right.values()
    for path in [path for path in sorted(folder.rglob("*")) if path.is_file()]:
        content = path.read_bytes()
        DAMAGE[how](path)
        found = answers(folder)
        assert [name for name in right if found[name] not in (right[name], None)] == [], path
        refusals += None in found.values()
        path.write_bytes(content)
    assert refusals == len(COLUMNS) + 8  # the manifest, the search, 2 studies, 2 modules, 2 blocks


@pytest.mark.parametrize(
    ("source", "pattern", "how"),
    [
        ("whole", "learners/*/1-1.*", "missing"),
        ("whole", "curves.parquet", "missing"),
        ("killed", "parts/*-1-1/curves.parquet", "missing"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("whole", "learners/*/0-0.*", "truncated"),
                ("whole", "results.parquet", "missing"),
                ("whole", "results.parquet", "garbage"),
                ("whole", "events.parquet", "empty"),
                ("whole", "search.parquet", "garbage"),
                ("whole", "traces.parquet", "truncated"),
                ("whole", "study.toml", "truncated"),
                ("whole", "chosen.toml", "missing"),
                ("whole", "code/helper.py", "garbage"),
                ("killed", "parts/*-0-0/results.parquet", "truncated"),
                ("killed", "parts/*-0-0/errors.parquet", "garbage"),
            ]
        ),
    ],
)
def test_running_again_restores_it(home, tmp_path, same_runs, source, pattern, how):
    folder = shutil.copytree(home / source, tmp_path / "copy")
    (path,) = folder.glob(pattern)
    DAMAGE[how](path)
    if "traces" not in pattern:
        assert None in answers(folder).values()
    run_again(home, folder)
    same_runs(folder, home / "whole")
    assert answers(folder) == answers(home / "whole")
    assert sorted(os.listdir(folder)) == sorted(os.listdir(home / "whole"))  # noqa: PTH208


def test_a_planted_winner_of_the_search_is_not_run(home, tmp_path):
    folder = shutil.copytree(home / "whole", tmp_path / "copy")
    (tmp_path / "planted.py").write_text("raise AssertionError")
    changes = json.dumps({"model.kind": f"{tmp_path}/planted.py:Cell"})
    slotlab.load(folder).search.assign(changes=changes).to_parquet(folder / "search.parquet")
    with pytest.raises(FolderError, match="names code that the study does not"):
        run_again(home, folder)


def test_a_folder_without_its_manifest_is_left_alone(home, tmp_path):
    folder = shutil.copytree(home / "whole", tmp_path / "copy")
    DAMAGE["truncated"](folder / "manifest.json")
    with pytest.raises(FolderError, match=r"damaged manifest\.json"):
        run_again(home, folder)
