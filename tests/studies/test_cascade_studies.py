import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import slotlab
from slotlab import StudyError
from slotlab.studies.config.reading import read_study
from slotlab.studies.jobs import choose_backends
from slotlab.training.block import Block

CASCADE = {"task.kind": "parity", "model.kind": "cascade"}


@pytest.fixture(scope="module")
def spirals(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "spirals"
    changes = {"training.max_epochs": 2200}
    return slotlab.run("spirals", out=out, seeds=5, set=changes, local=True, quiet=True)


@pytest.mark.slow
def test_the_report_has_the_published_figures_the_wiring_and_the_surfaces(spirals, opened):
    page, complaints, requests = opened(spirals.path / "report.html")
    assert (complaints, len(requests)) == ([], 1)
    units = spirals.results.query("condition == 'cascade'")["units"]
    row = page.locator("tr", has_text="15.2, from 12 to 19").inner_text()
    assert f"{units.min()} to {units.max()}" in row
    titles = {"Error against installed units", "The wiring of cascade", "Size and cost"}
    assert titles | {"The decision surface of cascade"} < set(page.locator("h3").all_inner_texts())


def test_the_last_surface_is_the_saved_nets(spirals):
    strips = spirals.surfaces.query("condition == 'cascade' and kind == 'strip'")
    learner = spirals.learners("cascade", strips["seed"].iloc[0])
    module = (
        read_study(spirals.path / "study.toml").conditions[0].trainer().learner.module(learner, 0)
    )
    assert (strips["units"].min(), strips["units"].max()) == (
        0,
        learner["fixed/model/installed"].sum(),
    )
    for strip in strips[strips["units"] == strips["units"].max()][::7].itertuples():
        half_cell = 1.08 * 6.5 / 80
        assert module((), torch.tensor([strip.x + half_cell, strip.y]))[1] > 0
        if strip.x2 < 7:
            assert module((), torch.tensor([strip.x2 + half_cell, strip.y]))[1] <= 0


def test_tensorboard_follows_the_units(spirals):
    events = EventAccumulator(str(spirals.path / "tensorboard/cascade")).Reload()
    units = [point.value for point in events.Scalars("units/median")]
    assert units == sorted(units)
    assert units[-1] == np.median(spirals.results.query("condition == 'cascade'")["units"])


def test_a_cascade_records_only_the_settings_that_apply(spirals):
    assert "training.optimizer" not in spirals.settings["cascade"]
    assert spirals.settings["mlp 16"]["training.optimizer"] == "adam"
    assert read_study(spirals.path / "study.toml").fingerprint == spirals.manifest["fingerprint"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (CASCADE | {"training.learning_rate": 0.1}, "does not apply to a cascade"),
        (CASCADE | {"training.epoch_steps": 10}, "all 16 steps"),
        (CASCADE | {"growth.rule": "error"}, "grows by itself"),
        (CASCADE | {"remedy.kind": "rehearsal"}, "takes no remedy"),
        (CASCADE | {"model.pol": 3}, "The nearest is 'model.pool'"),
        (CASCADE | {"task.kind": "logic", "model.validation": 0.2}, "validation with stages"),
        (CASCADE | {"task.bits": 2, "model.validation": 0.1}, "holds out none"),
        ({"model.kind": "cascade", "training.epoch_steps": 10**6}, "the limit is 20,000"),
        ({"task.kind": "sine", "training.loss": "cross-entropy"}, "regression"),
        (
            {"published": [{"condition": "x", "quantity": "units", "figure": "1", "source": ""}]},
            "unknown condition in published",
        ),
    ],
)
def test_a_mistake_is_refused_before_training(study_file, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), changes)


def test_a_cascade_refuses_mixed_stages_unless_all_are_dropped(study_file):
    mixed = CASCADE | {"curriculum": {"stages": [{"name": "a"}], "order": "mixed"}}
    with pytest.raises(StudyError, match="cannot be mixed"):
        read_study(study_file(), mixed)
    assert not read_study(study_file(), mixed | {"curriculum.drop": ["a"]}).conditions[0].curriculum


def test_conditions_that_differ_in_tolerance_are_each_marked_by_their_own(study_file, finish):
    changes = {"task.kind": "sine", "training.max_epochs": 1, "training.test_steps": 200}
    study = read_study(study_file(after='[grid]\n"task.tolerance" = [1e-9, 100.0]'), changes)
    backends = choose_backends(study.conditions, print)
    strict, lax = (
        finish(Block(each.trainer(), backends[each.name], range(2))).results["test_accuracy"]
        for each in study.conditions
    )
    assert (strict.tolist(), lax.tolist()) == ([0, 0], [1, 1])
