"""A run folder records its libraries' versions, and refuses others that bear on training."""

import importlib.metadata
import json
from dataclasses import replace

import pytest

import slotlab
from slotlab import FolderError, StudyError
from slotlab.studies.jobs import Job, Worker

MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}


@pytest.mark.parametrize("name", ["torch", "numpy", "python", "slotlab-source", "jinja2"])
def test_another_version_of_a_library_needs_another_folder(put, net, begun, name):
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


def test_a_library_that_does_not_train_is_only_recorded(put, begun):
    folder = begun(study := MODEL | {"model": {"kind": "mlp"}})[1]
    path, now = folder / "manifest.json", importlib.metadata.version("ray")
    put(path, path.read_text().replace(f'"ray": "{now}"', '"ray": "1.0"'))
    manifest = slotlab.load(begun(study, folder, seeds=300)[1]).manifest
    assert manifest["versions"]["ray"] == "1.0"
    assert manifest["later_versions"][0]["versions"] == {"ray": now}


def test_a_library_that_is_replaced_under_a_session_is_refused(put, net, begun):
    put("elsewhere/knob.py", "GAIN = 1")
    put("elsewhere/knob-1.dist-info/RECORD", "knob.py,,")
    put("elsewhere/knob-1.dist-info/METADATA", "Name: knob\nVersion: 1.0")
    put("mine/net.py", net("GAIN", "from knob import GAIN"))
    assert slotlab.load(begun(MODEL)[1]).manifest["versions"]["knob"] == "1.0"
    put("elsewhere/knob.py", "GAIN = 22")
    with pytest.raises(StudyError, match=r"knob has changed .* Restart Python"):
        begun(MODEL)
