"""A user's own tasks and optimisers."""

import itertools
import pickle
import shutil

import numpy as np
import pytest
import torch

import slotlab
from slotlab import StudyError
from slotlab.checking import checked_lines
from slotlab.studies.code import plugins
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.tables.task import build_task, resolve_task
from slotlab.studies.jobs import Job, Worker
from slotlab.tasks.recorded.generated import LEAD_IN, LONGEST
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of

N_BACK = """
def n_back(random, n: int = 2):
    seen = [None] * n
    while True:
        seen.append(random.choice("ABC"))
        yield seen[-1], "match" if seen[-1] == seen[-1 - n] else "other"
"""
ONE_BACK = """
variables.last = { a = "A", b = "B" }
[states.start]
A.next = "a"
B.next = "b"
[states.a]
A = { p = 0.75, respond = "same" }
B = { respond = "other", next = "b" }
[states.b]
A = { respond = "other", next = "a" }
B = { respond = "same" }
"""
ADAMAX = """
import torch

class Adamax:
    def initial(self, weight):
        return {"mean": torch.zeros_like(weight), "most": torch.zeros_like(weight)}

    def step(self, gradient, state, updates, fast=0.9):
        state["mean"].mul_(fast).add_((1 - fast) * gradient)
        state["most"] = torch.maximum(0.999 * state["most"], gradient.abs() + 1e-8)
        return state["mean"] / state["most"] / (1 - (updates * fast.log()).exp()), state
"""
SMALL = {"recorded_steps": 20_000}


def drawn(machine, seeds, *lengths):
    sampler, stream = sampler_of(machine), Stream.start(np.array(seeds), Purpose.TRAIN)
    samples = [sampler.draw(stream, steps) for steps in lengths]
    return [np.concatenate(own) for own in zip(*samples, strict=True)]


def task(write, source, name="t.py:t", **settings):
    write(name.partition(":")[0], source)
    return build_task(resolve_task({"kind": name} | settings))


def test_a_written_machine_has_its_answers_and_its_probabilities(write):
    machine = task(write, ONE_BACK, "one.toml")
    assert machine.answers(machine.read("AABBA")) == ["-", "same", "other", "same", "other"]
    symbols = drawn(machine, range(50), 2000)[0]
    after_a = symbols[1:][symbols[:-1] == 0]
    assert (after_a == 0).mean() == pytest.approx(0.75, abs=0.01)
    assert machine.variables["last"].tolist() == [-1, 0, 1]


def test_a_recording_plays_the_generators_answers_whatever_the_block_and_the_cuts(write):
    machine = task(write, N_BACK, "n.py:n_back", n=3, **SMALL)
    symbols, responses, *_ = drawn(machine, [5, 6, 7], 3 * LONGEST)
    asked = responses[3:] >= 0
    assert ((responses[3:] == 0) == (symbols[3:] == symbols[:-3]))[asked].all()
    assert (responses < 0).sum() == 3 * 3 * LEAD_IN
    alone = drawn(machine, [6], 100, 3 * LONGEST - 100)[0]
    np.testing.assert_array_equal(alone[:, 0], symbols[:, 1])
    tapes = [own.train for own in (machine, machine.for_probe(), machine.for_test())]
    starts = [{own.symbol[k : k + 40].tobytes() for k in own.starts} for own in tapes]
    assert not any(a & b for a, b in itertools.combinations(starts, 2))


def test_trials_are_played_whole_and_a_reused_list_is_copied(write):
    source = """
    def t(random):
        x = [random.random(), 0]
        yield x, None
        x[1] = 1
        yield x, x[0] > 0.5, "answer"
    """
    machine = task(write, source, **SMALL)
    rows, responses, *_ = drawn(machine, range(4), 500)
    cue, go = machine.features[rows[::2]], machine.features[rows[1::2]]
    assert (machine.responses, machine.trial_types) == (("False", "True"), ("answer",))
    np.testing.assert_array_equal(cue + np.float32([0, 1]), go)
    np.testing.assert_array_equal(responses[1::2], go[..., 0] > 0.5)
    assert (responses[::2] == -1).all()


def test_a_neurogym_task_has_the_librarys_trials():
    options = {"env": "PerceptualDecisionMaking-v0", "options": {"sigma": 0.0}}
    machine = build_task(resolve_task({"kind": "neurogym", "recorded_steps": 1000} | options))
    rows, responses, *_ = drawn(machine, [0], 2000)
    inputs, choices = machine.features[rows[:, 0]], np.flatnonzero(responses[:, 0] > 0)
    evidence = inputs[choices - 1, 1:]
    clear = np.abs(evidence[:, 0] - evidence[:, 1]) > 1e-6
    assert clear.sum() > 50
    np.testing.assert_array_equal(responses[choices, 0][clear], 1 + evidence.argmax(1)[clear])
    with pytest.raises(StudyError, match="cannot make trials of Nothing-v0"):
        build_task(resolve_task({"kind": "neurogym", "env": "Nothing-v0"}))


def test_a_users_optimiser_matches_torch(write, trainer_for):
    write("o.py", ADAMAX)
    trainer = trainer_for(optimizer="o.py:Adamax", fast=0.8)
    population = {key: torch.tensor(own[0]) for key, own in trainer.population([0]).items()}
    weights, state, fixed = (
        {k.removeprefix(name): v for k, v in population.items() if k.startswith(name)}
        for name in ("weights/", "optimizer/", "fixed/")
    )
    theirs = {name: weight.clone() for name, weight in weights.items()}
    adamax, draw = torch.optim.Adamax(theirs.values(), 0.01, (0.8, 0.999)), torch.Generator()
    for _ in range(5):
        gradients = {name: torch.randn(w.shape, generator=draw) for name, w in weights.items()}
        weights, state = trainer.update(weights, gradients, state, fixed)
        for name, weight in theirs.items():
            weight.grad = gradients[name]
        adamax.step()
    torch.testing.assert_close(weights, theirs)


@pytest.mark.slow
def test_a_study_of_own_parts_runs_and_its_folder_stands_alone(write, monkeypatch, same_runs):
    write("src/n.py", N_BACK), write("src/one.toml", ONE_BACK), write("src/o.py", ADAMAX)
    study = """
    seeds = 4
    model.kind = "gated-memory"
    training = { optimizer = "o.py:Adamax", fast = 0.8, max_epochs = 150, learning_rate = 0.03 }
    verify = { exhaustive = 4, depth = 6, pump = 16 }
    [conditions]
    written.task.kind = "one.toml"
    staged.task = { kind = "n.py:n_back", recorded_steps = 20000 }
    staged.curriculum.stages = [{ task.n = 1, epochs = 3 }]
    """
    run = slotlab.run(path := write("src/s.toml", study), local=True, quiet=True)
    assert set(run.results["engine"]) == {"lanes"}
    assert (run.results["test_accuracy"] > run.results["majority_accuracy"] + 0.1).all()
    assert set(run.verdicts["condition"]) == {"written"}
    with pytest.raises(StudyError, match="no rule"):
        run.respond("staged", 0, "ABA")

    job = pickle.dumps(Job(read_study(path).conditions[0], [0]))
    shutil.rmtree("src")
    monkeypatch.setattr(plugins, "_KNOWN", {})
    *_, last = Worker().run(pickle.loads(job))
    assert last.tables["results"]["test_loss"][0] == run.results["test_loss"][0]
    monkeypatch.setattr(plugins, "_KNOWN", {})
    assert len(run.respond("written", 0, "AAB").split()) == 3
    assert read_study(run.path / "study.toml").fingerprint == run.manifest["fingerprint"]


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("t.toml", ONE_BACK.replace("0.75", "1.5"), r"states\.a\.A\.p: .* less than or equal to 1"),
        (
            "t.toml",
            ONE_BACK.replace('{ respond = "other", next = "b"', "{ p = 0.1"),
            "a add up to 0.85",
        ),
        (
            "t.toml",
            ONE_BACK.replace('next = "b" }', 'next = "c" }'),
            "B.next: there is no state 'c'",
        ),
        ("t.toml", ONE_BACK.replace("respond", "answer"), "answer: it is not one of p, respond"),
        ("t.toml", ONE_BACK.replace("other", "same"), "two responses or more"),
        ("t.toml", ONE_BACK + 'C.next = "end"\n[states.end]\nA = {}', "go on asking"),
        ("t.toml", ONE_BACK.replace("other", "not it"), "'not it' cannot be a name"),
        ("t.py", "def t(random):\n    yield 1 / 0, 1", r"t.py, line 2 \(yield 1 / 0, 1\): Zero"),
        ("t.py", "def t(random):\n    yield 'A'", "should yield an input and a response"),
        ("t.py", "def t(random):\n    yield from ()", "without yielding"),
        ("t.py", "def t(random):\n    yield 1, random.random()", "a string or a whole number"),
        ("t.py", "import os\ndef t(random):\n    yield [*os.urandom(8)], 1", "the same seed"),
        ("t.py", ADAMAX.replace("fast.log", "fast.lg"), r"t.py, line 11 .*no attribute 'lg'"),
        ("t.py", ADAMAX.replace(", state\n", ", {}\n"), "a state like initial's"),
        ("t.py", ADAMAX.replace("fast", "window"), "setting window has a name"),
        ("t.py", ADAMAX.replace(" + 1e-8", " * 0"), "not finite"),
        ("t.py", "x = 1", "has no model"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_named(write, name, source, message):
    write(name, source)
    settings = {"task.recorded_steps": 1000} if "yield" in source else {}
    with pytest.raises(StudyError, match=message):
        list(checked_lines(name, settings))


def test_check_gives_baselines_unreachable_states_and_the_operation_that_lanes_lacks(write):
    write("one.toml", ONE_BACK + "[states.lost]\nA = {}")
    text = "\n".join(checked_lines("one.toml", {}))
    assert "never reaches these states: lost" in text
    assert "from the last 4 symbols: 100.0%" in text
    always = float(text.partition("always same: ")[2].partition("%")[0])
    assert always == pytest.approx(100 * 2 / 3, abs=1)

    cell = """
    import torch
    from torch import nn

    class Stock(nn.Module):
        def __init__(self, inputs, outputs, wavy: bool = False):
            super().__init__()
            self.lstm, self.gru = nn.LSTMCell(inputs, 3), nn.GRUCell(3, 4)
            self.rnn = nn.RNNCell(4, 5)
            self.out, self.wavy = nn.Sequential(nn.LayerNorm(5), nn.Linear(5, outputs)), wavy

        def initial_state(self):
            return tuple(torch.zeros(n) for n in (3, 3, 4, 5))

        def forward(self, state, x):
            h, c = self.lstm(x, state[:2])
            r = self.rnn(g := self.gru(h, state[2]), state[3])
            return (h, c, g, r), self.out(r.sin() if self.wavy else r)
    """
    write("cell.py", cell)
    text = "\n".join(checked_lines("cell.py", {"training.window": 5}))
    assert "state: [3], [3], [4], [5]" in text
    assert "lanes and torch agree" in text
    assert (
        "lacks 'sin', at cell.py, line 18" in [*checked_lines("cell.py", {"model.wavy": True})][-1]
    )
