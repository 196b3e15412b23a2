"""Every pair of features either trains together, or is refused before training.

The accepted pairs are packed, in a seeded order, into as few studies as will hold them.
"""

import functools
import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

import slotlab
from slotlab import StudyError
from slotlab.studies.config.reading import read_study
from slotlab.studies.errors import Failure
from slotlab.studies.jobs import Job, Worker

FILES = {
    "one_back.toml": """
        [states.a]
        A = { respond = "match" }
        B = { respond = "other", next = "b" }
        S = { respond = "other" }
        [states.b]
        A = { respond = "other", next = "a" }
        B = { respond = "match" }
        S = { respond = "other", next = "a" }
    """,
    "one_back.py": """
        def one_back(random):
            last = "A"
            for symbol in ["S", *random.choices("AB", k=9)]:
                yield symbol, "match" if symbol == last else "other"
                last = symbol.replace("S", "A")
    """,
    "cell.py": """
        import torch
        from torch import nn

        class Cell(nn.Module):
            def __init__(self, inputs: int, outputs: int):
                super().__init__()
                self.rnn, self.readout = nn.GRU(inputs, 2), nn.Linear(2, outputs)
                self.readout.weight.register_hook(lambda gradient: gradient / 2)

            def initial_state(self):
                return (torch.zeros(1, 2),)

            def forward(self, state, x):
                hidden, last = self.rnn(x[None], state[0])
                return (last,), self.readout(hidden[0])
    """,
    "signs.py": """
        import torch

        class Signs:
            def initial(self, weight):
                return {"mean": torch.zeros_like(weight)}

            def step(self, gradient, state, updates, keep=0.9):
                mean = keep * state["mean"] + gradient
                return mean.sign() / updates, {"mean": mean}
    """,
    "rows.csv": "a,b,site,z,y\n"
    + "".join(
        f"{k * 7 % 11},{k % 5},{'pq'[k % 2]},{k % 3 / 7},{k * 5 % 7 > 3}\n" for k in range(55)
    ),
}
TABLE = {"kind": "table", "path": "rows.csv", "target": "y"}

# Each task, a change that a stage or a test can make to it, and a pattern that it shows.
TASKS = {
    "12ax": ({"kind": "12ax"}, {"max_pairs": 2}, "AXAX"),
    "held out": ({"kind": "parity", "bits": 3, "held_out": 0.25}, {"sweep": True}, "011 011"),
    "regression": ({"kind": "sine", "points": 6}, {"cycles": 0.7, "tolerance": 0.3}, "P1 P2"),
    "blocks": ({"kind": "logic", "operators": ["AND", "XOR"], "block": 8}, {"sweep": True}, "? ?"),
    "next word": ({"kind": "grammar", "depth": 1}, {"complex": 0.1}, "boy who"),
    "own machine": ({"kind": "one_back.toml"}, {"kind": "one_back.py:one_back"}, "ABA"),
    "generator": ({"kind": "one_back.py:one_back"}, {"kind": "one_back.toml"}, "ABA"),
    "table": (TABLE | {"extra_targets": ["z"]}, {"teach": "main", "sweep": True}, "row"),
    "staged table": (TABLE | {"stage_by": "site", "stage_epochs": 2}, {"sweep": True}, "row"),
}
STAGE = "stages"
FEATURES = {
    "task": {name: {} for name in TASKS},
    "model": {
        "slots": {"model": {"kind": "gated-memory", "slots": 1, "cells": 1}},
        "mlp": {"model": {"kind": "mlp", "hidden": 2}},
        "own model": {"model": {"kind": "cell.py:Cell"}},
        "cascade": {"model": {"kind": "cascade", "max_units": 2, "phase_epochs": 3}},
        "recurrent": {"model": {"kind": "recurrent-cascade", "max_units": 2, "phase_epochs": 3}},
    },
    "optimizer": {
        "quickprop": {"training.optimizer": "quickprop"},
        "own optimizer": {"training.optimizer": "signs.py:Signs"},
        "random search": {"training.optimizer": "random-search"},
    },
    "curriculum": {STAGE: {}, "mixed": {"curriculum.order": "mixed"}},
    "growth": {
        "grows": {"growth": {"rule": "random", "mean_gap": 2, "max_slots": 2, "rate_decay": 0.1}},
        "yoked": {"growth": {"rule": "yoked", "donor": "random", "mean_gap": 2, "max_slots": 2}},
    },
    "remedy": {
        kind: {"remedy.kind": kind}
        for kind in ("rehearsal", "pseudo-rehearsal", "ewc", "si", "progressive")
    },
    "heads": {"heads": {"model.heads": "separate"}},
    "noise": {"input noise": {"training.input_noise": 0.1}},
    "state": {"state noise": {"training.state_noise": 0.1}, "span": {"task.memory_span": 3}},
    "schedule": {"schedule": {"training.clip": 1, "training.schedule": [{"epoch": 2, "clip": 0}]}},
    "streak": {"streak": {"training.criterion_streak": 3}},
    "track": {"track": {"analysis.track": ["errors"], "analysis.every": 3}},
    "withhold": {"withhold": {}},
    "suite": {"suite": {}, "noisy suite": {"suites.a": {"noise": [0.1], "steps": 20}}},
    "relearning": {"relearning": {}, "wiped relearning": {"relearning.a.task.memory_span": 2}},
}
GROUP = {name: group for group, names in FEATURES.items() for name in names}
NEED_STAGES = ("pseudo-rehearsal", "ewc", "si", "progressive", "heads")


def study_of(features):
    """The study and its changes. What the features leave open is chosen to suit them."""
    chosen = {GROUP[name]: name for name in features}
    name = chosen.get("task", "table" if "random search" in features else "12ax")
    (task, change, pattern), rows = TASKS[name], "table" in name
    model = chosen.get("model", "mlp" if rows else "slots")
    in_blocks, cascade = name in ("blocks", "staged table"), model in ("cascade", "recurrent")
    recorded = {"recorded_steps": 1000}
    task, change = (t | recorded if ".py" in t.get("kind", "") else t for t in (task, change))
    changes = {"task": task | ({"extras": "none"} if cascade and name == "table" else {})}
    if cascade:
        changes["task"].pop("block", None)
    changes |= FEATURES["model"][model]
    changes["training"] = training = {} if in_blocks else {"max_epochs": 20 if cascade else 4}
    if not rows:
        training["test_steps"] = 128 if name == "generator" else 20
    if name in ("12ax", "next word", "own machine", "generator"):
        training["epoch_steps"] = training["probe_steps"] = 128 if name == "generator" else 12
    if not cascade and "random search" not in features:
        training["window"] = 8
    if "curriculum" in chosen or (set(features) & {*NEED_STAGES} and not in_blocks):
        changes["curriculum.stages"] = [{"task": change, "epochs": 1}, {"epochs": 1}]
    further = {
        "withhold": {"withhold.patterns": [pattern]},
        "suite": {"suites.a": {"task": change, "steps": 20}},
        "relearning": {"relearning.a": {"task": change, "shown_before": True}},
    }
    for feature in sorted(features):
        if GROUP[feature] != "model":
            changes |= further.get(feature, FEATURES[GROUP[feature]][feature])
    study = {}
    for key, value in changes.items():
        *path, last = key.split(".")
        table = functools.reduce(lambda table, part: table.setdefault(part, {}), path, study)
        table[last] = dict(value) if isinstance(value, dict) else value
    return study


@functools.cache
def accepted(features):
    """Any exception but a refusal fails the test."""
    try:
        return bool(read_study(study_of(features)))
    except StudyError:
        return False


@functools.cache
def packed_studies():
    pairs = [frozenset(p) for p in itertools.combinations(GROUP, 2) if GROUP[p[0]] != GROUP[p[1]]]
    pairs = list(filter(accepted, pairs))
    random.Random(0).shuffle(pairs)
    waiting, studies = dict.fromkeys(pairs), []

    def gain(features, name):
        return sum(frozenset([name, other]) in waiting for other in features)

    while waiting:
        features = next(iter(waiting))
        for group in FEATURES.values():
            if not features & group.keys():
                for name in sorted(group, key=functools.partial(gain, features))[::-1]:
                    fits = all(accepted(frozenset([name, other])) for other in features)
                    if fits and gain(features, name) and accepted(features | {name}):
                        features |= {name}
                        break
        waiting = {pair: None for pair in waiting if not pair <= features}
        studies.append(features)
    return pairs, studies


@pytest.fixture
def studies(write):
    for name, text in FILES.items():
        write(name, text)
    pairs, studies = packed_studies()
    assert len(pairs) > 400, "most pairs should be accepted"
    return studies


PARTS = 4
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("part", range(PARTS))
def test_each_pair_trains_or_is_refused(studies, part):
    worker, failures = Worker(), []
    for features in studies[part::PARTS]:
        (condition,) = read_study(study_of(features), {"training.engine": "torch"}).conditions
        brief = replace(condition, analysis=condition.analysis | {"steps": 200, "score_steps": 20})
        news = list(worker.run(Job(brief, range(2))))
        if isinstance(news[-1], Failure):
            failures.append((sorted(features), news[-1].cause))
            continue
        losses = np.concatenate(
            [n.tables["results"]["test_loss"] for n in news if "results" in n.tables]
        )
        assert len(losses) == 2, features
        assert np.isfinite(losses).all(), features
    assert not failures


@pytest.mark.parametrize("part", range(PARTS))
def test_the_studies_with_most_features_reach_their_reports_on_lanes(studies, part):
    for features in sorted(studies, key=len, reverse=True)[part : 2 * PARTS : PARTS]:
        run = slotlab.run(study_of(features), seeds=2, local=True, quiet=True)
        assert set(run.results["engine"]) == {"lanes"}, features
        assert "diverged" not in set(run.results["status"]), features
        assert (run.path / "report.html").exists(), features
