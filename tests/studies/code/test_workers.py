"""Workers train with the code and data as they were when the run began."""

import pickle
import shutil

import pytest

import slotlab
from slotlab import FolderError, IncompleteRun
from slotlab.studies.storage.store import Store

MODEL = {"task": {"kind": "sine"}, "model": {"kind": "mine/net.py:Net"}}


def test_a_worker_has_the_code_and_data_as_they_were(put, net, begun, gain_of, tmp_path):
    inside = "from knob import GAIN"
    put("mine/net.py", net("GAIN * float((HERE / 'gain').read_text())", inside=inside))
    put("mine/gain", "3"), put("elsewhere/knob.py", "GAIN = 2")
    sent = pickle.dumps(begun(MODEL)[0].conditions[0])
    put("mine/gain", "5"), shutil.rmtree("elsewhere")
    assert gain_of(pickle.loads(sent)) == 6


@pytest.mark.slow
@pytest.mark.parametrize("file", ["HERE / 'gain'", "Path('mine/gain')"])
def test_an_edit_while_a_run_is_going_reaches_no_learner(put, net, monkeypatch, file):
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
def test_ray_workers_get_modules_from_anywhere_and_report_what_they_read(put, net, begun):
    gain = "GAIN * float((HERE / f'gain{int(torch.initial_seed() == 9)}').read_text())"
    put("mine/net.py", net(gain, inside="from knob import GAIN"))
    put("elsewhere/knob.py", "GAIN = 2"), put("mine/gain0", "1"), put("mine/gain1", "3")
    study = MODEL | {"seeds": 10, "training": {"max_epochs": 2}}
    run = slotlab.run(study, out="out", quiet=True)
    assert run.learners("Net")["fixed/model/gain"].tolist() == [2] * 9 + [6]
    put("mine/gain1", "4")
    with pytest.raises(FolderError, match="gain1 has changed"):
        begun(study, "out")
