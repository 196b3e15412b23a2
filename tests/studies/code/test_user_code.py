import pytest

import slotlab
from slotlab import IncompleteRun, StudyError
from slotlab.studies.config.reading import read_study

CELL = """\
import random
import torch
from torch import nn
{top}

class Cell(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int = 4, shape: tuple[int, int] = (1, 2)):
        super().__init__()
        self.layer, self.readout = nn.Linear(inputs + hidden, hidden), nn.Linear(hidden, outputs)
        self.width = hidden
        {init}

    def initial_state(self):
        return (torch.zeros(self.width),)

    def forward(self, state, x):
        h = self.layer(torch.cat([x, state[0]])).tanh()
        {forward}
        return (h,), self.readout(h)
"""
QUICK = {"seeds": 3, "training.max_epochs": 2, "training.test_steps": 50}


@pytest.fixture
def study(write):
    def study(top="", init="", forward="", settings=""):
        write("mine/cell.py", CELL.format(top=top, init=init, forward=forward))
        return write(
            "mine/s.toml", f'task.kind = "12ax"\n[model]\nkind = "cell.py:Cell"\n{settings}'
        )

    return study


def test_the_run_folder_can_run_again_without_the_original_files(study, write):
    helper = write("mine/helper.py", "GAIN = 0.5")
    path = study(
        "from helper import GAIN", "assert shape == (3, 4)", "h = h * GAIN", "shape = [3, 4]"
    )
    first = slotlab.run(path, set=QUICK, local=True, quiet=True)
    assert set(first.results["engine"]) == {"lanes"}
    assert set(first.traces["activation"]) == {"state 1"}

    helper.write_text("GAIN = 0.25")
    with pytest.raises(slotlab.FolderError, match="other results"):
        slotlab.run(path, out=first.path, set=QUICK, local=True)
    again = slotlab.run(first.path / "study.toml", out="again", local=True, quiet=True)
    assert again.results.equals(first.results)


def test_a_missing_operation_falls_back_with_one_line(study, capsys):
    path = study(forward="h = h.sin()")
    run = slotlab.run(path, set=QUICK | {"block_size": 1}, local=True, quiet=True)
    assert set(run.results["engine"]) == {"torch"}
    (line,) = capsys.readouterr().err.splitlines()
    assert "'sin'" in line
    assert "torch" in line
    with pytest.raises(StudyError, match="lacks the operation 'sin'"):
        slotlab.run(path, set={"training.engine": "lanes"}, local=True)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": "import no_such_module"}, "cell.py, line 4.*no_such_module"),
        ({"top": "def ("}, "SyntaxError.*line 4"),
        ({"forward": "h = h @ x"}, r"cell.py, line 18 \(h = h @ x\)"),
        ({"forward": "return h"}, r"must return \(state, logits\)"),
        ({"forward": "return (h,), h"}, "float32.4. as logits, but `outputs` is 2"),
        ({"forward": "return (h[:2],), self.readout(h)"}, "but initial_state"),
        ({"forward": "h = nn.functional.dropout(h)"}, "random numbers"),
        ({"forward": "h = h * random.random()"}, "random numbers"),
        ({"forward": "h = -h if h[0] > 0 else h"}, "line 18.*torch.where"),
        ({"forward": "h = h * torch.tensor([x[0]])"}, "line 18.*torch.stack"),
        ({"init": "self.t = 0", "forward": "self.t += 1"}, "changes self.t"),
        ({"init": "self.leak = random.random()"}, "self.leak differs from seed to seed"),
        (
            {"init": "self.more = [nn.Linear(hidden, hidden)]", "forward": "h = self.more[0](h)"},
            "nn.ModuleList",
        ),
        (
            {"init": "self.flipped = self.layer.weight.T"},
            "self.flipped is computed from a parameter",
        ),
        ({"init": "self.double()"}, "must be torch.float32"),
        ({"settings": "hiden = 3"}, "'model.hiden'. The nearest is 'model.hidden'"),
        ({"settings": "hidden = 'many'"}, "model.hidden.*integer"),
        ({"settings": "hidden = 2000"}, "limit is 1,000,000"),
    ],
)
def test_a_fault_in_a_model_is_named_before_anything_is_written(study, tmp_path, parts, message):
    with pytest.raises(StudyError, match=message):
        slotlab.run(study(**parts), local=True)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("cell.py:Cel", "The nearest is 'cell.py:Cell'"),
        ("cell.py", "a file and what it defines"),
        ("absent.py:Cell", "cannot read .*absent.py"),
    ],
)
def test_a_wrong_reference(study, kind, message):
    with pytest.raises(StudyError, match=message):
        read_study(study(), {"model.kind": kind})


def test_a_failed_trial_names_its_seeds_and_the_rest_can_be_run_later(study, write):
    flag = write("broken", "")
    path = study("import os", "assert torch.initial_seed() != 6 or not os.path.exists('broken')")
    arguments = {"out": "out", "set": QUICK | {"seeds": 10, "block_size": 4}, "local": True}
    with pytest.raises(IncompleteRun, match=r"(?s)line 11.*Missing from 'Cell': seeds 4-7"):
        slotlab.run(path, **arguments, quiet=True)
    assert slotlab.load("out").results["seed"].tolist() == [0, 1, 2, 3, 8, 9]

    flag.unlink()
    mended = slotlab.run(path, **arguments, quiet=True)
    undisturbed = slotlab.run(path, **arguments | {"out": "other"}, quiet=True)
    for table in ("results", "curves", "events", "errors", "traces"):
        assert getattr(mended, table).equals(getattr(undisturbed, table))
