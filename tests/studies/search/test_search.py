import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slotlab
from slotlab import StudyError
from slotlab.reports.search import edge, importance
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.search.scores import SCORES
from slotlab.studies.search import session
from slotlab.studies.search.schedulers import halving
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block

RATE = {'search.ranges."training.learning_rate"': {"log": [0.001, 0.3]}}
QUICK = RATE | {"seeds": 4, "analysis.seeds": 0, "training.max_epochs": 180, "search.seeds": 4}


def played(study_file, changes, score):
    """The rung that each trial reached, with made-up scores and no training."""
    plan = read_study(study_file(), QUICK | changes).search
    rounds, reached = halving(plan, plan.spaces["gated-memory"]), {}
    for trials in rounds:
        for trial in trials:
            trial.rank, trial.continuation = (score(trial), 0), {"more": 1}
            reached[trial.number] = trial
    return reached


def test_asha_stops_the_trials_that_tunes_own_bracket_stops(study_file):
    scores = np.random.default_rng(0).random(60).tolist()
    changes = {"search.scheduler": "asha", "search.batch": 1, "search.trials": 60}
    reached = played(study_file, changes | {"search.first_epochs": 20}, lambda t: scores[t.number])
    script = (
        "import json, sys, types\n"
        "from ray.tune.schedulers.async_hyperband import _Bracket\n"
        "bracket = _Bracket(20, 179, 3, 0)\n"
        "for k, score in enumerate(json.load(sys.stdin)):\n"
        "    trial = types.SimpleNamespace(trial_id=k)\n"
        "    stops = (e for e in (20, 60) if bracket.on_result(trial, e, -score) == 'STOP')\n"
        "    print(next(stops, 180))"
    )
    theirs = subprocess.check_output(
        [sys.executable, "-c", script], input=json.dumps(scores), text=True
    )
    agree = [reached[k].epochs == int(epochs) for k, epochs in enumerate(theirs.split())]
    assert np.mean(agree) > 0.85  # its cut-off lies between two scores, and ours at one
    assert reached[int(np.argmin(scores))].epochs == 180


def test_optuna_closes_in_on_the_best_setting(study_file):
    def miss(trial):
        return abs(math.log(trial.changes["training", "learning_rate"] / 0.01))

    late = {
        searcher: np.median([*map(miss, played(study_file, changes, miss).values())][-16:])
        for searcher in ("random", "optuna")
        if (changes := {"search.searcher": searcher, "search.trials": 48})
    }
    assert late["optuna"] < late["random"] / 2


def test_an_unsolved_or_diverged_learner_counts_as_the_cap():
    rows = {"epochs_to_solved": np.array([10, np.nan, np.nan]), "epochs": np.array([10, 50, 3])}
    assert SCORES["solved"].values(rows, 50).tolist() == [10, 50, 50]


@pytest.mark.slow
def test_a_search_is_fair_survives_a_crash_and_reports_fresh_seeds(
    study_file, opened, monkeypatch, same_runs
):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    path = study_file(
        after='[conditions]\na = {}\nb.training.optimizer = "sgd"\nc.training.learning_rate = 0.02'
    )
    changes = QUICK | {"search.trials": 9, "search.scheduler": "asha", "search.first_epochs": 20}
    changes |= {'search.ranges."training.momentum"': {"uniform": [0.5, 0.99]}}
    run = slotlab.run(path, set=changes, local=True, quiet=True)
    trials = run.search.drop_duplicates(["condition", "trial"], keep="last")
    assert trials.groupby(["condition", "epochs"]).size()["b"].tolist() == [6, 2, 1]
    assert trials.groupby("condition")["training.momentum"].count().to_dict() == {"a": 0, "b": 9}
    assert run.search["first_seed"].min() > 10**9 > run.results["seed"].max()
    for row in trials[trials["winner"]].to_dict("records"):
        assert (
            run.settings[row["condition"]]["training.learning_rate"]
            == row["training.learning_rate"]
        )
    assert run.settings["c"]["training.learning_rate"] == 0.02

    # The winner's score is that of an undisturbed run on the search's seeds.
    (best,) = trials.query("winner and condition == 'a'").to_dict("records")
    tuned = read_study(write_tuned(path, run), changes)
    assert tuned.search is None
    assert tuned.conditions == read_study(run.path / "chosen.toml").conditions
    trainer = tuned.conditions[0].trainer()
    block = Block(
        trainer, choose_backend(trainer), range(best["first_seed"], best["first_seed"] + 4)
    )
    assert block.advance(60).tables["results"]["epochs"].mean() == best["score"]

    page, complaints, _ = opened(run.path / "report.html")
    assert not complaints
    for expected in ("The winners", "Importance", "Nothing was searched for: c", "history"):
        assert expected in page.inner_text("body")
    assert len(list(run.path.glob("tensorboard/search/*/*"))) == 18
    board = EventAccumulator(str(run.path / f"tensorboard/search/a/{best['trial']}")).Reload()
    assert board.Scalars("search/score")[-1].value == pytest.approx(best["score"])
    assert board.PluginTagToContent("hparams")

    conclude, calls = session.ConditionSearch.conclude, []

    def crashing(*arguments):
        calls.append(conclude(*arguments))
        if len(calls) == 12:
            raise KeyboardInterrupt

    monkeypatch.setattr(session.ConditionSearch, "conclude", crashing)
    with pytest.raises(KeyboardInterrupt):
        slotlab.run(run.path / "study.toml", out="again", local=True, quiet=True)
    slotlab.run(path, set=changes, out="again", local=True, quiet=True)
    assert len(calls) == (run.search["steps"] > 0).sum()
    same_runs(run.path, "again")


def write_tuned(path, run):
    Path("tuned.toml").write_text(f"{path.read_text()}\n{(run.path / 'tuned.toml').read_text()}")
    return "tuned.toml"


def test_pbt_copies_grown_nets_but_never_seeds_and_hands_on_a_schedule(study_file, monkeypatch):
    jobs, work = [], session.ConditionSearch._work

    def watched(searching, trial):
        jobs.append((trial.number, trial.donor, (made := work(searching, trial)).job))
        return made

    monkeypatch.setattr(session.ConditionSearch, "_work", watched)
    changes = QUICK | {"search.scheduler": "pbt", "search.trials": 4, "search.first_epochs": 10}
    changes |= {"growth": {"rule": "random", "mean_gap": 2, "max_slots": 2}, "model.slots": 1}
    changes |= {"training.max_epochs": 60, "search.score": "test-loss"}
    run = slotlab.run(study_file(), set=changes, local=True, quiet=True)
    for number, _, job in jobs:
        assert {(seed - 1_100_000_000) // 4 for seed in job.seeds} == {number}
    (_, donor, job), *_ = (
        each
        for each in jobs
        if each[1] is not None and each[2].saved["rung/growth/held"].shape[1] == 2
    )
    cap = job.condition.training["max_epochs"]
    (theirs,) = (j for n, _, j in jobs if n == donor and j.condition.training["max_epochs"] == cap)
    np.testing.assert_equal(*(j.saved["rung/weights/gates.weight"] for j in (job, theirs)))
    assert not {*job.saved["rung/stream/counter"]} & {*theirs.saved["rung/stream/counter"]}
    assert job.condition.training["schedule"][-1]["epoch"] == cap - 10
    winner = json.loads(run.search.query("winner")["changes"].iloc[0])
    assert run.settings["gated-memory"]["training.schedule"] == winner.get("training.schedule", [])


def test_a_schedule_changes_the_rate_after_its_epoch(block_for, finish):
    frozen = {"training.schedule": [{"epoch": 3, "learning_rate": 0}], "training.max_epochs": 9}
    a, b = (
        finish(block_for(each, [0])).learners[4] for each in (frozen, {"training.max_epochs": 3})
    )
    np.testing.assert_array_equal(a["weights/gates.weight"], b["weights/gates.weight"])


def test_a_trial_that_diverges_or_is_refused_is_the_worst(study_file):
    changes = {
        "seeds": 1,
        "analysis.seeds": 0,
        "training.max_epochs": 2,
        "training.optimizer": "sgd",
    }
    changes |= {
        "search": {"trials": 8, "seeds": 2, "score": "test-loss"},
        "training.loss": "squared-error",
    }
    changes |= {'search.ranges."training.learning_rate"': {"choice": [1e30, 0.1]}}
    table = slotlab.run(study_file(), set=changes, local=True, quiet=True).search
    assert table.loc[table["training.learning_rate"] == "1e+30", "score"].isna().all()
    assert table.query("winner")["training.learning_rate"].tolist() == ["0.1"]


def test_tuned_settings_give_way_to_the_grid_and_the_command_line(study_file):
    path = study_file(after='[conditions]\na = {}\nb = {}\n[tuned.a]\n"training.window" = 12')
    for changes, windows in [
        ({}, [12, 30]),
        ({"training.window": 5}, [5, 5]),
        ({"grid.training.window": [6]}, [6, 6]),
        ({"grid.model.slots": [2]}, [12, 30]),
    ]:
        study = read_study(path, changes)
        assert [each.training["window"] for each in study.conditions] == windows
        assert study.assumptions[-1].startswith("No settings were tuned for: b")


def test_edges_and_importance():
    ranges = {"log": [0.001, 0.1]}
    assert [edge(ranges, x) for x in (0.0011, 0.004, 0.09)] == ["low", "", "high"]
    assert [edge({"choice": [4, 8, 16]}, x) for x in (4, 8, 16)] == ["low", "", "high"]
    draws = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["a", "b"])
    trials = draws.assign(standing=(draws["a"] - 0.5).abs().rank(pct=True))
    assert importance(trials, "a") > 0.7 > 0.03 > importance(trials, "b")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search.trials": 3}, "search.ranges is missing"),
        ({"search.ranges.training.window": [1, 2]}, "should be like"),
        ({"search.ranges.training.window": {"uniform": [1, 9.5]}}, "training.window is 9.5"),
        ({"search.ranges.training.window": {"log": [0, 9]}}, "two positive numbers"),
        ({"search.ranges.model.hidden": {"integer": [1, 9]}}, "which no condition takes"),
        ({"search.ranges.task.max_pairs": {"integer": [1, 9]}}, "cannot have task.max_pairs"),
        (RATE | {"search.score": "loops"}, "unknown score"),
        (RATE | {"search.scheduler": "asha", "task.kind": "logic"}, "has a set length"),
        (
            {"search.scheduler": "pbt", "search.ranges.model.slots": {"integer": [1, 4]}},
            "PBT nothing",
        ),
        ({"training.schedule": [{"epoch": 2, "window": 3}]}, "training.schedule.window"),
        ({"resources.gpus": 2}, "resources.gpus is 2"),
    ],
)
def test_a_bad_search_is_refused(study_file, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), changes)
