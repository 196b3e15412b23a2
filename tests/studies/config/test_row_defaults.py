"""Defaults suit a table, settings of rows act or are refused, and old runs open as they were."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import datasets
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slotlab
from slotlab import StudyError
from slotlab.models.kernel_regression import KernelRegression
from slotlab.models.types import Layout
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.tables.table_files import frame_as_file, inputs_at
from slotlab.studies.storage.saved import saved_condition
from slotlab.tasks.data.reading.table import table
from slotlab.tasks.data.rows import RowSampler, RowTask
from slotlab.tasks.data.splits import TEST, TRAIN, Use
from slotlab.tasks.data.synthetic import four_tasks
from slotlab.tasks.sampler import Purpose, Stream

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 150))
FRAME = pd.DataFrame({"a": A, "b": B, "y": A - B + NOISE / 10})
TWO_NUMBERS = {"task": {"kind": "two-numbers"}, "model": {"kind": "mlp"}}


def run(data, out, seeds=2, task=None, **training):
    study = {"task": {"kind": "table"} | (task or {}), "model": {"kind": "mlp"}}
    study |= {"seeds": seeds, "training": training}
    return slotlab.run(study, data=data, out=out, local=True, quiet=True)


def rows_in(splits, seed, part):
    split = splits.split(seed)
    return split.rows[split.bounds[part, 0] : split.bounds[part, -1]]


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (-3e15, 1e4), (0, 1e60), (2e-40, 1e-48)])
def test_standardised_values_match_scikit_learns_at_any_offset_and_scale(offset, unit):
    frame = FRAME * unit + offset
    with frame_as_file(frame) as path:
        splits = RowTask.of(table(path, "y"), Use()).splits
    data, scaling = splits.data, splits.scaling(splits.split(0))
    x = (data.x - scaling["shift"]) * scaling["scale"]
    y = (data.y - scaling["target_shift"]) * scaling["target_scale"]
    expected = StandardScaler().fit(FRAME.iloc[rows_in(splits, 0, TRAIN)]).transform(FRAME)
    np.testing.assert_allclose(np.c_[x, y], expected, atol=1e-4)
    np.testing.assert_allclose(inputs_at(data, [0, -1]), frame.iloc[[0, -1], :2], 0, unit * 1e-4)


def test_a_net_of_far_and_tiny_columns_answers_in_their_own_units(tmp_path):
    x, y = FRAME[["a", "b"]] * [1e-30, 1] + [0, 1e10], FRAME["y"] * 1e40 + 1e49
    done = run((x, y), tmp_path / "run", max_epochs=20)
    tested = rows_in(saved_condition(done, "mlp").trainer().task.splits, 1, TEST)
    net, result = done.model("mlp", 1), done.results.iloc[1]
    for rows in (done.inputs("mlp", tested), torch.tensor(x.iloc[tested].to_numpy())):
        misses = [net((), row)[1].item() for row in rows] - y.iloc[tested]
        assert result["test_rmse"] == pytest.approx(np.sqrt(np.square(misses).mean()), 1e-3)
    assert 0.05e40 < result["test_rmse"] < 0.3e40 < result["baseline_rmse"] < 3e40


def test_inputs_are_found_by_their_rows_in_the_file(tmp_path):
    frame = FRAME.copy()
    frame.loc[1, "y"], frame.loc[2] = np.nan, np.nan
    frame.to_csv(tmp_path / "t.csv")
    data = table(str(tmp_path / "t.csv"), "y")
    np.testing.assert_allclose(inputs_at(data, [3, 0, -1]), frame.iloc[[3, 0, -1], :2], 1e-6)
    wrong = {"row 1 .* left out": [1], "no row 150": [150], "positions": [[0, 3]]}
    for message, rows in (*wrong.items(), ("positions", [0.5, 2.0]), ("positions", "12")):
        with pytest.raises(StudyError, match=message):
            inputs_at(data, rows)


def test_a_folder_of_release_0_3_keeps_its_columns_split_and_scaling():
    """The expected values are what that release gave. Its table has an id, and NA as a class."""
    old = slotlab.load(Path(__file__).parent / "table-0.3")
    splits = saved_condition(old, "mlp").trainer().task.splits
    assert rows_in(splits, 0, TEST).tolist() == [34, 2, 11, 28, 4, 22, 3, 19]
    (row,) = old.inputs("mlp", [2])
    assert row.tolist() == pytest.approx([2, 3, 1_700_000_679, 0, 1, 1.29], abs=1e-6)
    logits = old.model("mlp", 0)((), row)[1].tolist()
    assert logits == pytest.approx([-0.2486887, 0.6405659, 0.1197463], abs=1e-5)


def test_the_default_net_is_one_size_in_every_condition_and_a_given_size_stays():
    conditions = {"one": {"task.functions": 1}, "all": {}, "small": {"model.hidden": [4, 4]}}
    study = {"task": {"kind": "peaks"}, "model": {"kind": "mlp"}, "conditions": conditions}
    assert [c.model["hidden"] for c in read_study(study).conditions] == [128, 128, (4, 4)]
    (logic,) = read_study({"task": {"kind": "logic"}, "model": {"kind": "mlp"}}).conditions
    assert logic.model["hidden"] == (4, 4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["digits", "wine", "breast_cancer"])
def test_the_default_net_is_within_two_points_of_scikit_learns(name, tmp_path):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    done, scores = run((x, y), tmp_path / "run", seeds=8), []
    splits = saved_condition(done, "mlp").trainer().task.splits
    for seed in range(8):
        tested = np.isin(np.arange(len(y)), rows_in(splits, seed, TEST))
        peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=seed))
        scores.append(peer.fit(x[~tested], y[~tested]).score(x[tested], y[tested]))
    assert done.results["test_accuracy"].mean() > np.mean(scores) - 0.02


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task.train": 1.0}, "task.train = 0 for all"),
        ({"task.test": 1.0}, "one row or every row"),
        ({"task.stage_epochs": 3}, "task.stage_epochs .* task.stage_by"),
        ({"task.order": "shuffled"}, "task.order .* task.stage_by"),
        ({"task.relatives": [], "task.extras": "shuffled"}, "task.extras .* no extra targets"),
        ({"task.extras": "none", "training.extra_weight": 0.5}, "training.extra_weight"),
        ({"task.validation": 0, "training.patience": 5}, "training.patience .* no validation"),
        ({"training.patience": 0, "training.validate_every": 5}, "training.validate_every"),
        ({"model.kind": "feature-net", "training.extra_rate": 0.1}, "training.extra_rate"),
        ({"model.kind": "kernel-regression", "training.head_rates": {"sum": 2.0}}, "head_rates"),
        ({"training.optimizer": "random-search", "task.sweep": True}, "task.sweep"),
        ({"model.output": "tanh"}, "model.output .* standardised"),
        ({"task.kind": "four-tasks", "model.output": "sigmoid"}, "could never answer '0'"),
        ({"model.kind": "kernel-regression", "model.heads": "separate"}, "one store of rows"),
        ({"task.kind": "table", "task.path": "~$book.xlsx"}, "task.path: cannot read"),
    ],
    ids=range(15),
)
def test_a_setting_that_cannot_act_is_refused(changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(TWO_NUMBERS, changes)


def test_shared_settings_need_to_suit_only_one_condition_and_the_record_reads_back(tmp_path):
    conditions = {"alone": {"task.extras": "none"}, "both": {"task.test": 1}}
    training = {"extra_weight": 0.5, "head_rates": {"difference 1": 2.0}}
    study = read_study(TWO_NUMBERS | {"conditions": conditions, "training": training})
    (tmp_path / "study.toml").write_bytes(study.files()["study.toml"])
    assert read_study(tmp_path / "study.toml").conditions == study.conditions


def test_each_stage_sweeps_or_draws_as_it_would_alone():
    data, seeds = four_tasks(), np.array([5, 5])
    tasks = [RowTask.of(data, Use(sweep=sweep)) for sweep in (True, False)]
    stream = Stream.start(seeds, Purpose.TRAIN)
    stream.state[:] = [0, 1]
    together = RowSampler(tasks).draw(stream, 128).symbol
    for k, task in enumerate(tasks):
        alone = RowSampler([task]).draw(Stream.start(seeds, Purpose.TRAIN), 128).symbol
        np.testing.assert_array_equal(together[:, k], alone[:, 0])
    assert len(set(together[:, 0])) == 128 > len(set(together[:, 1]))


def test_kernel_regression_leaves_a_row_out_only_in_training():
    net = KernelRegression(1, 1, rows=2, layout=Layout(1, (0,), 0))
    net.stored_inputs[:, 0] = net.stored_targets[:, 0] = torch.tensor([0.0, 10.0])
    net.stored_known[:] = 1
    answers = [net.train(mode)((), torch.zeros(1))[1].item() for mode in (True, False)]
    assert answers == pytest.approx([10, 0])
