"""What every registered trainer must do."""

import numpy as np
import pytest

from slotlab import StudyError
from slotlab.engine.rule import group, select
from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.trainers import TRAINERS

ROWS = {"kind": "four-tasks", "train": 32, "validation": 16, "test": 16, "extras": "none"}
MLP = {"kind": "mlp", "hidden": [3]}
# A new trainer adds a small study here.
STUDIES = {
    "GradientTrainer": {"task": {"kind": "parity", "bits": 3}, "model": MLP},
    "EarlyStopping": {"task": ROWS, "model": MLP},
    "RandomSearch": {"task": ROWS, "model": MLP, "training": {"optimizer": "random-search"}},
    "CascadeTrainer": {
        "task": {"kind": "parity", "bits": 3},
        "model": {"kind": "cascade", "max_units": 2, "phase_epochs": 3},
    },
}
FEATURES = {
    "growth.rule": {"growth.rule": "random"},
    "remedy": {"remedy.kind": "si"},
    "stages": {"curriculum.stages": [{"epochs": 1}]},
}
EPOCHS = 12


@pytest.fixture(params=TRAINERS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def trainer(kind):
    study = read_study(STUDIES[kind.__name__], {"training.max_epochs": EPOCHS})
    trainer = study.conditions[0].trainer()
    assert type(trainer) is kind
    return trainer


def trained(trainer, seeds, resume=False):
    block = Block(trainer, choose_backend(trainer), seeds)
    while not block.done:
        progress = block.advance(0)
        if resume and not block.done:
            block = Block(trainer, block.backend, seeds, saved=block.state())
    (learners,) = progress.learners.values()
    return progress.tables["results"], learners


def test_it_changes_the_weights_and_stops_at_the_cap(trainer):
    (results, learners), born = trained(trainer, range(3)), trainer.newborn(range(3))
    weights = group(born, "weights")
    assert any((learners[f"weights/{name}"] != w).any() for name, w in weights.items())
    assert ((results["epochs"] > 0) & (results["epochs"] <= EPOCHS)).all()
    assert np.all(results["weights"] <= trainer.footprint().weights)
    assert np.all(results["multiply_adds"] > 0)


def test_a_learner_is_the_same_alone_and_resumed_after_every_epoch(trainer):
    together, alone = trained(trainer, range(3))[1], trained(trainer, [1], resume=True)[1]
    np.testing.assert_equal(select(together, np.array([1])), alone)


def test_a_learner_becomes_a_module_with_its_weights(trainer):
    _, learners = trained(trainer, range(3))
    module = trainer.module(learners, 2)
    saved = sorted(w[2].tobytes() for w in group(learners, "weights").values())
    found = {p.detach().numpy().tobytes() for p in module.parameters()}
    assert found.issuperset(saved)


def test_a_setting_that_it_does_not_take_is_refused(kind):
    for key in {"clip", "weight_decay"} - {*(kind.training_keys or ["clip", "weight_decay"])}:
        with pytest.raises(StudyError, match=f"training.{key} does not apply"):
            read_study(STUDIES[kind.__name__], {f"training.{key}": 0.5})


def test_it_is_refused_by_name_with_a_feature_that_it_lacks(kind):
    for feature in FEATURES.keys() & kind.refuses.keys():
        with pytest.raises(StudyError, match=f"{kind.description} {kind.refuses[feature]}"):
            read_study(STUDIES[kind.__name__], FEATURES[feature])
