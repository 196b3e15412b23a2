import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.evaluation.transfer import savings, transfer

LOGIC = {"task.kind": "logic", "task.block": 400, "model.kind": "mlp", "training.window": 1}
TABLES = {"AND": "0001", "OR": "0111", "NOT": "1100", "XOR": "0110"}


def measures(scores, taught):
    return {k: v[0] for k, v in transfer(np.array([scores], float), np.array([taught])).items()}


def test_a_matrix_worked_by_hand():
    scores = [[0.5, 0.4, 0.3], [0.8, 0.6, 0.2], [0.9, 1.0, 0.6], [0.5, 0.7, 0.9]]
    assert measures(scores, [0, 1, 2]) == pytest.approx(
        {
            "final_accuracy": (0.5 + 0.7 + 0.9) / 3,
            "backward_transfer": ((0.5 - 0.8) + (0.7 - 1.0)) / 2,
            "forward_transfer": ((0.6 - 0.4) + (0.6 - 0.3)) / 2,
            "forgetting": ((0.9 - 0.5) + (1.0 - 0.7)) / 2,
        }
    )


def test_a_task_that_comes_back_and_a_learner_that_stops_early():
    scores = [[0.5, 0.5, 0.5], [1.0, 0.4, 0.5], [0.6, 0.9, 0.5], [0.8, 0.7, 0.3], [np.nan] * 3]
    expected = [(0.8 + 0.7 + 0.3) / 3, 0.7 - 0.9, 0.4 - 0.5, 0.9 - 0.7]
    assert list(measures(scores, [0, 1, 0, -1]).values()) == pytest.approx(expected)
    interleaved = measures([[0.5, 0.5], [1.0, 0.8]], [-1])
    assert list(interleaved.values()) == pytest.approx([0.9, *[np.nan] * 3], nan_ok=True)


@given(st.permutations(range(4)), st.integers(0, 99))
def test_the_measures_do_not_depend_on_how_tasks_are_numbered(order, seed):
    scores = np.random.default_rng(seed).random((5, 4))
    own = measures(scores[:, np.argsort(order)], order)
    assert own == pytest.approx(measures(scores, range(4)))
    assert own["forgetting"] >= -own["backward_transfer"] - 1e-12


def test_savings_by_hand():
    taught = np.array([[0, 1, 0, 1, 0], [0, 0, 1, 2, 3], [0, 0, 1, 0, -1]])
    times = np.array([[10, 30, 4, 6, 99], [5, 1, 1, 1, 1], [8, 1, 3, 10, 0]])
    assert savings(times, taught) == pytest.approx([0.75, np.nan, -0.25], nan_ok=True)


def test_a_streams_scores_are_those_of_the_plain_module(block_for, finish):
    block = block_for(LOGIC | {"task.order": "shuffled", "task.repeats": 2}, range(6))
    run = finish(block)
    (learners,) = run.learners.values()
    assert run.visits.groupby("seed")["task"].sum().nunique() == 6
    for seed, result in run.results.iterrows():
        nets = (
            block.trainer.learner.module({"seed": [seed]}, 0),
            block.trainer.learner.module(learners, seed),
        )
        cases = torch.tensor(list(itertools.product((0, 0.25, 0.5, 0.75), (0, 1), (0, 1))))
        born, final = ((net((), cases)[1] > 0).numpy().reshape(4, 4) for net in nets)
        right = np.array([list(table) for table in TABLES.values()]) == "1"
        scores = run.scores[run.scores["seed"] == seed]["score"].to_numpy().reshape(9, 4)
        assert scores[[0, -1]].tolist() == [(a == right).mean(1).tolist() for a in (born, final)]
        last = list(TABLES).index(run.visits[run.visits["seed"] == seed]["task"].iloc[-1])
        assert result["last_task_agreement"] == (final == right[last]).mean()
        assert result["final_accuracy"] == (final == right).mean()
        answers = run.answers[run.answers["seed"] == seed]
        assert answers["accuracy"].tolist() == (final == right).ravel().tolist()

        accuracy = run.curves[run.curves["seed"] == seed]["accuracy"].to_numpy().reshape(8, 4)
        visits = run.visits[run.visits["seed"] == seed]
        assert visits["errors"].tolist() == (100 - 100 * accuracy).sum(1).round().tolist()
        clean = ["".join(str(int(a == 1)) for a in row).find("11") for row in accuracy]
        assert visits["epochs_to_learn"].fillna(-1).tolist() == clean
    looks = run.course[run.course["measure"] == "task/OR"]
    assert sorted(looks[looks["seed"] == 2]["epoch"]) == list(range(33))


def test_a_window_of_a_whole_sweep_is_a_full_batch(block_for, finish):
    changes = {"task.sweep": True, "task.order": "interleaved", "task.block": 12}
    changes |= {"training.window": 16}
    block = block_for(LOGIC | changes, [0])
    net = block.trainer.learner.module({"seed": [0]}, 0)
    x = torch.tensor(list(itertools.product((0, 0.25, 0.5, 0.75), (0, 1), (0, 1))))
    y = torch.tensor([[float(bit)] for bit in "".join(TABLES.values())])
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(net((), x)[1], y).backward()
        optimizer.step()
    (learners,) = finish(block).learners.values()
    for name, weight in net.named_parameters():
        np.testing.assert_allclose(learners[f"weights/{name}"][0], weight.detach(), atol=1e-5)


def test_inputs_that_are_looked_up_outside_the_engine(block_for, finish):
    changes = {"task.operators": ["FIRST", "SECOND"], "task.inputs": 7, "task.block": 1000}
    block = block_for(
        LOGIC | changes | {"model.heads": "separate", "remedy.kind": "rehearsal"}, range(4)
    )
    assert "replay/x" in block.trainer.rule.case_shapes
    assert finish(block).results["final_accuracy"].min() > 0.95


def test_any_curriculum_is_scored(block_for, finish):
    changes = {"task.fillers": 2, "curriculum.stages": "shaping", "curriculum.epochs": 4}
    block = block_for(changes | {"training.max_epochs": 30, "analysis.score_steps": 300}, [5])
    run = finish(block)
    net, tasks = block.trainer.learner.module(run.learners[4], 0), block.trainer.curriculum.tasks
    assert list(tasks) == ["digits", "after A", "after B", "final"]
    scores, agreement = [], []
    for number, machine in enumerate(tasks.values()):
        sample = sampler_of(machine).draw(Stream.start(np.array([5]), Purpose.SCORE, number), 300)
        state, given = net.initial_state(), []
        for symbol in sample.symbol[:, 0]:
            state, logits = net(state, torch.tensor(machine.features[symbol]))
            given.append("LR"[logits.argmax()])
        scores.append(np.mean(np.array(given) == machine.answers(sample.symbol[:, 0])))
        agreement.append(np.mean(np.array(given) == tasks["final"].answers(sample.symbol[:, 0])))
    assert run.scores["score"].to_numpy().reshape(8, 4)[-1] == pytest.approx(scores)
    assert run.results["last_task_agreement"][0] == pytest.approx(np.mean(agreement))


def test_only_a_net_with_a_memory_can_use_a_cue_that_comes_once(block_for, finish):
    changes = {"task.kind": "logic", "task.cue": "once", "task.order": "interleaved"}
    changes |= {"training.window": 10, "analysis.seeds": 0}
    gru, mlp = (
        finish(block_for(changes | {"model.kind": kind}, range(8))).results["test_accuracy"]
        for kind in ("gru", "mlp")
    )
    assert gru.median() == 1
    assert mlp.max() < 0.7
