"""A search sees nothing that the study's own seeds are tested on, and tries no setting twice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slotlab
from slotlab import StudyError
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.tables.table_files import frame_as_file
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.search.schedulers import FIRST_SEED, halving, population
from slotlab.studies.search.session import ConditionSearch
from slotlab.tasks.data.reading.table import table
from slotlab.tasks.data.rows import RowTask
from slotlab.tasks.data.splits import TEST, Use

RATE = {"training.learning_rate": {"log": [0.001, 0.1]}}
ON_ROWS = {"trials": 3, "seeds": 2, "score": "validation-loss", "ranges": RATE}
A, B, NOISE = np.random.default_rng(0).normal(size=(3, 120))
FRAME = pd.DataFrame({"a": A, "b": B, "site": np.arange(120) % 3, "y": A + NOISE})
FRAME["ward"] = np.random.default_rng(1).integers(30, size=120)


def study_of(task, search=ON_ROWS, **tables):
    return {"task": task, "model": {"kind": "mlp"}, "search": search} | tables


def parts(splits, seed):
    """The rows that the seed trains or validates on, and those that it is tested on."""
    split = splits.split(seed)
    return [set(rows.tolist()) for rows in np.split(split.rows, [split.bounds[TEST, 0]])]


@pytest.fixture(scope="module")
def grouped():
    with frame_as_file(FRAME) as path:
        return table(path, "y", group="ward", stage_by="site")


@given(
    seeds=st.lists(st.integers(0, 2**31), min_size=2, max_size=2, unique=True),
    train=st.sampled_from([0, 0.4, 50]),
    test=st.sampled_from([0.1, 0.3, 17]),
    test_seed=st.integers(0, 99),
)
def test_all_seeds_share_whole_groups_of_test_rows(grouped, seeds, train, test, test_seed):
    splits = RowTask.of(grouped, Use(train=train, test=test, test_seed=test_seed)).splits
    (seen, tested), (other_seen, other_tested) = (parts(splits, seed) for seed in seeds)
    assert tested == other_tested
    assert len(tested) >= splits.counts[TEST]
    assert not {*FRAME["ward"][list(tested)]} & {*FRAME["ward"][list(seen | other_seen)]}
    assert splits.split(seeds[0]).rows.tolist() != splits.split(seeds[1]).rows.tolist()


def test_conditions_of_a_searched_or_tuned_study_share_their_test_rows():
    conditions = {"all": {}, "blind": {"task.inputs": ["b"]}, "few": {"task.train": 20}}
    tested = []
    with frame_as_file(FRAME) as path:
        study = study_of({"kind": "table", "path": path, "target": "y"}, conditions=conditions)
        for changes in ({}, {"tuned": {"all": {"training.window": 5}}}):
            for seed, condition in enumerate(read_study(study, changes).conditions):
                tested.append(parts(build_task(condition.task).splits, seed)[1])
        assert all(rows == tested[0] for rows in tested)
        assert "test_seed" not in read_study(study | {"search": {}}).conditions[0].task


@pytest.mark.slow
def test_the_test_rows_change_nothing_in_a_search_and_the_folder_keeps_them(tmp_path):
    study = study_of({"kind": "table", "target": "y"}, seeds=2, training={"max_epochs": 4})
    first = slotlab.run(study, data=FRAME, out=tmp_path / "a", local=True, quiet=True)
    (chosen,) = read_study(first.path / "chosen.toml").conditions
    tested = FRAME.index.isin(parts(build_task(chosen.task).splits, 0)[1])
    changed = FRAME.assign(a=FRAME["a"] + 3 * tested, y=FRAME["y"] - 3 * tested)
    second = slotlab.run(study, data=changed, out=tmp_path / "b", local=True, quiet=True)
    pd.testing.assert_frame_equal(first.search, second.search, check_exact=True)
    assert (second.results["test_rmse"] > 2 * first.results["test_rmse"]).all()
    assert "tested on the same rows" in (first.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("task", "score", "tables"),
    [
        ({"kind": "two-numbers"}, "test-loss", {}),
        (
            {"kind": "two-numbers"},
            "final-accuracy",
            {"curriculum": {"stages": [{"task": {"teach": "extras"}, "epochs": 2}]}},
        ),
        ({"kind": "two-spirals"}, "test-accuracy", {}),
        ({"kind": "sine"}, "suite/wide", {"suites": {"wide": {"task": {"tolerance": 0.5}}}}),
        ({"kind": "12ax", "test_pairs": 9}, "test-loss", {}),
        (
            {"kind": "12ax"},
            "suite/new",
            {"withhold": {"patterns": ["2 A X"]}, "suites": {"new": {"withheld": True}}},
        ),
    ],
    ids=range(6),
)
def test_a_score_of_what_is_held_out_is_refused(task, score, tables):
    with pytest.raises(StudyError, match=f'cannot select on search.score = "{score}"'):
        read_study(study_of(task, ON_ROWS | {"score": score}, **tables))


def trial_trainer(study, folder):
    plan = read_study(study).search
    searching = ConditionSearch(plan, plan.spaces["mlp"], folder)
    return searching.take().job.condition.trainer()


def test_a_trials_own_test_which_breaks_ties_has_no_held_out_case(tmp_path):
    study = study_of({"kind": "parity", "held_out": 0.25}, {"ranges": RATE})
    held_out = build_task(read_study(study).conditions[0].task).for_test().probability > 0
    assert held_out.sum() == 4
    assert not trial_trainer(study, tmp_path).machine.for_test().probability[held_out].any()


def test_a_trial_of_a_recorded_task_is_not_tested_on_the_test_episodes(write, tmp_path):
    code = "def echo(random):\n    for _ in range(9):\n        yield (s := random.choice('AB')), s"
    task = {"kind": f"{write('echo.py', code)}:echo", "recorded_steps": 2000}
    study = study_of(task, {"ranges": RATE, "score": "test-accuracy"})
    tape = trial_trainer(study, tmp_path).task.for_test().train
    reported = build_task(read_study(study).conditions[0].task).test
    assert tape.symbol.tolist() != reported.symbol.tolist()


def test_pbt_on_rows_keeps_each_nets_split():
    plan = read_study(study_of({"kind": "two-numbers"}, ON_ROWS | {"scheduler": "pbt"})).search
    trials = next(population(plan, plan.spaces["mlp"]))
    assert {trial.seeds for trial in trials} == {range(FIRST_SEED, FIRST_SEED + 2)}


def test_a_range_is_searched_only_where_it_has_an_effect():
    search = ON_ROWS | {"ranges": {"training.extra_weight": {"uniform": [0.1, 2]}}}
    conditions = {"alone": {"task.extras": "none"}, "multitask": {}}
    plan = read_study(study_of({"kind": "two-numbers"}, search, conditions=conditions)).search
    assert [len(space.ranges) for space in plan.spaces.values()] == [0, 1]


@pytest.mark.parametrize("searcher", ["random", "optuna"])
@pytest.mark.parametrize(("budget", "expected"), [(7, 7), (40, 9)])
def test_no_setting_is_tried_twice(searcher, budget, expected):
    """Momentum is only for SGD, so there are 3 × (1 + 2) different settings."""
    ranges = {"training.optimizer": {"choice": ["adam", "sgd"]}}
    ranges |= {"training.momentum": {"choice": [0.5, 0.9]}, "training.window": {"integer": [1, 3]}}
    search = {"trials": budget, "searcher": searcher, "batch": 4, "ranges": ranges}
    plan, tried = read_study(study_of({"kind": "parity"}, search)).search, []
    for trials in halving(plan, plan.spaces["mlp"]):
        for trial in trials:
            trial.rank = trial.changes["training", "window"], 0
            tried.append(tuple(sorted(trial.changes.items())))
    assert len(tried) == len(set(tried)) == expected
