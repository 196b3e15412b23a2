"""Generated from the schema: where a setting is accepted, changing it changes the outcome.

A new setting is tested with no change here, if a value for it can be guessed from its type and it
acts in the usual study. Otherwise its test fails until `VALUES` or `CONTEXTS` has an entry.
"""

import hashlib
import itertools
import json

import numpy as np
import pytest

from slotlab import StudyError
from slotlab.models import MODELS
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.settings import settings_of
from slotlab.studies.config.tables.curriculum import CurriculumTable, StageTable
from slotlab.studies.config.tables.model import model_settings
from slotlab.studies.config.tables.suites import SuiteTable
from slotlab.studies.config.tables.task import build_task, task_settings
from slotlab.studies.config.tables.withhold import Withhold
from slotlab.studies.errors import Failure
from slotlab.studies.jobs import Job, Worker
from slotlab.tasks import TASKS
from slotlab.tasks.data import DATASETS
from slotlab.tasks.task import same_stream
from slotlab.training.block import Block
from slotlab.training.growth import RULES
from slotlab.training.growth.allocation import Allocation
from slotlab.training.remedies import REMEDIES
from slotlab.training.settings import Analysis, RowTraining, Training
from slotlab.training.trainers import optimizers

WORKER, OUTCOMES = Worker(), {}  # it shares kernels as a run does, so a wrong one would show


def merged(*tables):
    whole = {}
    for key, value in (item for table in tables for item in table.items()):
        both = isinstance(value, dict) and isinstance(whole.get(key), dict)
        same_kind = both and value.get("kind", whole[key].get("kind")) == whole[key].get("kind")
        whole[key] = merged(whole[key], value) if same_kind else value
    return whole


def nested(key, value):
    first, _, rest = key.partition(".")
    return {first: nested(rest, value) if rest else value}


def digest(arrays):
    parts = (np.ma.filled(array, 0).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(parts)).hexdigest()


@pytest.fixture
def outcome(monkeypatch):
    """A digest of every table, and of the weights at the end of training and of relearning."""
    conclude, weights = Block._conclude, []

    def noting_weights(block, population):
        weights.extend(array for key, array in population.items() if key.startswith("weights/"))
        conclude(block, population)

    def outcome(study):
        if (key := json.dumps(study, sort_keys=True)) not in OUTCOMES:
            weights.clear()
            columns = {}
            for news in WORKER.run(Job(read_study(study).conditions[0], range(16))):
                assert not isinstance(news, Failure), news.cause
                for name, table in news.tables.items():
                    for column, values in table.items():
                        columns.setdefault((name, column), []).append(values)
            tables = (np.ma.concatenate(columns[key]) for key in sorted(columns))
            OUTCOMES[key] = digest([*tables, *weights])
        return OUTCOMES[key]

    monkeypatch.setattr(Block, "_conclude", noting_weights)
    return outcome


def other_values(name, setting, now):
    """Values unlike `now`: those of `VALUES`, every other choice, or a number twice as large."""
    if name in VALUES:
        return [VALUES[name]]
    schema = setting.adapter.json_schema()
    if choices := schema.get("enum"):
        return [choice for choice in choices if choice != now]
    if isinstance(now, bool):
        return [not now]
    if isinstance(now, int):
        return [now + 1 if now < schema.get("maximum", np.inf) else now - 1]
    if isinstance(now, float):
        return [now / 2 if now else 0.25]
    pytest.fail(f"no other value is known for {name}")


def refuses(outcome, study, key, other_words=()):
    try:
        outcome(study)
    except StudyError as error:
        assert any(word in str(error) for word in (key, *other_words)), error  # noqa: PT017
        return True
    return False


# Values that cannot be guessed, or that must be far from the usual one to show in a short run.
VALUES = {
    "12ax.min_pairs": 3,
    "12ax.test_pairs": 9,
    "counter.test_length": 2,
    "counter.max_length": 3,
    "running-parity.max_length": 2,
    "serial-recall.lists": 2,
    "logic.operators": ["AND", "XOR", "F3 = 1101"],
    "logic.sequence": ["XOR", "AND"],
    "logic.block": [20, 40, 60],
    "logic.codes": [0.9, 0.1, 0.4],
    "neurogym.env": "PerceptualDecisionMaking-v0",
    "neurogym.options": {"dt": 50},
    "neurogym.recorded_steps": 6000,
    "two-numbers.relatives": ["copy"],
    "sine.tolerance": 5,
    "new_symbols": ["NEW"],
    "memory_span": 2,
    "train": 24,
    "validation": 24,
    "test": 24,
    "test_seed": 3,
}

# Task settings

SMALL = {
    "serial-recall": {"length": 2, "items": 3, "lists": 3},
    "store-ignore-recall": {"items": 2},
    "logic": {"operators": ["AND", "XOR", "random"], "block": 20, "order": "interleaved"},
    "parity": {"held_out": 0.25},
    "sine": {"points": 8, "tolerance": 0.5},
    "neurogym": {"recorded_steps": 1000},
    "peaks": {"functions": 2, "train": 16, "validation": 16, "test": 16},
    "two-numbers": {"train": 16, "validation": 16, "test": 16},
    "four-tasks": {"train": 16, "validation": 16, "test": 16},
}
SHARES = {"ax": {"ax": 0.4, "ay": 0.4}, "ay": {"ay": 0.3, "ax": 0.5}}
SHARES |= {"bx": {"bx": 0.3, "ax": 0.5}, "by": {"by": 0.3, "ax": 0.5}}
OF_STAGE_BY = ("order", "stage_epochs")
PLACES = {
    "task": lambda changes: {"task": changes},
    "stage": lambda changes: {"curriculum": {"stages": [{"task": changes, "epochs": 1}]}},
    "suite": lambda changes: {"suites": {"a": {"task": changes, "steps": 400}}},
    "relearning": lambda changes: {"relearning": {"a": {"task": changes}}},
}
# A change to what the net sees, or to the rows, is refused in words of its own.
OTHER_REFUSALS = ("share the model's inputs", "look different", "never the rows", "holds out")
OTHER_REFUSALS += ("the operators must", "a recorded task", "a task of rows takes no", "no run of")


def task_study(kind):
    task = {"kind": kind} | SMALL.get(kind, {})
    if kind in DATASETS:
        training = {"window": 4, "max_epochs": 3}
        return {"task": task, "model": {"kind": "mlp", "hidden": 3}, "training": training}
    training = {"window": 10, "test_steps": 300, "learning_rate": 0.1}
    training |= {} if kind == "logic" else {"epoch_steps": 130, "max_epochs": 2}
    return {"task": task, "model": {"kind": "srn", "hidden": 3}, "training": training}


def task_changes(kind, key):
    task = read_study(task_study(kind)).conditions[0]
    built, setting = task.trainer().task, task_settings(kind)[key]
    if kind == "ax-cpt" and key in SHARES:
        return [SHARES[key]]
    if key.startswith("swap"):
        names = built.responses if key == "swap_responses" else built.symbols
        if not names[1:]:
            return []
        swaps = ({key: [" ".join(pair)]} for pair in itertools.combinations(names, 2))
        if not built.has_rule:
            return [next(swaps)]
        return [next(s for s in swaps if not same_stream(build_task(task.task | s), built))]
    name = f"{kind}.{key}" if f"{kind}.{key}" in VALUES else key
    return [{key: v} for v in other_values(name, setting, task.task.get(key, setting.default))]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", [*TASKS, *(kind for kind in DATASETS if kind != "table")])
def test_a_task_setting_changes_the_outcome_or_is_refused(outcome, kind, place):
    # A relearning test must change something, so here it always wipes the state.
    always = {"memory_span": 7} if place == "relearning" else {}
    usual = merged(task_study(kind), PLACES[place](always))
    if kind == "logic" and place == "stage":
        usual["training"] |= {"epoch_steps": 130, "max_epochs": 2}
    if refuses(outcome, usual, "takes no"):
        assert kind in DATASETS or kind == "neurogym"
        return
    idle = []
    for key in task_settings(kind):
        for changes in task_changes(kind, key):
            study = merged(usual, PLACES[place](always | changes))
            if refuses(outcome, study, key, OTHER_REFUSALS):
                expected = place != "task" or key in OF_STAGE_BY or (kind, key) in NEVER_ACCEPTED
                idle += [] if expected else [f"{changes} is refused"]
            elif outcome(study) == outcome(usual):
                idle.append(f"{changes} changes nothing")
    assert not idle


NEVER_ACCEPTED = {("grammar", "swap_responses"), ("grammar", "new_symbols")}
NEVER_ACCEPTED |= {("neurogym", key) for key in ("swap", "swap_responses", "new_symbols")}
NEVER_ACCEPTED |= {(kind, "extras") for kind in DATASETS}  # "both" needs private units

# Other settings. Each is tried in the study that suits it, and then in unlike ones.

SOLVABLE = {
    "task": {"kind": "12ax-digit", "max_gap": 2},
    "model": {"kind": "gated-memory", "slots": 2, "cells": 1},
    "training": {"learning_rate": 0.1, "window": 5, "epoch_steps": 10, "max_epochs": 60},
}
FINITE = {
    "task": {"kind": "parity", "bits": 2},
    "model": {"kind": "mlp", "hidden": 4},
    "training": {"learning_rate": 0.1, "window": 4, "max_epochs": 80},
}
CASCADE = {
    "task": {"kind": "parity", "bits": 5},
    "model": {"kind": "cascade", "max_units": 4},
    "training": {"max_epochs": 500},
}
ROWS = merged(task_study("two-numbers"), {"training": {"learning_rate": 0.1, "max_epochs": 40}})
STAGES = [{"name": "a", "task": {"max_gap": 1}}, {"name": "b", "task": {"swap": ["1 2"]}}]
STAGED = merged(SOLVABLE, {"curriculum": {"stages": STAGES}})
GROWING = merged(STAGED, {"growth": {"rule": "manual", "max_slots": 4}})
WITHHELD = merged(SOLVABLE, {"withhold": {"strings": 5}})
GOING_ON = merged(SOLVABLE, {"training": {"stop_when_solved": False, "probe_when": "always"}})
OWN_MODEL = {"cascade": CASCADE, "feature-net": ROWS, "kernel-regression": ROWS}
OWN_MODEL["recurrent-cascade"] = CASCADE

VALUES |= {
    "training.optimizer": "sgd",
    "training.loss": "squared-error",
    "training.clip": 0.01,
    "training.schedule": [{"epoch": 2, "learning_rate": 0.2}],
    "training.epoch_steps": 20,
    "training.max_epochs": 5,
    "training.criterion_epochs": 5,
    "training.probe_steps": 2,
    "training.probe_every": 2,
    "training.log_every": 7,
    "training.engine": "torch",
    "training.epsilon": 0.01,
    "training.patience": 1,
    "training.validate_every": 7,
    "training.head_weights": {"sum": 0.3},
    "training.head_rates": {"sum": 0.3},
    "model.writes_on": [["1"]],
    "model.shows_on": [["1"]],
    "model.init_std": 0.1,
    "model.rows": 8,
    "model.max_units": 1,
    "model.phase_epochs": 9,
    "model.output_change": 0.2,
    "model.candidate_change": 0.2,
    "model.validation_patience": 1,
    "model.tolerance": 0.1,
    "model.descendant_factor": 1,
    "curriculum.stages": STAGES[:1],
    "curriculum.epochs": 3,
    "curriculum.drop": ["a"],
    "growth.rule": "yoked",
    "growth.max_slots": 3,
    "growth.new_slots": 2,
    "growth.donor": "random",
    "growth.fall": 0.4,
    "growth.within": 1,
    "growth.gain": 1,
    "growth.tolerance": 0.5,
    "remedy.buffer": 3,
    "remedy.span": 1,
    "remedy.samples": 100,
    "analysis.seeds": 2,
    "analysis.max_slots": 1,
    "analysis.used_above": 0.9,
    "analysis.track": ["errors", "slots"],
    "analysis.score_steps": 77,
    "withhold.patterns": ["1PP"],
    "suites.a.task": {"max_gap": 9},
    "suites.a.lengths": [3],
    "suites.a.noise": [0.5],
}
CONTEXTS = {
    "training.probe_after_solved": GOING_ON,
    "training.probe_every": GOING_ON,
    "training.probe_steps": GOING_ON,
    "model.heads": {"curriculum": {"stages": [{"epochs": 1}]}},
    "model.descendant_factor": {"model": {"siblings": True}},
    "model.validation_patience": {"model": {"validation": 0.3}},
    "training.engine": {"training": {"max_epochs": 1, "test_steps": 9}, "analysis": {"seeds": 0}},
    "growth.restart": {"growth": {"rate_decay": 0.1}},
    "analysis.every": {"analysis": {"track": ["errors"]}},
    "analysis.score_steps": STAGED,
    "withhold.split_seed": WITHHELD,
    "suites.a.withheld": WITHHELD,
}
RULE_CONTEXTS = {"plateau": {"stretch": 3}, "random": {"mean_gap": 4}}
# These bear only on columns that are worked out later; see test_changed_task_values.py.
DERIVED = ("suites.a.passes", "suites.a.fails")


def other_settings():
    """Each key, its setting, and a study in which it should act."""
    owners = [
        ("training", settings_of(Training), SOLVABLE),
        ("training", settings_of(RowTraining), ROWS),
        ("curriculum", settings_of(CurriculumTable), STAGED),
        ("growth", settings_of(Allocation), GROWING),
        ("analysis", settings_of(Analysis), SOLVABLE),
        ("withhold", settings_of(Withhold), SOLVABLE),
        ("suites.a", settings_of(SuiteTable), merged(SOLVABLE, {"suites": {"a": {}}})),
    ]
    for name, optimizer in optimizers().items():
        study = task_study("two-numbers") if name == "random-search" else SOLVABLE
        training = {"optimizer": name, "max_epochs": 4}
        training |= {} if name == "random-search" else study["training"]
        owners.append(("training", settings_of(optimizer.Settings), study | {"training": training}))
    for kind, model in MODELS.items():
        study = OWN_MODEL.get(kind, merged(SOLVABLE, {"training": {"max_epochs": 3}}))
        small = {"max_units": 4} if "cascade" in kind else {}
        small |= {"hidden": 3} if "hidden" in model_settings(model) else {}
        owners.append(("model", model_settings(model), study | {"model": {"kind": kind} | small}))
    for name, rule in RULES.items():
        growth = {"rule": name, "max_slots": 3} | RULE_CONTEXTS.get(name, {})
        owners.append(("growth", settings_of(rule), STAGED | {"growth": growth}))
    for kind, remedy in REMEDIES.items():
        owners.append(("remedy", settings_of(remedy), STAGED | {"remedy": {"kind": kind}}))
    for section, settings, study in owners:
        for name, setting in settings.items():
            if (key := f"{section}.{name}") not in DERIVED:
                table = study.get(section, {})
                owner = table.get("kind") or table.get("rule") or table.get("optimizer") or ""
                yield pytest.param(key, setting, study, id=f"{key} {owner}".strip())


def changed_studies(key, setting, study):
    now = study
    for part in key.split("."):
        now = now.get(part, {})
    values = other_values(key, setting, setting.default if now == {} else now)
    return [merged(study, nested(key, value)) for value in values]


@pytest.mark.parametrize(("key", "setting", "study"), list(other_settings()))
def test_a_setting_changes_the_outcome(outcome, key, setting, study):
    study = merged(study, CONTEXTS.get(key, {}))
    for changed in changed_studies(key, setting, study)[:2]:
        if (key, study["model"]["kind"]) == ("model.heads", "kernel-regression"):
            assert refuses(outcome, changed, key)
            continue
        assert outcome(changed) != outcome(study)


UNLIKE = {"no memory": FINITE, "cascade": CASCADE, "rows": ROWS}
UNLIKE["no slots"] = SOLVABLE | {"model": {"kind": "srn", "hidden": 3}}
COMMON = {
    "training": settings_of(Training) | settings_of(RowTraining),
    "analysis": settings_of(Analysis),
}


@pytest.mark.parametrize("name", UNLIKE)
@pytest.mark.parametrize("section", COMMON)
def test_in_an_unlike_study_it_changes_the_outcome_or_is_refused(outcome, name, section):
    study, idle = UNLIKE[name], []
    for key, setting in COMMON[section].items():
        if key != "engine":  # it is slow, and the results name it
            for changed in changed_studies(f"{section}.{key}", setting, study):
                if not refuses(outcome, changed, key, OTHER_REFUSALS):
                    idle += [key] if outcome(changed) == outcome(study) else []
    # The rows are a regression, whose loss is squared anyway, and which never stops when solved.
    assert idle == (["loss", "stop_when_solved"] if (name, section) == ("rows", "training") else [])


STAGE_VALUES = {"epochs": 9, "criterion_epochs": 5, "accuracy": 0.5, "name": "c", "subtask": "b"}


@pytest.mark.parametrize("key", sorted(settings_of(StageTable).keys() - {"task"}))
def test_a_stages_own_setting_changes_the_outcome(outcome, key):
    stages = [STAGES[0] | {key: STAGE_VALUES[key]}, STAGES[1]]
    assert outcome(merged(STAGED, {"curriculum": {"stages": stages}})) != outcome(STAGED)


@pytest.mark.parametrize("optimizer", optimizers())
def test_a_scheduled_number_changes_the_outcome_or_is_refused(outcome, optimizer):
    settings = settings_of(Training) | settings_of(optimizers()[optimizer].Settings)
    study = merged(SOLVABLE, {"training": {"optimizer": optimizer, "max_epochs": 4}})
    study["training"] |= {"clip": 0.01, "input_noise": 0.1, "state_noise": 0.1}
    if optimizer == "random-search":
        study = ROWS | {"training": {"optimizer": optimizer, "max_epochs": 9}}
    idle = []
    for key, setting in settings.items():
        if type(now := study["training"].get(key, setting.default)) in (int, float):
            value = VALUES["training.epsilon"] if key == "epsilon" else now / 2 or 0.25
            changed = merged(study, {"training": {"schedule": [{"epoch": 1, key: value}]}})
            if not refuses(outcome, changed, key, ["training.schedule would"]):
                idle += [key] if outcome(changed) == outcome(study) else []
    assert not idle


LOGIC = {"kind": "logic", "order": "interleaved"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": LOGIC | {"block": 8}}, "task.block would have no effect"),
        ({"task": LOGIC | {"repeats": 2}}, "task.repeats would have no effect"),
        (PLACES["stage"]({"sweep": True}), "task.sweep would have no effect"),
        (PLACES["relearning"]({"sweep": True}), "task.sweep would have no effect"),
        ({"model": {"output_rate": 1e300}}, "output_rate is 1e.300: it should be less"),
        ({"model": {"output_patience": 10**19}}, "output_patience is too large"),
    ],
)
def test_a_cascade_refuses_what_it_cannot_use(changes, message):
    with pytest.raises(StudyError, match=message):
        read_study(merged(CASCADE, changes))


def test_unequal_blocks_weight_a_cascades_final_test(outcome):
    study = CASCADE | {"task": LOGIC | {"operators": ["AND", "XOR"]}}
    study["model"] = {"kind": "cascade", "max_units": 1, "phase_epochs": 4}
    assert outcome(merged(study, {"task": {"block": [100, 900]}})) != outcome(study)
