"""The torch fallback on another device, and which devices a study is given."""

import pytest
import torch

from slotlab import StudyError, doctor
from slotlab.engine.backends import TorchBackend
from slotlab.engine.batched import Batched, BatchedCohort
from slotlab.models import MODELS
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.resources import Resources
from slotlab.studies.execution.dispatch import LocalPool
from slotlab.training.block import Block
from slotlab.training.remedies import REMEDIES

SHORT = {"training.max_epochs": 4, "training.epoch_steps": 4}
ROWS = SHORT | {"task": {"kind": "four-tasks", "train": 4, "test": 4}, "training.window": 2}
SHORT |= {"training.test_steps": 3, "training.probe_steps": 3}
ONLINE = SHORT | {"training.window": 2}
STAGED = ONLINE | {"curriculum.stages": [{"epochs": 1}]}
STAGED |= {"analysis.seeds": 0, "analysis.score_steps": 3}
NEEDS = {
    "gated-memory": ONLINE | {"analysis.steps": 200},
    "cascade": SHORT,
    "recurrent-cascade": SHORT,
    "feature-net": ROWS,
    "kernel-regression": ROWS,
}
GROWING = {"growth": {"rule": "manual", "max_slots": 5}, "training.state_noise": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        *(NEEDS.get(kind, ONLINE) | {"model.kind": kind} for kind in MODELS),
        *(STAGED | GROWING | {"remedy.kind": kind} for kind in REMEDIES),
    ],
    ids=lambda changes: changes.get("model.kind") or changes["remedy.kind"],
)
def test_every_rule_runs_wholly_on_another_device(study_file, monkeypatch, changes):
    """Each distinct rule of a block's life is run again on meta tensors, which refuse to mix."""
    advance, seen = BatchedCohort.advance, set()

    def also_on_meta(cohort, tensors, cases, learns):
        rule = cohort._engine.rule
        if (key := (rule.step.__name__, *cases, learns)) not in seen:
            seen.add(key)
            given = tensors | {f"case/{k}": a[: rule.window] for k, a in cases.items()}
            meta = Batched(rule, torch.device("meta"))
            after = meta.window({k: a.to("meta") for k, a in given.items()}, learns)
            expected = cohort._engine.window(given, learns)
            assert {k: (a.shape, a.is_meta) for k, a in after.items()} == {
                k: (a.shape, True) for k, a in expected.items()
            }
        return advance(cohort, tensors, cases, learns)

    monkeypatch.setattr(BatchedCohort, "advance", also_on_meta)
    if "cascade" in changes.get("model.kind", ""):
        changes = changes | {
            "model.max_units": 2,
            "model.phase_epochs": 1,
            "training.max_epochs": 9,
        }
    trainer = read_study(study_file(), changes).conditions[0].trainer()
    assert Block(trainer, TorchBackend(), range(2)).advance(100).learners
    assert len(seen) >= 2


def test_slots_follow_the_nodes_and_the_share_of_a_gpu():
    nodes = [{"CPU": 8}, {"CPU": 8, "GPU": 2}]
    assert Resources().slots(nodes) == {"cuda": 0, "cpu": 16}
    assert Resources(device="auto", gpus=0.3, cpus=2).slots(nodes) == {"cuda": 6, "cpu": 8}
    assert Resources(device="cuda", gpus=0.1).slots(nodes) == {"cuda": 20, "cpu": 0}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_with_no_gpu_is_refused_and_auto_takes_the_cpu():
    assert LocalPool(Resources(device="auto")).slots() == {"cuda": 0, "cpu": 1}
    with pytest.raises(StudyError, match="asks for a CUDA GPU"):
        LocalPool(Resources(device="cuda"))


def test_the_doctor_passes_a_sound_back_end_and_fails_a_faulty_one(monkeypatch):
    monkeypatch.setattr(doctor, "SECONDS", 0.01)
    monkeypatch.setattr(doctor, "MODELS", ("gated-memory",))
    forgetful = lambda _, tensors, records, learnt: records  # noqa: E731
    monkeypatch.setattr(BatchedCohort, "downloaded", forgetful)
    lines = []
    assert not doctor.examine(lines.append)
    assert any(line.startswith("  lanes on cpu: agrees") for line in lines)
    assert any(line.startswith("  torch on cpu: DISAGREES") for line in lines)
