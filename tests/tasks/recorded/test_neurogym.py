import numpy as np
import pytest

import slotlab
from slotlab.reports import wording
from slotlab.reports.findings import Findings
from slotlab.reports.tables.table import percent
from slotlab.tasks.recorded.generated import recorded
from slotlab.tasks.recorded.neurogym import neurogym


def training_steps(env, **options):
    """The inputs, the right actions, and which steps are scored."""
    machine = neurogym(env, options, 2000)
    tape = machine.train
    asked = tape.response >= 0
    scored = tape.trial_type != machine.unscored
    return machine.features[tape.symbol][asked], tape.response[asked], scored[asked]


def test_decisions_are_the_steps_at_which_the_fixation_cue_is_off():
    inputs, _, scored = training_steps("yang19.dms-v0")
    np.testing.assert_array_equal(scored, inputs[:, 0] == 0)


def test_withholding_a_response_is_a_decision():
    _, actions, scored = training_steps("GoNogo-v0")
    assert scored.mean() == pytest.approx(1 / 3, abs=0.01)
    assert actions[scored].mean() == pytest.approx(0.5, abs=0.1)


def test_a_task_that_takes_turns_among_environments_has_each_with_trials_of_its_own():
    inputs, actions, scored = training_steps("yang19.go-v0")
    assert (inputs != 0).any(0).all()
    choices = actions[1:][scored[1:] & ~scored[:-1]]
    assert (choices[1:] == choices[:-1]).mean() < 0.15  # by chance, 1 in 16


@pytest.mark.parametrize("env", ["HierarchicalReasoning-v0", "perceptualdecisionmaking.ibl20-v0"])
def test_a_task_with_blocks_is_recorded_the_same_each_time(env):
    np.testing.assert_equal(training_steps(env), training_steps(env))


def test_a_wrapper_that_changes_each_step_is_refused(monkeypatch):
    import neurogym as library
    from neurogym.wrappers import Noise

    make = library.make
    monkeypatch.setattr(library, "make", lambda name: Noise(make(name)))
    with pytest.raises(ValueError, match="wrapper Noise"):
        neurogym("GoNogo-v0", {}, 1000)


def test_every_epoch_of_a_recording_asks_for_something():
    def seldom(source):
        yield from [("wait", None)] * 399
        yield "go", source.randrange(2)

    assert recorded(seldom, 10_000).epoch_steps == 400


def test_scores_count_the_decisions_while_fixation_is_still_trained(tmp_path):
    task = {"kind": "neurogym", "env": "PerceptualDecisionMaking-v0", "recorded_steps": 10_000}
    study = {"seeds": 2, "task": task, "model": {"kind": "gru"}, "training": {"max_epochs": 3}}
    run = slotlab.run(study, out=tmp_path / "out", local=True, quiet=True)
    fixating = run.errors["trial_type"] == "fixation"
    fixation, decisions = (
        run.errors[rows].groupby("seed")[["errors", "trials"]].sum()
        for rows in (fixating, ~fixating)
    )
    assert (fixation["errors"] / fixation["trials"]).max() < 0.05
    right = 1 - decisions["errors"] / decisions["trials"]
    assert run.results["test_accuracy"].tolist() == pytest.approx(right.tolist())
    assert run.results["majority_accuracy"].between(0.4, 0.6).all()
    assert run.curves["accuracy"].max() < 0.7
    report = (run.path / "report.html").read_text("utf-8")
    assert f"on the decisions was {percent(right.mean())}" in report
    assert "Fixation held" in report

    # A release that scored every step wrote no such trial type.
    run.errors["trial_type"] = run.errors["trial_type"].replace("fixation", "0")
    assert "counts every step, and most steps are fixation" in wording.answer(Findings([run]))[0]
