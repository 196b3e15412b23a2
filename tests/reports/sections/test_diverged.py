"""Diverged learners count or are named, and each measure is compared on its own scale."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import slotlab
from slotlab.reports import caveats, wording
from slotlab.reports.contrasts import contrast, contrasts_of
from slotlab.reports.findings import Findings
from slotlab.reports.sections.contrasts import contrasts
from slotlab.reports.sections.outcomes.metrics import metric_dots, metrics
from slotlab.reports.sections.outcomes.streaks import spent
from slotlab.tasks.data.rows import TOLERANCE

SEEDS = 12


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    """A staged regression whose errors are far above `max_epochs`. All of `wild` diverge."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({"size": random.normal(size=120), "town": np.repeat(["x", "y"], 60)})
    data["price"] = 5e4 * (data["size"] + random.normal(0, 0.1, 120))
    rates = {"slow": 1e-4, "quick": 0.05, "wild": 1e39}
    study = {
        "seeds": SEEDS,
        "task": {"kind": "table", "target": "price", "stage_by": "town"},
        "model": {"kind": "mlp", "hidden": 4},
        "conditions": {name: {"training": {"learning_rate": r}} for name, r in rates.items()},
    }
    out = tmp_path_factory.mktemp("prices") / "out"
    return slotlab.run(study, data=data, out=out, local=True, quiet=True)


def with_lost(run, condition, count):
    """The run's findings, had that condition's worst learners diverged."""
    run = slotlab.load(run.path)
    rows = run.results.query("condition == @condition").nlargest(count, "test_rmse").index
    run.results.loc[rows, "status"] = "diverged"
    run.results.loc[rows, ["test_rmse", "train_rmse"]] = np.nan
    return Findings([run])


def test_rmse_is_compared_in_its_own_units_and_never_censored(prices):
    rmse = prices.results.pivot(index="seed", columns="condition", values="test_rmse")
    row = contrasts_of(Findings([prices])).iloc[0]
    assert (row["measure"], row["clear"]) == ("test-rmse", True)
    assert row["difference"] == pytest.approx((rmse["quick"] - rmse["slow"]).mean())
    higher = stats.mannwhitneyu(rmse["slow"], rmse["quick"]).statistic
    assert row["chance_sooner"] == pytest.approx(higher / SEEDS**2)
    four = contrast(Findings([prices]), "quick", "slow", ["slow", "quick"], "test-rmse")
    assert four["difference"] == pytest.approx(2 * row["difference"])


def test_a_condition_does_not_win_by_losing_its_worst_learners(prices):
    findings = with_lost(prices, "quick", 6)
    row = contrasts_of(findings).iloc[0]
    assert (row["learners"], row["diverged"], row["clear"]) == (SEEDS, 6, False)
    assert np.isnan(row["difference"])
    assert row["difference_of_the_rest_high"] < 0
    lead, *rest = wording.answer(findings)
    assert "no mean where learners diverged: 6 of 12 in quick; 12 of 12 in wild" in lead
    assert "neither condition is clearly better" in " ".join(rest)
    assert "without 6 diverged" in metrics(findings)[0].rows[1]["Test RMSE"].aside
    assert "diverged: 6 and 0" in contrasts(findings)[0].rows[0]["Contrast"].aside
    assert "quick (without 6 diverged)" in set(metric_dots(findings)[0].drawn["condition"])


def test_a_condition_can_win_in_spite_of_one_diverged_learner(prices):
    assert "quick is better" in " ".join(wording.answer(with_lost(prices, "quick", 1)))


@pytest.mark.parametrize("measure", ["forgetting", "backward-transfer", "test-rmse"])
def test_a_diverged_learner_is_the_worst_whichever_way_is_better(prices, measure):
    row = contrast(Findings([prices]), "wild", "slow", measure=measure)
    assert row["chance_sooner"] == (1 if measure == "backward-transfer" else 0)


def test_the_report_names_the_diverged_and_explains_a_regressions_accuracy(prices, opened):
    page, complaints, _ = opened(prices.path / "report.html")
    assert complaints == []
    answer = page.inner_text(".answer")
    assert answer.startswith("Test RMSE was")
    assert "12 of 12 in wild" in answer
    assert "slow is better" in answer
    assert f"within {TOLERANCE} standard deviations" in answer
    assert caveats.TOLERANCE == TOLERANCE


def test_there_is_an_answer_when_every_learner_diverged(prices):
    findings = Findings([prices], only=["wild"])
    assert wording.answer(findings)[0] == (
        "Test RMSE has no mean where learners diverged: 12 of 12 in wild."
    )
    assert metrics(findings)[0].rows[0]["Test RMSE"] == ("–", "all diverged")


def test_tensorboard_counts_the_diverged_and_gives_them_no_mean(prices):
    events = EventAccumulator(str(prices.path / "tensorboard/wild")).Reload()
    assert events.Scalars("result/diverged")[0].value == SEEDS
    assert "result/test_rmse" not in events.Tags()["scalars"]


def test_a_learner_that_diverged_early_is_not_cheap(small_run):
    run = slotlab.load(small_run.path)
    run.results[["status", "epochs", "loops", "loops_to_criterion"]] = "diverged", 2, 50, np.nan
    assert set(spent(Findings([run]), "gru", "loops")) == {25 * 140}
