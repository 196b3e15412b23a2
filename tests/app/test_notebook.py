import nbformat
import pytest
from nbclient import NotebookClient

import slotlab

CELLS = [
    """
import slotlab, torch
from torch import nn
SCALE, x = 0.5, object()

def squashed(net):
    return (SCALE * net).tanh()
""",
    """
class Cell(nn.Module):
    def __init__(self, inputs, outputs, hidden: int = 4):
        super().__init__()
        self.layer, self.readout = nn.Linear(inputs + hidden, hidden), nn.Linear(hidden, outputs)

    def initial_state(self):
        return (torch.zeros(self.layer.out_features),)

    def forward(self, state, x):
        hidden = squashed(self.layer(torch.cat([x, state[0]])))
        return (hidden,), self.readout(hidden)

study = {"task": {"kind": "12ax"}, "model": {"kind": Cell}, "training": {"max_epochs": 5}}
slotlab.run(study, seeds=2, local=True)
""",
    "SCALE = 2.0\nprint(slotlab.run(study, seeds=2, local=True, quiet=True).path.name)",
    """
SCALE = torch.ones(3).tanh
try:
    slotlab.run(study, local=True)
except slotlab.StudyError as error:
    print(error)
""",
]


@pytest.mark.filterwarnings("ignore")  # Jupyter's own
@pytest.mark.slow
def test_a_class_from_a_cell_runs_twice_with_a_bar_and_shows_its_result(write, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    _, first, second, third = NotebookClient(notebook, timeout=200).execute().cells
    _, bar, _, result = (output["data"]["text/html"] for output in first["outputs"])
    assert '<progress max="2" value="2.00">' in bar
    assert "No learner solved the task" in result
    assert "<table" in result
    assert "data:image/svg+xml" in result
    assert second["outputs"][0]["text"] == "study-2\n"
    assert "the code uses SCALE" in third["outputs"][0]["text"]

    assert "SCALE = 0.5" in (tmp_path / "runs/study/code/Cell.py").read_text()
    assert slotlab.load("runs/study-2").model("Cell", 1).layer.out_features == 4
