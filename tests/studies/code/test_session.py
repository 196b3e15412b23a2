"""Classes from a Python session are written to files as they are now, or refused."""

import importlib
import linecache
import sys
import types
from pathlib import Path

import pytest
import torch

import slotlab
from slotlab import StudyError
from slotlab.launch import checked_study
from slotlab.live_code import as_files
from slotlab.studies.code.user_code import UserCode, forget_loaded

MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}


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


def test_a_change_in_memory_to_an_imported_module_is_refused(put, net, begun):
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
