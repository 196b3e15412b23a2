import pytest

from slotlab import StudyError
from slotlab.studies.config.reading import read_study

SHAPED = {"curriculum.stages": "shaping", "task.fillers": 2}
RECALL = {"task.kind": "serial-recall", "task.length": 2, "task.lists": 30}


def stages(*tables):
    return {"curriculum.stages": list(tables)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (stages({"epochs": 1500}, {"epochs": 500}), "cannot end: its stages take at least 2,000"),
        (SHAPED | {"training.max_epochs": 12}, "cannot end"),
        (stages({"accuracy": 1.01}), "stage 1 of the curriculum, accuracy is 1.01"),
        (stages({}, {"task": {"kind": "ax-cpt"}}), "stage 2 .* must share the model's inputs"),
        (stages({"task": {"fillers": 1}}), "inputs are 1, 2, .* P, but the task's are"),
        (RECALL | stages({"task": {"lists": 0}}), "holds out to test"),
        (RECALL | stages({"task": {"split_seed": 1}}), "holds out to test"),
        (stages({"task": {"max_pair": 1}}), "nearest is 'task.max_pairs'"),
        (stages({"epoch": 3}), "nearest is 'epochs'"),
        (stages({"epochs": 3, "accuracy": 0.9}), "fixed length and accuracy is a criterion"),
        (stages({"name": "a"}, {"name": "a"}), "name of another stage"),
        (stages({"name": "final"}), "name of the study's own task"),
        (stages(*[{}] * 201), "limit is 200"),
        (stages("shaping"), "should be a list of tables"),
        ({"curriculum.stages": "shapeing"}, "nearest is 'shaping'"),
        ({"curriculum.stages": "shaping"}, "task.fillers of 1 or more"),
        (SHAPED | {"curriculum.drop": ["digit"]}, "nearest is 'digits'"),
        ({"curriculum.order": "reversed"}, "curriculum.stages is missing"),
        ({"growth.old_slots": "frozen"}, "growth.rule is missing"),
        ({"growth.rule": "eror"}, "nearest is 'error'"),
        ({"growth.rule": "random", "growth.fall": 0.2}, "belongs to error, but the rule is random"),
        ({"growth.rule": "yoked", "growth.donor": "yoked"}, "unknown growth.donor"),
        ({"growth.rule": "error", "model.kind": "lstm"}, "no slot_axes"),
        ({"growth.rule": "error", "model.slots": 9}, "starts with 9 slots, but growth.max_slots"),
        ({"growth.rule": "error", "model.cells": 64, "growth.max_slots": 99}, "limit is 1,024"),
        ({"model.writes_on": [["Q"]]}, "'Q' is not an input"),
        ({"analysis.track": ["slot"]}, "analysis.track"),
    ],
)
def test_refusals(study_file, changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), changes)


def test_fewer_lists_from_the_same_split_leak_nothing(study_file):
    condition = read_study(study_file(), RECALL | stages({"task": {"lists": 5}})).conditions[0]
    assert condition.curriculum["stages"][0]["task"] == condition.task | {"lists": 5}


def test_a_stage_takes_from_the_curriculum_what_it_does_not_say(study_file):
    changes = stages({}, {"criterion_epochs": 5}, {"epochs": 7}) | {"curriculum.accuracy": 0.9}
    found = read_study(study_file(), changes).conditions[0].trainer().curriculum.stages[:-1]
    assert [(stage.epochs, stage.accuracy) for stage in found] == [(2, 0.9), (5, 0.9), (7, 0)]


def test_a_rules_settings_reach_only_the_conditions_that_use_it(study_file):
    changes = {"grid.growth.rule": ["none", "Error", "yoked", "random"], "growth.fall": 0.3}
    conditions = read_study(study_file(), changes).conditions
    assert [c.growth.get("fall") for c in conditions] == [None, 0.3, 0.3, None]
    assert conditions[0].trainer().growth is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def grows(self, stage): ...", "takes 'stage'; there are memory, accuracy"),
        ("def grows(self, loss): return loss", "array of true or false"),
        ("def grows(self, loss): return loss > loss.mean()", "more than that learner's signals"),
        ("def grows(self, loss): return np.random.rand(len(loss)) < .5", "take chance from"),
        ("def grows(self, loss): return 1 / 0", r"rule.py, line 3 .*ZeroDivisionError"),
        ("def grows(self, memory): memory['x'] = 1; return False", "initial_memory.. lacks"),
        ("def grows(self, donor_grew): return donor_grew", "only the rule yoked has a donor"),
        ("def __init__(self, silent=1): ...", "a name that is taken"),
        ("pass", "needs a method called grows"),
    ],
)
def test_a_faulty_rule_is_named_before_training(study_file, write, body, message):
    write("rule.py", f"import numpy as np\nclass Rule:\n    {body}")
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), {"growth.rule": "rule.py:Rule"})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def slot_axes(self): return {'gate.weight': ()}", "names 'gate.weight'"),
        ("def slot_axes(self): return {'state/0': (None,)}", "for each axis of"),
        (
            "def slot_axes(self): return super().slot_axes() | {'readout.weight': (None, None)}",
            "readout.weight grows with the slots",
        ),
        (
            "def forward(self, s, x): s, y = super().forward(s, x); return s, y * s[0].sum()",
            "a silent new slot changes its output",
        ),
    ],
)
def test_a_model_that_cannot_grow_is_named_before_training(study_file, write, body, message):
    write("net.py", f"from slotlab.models import GatedMemory\nclass Net(GatedMemory):\n    {body}")
    with pytest.raises(StudyError, match=message):
        read_study(study_file(), {"model.kind": "net.py:Net", "growth.rule": "error"})


def test_an_interaction_is_made_at_each_point_of_the_grid():
    first, second = read_study("shaping").contrasts[:2]
    for contrast, variant in ((first, "standard"), (second, "follows-digit")):
        names = contrast.name, contrast.condition, contrast.against, *contrast.relative_to
        assert [name.rpartition(", ")[2] for name in names] == [f"variant={variant}"] * 5


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("relative_to = ['a']", "takes two conditions"),
        ("relative_to = ['a', 'b']", "with itself"),
        ("relative_to = ['a', 'c']", "unknown condition in contrasts: 'c'"),
        ("measure = 'plateau'", "needs analysis.track"),
        ("measure = 'ay-errors'", 'needs "errors" in analysis.track'),
    ],
)
def test_a_contrast_that_could_not_be_made_is_refused(study_file, more, message):
    before = f"contrasts = [{{condition = 'a', against = 'b', {more}}}]"
    with pytest.raises(StudyError, match=message):
        read_study(study_file(before, "[conditions.a]\n[conditions.b]"))
