"""The verifier, on nets whose faults are known because they were wired by hand."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch

import slotlab

WIRED = '''
import torch
from torch import nn

ONE, TWO, A, B, C, X, Y, Z = range(8)


class Wired(nn.Module):
    """It holds the last 8 symbols, and the last digit as +1 or -1 in a latch."""

    def __init__(self, inputs, outputs, fault: str = "none"):
        super().__init__()
        self.fault, self.gain = fault, nn.Parameter(torch.tensor(4.0))

    def initial_state(self):
        return torch.zeros(8, 3), torch.zeros(())

    def forward(self, state, x):
        past, latch = state
        shown, cue = x[ONE] - x[TWO], past[0]
        latch = torch.where(shown != 0, shown, latch * (0.9986 if self.fault == "leak" else 1))
        one, two = latch > 0.5, latch < -0.5
        if self.fault == "blind":
            one = two = shown < 2
        if self.fault == "window":
            within = past[:, 0].abs().sum() > 0
            one, two = one & within, two & within
        target = one * cue[1] * x[X] + two * cue[2] * x[Y]
        past = torch.cat([torch.stack([shown, x[A], x[B]])[None], past[:-1]])
        return (past, latch), self.gain * torch.stack([1 - target, target])
'''
STUDY = """
seeds = 2
task.kind = "12ax"
model.kind = "wired.py:Wired"
training = { learning_rate = 0, max_epochs = 3, test_steps = 10 }
grid."model.fault" = ["none", "blind", "window", "leak"]
suites.long = { lengths = [2, 4, 5, 200, 300], steps = 1000 }
"""


def right_answer(string):
    digit = re.findall("[12]", string)[-1]
    return "R" if digit + string[-2:] in ("1AX", "2BY") else "L"


def last_answer(run, condition, seed, string):
    module = run.model(condition, seed)
    state = module.initial_state()
    for symbol in string:
        state, logits = module(state, torch.eye(8)["12ABCXYZ".index(symbol)])
    return "LR"[logits.argmax()]


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wired")
    (folder / "wired.py").write_text(WIRED)
    (folder / "study.toml").write_text(STUDY)
    run = slotlab.run(folder / "study.toml", out=folder / "out", local=True, quiet=True)
    (folder / "wired.py").unlink()  # the run folder has its own copy
    run.verify(quiet=True)
    return run


@pytest.mark.slow
def test_four_hand_wired_nets_get_the_right_verdicts(wired):
    table = pd.read_parquet(wired.path / "verdicts.parquet")
    assert (table["verdict"] == "refuted").equals(table["witness"].notna())
    lengths = table.pivot(index=["condition", "seed"], columns="domain", values="length").fillna(0)
    # The latch falls to a half after 495 steps, and a probe comes an even number after its digit.
    expected = {"none": [0, 0], "blind": [3, 3], "window": [0, 11], "leak": [0, 497]}
    for fault, own in expected.items():
        assert lengths.loc[f"fault={fault}"].to_numpy().tolist() == [own, own]
    assert set(table.loc[table["condition"] != "fault=blind", "exhaustive_to"]) == {9}


def test_their_horizons_are_those_of_their_faults(wired):
    horizons = wired.results.groupby("condition", sort=False)["suite/long/horizon"].first()
    assert horizons.tolist() == [300, 0, 4, 200]


@pytest.fixture(scope="module")
def verified(small_run, tmp_path_factory):
    run = slotlab.load(shutil.copytree(small_run.path, tmp_path_factory.mktemp("v") / "run"))
    run.verify(quiet=True, exhaustive=5, beam=32, loops=16, pump=200)
    return run


@pytest.mark.slow
def test_every_witness_is_legal_and_replays_as_a_failure_in_plain_torch(wired, verified):
    assert set(verified.verdicts["method"].dropna()) >= {"exhaustive", "beam"}
    assert len(verified.verdicts) == 2 * len(verified.results)
    for run in (wired, verified):
        for row in run.verdicts.dropna(subset="witness").itertuples():
            pairs = "{1,4}" if row.domain == "trained" else "+"
            legal = f"([12]([ABC][XYZ]){pairs})+"
            assert any(re.fullmatch(legal, row.witness + end) for end in ("", "X", "AX"))
            got = last_answer(run, row.condition, row.seed, row.witness)
            assert row.got == got != right_answer(row.witness) == row.expected


def test_the_exported_module_is_the_learner(verified):
    module = verified.model("gated-memory", 5)
    saved = verified.learners("gated-memory", 5)
    for name, weight in module.named_parameters():
        assert torch.equal(weight, torch.tensor(saved[f"weights/{name}"][0]))
    assert torch.equal(verified.inputs("GRU", "1 a x"), torch.eye(8)[[0, 2, 5]])


def test_the_extracted_machine_of_a_true_solution_is_the_tasks(wired, opened):
    page, complaints, requests = opened(wired.inspect("fault=none", 0))
    text = page.inner_text("body")
    assert "has 9 states" in text
    assert text.count("100% of 6,144 answers") == 2
    assert "✗\n" not in text
    assert (complaints, requests[1:]) == ([], [])


def test_the_page_shows_the_witness_and_a_machine_that_is_unfaithful_on_long_loops(wired):
    text = wired.inspect("fault=window", 1).read_text()
    assert "its unbounded witness, of 11 symbols" in text
    assert "1 of 11 answers wrong, first at step 11" in text
    assert text.count("100% of 6,144 answers") < 2
    assert "The whole string" in wired.inspect("fault=leak", 1).read_text()


def test_a_lesion_is_the_same_as_cutting_the_weights_in_torch(verified):
    string, module = "1AXBY2BYAXCZ1AXAX" * 3, verified.model("gated-memory", 0)
    with torch.no_grad():
        module.readout.weight[:, 2:4] = 0
        module.gates.weight[:, 10:12] = module.content.weight[:, 10:12] = 0
    state, answers = module.initial_state(), ""
    for x in verified.inputs("gated-memory", string):
        state, logits = module(state, x)
        answers += "LR"[logits.argmax()]
    assert verified.respond("gated-memory", 0, string, lesion=2) == answers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "There are: gated-memory; lstm; gru; srn"),
        (["--condition", "rnn"], "There are: gated-memory, lstm, gru, srn"),
        (["--condition", "gru", "--seed", "99"], "There are: 0-23"),
        (["--condition", "gru", "--respond", "1AQ"], "Its symbols are 1 2 A B C X Y Z"),
        (["--condition", "gated-memory", "--lesion", "9"], "This learner has 1 to 4"),
    ],
)
def test_what_does_not_exist_is_answered_with_what_does(verified, options, message):
    command = [sys.executable, "-m", "slotlab", "inspect", verified.path, *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


@pytest.mark.slow
def test_every_kind_of_net_and_task_is_verified_with_its_suites(write):
    path = write(
        "all.toml",
        """
        seeds = 2
        task.kind = "12ax"
        model.kind = "gated-memory"
        analysis.seeds = 0
        suites.noisy = { noise = 0.1, steps = 50 }
        verify = { exhaustive = 2, depth = 5, beam = 4, pump = 20, loops = 4 }
        [conditions.grown]
        training.max_epochs = 4
        model.slots = 1
        growth = { rule = "random", mean_gap = 3, max_slots = 2 }
        [conditions.cascade]
        task.kind = "embedded-reber"
        model = { kind = "recurrent-cascade", max_units = 1 }
        [conditions.heads]
        task = { kind = "logic", block = 10 }
        model = { kind = "mlp", heads = "separate" }
        [conditions.regression]
        task.kind = "sine"
        model.kind = "mlp"
        training = { max_epochs = 1, engine = "torch" }
        """,
    )
    run = slotlab.run(path, local=True, quiet=True)
    assert (run.verdicts["verdict"] == "refuted").sum() >= 12
    for row in run.verdicts.dropna(subset="witness").itertuples():
        assert row.got != row.expected
        assert run.respond(row.condition, row.seed, row.witness).endswith(row.got)
    assert run.results["suite/noisy"].between(0, 1).all()
    for condition in run.settings:
        assert "Steps 1 to" in run.inspect(condition, 0).read_text()
