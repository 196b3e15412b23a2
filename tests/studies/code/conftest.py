"""Fixtures that write a user's model and open a study of it without training."""

import importlib
import os
import sys

import pytest

import slotlab
from slotlab.launch import checked_study
from slotlab.studies.storage.opening import choose_folder, open_store
from slotlab.studies.storage.saved import saved_condition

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


@pytest.fixture
def net():
    """Gives the source of a model whose output is scaled by the expression `gain`."""
    return lambda gain, top="", inside="": NET.format(top=top, inside=inside, gain=gain)


@pytest.fixture
def begun():
    def begun(study, out=None, **changes):
        """The study, and its folder as it is just before training."""
        study = checked_study(study, None, changes, local=True, address=None)
        with open_store(study, folder := choose_folder(study, out)):
            return study, folder

    return begun


@pytest.fixture
def gain_of():
    return lambda condition: condition.trainer().learner.template.gain.item()


@pytest.fixture
def saved_gain(gain_of):
    return lambda folder: gain_of(saved_condition(slotlab.load(folder), "Net"))
