import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from slotlab.engine.rule import select
from slotlab.studies.config.reading import read_study
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.optimizers import quickprop

PARITY = {"task.kind": "parity", "task.bits": 3, "model.kind": "cascade", "model.max_units": 5}
REBER = {"task.kind": "reber", "model.kind": "recurrent-cascade", "model.max_units": 5}
REBER |= {"training.epoch_steps": 120}
EIGHTHS = st.integers(-24, 24).map(lambda k: k / 8)


def fahlmans_step(s, p, d, rate, mu=2):
    """With the slope s, the last slope p and the last step d."""
    if d == 0:
        return -rate * s
    step, k = -rate * s if s * d < 0 else 0, mu / (1 + mu)
    if (d < 0 and s >= k * p) or (d > 0 and s <= k * p):
        return step + mu * d
    return step + (d * s / (p - s) if p != s else 0)


@given(EIGHTHS, EIGHTHS, EIGHTHS)
def test_quickprop_is_the_published_rule(s, p, d):
    state = {"move": torch.tensor(d), "slope": torch.tensor(p)}
    step, after = quickprop.step(torch.tensor(s), state, {"mu": torch.tensor(2.0)})
    assert -step.item() == after["move"] == pytest.approx(fahlmans_step(s, p, d, 1), rel=1e-5)


def test_quickprop_survives_slopes_whose_difference_is_flushed_to_zero():
    torch.set_flush_denormal(True)
    try:
        state = {"move": torch.tensor(0.0), "slope": torch.tensor(2.0e-38)}
        step, _ = quickprop.step(torch.tensor(2.1e-38), state, {"mu": torch.tensor(2.0)})
    finally:
        torch.set_flush_denormal(False)
    assert step.isfinite()


def test_quickprop_jumps_to_the_bottom_of_a_parabola():
    weight, state = torch.tensor(1.0), quickprop.initial(torch.tensor(0.0))
    for _ in range(2):
        step, state = quickprop.step(3 * weight, state, {"mu": torch.tensor(2.0)})
        weight = weight - 0.5 * step
    assert weight == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("engine", ["lanes", "torch"])
def test_an_output_phase_is_the_authors_loop(block_for, engine):
    changes = {"task.kind": "two-spirals", "model.kind": "cascade", "model.max_units": 1}
    changes |= {"model.output_patience": 2, "model.output_rate": 0.1, "training.engine": engine}
    loop = block_for(changes, [4]).loop
    x = np.c_[np.ones(194), loop.setup.machine.features[:194]]
    target, w = np.tile([0.5, -0.5], 97), loop.arrays["weights/readout"][0, 0, :3].astype(float)
    steps, slopes, reference, stop = np.zeros(3), np.zeros(3), None, 100
    for epoch in range(1, 101):
        output = 1 / (1 + np.exp(-x @ w)) - 0.5
        error = np.square(output - target).sum()
        if reference is None or abs(error - reference) > 0.01 * reference:
            reference, stop = error, epoch + 2
        if epoch >= stop:
            break
        new = ((output - target) * (0.25 - output**2 + 0.1)) @ x + 1e-4 * w
        steps = np.array(
            [fahlmans_step(*own, 0.1 / 194) for own in zip(new, slopes, steps, strict=True)]
        )
        w, slopes = w + steps, new
    epochs, totals, _ = loop.builder.train_outputs(np.array([0]), np.array([1000]))
    assert (epochs[0], totals["error"][0]) == (epoch, pytest.approx(error, rel=1e-4))
    assert epoch > 4
    np.testing.assert_allclose(loop.arrays["weights/readout"][0, 0, :3], w, atol=1e-3)


@pytest.mark.parametrize("score", ["covariance", "error"])
@pytest.mark.parametrize("task", [PARITY, REBER], ids=["plain", "recurrent"])
def test_candidate_slopes_and_scores_match_autograd(block_for, task, score):
    block = block_for(
        task | {"model.activation": "mixed", "model.score": score, "model.pool": 4}, [1]
    )
    block.step()  # so that the candidates read a frozen unit too
    builder, rows, runs = block.loop.builder, np.array([0]), []
    residuals, run = builder.train_outputs(rows, np.array([3]))[2], builder._run
    builder._run = lambda *given: runs.append((given[2], run(*given))) or runs[-1][1]
    seen = torch.tensor(builder.batches.seen[0].T).double()
    builder.add_unit(rows, np.array([2 + (score == "covariance")]), residuals)
    ((born, (after, _)),) = runs

    weights = {
        k[8:]: torch.tensor(a[0]).double().requires_grad_()
        for k, a in born.items()
        if k.startswith("weights/")
    }
    value, values = torch.zeros(4), []
    for case in seen:
        net = (
            weights["incoming"] @ case[: weights["incoming"].shape[1]]
            + weights.get("loop", 0) * value
        )
        value = torch.where(torch.arange(4) % 2 == 1, torch.exp(-(net**2) / 2), net.sigmoid() - 0.5)
        values.append(value)
    values = torch.stack(values)
    if score == "covariance":
        e = torch.tensor(residuals["residual"][..., 0]).double()
        loss = -((values - values.mean(0)).T @ (e - e.mean(0))).abs().sum() / e.square().sum()
    else:
        e = torch.tensor(residuals["apart"][..., 0]).double()
        e = e / e.square().sum(1).mean().sqrt()
        loss = (e[:, None] - values[..., None] * weights["outgoing"]).square().sum() / 2
    loss.backward()
    learnt = [name for name, weight in weights.items() if weight.grad is not None]
    assert ("loop" in learnt) == (task is REBER)
    for name in learnt:
        slope = after[f"optimizer/{name}/slope"][0]
        np.testing.assert_allclose(
            slope, weights[name].grad, rtol=1e-3, atol=1e-5 * abs(slope).max()
        )


def test_the_winner_is_installed_with_minus_its_covariance(block_for):
    builder, rows = block_for(PARITY, [2]).loop.builder, np.array([0])
    e = builder.train_outputs(rows, np.array([100]))[2]
    builder.add_unit(rows, np.array([100]), e)
    value, e = builder.batches.seen[0, 4], e["residual"][:, 0, 0]
    covariance = (value - value.mean()) @ (e - e.mean()) / (e @ e)
    assert builder.arrays["weights/readout"][0, 0, 4] == pytest.approx(-covariance, rel=1e-4)


@pytest.mark.parametrize("task", [PARITY, REBER], ids=["plain", "recurrent"])
def test_installed_weights_never_change_and_the_module_gives_the_cached_values(block_for, task):
    block = block_for(task | {"model.activation": "mixed"}, range(6))
    arrays, first = block.loop.arrays, {}
    while not block.done:
        block.step()
        for row, k in zip(*np.nonzero(arrays["fixed/model/installed"]), strict=True):
            own = [
                arrays[key][row, k].tobytes()
                for key in ("weights/hidden", "weights/loops")
                if key in arrays
            ]
            assert first.setdefault((row, k), own) == own
    assert len(first) >= 6
    for row, seen in enumerate(block.loop.batches.seen):
        module, inputs = block.trainer.learner.module(arrays, row), block.loop.batches.inputs
        state = module.initial_state()
        for case in seen.T:
            x = torch.tensor(case[1:inputs])
            np.testing.assert_allclose(
                module.activations(state, x)["hidden"].detach(), case[inputs:], atol=2e-3
            )
            state, _ = module(state, x)


@pytest.mark.parametrize(
    "changes",
    [
        PARITY | {"task.bits": 7, "model.max_units": 14, "model.siblings": True},
        REBER | {"task.kind": "embedded-reber", "model.score": "error", "model.max_units": 8},
    ],
    ids=["plain", "recurrent"],
)
@pytest.mark.slow
def test_a_seeds_result_does_not_depend_on_its_block(block_for, finish, changes):
    together, alone = finish(block_for(changes, range(20))), finish(block_for(changes, [17]), 0)
    for table in ("results", "curves", "events"):
        own = getattr(together, table).query("seed == 17").reset_index(drop=True)
        pd.testing.assert_frame_equal(own, getattr(alone, table), False, check_exact=True)
    (many,), (one,) = together.learners.values(), alone.learners.values()
    for key, array in select(many, [17]).items():
        np.testing.assert_array_equal(array, one[key], err_msg=key)


def shipped(name, finish):
    for condition in read_study(name).conditions:
        if condition.model["kind"] == "cascade":
            trainer = condition.trainer()
            yield condition.name, lambda r=trainer: finish(Block(r, choose_backend(r), range(100)))


def test_the_two_spirals_as_published(finish):
    run = dict(shipped("spirals", finish))["cascade"]()
    results = run.results
    assert (results["status"] == "solved").sum() >= 98
    assert 13.5 <= results["units"].mean() <= 16.5
    assert 1400 <= results["epochs"].mean() <= 2000
    assert results["steps"].equals(194 * results["epochs"])
    assert (
        run.events.query("event == 'grow'").groupby("seed").size().tolist()
        == results["units"].tolist()
    )
    assert results["weights"].equals(3 + 4 * (n := results["units"]) + n * (n - 1) // 2)


@pytest.mark.parametrize(("bits", "least", "most"), [(2, 1, 1), (5, 2, 3), (8, 4, 5)])
def test_parity_within_a_unit_of_the_published_sizes(finish, bits, least, most):
    results = dict(shipped("parity", finish))[f"all cases, bits={bits}"]().results
    assert least - 1 <= results["units"].mean() <= most + 1
    assert set(results["status"]) == {"solved"}


def test_a_net_at_its_cap_is_unsolved_and_keeps_its_curves(block_for, finish):
    run = finish(block_for(PARITY | {"task.bits": 7, "model.max_units": 2}, range(3)))
    assert (
        run.results[["status", "units", "hit_cap"]].to_numpy().tolist()
        == [["unsolved", 2, True]] * 3
    )
    assert run.curves["units"].tolist() == [0, 1, 2] * 3
    assert run.curves.groupby("seed")["epoch"].max().tolist() == run.results["epochs"].tolist()


@pytest.mark.parametrize("epochs", [1, 2, 12, 13, 30])
def test_max_epochs_cuts_either_phase(block_for, finish, epochs):
    run = finish(block_for(PARITY | {"training.max_epochs": epochs}, range(16)))
    assert set(run.results.query("status == 'unsolved'")["epochs"]) == {epochs}
    assert run.curves.groupby("seed")["epoch"].max().tolist() == run.results["epochs"].tolist()


def test_a_net_that_diverges_has_not_won(block_for, finish):
    block = block_for(REBER, range(2))
    block.step()
    block.loop.arrays["weights/readout"][0, 0, :2] = np.inf, -np.inf
    first = finish(block).results.iloc[0]
    assert (first["status"], first["probes"], first["units"]) == ("diverged", 0, 1)


def test_multiply_adds_by_hand(block_for, finish):
    changes = {"model.phase_epochs": 3, "model.max_units": 1, "model.pool": 5}
    results = finish(block_for(PARITY | changes, [0])).results
    assert results["epochs"][0] == 3 + (1 + 3) + 3
    assert results["multiply_adds"][0] == 2 * 8 * (3 * 4 + 4 * 5 * (4 + 1) + 3 * 5)
    online = finish(block_for({"training.max_epochs": 3}, [0])).results
    assert online["multiply_adds"][0] == 3 * 358 * 450


def test_constant_targets_need_no_unit(block_for, finish):
    changes = {"task.kind": "logic", "task.operators": ["TRUE"], "model.kind": "cascade"}
    results = finish(block_for(changes | {"model.max_units": 5}, range(8))).results
    assert (
        results[["status", "units", "test_accuracy"]].to_numpy().tolist() == [["solved", 0, 1]] * 8
    )


@pytest.mark.parametrize("score", ["covariance", "error"])
def test_a_zero_residual_gives_a_finite_unit(block_for, score):
    builder = block_for(PARITY | {"model.score": score}, [0]).loop.builder
    nothing = dict.fromkeys(["residual", "apart"], np.zeros((8, 1, 1), np.float32))
    builder.add_unit(np.array([0]), np.array([50]), nothing)
    assert np.isfinite(builder.arrays["weights/hidden"]).all()
    assert builder.arrays["weights/readout"][0, 0, 4] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        {"model.kind": "cascade", "model.score": "error"},
        {"model.kind": "mlp", "training.window": 8},
    ],
)
def test_regression(block_for, finish, model):
    block = block_for({"task.kind": "sine", "task.cycles": 1} | model, range(8))
    run = finish(block)
    seed = run.results.query("status == 'solved'")["seed"].iloc[0]
    (learners,) = run.learners.values()
    module = block.trainer.learner.module(learners, seed)
    apart = [
        module((), x[None])[1].item() - np.sin(np.pi * x.item()) for x in torch.linspace(-1, 1, 64)
    ]
    assert np.abs(apart).max() < 0.1
    assert run.results["test_loss"][seed] == pytest.approx(np.mean(np.square(apart)), rel=0.3)


def test_siblings_share_a_layer_and_do_not_read_each_other(block_for, finish):
    changes = PARITY | {"task.bits": 7, "model.max_units": 14, "model.siblings": True}
    (learners,) = finish(block_for(changes, range(8))).learners.values()
    depth, installed = learners["cascade/depth"], learners["fixed/model/installed"] > 0
    assert (depth.max(1) < installed.sum(1)).any()
    reads = learners["weights/hidden"][:, :, 8:] != 0
    both = installed[:, :, None] & installed[:, None]
    assert np.array_equal(reads, both & (depth[:, :, None] > depth[:, None]))


def test_validation_cases_are_never_trained_on_and_choose_the_size(block_for, finish):
    changes = {"task.kind": "two-spirals", "model.kind": "cascade", "model.validation": 0.25}
    block = block_for(changes | {"model.max_units": 5, "model.validation_patience": 2}, range(8))
    batches, other = (
        block.loop.batches,
        block_for(changes | {"model.max_units": 5, "model.validation_patience": 2}, range(8)),
    )
    assert batches.held.sum(1).tolist() == [48] * 8
    assert (batches.held + batches.counted == 1).all()
    other.loop.batches.target[:, 0] *= 1 - 2 * batches.held
    block.step(), other.step()
    assert np.array_equal(*(own.loop.arrays["weights/hidden"] for own in (block, other)))

    run = finish(block)
    (learners,) = run.learners.values()
    assert "prune" in set(run.events["event"])
    assert run.results["units"].tolist() == learners["cascade/held_errors"].argmin(1).tolist()
    for row, held in enumerate(batches.held > 0):
        module, x = block.trainer.learner.module(learners, row), batches.seen[row, 1:3].T[held]
        outputs = np.array([module((), torch.tensor(case))[1].sigmoid().item() - 0.5 for case in x])
        error = np.square(outputs - batches.target[row, 0, held]).sum()
        assert error == pytest.approx(learners["cascade/held_errors"][row].min(), rel=1e-3)


def test_a_cascade_keeps_its_units_along_a_logic_stream(block_for, finish):
    changes = {"task.kind": "logic", "task.operators": ["XOR", "AND", "XNOR"], "task.cue": "none"}
    run = finish(block_for(changes | {"model.kind": "cascade", "model.max_units": 5}, range(8)))
    assert run.curves.groupby("seed")["units"].is_monotonic_increasing.all()
    assert run.events.query("event == 'stage' and stage == 'AND'")["units"].min() >= 1
    scores = run.scores["score"].to_numpy().reshape(8, 4, 3)
    assert (scores[:, 1:].diagonal(axis1=1, axis2=2) == 1).all()
    assert set(run.results["last_task_agreement"]) == {1}
    assert run.visits.groupby("seed")["epochs"].sum().tolist() == run.results["epochs"].tolist()


def test_a_recurrent_cascade_passes_the_stages_of_a_curriculum(block_for, finish):
    stages = [{"task": {"max_length": 1}}, {"task": {"max_length": 3}, "epochs": 15}]
    changes = {"task.kind": "running-parity", "model.kind": "recurrent-cascade"}
    run = finish(
        block_for(
            changes
            | {"curriculum.stages": stages, "training.epoch_steps": 200, "model.max_units": 5},
            range(8),
        )
    )
    assert set(run.visits.query("position == 2")["epochs"]) <= set(range(1, 16))
    assert set(run.results["stage"]) == {"final"}
    entered = run.events.query("event == 'stage' and stage == 'final'")["epoch"]
    assert entered.tolist() == run.results["epochs_to_final_stage"].tolist()
