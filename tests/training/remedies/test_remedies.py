"""Each remedy against its paper's loss, written out in an ordinary loop with `torch.optim`."""

import copy
import itertools

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn import functional as F

from slotlab.engine.rule import group, select
from slotlab.models import MLP
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.training.encodings.losses import LOSSES
from slotlab.training.remedies import REMEDIES

CASES = list(itertools.product((0, 1), repeat=2))
TASKS = [(0.0, [0, 0, 0, 1]), (2 / 3, [0, 1, 1, 0]), (1 / 3, [0, 1, 1, 1])]  # code, truth table
SEED, RATE, BLOCK = 3, 0.05, 12
SMALL = {
    "task.kind": "logic",
    "task.operators": ["AND", "XOR", "OR"],
    "task.block": BLOCK,
    "task.sweep": True,
    "model.kind": "mlp",
    "model.hidden": [3],
    "training.optimizer": "sgd",
    "training.learning_rate": RATE,
    "training.momentum": 0.5,
    "training.loss": "squared-error",
    "training.window": 1,
}
GROWING = {
    "task.kind": "logic",
    "task.block": 300,
    "task.operands": "serial",
    "model.slots": 1,
    "training.window": 7,
    "growth.rule": "random",
    "growth.mean_gap": 5,
    "growth.max_slots": 2,
    "analysis.seeds": 0,
}


def remedy(kind, **settings):
    return {f"remedy.{key}": value for key, value in {"kind": kind, **settings}.items()}


def newborn(outputs=1):
    torch.manual_seed(SEED)
    return MLP(3, outputs, hidden=(3,))


def block_of(task):
    code, table = TASKS[task]
    cases = [(torch.tensor([code, *bits]), float(y)) for bits, y in zip(CASES, table, strict=True)]
    return cases * (BLOCK // 4)


def sgd(parameters):
    return torch.optim.SGD(parameters, lr=RATE, momentum=0.5)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def assert_learnt(learners, net, prefix="weights/"):
    (population,) = learners.values()
    for name, weight in net.named_parameters():
        np.testing.assert_allclose(population[prefix + name][0], weight.detach(), atol=2e-6)


def test_importances_of_a_linear_unit_by_arithmetic(block_for):
    """With y = w·x + b and a squared error, the curvature in w is 2 × the mean of x²."""
    block = block_for(SMALL | {"model.hidden": [], "task.codes": [0.5, 0, 0]} | remedy("ewc"), [0])
    block.step()
    importance = group(block.loop.arrays, "fixed/importance")
    np.testing.assert_allclose(importance["readout.weight"], [[[0.5, 1, 1]]], rtol=1e-5)
    np.testing.assert_allclose(importance["readout.bias"], [[2]], rtol=1e-5)


def test_synaptic_intelligence_of_one_step_by_arithmetic(block_for):
    """From 0, NOT's first case gives the bias a gradient of −2, and so a move of 0.2."""
    changes = {"task.operators": ["NOT", "OR"], "task.block": 1, "training.learning_rate": 0.1}
    changes |= {"model.hidden": [], "model.init_std": 0} | remedy("si", strength=0.5, damping=0.06)
    block = block_for(SMALL | changes, [0])
    block.step()
    assert block.loop.arrays["fixed/importance/readout.bias"] == pytest.approx(0.4 / (0.04 + 0.06))
    assert block.loop.arrays["fixed/anchor/readout.bias"] == pytest.approx(0.2)


@pytest.mark.parametrize("loss", ["squared-error", "cross-entropy"])
def test_ewc_has_a_spring_for_each_earlier_task(block_for, finish, loss):
    net, springs = newborn(), []
    optimizer = sgd(net.parameters())
    for task in range(3):
        for x, y in block_of(task):
            output, now = net((), x)[1], flat(net.parameters())
            own = F.mse_loss if loss == "squared-error" else F.binary_cross_entropy_with_logits
            penalty = sum((fisher * (now - then) ** 2).sum() for fisher, then in springs)
            descend(optimizer, own(output, torch.tensor([y])) + 2.5 / 2 * penalty)
        fisher = 0
        for x, _ in block_of(task)[:4]:
            output = net((), x)[1][0]
            if loss == "squared-error":  # the log-likelihood of a Gaussian with a variance of 1/2
                terms = [(2, output)]
            else:
                terms = [(F.sigmoid(s * output).item(), F.logsigmoid(s * output)) for s in (1, -1)]
            for chance, value in terms:
                slopes = torch.autograd.grad(value, list(net.parameters()), retain_graph=True)
                fisher += chance * flat(slopes) ** 2 / 4
        springs.append((fisher, flat(net.parameters()).detach()))
    changes = SMALL | remedy("ewc", strength=2.5) | {"training.loss": loss}
    assert_learnt(finish(block_for(changes, [SEED])).learners, net)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_the_tilt_has_the_curvature_of_the_loss(name, outputs):
    loss, at = LOSSES[name], torch.tensor([0.3, -1.0, 2.0])[:outputs]
    target = torch.eye(max(outputs, 2))[0]
    curvature = torch.autograd.functional.hessian(lambda y: loss.of(loss.logits(y), target), at)
    signs = torch.tensor(list(itertools.product((-1.0, 1.0), repeat=outputs)))
    tilts = torch.stack([loss.hessian_sample(at, own) for own in signs])
    torch.testing.assert_close(tilts.T @ tilts / len(signs), curvature)


def test_a_window_estimates_the_information_that_single_steps_do(block_for):
    changes = SMALL | remedy("ewc", samples=40_000) | {"training.learning_rate": 0}
    blocks = [block_for(changes | {"training.window": window}, [SEED]) for window in (1, 4)]
    for block in blocks:
        block.step()
    single, windowed = (block.loop.arrays["fixed/importance/layers.0.weight"] for block in blocks)
    np.testing.assert_allclose(windowed, single, rtol=0.05)


@pytest.mark.parametrize("engine", ["lanes", "torch"])
def test_synaptic_intelligence_follows_each_weights_path(block_for, finish, engine):
    net = newborn()
    optimizer, importance, anchor = sgd(net.parameters()), 0, flat(net.parameters()).detach()
    for task in range(3):
        path = 0
        for x, y in block_of(task):
            loss, before = (net((), x)[1][0] - y) ** 2, flat(net.parameters())
            slope = flat(torch.autograd.grad(loss, list(net.parameters()), retain_graph=True))
            descend(optimizer, loss + 0.4 * (importance * (before - anchor) ** 2).sum())
            path = path - slope * (flat(net.parameters()) - before).detach()
        now = flat(net.parameters()).detach()
        importance, anchor = importance + path.clamp(min=0) / ((now - anchor) ** 2 + 0.2), now
    changes = SMALL | remedy("si", strength=0.4, damping=0.2) | {"training.engine": engine}
    assert_learnt(finish(block_for(changes, [SEED])).learners, net)


@pytest.mark.parametrize("kind", ["rehearsal", "pseudo-rehearsal", "ewc", "progressive"])
def test_the_back_ends_agree(block_for, finish, kind):
    changes = (
        SMALL
        | remedy(kind)
        | {"training.test_steps": 10}
        | ({"remedy.samples": 12} if kind == "ewc" else {})
    )
    lanes, other = (
        finish(block_for(changes | {"training.engine": engine}, range(2))).learners[3]
        for engine in ("lanes", "torch")
    )
    for name, weight in group(lanes, "weights").items():
        np.testing.assert_allclose(other[f"weights/{name}"], weight, atol=1e-5)


@pytest.mark.parametrize("kind", ["ewc", "si"])
def test_a_very_stiff_spring_holds_and_does_not_diverge(block_for, finish, kind):
    changes = SMALL | {"task.block": 400, "task.sweep": False} | remedy(kind, strength=1e9)
    run = finish(block_for(changes, range(16)))
    assert "diverged" not in set(run.results["status"])
    assert run.results["last_task_agreement"].mean() < 0.8


def test_lwf_keeps_the_earlier_heads(block_for, finish):
    net, teacher = newborn(3), None
    optimizer = sgd(net.parameters())
    for task in range(3):
        for x, y in block_of(task):
            heads = net((), x)[1]
            loss = F.binary_cross_entropy_with_logits(heads[task], torch.tensor(y))
            if teacher:
                soft = (teacher((), x)[1][:task].detach() / 3).sigmoid()
                loss = (loss + 2 * F.binary_cross_entropy_with_logits(heads[:task] / 3, soft)) / 3
            descend(optimizer, loss)
        teacher = copy.deepcopy(net)
    changes = {"model.heads": "separate", "training.loss": "cross-entropy"}
    run = finish(block_for(SMALL | changes | remedy("lwf", strength=2, temperature=3), [SEED]))
    assert_learnt(run.learners, net)
    assert run.results["told"].tolist() == ["stage boundaries, the task"]


def recorded(block):
    """The cases that will reach the block's rule."""
    calls, train = [], block.loop.epochs.cohort.train
    block.loop.epochs.cohort.train = lambda cases: calls.append(cases) or train(cases)
    return calls


def test_pseudo_rehearsal_matches_the_earlier_net_on_random_inputs(block_for, finish):
    block = block_for(SMALL | remedy("pseudo-rehearsal", strength=0.5), [SEED])
    calls, net, teacher = recorded(block), newborn(), None
    run, optimizer = finish(block), sgd(net.parameters())
    for task in range(3):
        for (x, y), noise in zip(block_of(task), calls[task]["pseudo"][..., 0], strict=True):
            loss, noise = (net((), x)[1][0] - y) ** 2, torch.tensor(noise)
            if teacher:
                apart = F.mse_loss(net((), noise)[1], teacher((), noise)[1].detach())
                loss = (loss + 0.5 * apart) / 1.5
            descend(optimizer, loss)
        teacher = copy.deepcopy(net)
    assert_learnt(run.learners, net)
    codes = np.concatenate([call["pseudo"][:, 0, 0] for call in calls])
    assert np.unique(codes) == pytest.approx([0, 1 / 3, 2 / 3])


def test_rehearsal_learns_an_old_case_beside_each_new_one(block_for, finish):
    block = block_for(SMALL | remedy("rehearsal", strength=3, buffer=5), [SEED])
    calls, net, met = recorded(block), newborn(), []
    run, optimizer = finish(block), sgd(net.parameters())
    for task in range(3):
        replay = (calls[task][f"replay/{key}"][:, 0] for key in ("symbol", "response"))
        for (x, y), symbol, response in zip(block_of(task), *replay, strict=True):
            old = torch.tensor(block.trainer.machine.features[symbol])
            met.append((x.tolist(), y))
            assert (old.tolist(), response) in met
            losses = (net((), x)[1][0] - y) ** 2, (net((), old)[1][0] - float(response)) ** 2
            descend(optimizer, (losses[0] + 3 * losses[1]) / 4)
    assert_learnt(run.learners, net)
    assert run.results[["told", "stored_cases"]].to_numpy().tolist() == [["nothing", 5]]


def test_the_buffer_is_a_uniform_sample_of_the_past(block_for, finish):
    changes = SMALL | {"task.block": 4} | remedy("rehearsal", buffer=5)
    (learners,) = finish(block_for(changes, range(400))).learners.values()
    symbols = learners["remedy/steps"][..., 0] & 0xFFFF  # each of the 12 cases came once
    assert all(len(set(row)) == 5 for row in symbols)
    assert stats.chisquare(np.bincount(symbols.ravel(), minlength=12)).pvalue > 0.001


def test_replayed_stretches_of_12ax_make_sense_by_themselves(block_for):
    block = block_for(remedy("rehearsal", buffer=4, span=6), [0, 1])
    sample = block.sampler.draw(Stream.start(np.arange(2), Purpose.TRAIN), 3000)
    cases, machine = block.trainer.cases(block.loop.arrays, sample), block.trainer.machine
    expected = machine.response[machine.walk(cases["replay/symbol"])]
    assert np.array_equal(cases["replay/response"], expected)
    assert expected.mean() > 0.05


@pytest.mark.parametrize("kind", ["progressive", "fresh"])
def test_each_task_has_a_column_that_reads_the_frozen_ones(block_for, finish, kind):
    columns = [newborn(), MLP(3, 1, hidden=(3,)), MLP(3, 1, hidden=(3,))]
    for task, net in enumerate(columns):
        lateral = nn.Parameter(torch.zeros(3 * task))
        optimizer = sgd([*net.parameters(), lateral])
        for x, y in block_of(task):
            output = net((), x)[1][0]
            if task and kind == "progressive":
                output = output + lateral @ flat(
                    c.layers[0](x).tanh().detach() for c in columns[:task]
                )
            descend(optimizer, (output - y) ** 2)
    run = finish(block_for(SMALL | remedy(kind), [SEED]))
    places = ["fixed/model/frozen.0.model.", "fixed/model/frozen.1.model.", "weights/live.model."]
    for net, place in zip(columns, places, strict=True):
        assert_learnt(run.learners, net, place)
    weights = 3 * 16 + (3 + 6) * (kind == "progressive")
    assert run.results[["backward_transfer", "weights"]].to_numpy().tolist() == [[0, weights]]


@pytest.mark.parametrize("kind", [kind for kind in REMEDIES if kind not in ("none", "fresh")])
@pytest.mark.slow
def test_a_remedy_works_while_the_net_grows_and_whatever_its_block(block_for, finish, kind):
    together, alone, plain = (
        finish(block_for(GROWING | own, seeds))
        for own, seeds in ((remedy(kind), range(20)), (remedy(kind), [18]), ({}, range(20)))
    )
    assert together.events.query("event == 'grow'")["stage"].nunique() > 2
    assert set(together.results["engine"]) == {"lanes"}
    assert "diverged" not in set(together.results["status"])
    assert not np.allclose(together.results["test_loss"], plain.results["test_loss"])
    own = select(together.learners[2], together.learners[2]["seed"] == 18)
    for key, array in alone.learners[2].items():
        np.testing.assert_array_equal(own[key], array, err_msg=key)
    assert alone.scores.equals(together.scores.query("seed == 18").reset_index(drop=True))
    if kind == "progressive":
        assert not together.results["backward_transfer"].any()


@pytest.mark.parametrize("kind", ["lwf", "ewc"])
def test_a_new_slot_changes_neither_the_teacher_nor_the_springs(block_for, kind):
    loud = {k: v for k, v in GROWING.items() if k != "growth.mean_gap"}
    loud |= {"growth.rule": "manual", "growth.silent": False}
    block = block_for(loud | remedy(kind), [0])
    small = block.loop
    while block.loop is small:
        block.step()
    nets = [
        {k: torch.tensor(a[0]) for k, a in loop.arrays.items() if a.dtype == "f4"}
        for loop in (small, block.loop)
    ]
    if kind == "ewc":
        before, after = (flat(group(net, "fixed/importance").values()) for net in nets)
        assert sorted(after[after > 0]) == sorted(before[before > 0]) != []
        return
    outputs = [
        loop.setup.learner.step(
            group(net, "fixed/teacher"), {}, group(net, "state/teacher"), torch.ones(3)
        )[1]
        for loop, net in zip((small, block.loop), nets, strict=True)
    ]
    torch.testing.assert_close(*outputs)
