"""After a change to the data that its code reads, a study gets new results or is refused."""

from pathlib import Path

import numpy as np
import pytest

import slotlab
from slotlab import FolderError, IncompleteRun, StudyError
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.jobs import Job, Worker
from slotlab.studies.storage.manifest import record_late_reads
from slotlab.studies.storage.saved import saved_condition

MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}
TASK = """
from pathlib import Path
{top}

def task(random):
    symbols = {symbols}
    for _ in range(50):
        yield (symbol := random.choice(symbols)), symbol
"""
GENERATOR = {
    "task": {"kind": "mine/task.py:task", "recorded_steps": 1000},
    "model": {"kind": "mlp"},
}
BESIDE = "(Path(__file__).parent / 'symbols.txt').read_text()"


@pytest.mark.parametrize(
    ("file", "symbols", "files"),
    [
        ("mine/symbols.txt", BESIDE, []),
        ("mine/symbols.txt", BESIDE, ["mine/*.txt"]),
        ("symbols.txt", "Path('symbols.txt').read_text()", []),
        ("mine/.symbols", "Path('mine/.symbols').read_text()", []),
    ],
)
def test_a_task_follows_its_data(put, begun, file, symbols, files):
    put("mine/task.py", TASK.format(top="", symbols=symbols))
    put(file, "AB")
    first = begun(study := GENERATOR | {"files": files})[1]
    assert begun(study, seeds=300)[1] == first
    put(file, "AC")
    with pytest.raises(FolderError, match=r"symbols(.txt)? has changed"):
        begun(study, first, seeds=300)
    assert build_task(begun(study)[0].conditions[0].task).symbols == ("A", "C")
    assert bool(list(first.rglob("*symbols*"))) == (symbols == BESIDE)
    if symbols == BESIDE:
        assert build_task(saved_condition(slotlab.load(first), "mlp").task).symbols == ("A", "B")
    else:
        with pytest.raises(StudyError, match="has changed since the run began"):
            saved_condition(slotlab.load(first), "mlp")


def test_a_new_file_or_a_cause_that_no_file_shows_is_a_change_too(put, begun, monkeypatch):
    found = "[p.read_text() for p in sorted(Path('in').iterdir())] + [os.environ['EXTRA']]"
    put("mine/task.py", TASK.format(top="import os", symbols=found))
    put("in/a", "A"), monkeypatch.setenv("EXTRA", "Y")
    begun(GENERATOR, "out")
    monkeypatch.setenv("EXTRA", "Z")
    with pytest.raises(FolderError, match="gives other steps"):
        begun(GENERATOR, "out")
    put("in/b", "B")
    with pytest.raises(FolderError, match="b was not used before"):
        begun(GENERATOR, "out")


def test_a_model_that_differs_for_a_cause_that_no_file_shows_is_refused(
    put, net, begun, monkeypatch
):
    source = net(1, "import os").replace("self.gain *", "float(os.environ['EXTRA']) *")
    put("mine/net.py", source), monkeypatch.setenv("EXTRA", "1")
    study, folder = begun(MODEL)
    job = Job(study.conditions[0], [0], expected=study.provenance)
    monkeypatch.setenv("EXTRA", "2")
    with pytest.raises(FolderError, match="the model of 'Net' is another"):
        begun(MODEL, folder)
    (failure,) = Worker().run(job)
    assert "its model is another" in failure.cause


def test_copies_of_one_task_keep_their_own_data(put, begun):
    conditions = {}
    for home, symbols in (("a", "AB"), ("b", "CD")):
        put(f"{home}/task.py", TASK.format(top="", symbols=BESIDE))
        put(f"{home}/symbols.txt", symbols)
        conditions[home] = {"task": {"kind": f"{home}/task.py:task", "recorded_steps": 1000}}
    study, folder = begun(GENERATOR | {"conditions": conditions})
    saved = (saved_condition(slotlab.load(folder), name) for name in "ab")
    for each in (study.conditions, saved):
        assert [build_task(c.task).symbols for c in each] == [("A", "B"), ("C", "D")]


def test_a_file_that_compiled_code_reads_is_followed(put, net, begun, saved_gain):
    from safetensors.numpy import save_file

    top = "from safetensors.numpy import load_file"
    put("mine/net.py", net("load_file(HERE / 'g.safetensors')['g'][0]", top))
    save_file({"g": np.ones(1)}, "mine/g.safetensors")
    first = begun(MODEL)[1]
    save_file({"g": np.zeros(1)}, "mine/g.safetensors")
    assert [saved_gain(begun(MODEL)[1]), saved_gain(first)] == [0, 1]


def test_a_new_condition_may_bring_its_own_files_and_a_log_is_no_data(put, net, begun):
    put("mine/net.py", net(1, inside="with open('log', 'a') as log: print(1, file=log)"))
    put("mine/other.py", net("(HERE / 'gain').read_text()")), put("mine/gain", "3")
    first = begun(MODEL | {"conditions": {"a": {}}})[1]
    conditions = {"a": {}, "b": {"model": {"kind": "mine/other.py:Net"}}}
    assert begun(MODEL | {"conditions": conditions})[1] == first
    assert sorted(path.name for path in first.glob("code/*")) == ["gain", "net.py", "other.py"]


def test_a_file_first_read_in_training_must_stay_the_same(put, begun):
    folder = begun(study := MODEL | {"model": {"kind": "mlp"}})[1]
    record_late_reads(folder, {str(put("late", "1")): "a digest"})
    with pytest.raises(IncompleteRun, match="late has changed"):
        record_late_reads(folder, {str(Path("late").absolute()): "another"})
    with pytest.raises(FolderError, match="late has changed"):
        begun(study, folder)
