import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import slotlab
from slotlab.studies.config.reading import read_study
from slotlab.studies.storage.saved import saved_condition
from slotlab.tasks.data.splits import TEST, TRAIN, VALIDATION
from slotlab.training import backends

STUDY = """
seeds = 3
[task]
kind = "table"
target = "kind"
extra_targets = ["size", "shade"]
[model]
kind = "mlp"
hidden = 5
"""


@pytest.fixture
def frame():
    draw = np.random.default_rng(0)
    a, b, c = draw.normal(size=(3, 200))
    columns = {"a": 100 * a + 7, "b": b, "c": np.where(c > 1.5, np.nan, c)}
    columns |= {
        "kind": np.where(a + b > 0, "up", "down"),
        "size": np.where(c > 0, 3 * a - b, np.nan),
    }
    return pd.DataFrame(columns | {"shade": np.array(["x", "y", "z"])[np.digitize(b, [-0.5, 0.5])]})


@pytest.fixture
def train(write, frame):
    def train(changes, out="out", data=frame, **more):
        path = write("rows.toml", STUDY)
        return slotlab.run(
            path, out=out, set=changes, data=data, quiet=True, **{"local": True} | more
        )

    return train


def rows_of(run, seed, part):
    trainer = saved_condition(run, run.results["condition"][0]).trainer()
    split = trainer.task.splits.split(seed)
    return trainer, split.rows[split.bounds[part, 0] : split.bounds[part, -1]]


@pytest.mark.parametrize("engine", ["lanes", "torch"])
def test_several_heads_train_as_in_plain_torch(train, frame, engine):
    training = {
        "optimizer": "sgd",
        "learning_rate": 0.1,
        "window": 140,
        "max_epochs": 6,
        "patience": 0,
    }
    training |= {"extra_weight": 0.5, "head_weights": {"shade": 2.0}, "head_rates": {"size": 3.0}}
    changes = {f"training.{key}": value for key, value in training.items()}
    run = train(changes | {"task.sweep": True, "training.engine": engine})
    trainer, rows = rows_of(run, 1, TRAIN)
    chosen = frame.iloc[rows]
    scaled = (numbers := chosen[["a", "b", "c", "size"]]).sub(numbers.mean()) / numbers.std(ddof=0)
    x, size = torch.tensor(scaled.fillna(0).to_numpy(np.float32)).split([3, 1], 1)
    known, kind = (
        torch.tensor(chosen["size"].notna().to_numpy()),
        torch.tensor((chosen["kind"] == "up").to_numpy()),
    )
    shade = torch.tensor(chosen["shade"].map("xyz".index).to_numpy())
    model = trainer.learner.module(trainer.population([1]), 0).requires_grad_()
    net = nn.Sequential(model.layers[0], nn.Tanh(), model.readout)
    for batch in [torch.arange(140)] * 6:
        said = net(x[batch])
        loss = nn.functional.binary_cross_entropy_with_logits(said[:, 0], kind[batch].float())
        loss = loss + 0.5 * ((said[:, 1] - size[batch, 0]).square() * known[batch]).mean()
        net.zero_grad()
        (loss + 2 * nn.functional.cross_entropy(said[:, 2:], shade[batch])).backward()
        for weight in model.readout.parameters():
            weight.grad[1] *= 3
        torch.optim.SGD(net.parameters(), 0.1).step()
    for name, weight in model.named_parameters():
        ours = run.learners("mlp", 1)[f"weights/{name}"][0]
        np.testing.assert_allclose(ours, weight.detach(), atol=1e-5)


def test_the_kept_weights_are_the_best_on_validation_and_give_the_reported_scores(train, frame):
    run = train({"training.patience": 3, "training.learning_rate": 0.1})
    heads = run.heads.set_index(["seed", "head"])
    for result in run.results.itertuples():
        assert result.epochs == heads.loc[result.seed, "epoch"].max() + 3
        assert result.best_epoch == heads.loc[(result.seed, "kind"), "epoch"]
        model = run.model("mlp", result.seed)
        for part, score in ((TRAIN, "train"), (VALIDATION, "validation"), (TEST, "test")):
            chosen = frame.iloc[rows_of(run, result.seed, part)[1]]
            x = torch.tensor(chosen[["a", "b", "c"]].to_numpy(np.float32))
            right = [(model((), row)[1][0] > 0).item() for row in x] == (chosen["kind"] == "up")
            assert getattr(result, f"{score}_accuracy") == pytest.approx(right.mean())
        assert heads.loc[(result.seed, "kind"), "test_score"] == pytest.approx(result.test_accuracy)
    assert "200 rows were read" in (run.path / "report.html").read_text()


def test_the_test_rows_change_no_weight(train, frame):
    changes = {"seeds": 1, "training.max_epochs": 8, "training.patience": 2}
    first = train(changes)
    tested = frame.index.isin(rows_of(first, 0, TEST)[1])
    changed = frame.assign(a=frame["a"] + 1000 * tested, size=frame["size"] * (1 + tested))
    second = train(changes, "other", changed)
    for key, array in first.learners("mlp").items():
        if key.startswith(("weights/", "fixed/")):
            np.testing.assert_array_equal(array, second.learners("mlp")[key])
    assert first.results["test_loss"][0] != second.results["test_loss"][0]


def test_input_noise_is_in_standard_deviations_whatever_the_units(train, frame):
    changes = {"seeds": 1, "training.max_epochs": 3, "training.patience": 0}
    noisy = changes | {"training.input_noise": 0.5}
    rescaled = frame.assign(a=frame["a"] / 1000, c=frame["c"] * 50 + 3)
    plain, first, second = (
        run.learners("mlp")["weights/readout.weight"]
        for run in (train(changes), train(noisy, "noisy"), train(noisy, "rescaled", rescaled))
    )
    np.testing.assert_allclose(first, second, atol=1e-4)
    assert np.abs(first - plain).max() > 1e-2


@pytest.mark.slow
def test_ray_and_other_blocks_give_the_same_bits(train, same_runs):
    changes = {"training.max_epochs": 30, "training.patience": 4}
    train(changes)
    train(changes | {"block_size": 2}, "ray", local=False)
    same_runs("out", "ray")


@pytest.mark.slow
def test_every_way_to_use_extra_targets_learns_and_is_drawn(train, opened):
    alone = {"extras": "none"}
    conditions = {
        "private": {"task": {"extras": "both"}, "model": {"private": 3}},
        "inputs": {"task": {"extras": "inputs"}},
        "shuffled": {"task": {"extras": "shuffled"}},
        "serial": {"curriculum": {"stages": [{"task": {"teach": "extras"}, "epochs": 5}]}},
        "features": {"model": {"kind": "feature-net"}},
        "kernel": {"model": {"kind": "kernel-regression"}},
        "cascade": {"task": alone, "model": {"kind": "cascade"}},
        "guessing": {"task": alone, "training": {"optimizer": "random-search"}},
    }
    run = train({"conditions": conditions, "training.max_epochs": 100})
    accuracy = run.results.groupby("condition")["test_accuracy"].mean()
    assert accuracy.drop("guessing").min() > 0.88
    assert accuracy["guessing"] > 0.7
    assert set(run.results["engine"]) == {"lanes"}
    assert opened(run.path / "report.html")[1] == []


def test_a_number_is_scored_in_its_own_units(train, frame):
    changes = {"task.target": "a", "task.extra_targets": [], "task.inputs": ["b", "size"]}
    run = train(changes, data=(known := frame.dropna(subset="size")))
    chosen = known.iloc[rows_of(run, 0, TEST)[1]]
    x = torch.tensor(chosen[["b", "size"]].to_numpy(np.float32))
    misses = [run.model("mlp", 0)((), row)[1].item() for row in x] - chosen["a"]
    assert run.results["test_rmse"][0] == pytest.approx(np.sqrt(np.square(misses).mean()), 1e-3)
    assert (run.results["test_rmse"] < run.results["baseline_rmse"] / 3).all()


def test_with_separate_heads_each_row_is_scored_on_its_own_stages_head(train, frame):
    data = frame.assign(when=np.where(late := frame.index >= 100, "late", "early"))
    data["kind"] = np.where((data["b"] > 0) == late, "up", "down")
    changes = {"task.stage_by": "when", "task.extra_targets": [], "task.inputs": ["b"]}
    run = train(changes | {"task.stage_epochs": 60, "model.heads": "separate"}, data=data)
    _, rows = rows_of(run, 1, TEST)
    module, x = run.model("mlp", 1), torch.tensor(data[["b"]].to_numpy(np.float32))
    said = [bool(module((), x[k])[1][int(late[k])] > 0) for k in rows]
    right = np.mean(said == (data["kind"].to_numpy()[rows] == "up"))
    assert run.results["test_accuracy"][1] == pytest.approx(right)


@pytest.mark.slow
def test_a_column_makes_a_stream_whose_first_task_is_forgotten_unless_rehearsed(train, frame):
    late = frame.index >= 100
    data = frame.assign(when=np.where(late, "late", "early"), c=late * 1.0)
    data["kind"] = np.where((data["b"] > 0) == late, "up", "down")
    changes = {"task.stage_by": "when", "task.extra_targets": [], "task.inputs": ["b", "c"]}
    changes |= {
        "task.stage_epochs": 150,
        "grid.remedy.kind": ["none", "rehearsal"],
        "model.hidden": 8,
    }
    run = train(changes, data=data)
    assert run.visits["stage"].tolist()[:2] == ["early", "late"]
    plain, rehearsed = run.results.groupby("condition", sort=False)["forgetting"].mean()
    assert plain > 0.3 > rehearsed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task.inputs": ["a", "size"]}, "'size' is a target"),
        ({"task.train": 500}, "there are 200"),
        ({"training.head_weights": {"sise": 1.0}}, "kind, size, shade"),
        ({"model": {"kind": "cascade"}}, 'task.extras = "none"'),
        ({"task.extras": "both"}, "private units"),
        ({"verify": {}}, "needs a state-machine task"),
    ],
)
def test_what_cannot_work_is_refused(train, changes, message):
    with pytest.raises(slotlab.StudyError, match=message):
        train(changes)


def test_a_net_and_batch_too_large_for_lanes_go_to_torch(trainer_for, monkeypatch):
    monkeypatch.setattr(backends, "MOST_NUMBERS", 2000)
    model = {"kind": "mlp", "hidden": [4, 4]}
    small, large = (
        backends.choose_backend(trainer_for(model, {"kind": "four-tasks"}, window=batch))
        for batch in (2, 500)
    )
    assert small.compiles
    assert not large.compiles


def test_divergence_is_that_of_the_exported_net(write):
    path = write(
        "g.toml", 'seeds = 2\ntask = { kind = "grammar", memory_span = 3 }\nmodel.kind = "srn"'
    )
    run = slotlab.run(path, set={"training.max_epochs": 10}, local=True, quiet=True)
    machine, model = read_study(path).conditions[0].trainer().machine, run.model("srn", 0)
    draw, place, state, apart = np.random.default_rng(0), 0, model.initial_state(), []
    for _ in range(4000):
        word = draw.choice(len(machine.symbols), p=machine.probability[place])
        place = machine.following[place, word]
        state, logits = model(state, torch.tensor(machine.features[word]))
        true = torch.tensor(machine.probability[place])
        apart.append(nn.functional.kl_div(logits.log_softmax(0), true, reduction="sum").item())
    assert run.results["divergence"][0] == pytest.approx(np.mean(apart), rel=0.1)


def test_a_short_memory_cannot_learn_12ax(block_for, finish):
    changes = {"training.max_epochs": 300, "analysis.seeds": 0}
    whole, short = (
        finish(block_for(changes | {"task.memory_span": span}, range(8))).results for span in (0, 1)
    )
    assert whole["epochs_to_criterion"].notna().mean() > 0.8
    assert short["epochs_to_criterion"].isna().all()
