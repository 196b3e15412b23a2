import numpy as np
import pytest
from scipy import stats

from slotlab.training.curriculum import stream_of

SHAPED = {"curriculum.stages": "shaping", "task.fillers": 2, "analysis.seeds": 0}
NAMES = ["digits 1", "digits 2", "digits 3", "digits 4", "after A", "after B"]


def paths(tables):
    return tables.events.query("event == 'stage'").groupby("seed")["stage"].apply(list)


def test_each_learner_leaves_a_stage_when_its_own_curve_meets_the_criterion(block_for, finish):
    changes = {
        "training.log_every": 1,
        "curriculum.accuracy": 0.9,
        "curriculum.criterion_epochs": 3,
    }
    tables = finish(block_for(SHAPED | changes, range(10)))
    entries = tables.events.query("event == 'stage'")
    assert entries.query("stage == 'final'")["epoch"].nunique() > 3
    for result in tables.results.itertuples():
        curve, run, expected = tables.curves.query(f"seed == {result.seed}"), 0, [0]
        for epoch, accuracy in zip(curve["epoch"], curve["accuracy"], strict=True):
            run = run + 1 if round(150 * accuracy) >= 135 else 0
            if run == 3 and len(expected) < 7:
                run, expected = 0, [*expected, epoch]
        assert entries.query(f"seed == {result.seed}")["epoch"].tolist() == expected
        assert result.epochs_to_final_stage == expected[-1] < result.epochs_to_criterion


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({}, NAMES),
        ({"curriculum.order": "reversed"}, NAMES[::-1]),
        ({"curriculum.drop": ["digits", "after B"]}, ["after A"]),
    ],
)
def test_stages_of_fixed_length_come_in_order(block_for, finish, changes, names):
    changes = SHAPED | changes | {"curriculum.epochs": 3, "training.max_epochs": 20}
    tables = finish(block_for(changes, range(3)))
    assert paths(tables).tolist() == [[*names, "final"]] * 3
    assert set(tables.results["epochs_to_final_stage"]) == {3 * len(names)}


def test_a_shuffle_is_each_learners_own_and_uniform(block_for, finish):
    changes = {"curriculum.order": "shuffled", "curriculum.epochs": 1, "training.max_epochs": 5}
    changes |= {"curriculum.drop": NAMES[:3], "training.test_steps": 1}
    orders = paths(finish(block_for(SHAPED | changes, range(600)))).map(tuple).value_counts()
    assert [sorted(order) for order in orders.index] == [sorted([*NAMES[3:], "final"])] * 6
    assert {order[-1] for order in orders.index} == {"final"}
    assert stats.chisquare(orders).pvalue > 0.01


def test_mixed_stages_interleave_and_each_gets_its_length(block_for):
    changes = {"curriculum.order": "mixed", "curriculum.epochs": 5, "curriculum.drop": NAMES[:4]}
    block, visited = block_for(SHAPED | changes, range(20)), []
    for _ in range(11):
        visited.append(block.loop.arrays["curriculum/stage"].copy())
        block.step()
    for path in np.transpose(visited):
        assert sorted(path[:10]) == [0] * 5 + [1] * 5
        assert path[10] == 2
    assert np.count_nonzero(np.diff(visited, axis=0)) > 4 * 20


def test_a_stuck_learner_is_unsolved_with_its_stage(block_for, finish):
    stages = [{"name": "easy", "epochs": 2}, {"name": "hard", "task": {"max_pairs": 50}}]
    changes = {"curriculum.stages": stages, "training.max_epochs": 9, "model.kind": "lstm"}
    results = finish(block_for(changes, range(4))).results
    assert set(zip(results["status"], results["stage"], strict=True)) == {("unsolved", "hard")}
    assert results["epochs_to_final_stage"].isna().all()


def test_the_last_stage_has_the_stream_of_an_unshaped_learner(block_for):
    shaped = block_for(SHAPED | {"curriculum.epochs": 1}, range(5))
    plain = block_for({"task.fillers": 2}, range(5))
    for _ in NAMES:
        shaped.step()
    mine, theirs = (
        block.sampler.draw(stream_of(block.loop.arrays), 500) for block in (shaped, plain)
    )
    assert np.array_equal(mine[:2], theirs[:2])
