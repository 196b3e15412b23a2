"""After a change to code, data or a library, a study gets new results or is refused."""

import importlib
import json
import linecache
import os
import pickle
import py_compile
import shutil
import sys
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import slotlab
from slotlab import FolderError, IncompleteRun, StudyError
from slotlab.launch import checked_study
from slotlab.live_code import as_files
from slotlab.studies.code.user_code import UserCode, forget_loaded
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.jobs import Job, Worker
from slotlab.studies.storage.manifest import record_late_reads
from slotlab.studies.storage.opening import choose_folder, open_store
from slotlab.studies.storage.saved import saved_condition
from slotlab.studies.storage.store import Store

NET = """
from pathlib import Path
import torch
from torch import nn
HERE = Path(__file__).parent
{top}

class Net(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.readout = nn.Linear(inputs, outputs)
        {inside}
        self.register_buffer("gain", torch.tensor(float({gain})))

    def initial_state(self):
        return ()

    def forward(self, state, x):
        return (), self.gain * self.readout(x)
"""
TASK = """
from pathlib import Path
{top}

def task(random):
    symbols = {symbols}
    for _ in range(50):
        yield (symbol := random.choice(symbols)), symbol
"""
MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}
GENERATOR = {
    "task": {"kind": "mine/task.py:task", "recorded_steps": 1000},
    "model": {"kind": "mlp"},
}
BESIDE = "(Path(__file__).parent / 'symbols.txt').read_text()"


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Writes a file, at the same date as before. `elsewhere/` is on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")

    def put(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))
        importlib.invalidate_caches()
        return path

    yield put
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def net(gain, top="", inside=""):
    return NET.format(top=top, inside=inside, gain=gain)


def begun(study, out=None, **changes):
    """The study, and its folder as it is just before training."""
    study = checked_study(study, None, changes, local=True, address=None)
    with open_store(study, folder := choose_folder(study, out)):
        return study, folder


def gain_of(condition):
    return condition.recipe().learner.template.gain.item()


def saved_gain(folder):
    return gain_of(saved_condition(slotlab.load(folder), "Net"))


@pytest.mark.parametrize(
    ("file", "top", "inside", "gain"),
    [
        ("mine/knob.py", "import knob", "", "knob.GAIN"),
        ("mine/knob.py", "", "from knob import GAIN", "GAIN"),
        ("mine/knob.py", "from .knob import GAIN", "", "GAIN"),
        ("mine/knob.py", "from relay import GAIN", "", "GAIN"),
        ("mine/knob.py", "import importlib", "", "importlib.import_module('kn' + 'ob').GAIN"),
        ("mine/kit/knob.py", "import kit.knob", "", "kit.knob.GAIN"),
        ("elsewhere/knob.py", "import knob", "", "knob.GAIN"),
        ("elsewhere/lab/knob.py", "", "from lab import GAIN", "GAIN"),
        ("far/knob.py", "import sys; sys.path.append('far'); import knob", "", "knob.GAIN"),
    ],
)
def test_an_edit_to_any_module_is_followed_and_the_folder_keeps_the_old(
    put, file, top, inside, gain
):
    put("mine/net.py", net(gain, top, inside))
    put("mine/relay.py", "from knob import GAIN")
    put("elsewhere/lab/__init__.py", "from .knob import GAIN")
    py_compile.compile(knob := put(file, "GAIN = 1.0"))
    if file == "elsewhere/knob.py":
        importlib.import_module("knob")
    _, first = begun(MODEL)
    put(file, "GAIN = 2.0")  # of the same size and date, so Python would trust its .pyc
    with pytest.raises(FolderError, match=r"knob.py has changed\s+-GAIN = 1.0\s+\+GAIN = 2.0"):
        begun(MODEL, first)
    study, second = begun(MODEL)
    knob.unlink()
    assert [gain_of(study.conditions[0]), saved_gain(first), saved_gain(second)] == [2, 1, 2]
    assert begun(second / "study.toml", second)[0].fingerprint == study.fingerprint


@pytest.mark.parametrize(
    ("file", "symbols", "files"),
    [
        ("mine/symbols.txt", BESIDE, []),
        ("mine/symbols.txt", BESIDE, ["mine/*.txt"]),
        ("symbols.txt", "Path('symbols.txt').read_text()", []),
        ("mine/.symbols", "Path('mine/.symbols').read_text()", []),
    ],
)
def test_a_task_follows_its_data(put, file, symbols, files):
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


def test_a_new_file_or_a_cause_that_no_file_shows_is_a_change_too(put, monkeypatch):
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


def test_a_model_that_differs_for_a_cause_that_no_file_shows_is_refused(put, monkeypatch):
    source = net(1, "import os").replace("self.gain *", "float(os.environ['EXTRA']) *")
    put("mine/net.py", source), monkeypatch.setenv("EXTRA", "1")
    study, folder = begun(MODEL)
    job = Job(study.conditions[0], [0], expected=study.provenance)
    monkeypatch.setenv("EXTRA", "2")
    with pytest.raises(FolderError, match="the model of 'Net' is another"):
        begun(MODEL, folder)
    (failure,) = Worker().run(job)
    assert "its model is another" in failure.cause


class Asserting(torch.nn.Module):
    """Pytest rewrites its `assert`, as other import hooks add checks of types."""

    def __init__(self, inputs, outputs):
        super().__init__()
        assert inputs > 0
        self.readout = torch.nn.Linear(inputs, outputs)

    def initial_state(self):
        return ()

    def forward(self, state, x):
        return (), self.readout(x)


def test_an_imported_class_that_has_not_changed_is_accepted(put, tmp_path):
    study = as_files(MODEL | {"model": {"kind": Asserting}}, tmp_path, live := [])
    checked = checked_study(study, None, None, local=True, address=None, live=live)
    assert any(b"class Asserting" in source for source in checked.files().values())


def test_copies_of_one_task_keep_their_own_data(put):
    conditions = {}
    for home, symbols in (("a", "AB"), ("b", "CD")):
        put(f"{home}/task.py", TASK.format(top="", symbols=BESIDE))
        put(f"{home}/symbols.txt", symbols)
        conditions[home] = {"task": {"kind": f"{home}/task.py:task", "recorded_steps": 1000}}
    study, folder = begun(GENERATOR | {"conditions": conditions})
    saved = (saved_condition(slotlab.load(folder), name) for name in "ab")
    for each in (study.conditions, saved):
        assert [build_task(c.task).symbols for c in each] == [("A", "B"), ("C", "D")]


def test_a_file_that_compiled_code_reads_is_followed(put):
    from safetensors.numpy import save_file

    top = "from safetensors.numpy import load_file"
    put("mine/net.py", net("load_file(HERE / 'g.safetensors')['g'][0]", top))
    save_file({"g": np.ones(1)}, "mine/g.safetensors")
    first = begun(MODEL)[1]
    save_file({"g": np.zeros(1)}, "mine/g.safetensors")
    assert [saved_gain(begun(MODEL)[1]), saved_gain(first)] == [0, 1]


def test_a_new_condition_may_bring_its_own_files_and_a_log_is_no_data(put):
    put("mine/net.py", net(1, inside="with open('log', 'a') as log: print(1, file=log)"))
    put("mine/other.py", net("(HERE / 'gain').read_text()")), put("mine/gain", "3")
    first = begun(MODEL | {"conditions": {"a": {}}})[1]
    conditions = {"a": {}, "b": {"model": {"kind": "mine/other.py:Net"}}}
    assert begun(MODEL | {"conditions": conditions})[1] == first
    assert sorted(path.name for path in first.glob("code/*")) == ["gain", "net.py", "other.py"]


def test_editing_the_folders_own_copies_does_not_pass_off_its_results(put):
    put("mine/net.py", net(1))
    folder = begun(MODEL | {"training": {"learning_rate": 0.5}})[1]
    put(record := folder / "study.toml", record.read_text().replace("rate = 0.5", "rate = 0.25"))
    with pytest.raises(FolderError, match=r"learning_rate was 0\.5"):
        begun(record, folder)


def test_code_that_a_search_may_choose_is_part_of_the_study(put):
    put("mine/net.py", net(1)), put("mine/other.py", net(2))
    ranges = {"model": {"kind": {"choice": ["mine/net.py:Net", "mine/other.py:Net"]}}}
    study = MODEL | {"task": {"kind": "12ax"}, "search": {"ranges": ranges}}
    first, folder = begun(study)
    put("mine/other.py", net(3))
    space = first.search.spaces["Net"]
    assert gain_of(space.condition({("model", "kind"): "mine/other.py:Net"})) == 2
    with pytest.raises(FolderError, match=r"other\.py has changed"):
        begun(study, folder)
    assert begun(folder / "study.toml")[1] == folder


def test_random_numbers_at_the_top_of_a_file_are_the_same_everywhere(put):
    put("mine/net.py", net("GAIN", "import random; GAIN = torch.rand(()) + random.random()"))
    state = torch.get_rng_state()
    study, folder = begun(MODEL)
    assert gain_of(study.conditions[0]) == saved_gain(folder)
    assert torch.equal(state, torch.get_rng_state())


def test_a_worker_has_the_code_and_data_as_they_were(put, tmp_path):
    inside = "from knob import GAIN"
    put("mine/net.py", net("GAIN * float((HERE / 'gain').read_text())", inside=inside))
    put("mine/gain", "3"), put("elsewhere/knob.py", "GAIN = 2")
    sent = pickle.dumps(begun(MODEL)[0].conditions[0])
    put("mine/gain", "5"), shutil.rmtree("elsewhere")
    assert gain_of(pickle.loads(sent)) == 6


@pytest.mark.parametrize("name", ["torch", "numpy", "python", "slotlab-source", "jinja2"])
def test_another_version_of_a_library_needs_another_folder(put, name):
    put("mine/net.py", net(1, "import jinja2"))
    study, folder = begun(MODEL)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["versions"][name] = "0.1.2"
    put(folder / "manifest.json", json.dumps(manifest))
    with pytest.raises(FolderError, match=f'version of {name} was "0.1.2"'):
        begun(MODEL, folder)
    assert begun(MODEL)[1] != folder

    expected = replace(study.provenance, versions=manifest["versions"])
    (failure,) = Worker("there").run(Job(study.conditions[0], [0], expected=expected))
    assert f"of {name}, but the run has 0.1.2" in failure.cause


def test_a_library_that_does_not_train_is_only_recorded(put):
    folder = begun(study := MODEL | {"model": {"kind": "mlp"}})[1]
    path, now = folder / "manifest.json", importlib.metadata.version("ray")
    put(path, path.read_text().replace(f'"ray": "{now}"', '"ray": "1.0"'))
    manifest = slotlab.load(begun(study, folder, seeds=300)[1]).manifest
    assert manifest["versions"]["ray"] == "1.0"
    assert manifest["later_versions"][0]["versions"] == {"ray": now}


def test_a_library_that_is_replaced_under_a_session_is_refused(put):
    put("elsewhere/knob.py", "GAIN = 1")
    put("elsewhere/knob-1.dist-info/RECORD", "knob.py,,")
    put("elsewhere/knob-1.dist-info/METADATA", "Name: knob\nVersion: 1.0")
    put("mine/net.py", net("GAIN", "from knob import GAIN"))
    assert slotlab.load(begun(MODEL)[1]).manifest["versions"]["knob"] == "1.0"
    put("elsewhere/knob.py", "GAIN = 22")
    with pytest.raises(StudyError, match=r"knob has changed .* Restart Python"):
        begun(MODEL)


def test_a_file_first_read_in_training_must_stay_the_same(put):
    folder = begun(study := MODEL | {"model": {"kind": "mlp"}})[1]
    record_late_reads(folder, {str(put("late", "1")): "a digest"})
    with pytest.raises(IncompleteRun, match="late has changed"):
        record_late_reads(folder, {str(Path("late").absolute()): "another"})
    with pytest.raises(FolderError, match="late has changed"):
        begun(study, folder)


CELLS = """
import numpy as np, torch
from torch import nn
SCALE = 2.0

class Base(nn.Module):
    offset = 1.0

    def shift(self):
        return self.offset

class Net(Base):
    gain = 3.0

    def forward(self, x, power=1, *, scale=SCALE):
        return self.gain * scale * SCALE * x**power + self.shift()

def other(self):
    return -SCALE
"""


@pytest.fixture
def session(put, monkeypatch):
    """Runs cells in a `__main__` of its own, and gives its `Net` with the one that is written."""
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))

    def session(*cells):
        for number, cell in enumerate(cells):
            exec(compile(cell, put(f"cell{number}.py", cell), "exec"), vars(main))
        forget_loaded()
        return main.Net, UserCode.read(as_files(main.Net, Path.cwd(), []), Path()).load()

    return session


@pytest.mark.parametrize(
    "change",
    [
        "Net.gain = 100.0",
        "Base.offset = 7",
        "Net.offset = np.float32(0.5)",
        "Net.gain = torch.tensor([1.5])",
        "SCALE = 5.0",
        "Net.shift = other",
        "Base.shift = lambda self: SCALE * 9",
        "Net.gain = property(other)",
        "Net.forward.__defaults__ = (2,)",
        "Base.gain = 4; del Net.gain",
        "class Net(Base):\n    def forward(self, x):\n        return x",
    ],
)
def test_a_class_is_written_as_the_session_has_it_now(session, change):
    live, written = session(CELLS, change)
    assert written is not live
    assert written()(3.0) == live()(3.0) != 3 * 2 * 2 * 3 + 1


def test_a_class_with_only_attributes_is_written_too(session):
    session(CELLS, "class Big(Net):\n    gain = 8")
    written = UserCode.read(as_files(sys.modules["__main__"].Big, Path.cwd(), []), Path()).load()
    assert written()(1.0) == 8 * 2 * 2 + 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("Net.gain = nn.Tanh()", "Net.gain, with a Tanh"),
        ("class Base(nn.Module):\n    def shift(self):\n        return 5", "Net is not what"),
    ],
)
def test_a_change_that_cannot_be_written_is_refused(session, change, message):
    with pytest.raises(StudyError, match=message):
        session(CELLS, change)


def test_a_script_that_is_edited_while_it_runs_is_refused(session, put):
    live, _ = session(CELLS)
    put("cell0.py", CELLS.replace("+ self.shift", "- self.shift"))
    linecache.clearcache()
    with pytest.raises(StudyError, match=r"Net\.forward is not what its source now gives"):
        as_files(live, Path.cwd(), [])


def test_a_change_in_memory_to_an_imported_module_is_refused(put):
    top = "import time, knob; BEGAN = time.time(); assert BEGAN"
    put("elsewhere/net.py", net("knob.GAIN", top)), put("elsewhere/knob.py", "GAIN = 1")
    module, knob = map(importlib.import_module, ("net", "knob"))
    begun(study := MODEL | {"model": {"kind": "elsewhere/net.py:Net"}})
    knob.GAIN = 2
    with pytest.raises(StudyError, match=r"knob\.GAIN in this session differs"):
        begun(study)
    knob.GAIN, module.Net.initial_state = 1, lambda self: (1,)
    with pytest.raises(StudyError, match=r"net\.Net\.initial_state in this session"):
        slotlab.run(MODEL | {"model": {"kind": module.Net}}, local=True)


@pytest.mark.parametrize(
    ("top", "inside", "message"),
    [
        ("raise SystemExit(3)", "", r"net.py, line 6 .*sys.exit\(3\)"),
        ("import sys", "sys.exit()", r"net.py, line 12 .*sys.exit\(None\)"),
        ("import slotlab; slotlab.run('12ax')", "", "line 6 .*__name__"),
    ],
)
def test_a_file_that_acts_as_a_script_is_named(put, top, inside, message):
    put("mine/net.py", net(1, top, inside))
    with pytest.raises(StudyError, match=message):
        begun(MODEL)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["HERE / 'gain'", "Path('mine/gain')"])
def test_an_edit_while_a_run_is_going_reaches_no_learner(put, monkeypatch, file):
    put("mine/net.py", net(f"GAIN * float(({file}).read_text())", inside="from knob import GAIN"))
    put("mine/gain", "3"), put("mine/knob.py", "GAIN = 2")
    save = Store.save

    def edited(*arguments):
        put("mine/gain", "5"), put("mine/knob.py", "GAIN = 7")
        save(*arguments)

    monkeypatch.setattr(Store, "save", edited)
    study = MODEL | {"seeds": 3, "block_size": 1, "training": {"max_epochs": 2}}
    if file.startswith("HERE"):
        slotlab.run(study, out="out", local=True, quiet=True)
    else:
        with pytest.raises(IncompleteRun, match="gain has changed since the run began"):
            slotlab.run(study, out="out", local=True, quiet=True)
    assert set(slotlab.load("out").learners("Net")["fixed/model/gain"]) == {6}


@pytest.mark.slow
def test_ray_workers_get_modules_from_anywhere_and_report_what_they_read(put):
    gain = "GAIN * float((HERE / f'gain{int(torch.initial_seed() == 9)}').read_text())"
    put("mine/net.py", net(gain, inside="from knob import GAIN"))
    put("elsewhere/knob.py", "GAIN = 2"), put("mine/gain0", "1"), put("mine/gain1", "3")
    study = MODEL | {"seeds": 10, "training": {"max_epochs": 2}}
    run = slotlab.run(study, out="out", quiet=True)
    assert run.learners("Net")["fixed/model/gain"].tolist() == [2] * 9 + [6]
    put("mine/gain1", "4")
    with pytest.raises(FolderError, match="gain1 has changed"):
        begun(study, "out")
