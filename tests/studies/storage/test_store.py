import shutil
from pathlib import Path

import pytest
from filelock import FileLock

import slotlab
from slotlab import FolderError
from slotlab.studies.config.reading import read_study
from slotlab.studies.execution.seed_queue import SeedQueue
from slotlab.studies.jobs import choose_backends
from slotlab.studies.sizes import equal_share
from slotlab.studies.storage import opening
from slotlab.studies.storage.store import Store

QUICK = {"seeds": 6, "block_size": 2, "training.max_epochs": 3, "training.test_steps": 50}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_other_results_are_never_overwritten(small_run, tmp_path):
    folder = shutil.copytree(small_run.path, tmp_path / "copy")
    before = contents(folder)
    with pytest.raises(FolderError, match="holds other results"):
        slotlab.run("12ax", out=folder, set={"task.variant": "quarter"}, local=True)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["mine/notes.txt", "mine/manifest.json", "mine"])
def test_nor_is_anything_else(write, tmp_path, name):
    path = write(name, "[]")
    with pytest.raises(FolderError, match="left as it is"):
        slotlab.run("12ax", out="mine", local=True)
    assert contents(tmp_path) == {path: b"[]"}


def test_the_default_folder_is_this_studys_or_one_that_it_extends_or_a_free_one(study_file):
    studies = [read_study(study_file("name = '../a/b'"), {"seeds": n}) for n in (2, 3, 1)]
    with opening.open_store(studies[0], opening.choose_folder(studies[0], None)):
        folders = [opening.choose_folder(study, None).as_posix() for study in studies]
    assert folders == ["runs/a_b", "runs/a_b", "runs/a_b-2"]


def test_a_second_writer_is_refused(study_file, tmp_path):
    (tmp_path / "out").mkdir()
    with (
        FileLock(tmp_path / "out" / opening.LOCK),
        pytest.raises(FolderError, match="another process"),
    ):
        slotlab.run(study_file(), out="out", local=True)


def test_each_block_is_on_disk_as_it_finishes_and_a_cut_merge_loses_nothing(
    study_file, monkeypatch
):
    saved, save = [], Store.save

    def watched(*arguments):
        save(*arguments)
        saved.append(slotlab.load("out").results["seed"].tolist())
        shutil.copytree("out/parts", "parts", dirs_exist_ok=True)

    monkeypatch.setattr(Store, "save", watched)
    slotlab.run(study_file(), set=QUICK, out="out", local=True, quiet=True)
    assert saved == [[0, 1], [0, 1, 2, 3], [0, 1, 2, 3, 4, 5]]
    merged = slotlab.load("out").curves
    assert not Path("out/parts").exists()

    shutil.copytree("parts", "out/parts")  # as if killed after the merge, before the clean-up
    assert slotlab.load("out").curves.equals(merged)


def test_jobs_cover_the_missing_seeds_and_rates_share_their_code(study_file):
    study = read_study(study_file(), {"seeds": 3000, "grid.training.learning_rate": [0.1, 0.2]})
    backends = choose_backends(study.conditions, print)
    assert len({tuple(backend.prepared) for backend in backends.values()}) == 1
    missing = dict(zip(backends, ([1, 2, 3, 9, *range(100, 3000)], []), strict=True))
    queue = SeedQueue(study, backends, missing)
    on_gpu = queue.take("cuda", slots := {"cuda": 1, "cpu": 3}).job.seeds
    blocks = [work.job.seeds for work in iter(lambda: queue.take("cpu", slots), None)]
    assert [seed for block in (on_gpu, *blocks) for seed in block] == missing["learning_rate=0.1"]
    assert len(on_gpu) > 1024 >= max(map(len, blocks))


@pytest.mark.parametrize(("seeds", "size"), [(2048, 1024), (5000, 848), (1000, 512), (20, 16)])
def test_two_like_workers_get_equal_shares_of_a_condition(seeds, size):
    assert equal_share(1024, seeds, seeds, 2) == size
    assert equal_share(1024, 256, 30 * 256, 2) >= 256
