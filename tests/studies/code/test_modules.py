"""After an edit to a user's modules, a study gets new results or is refused."""

import importlib
import py_compile

import pytest
import torch

from slotlab import FolderError, StudyError

MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}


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
    put, net, begun, gain_of, saved_gain, file, top, inside, gain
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


def test_editing_the_folders_own_copies_does_not_pass_off_its_results(put, net, begun):
    put("mine/net.py", net(1))
    folder = begun(MODEL | {"training": {"learning_rate": 0.5}})[1]
    put(record := folder / "study.toml", record.read_text().replace("rate = 0.5", "rate = 0.25"))
    with pytest.raises(FolderError, match=r"learning_rate was 0\.5"):
        begun(record, folder)


def test_code_that_a_search_may_choose_is_part_of_the_study(put, net, begun, gain_of):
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


def test_random_numbers_at_the_top_of_a_file_are_the_same_everywhere(
    put, net, begun, gain_of, saved_gain
):
    put("mine/net.py", net("GAIN", "import random; GAIN = torch.rand(()) + random.random()"))
    state = torch.get_rng_state()
    study, folder = begun(MODEL)
    assert gain_of(study.conditions[0]) == saved_gain(folder)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("top", "inside", "message"),
    [
        ("raise SystemExit(3)", "", r"net.py, line 6 .*sys.exit\(3\)"),
        ("import sys", "sys.exit()", r"net.py, line 12 .*sys.exit\(None\)"),
        ("import slotlab; slotlab.run('12ax')", "", "line 6 .*__name__"),
    ],
)
def test_a_file_that_acts_as_a_script_is_named(put, net, begun, top, inside, message):
    put("mine/net.py", net(1, top, inside))
    with pytest.raises(StudyError, match=message):
        begun(MODEL)
