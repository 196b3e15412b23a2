"""Every model on every task: it trains, or it is refused with the reason."""

import numpy as np
import pytest

from slotlab import StudyError
from slotlab.engine.backends import TorchBackend
from slotlab.models import MODELS
from slotlab.studies.config.reading import read_study
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.training.block import Block

SMALL = {
    "logic": {"block": 8},
    "neurogym": {"recorded_steps": 1000},
    "peaks": {"functions": 3},
    "table": {"path": "rows.csv", "target": "y", "extra_targets": ["z"]},
}
LISTED = ("logic", "two-spirals", "parity", "sine")  # a probe asks all their cases
RECURRENT = ("gated-memory", "lstm", "gru", "srn", "recurrent-cascade")


def refusal(model, task):
    if task in DATASETS:
        return "it has a memory" if model in RECURRENT else None
    return "needs a task of rows" if model in ("feature-net", "kernel-regression") else None


@pytest.mark.parametrize("task", [*TASKS, *DATASETS])
@pytest.mark.parametrize("model", MODELS)
def test_a_pairing_trains_or_is_refused(write, model, task):
    write("rows.csv", "x,z,y\n" + "".join(f"{k / 7},{k / 3},{'ab'[k % 2]}\n" for k in range(40)))
    cascade = model.endswith("cascade")
    study = {"task": {"kind": task} | SMALL.get(task, {}), "analysis": {"seeds": 0}}
    study["model"] = {"kind": model} | ({"max_units": 1} if cascade else {})
    steps = 128 if task == "neurogym" else 4
    study["training"] = {"engine": "torch"}
    if task not in DATASETS:
        study["training"] |= {"test_steps": steps} | (
            {} if task in LISTED else {"probe_steps": steps}
        )
    for idle in ("block", "functions") if cascade else ():
        study["task"].pop(idle, None)
    study["training"] |= {} if task == "logic" else {"max_epochs": 1 + cascade}
    study["training"] |= {} if cascade else {"window": steps, "epoch_steps": steps}
    study["task"] |= {"extras": "none"} if cascade and task in DATASETS else {}
    if reason := refusal(model, task):
        with pytest.raises(StudyError, match=reason):
            read_study(study)
        return
    trainer = read_study(study).conditions[0].trainer()
    born, news = trainer.population([0, 1]), Block(trainer, TorchBackend(), [0, 1]).advance(np.inf)
    (trained,) = news.learners.values()
    assert np.isfinite(news.tables["results"]["test_loss"]).all()
    assert any((trained[key] != born[key]).any() for key in born if key.startswith("weights/"))
