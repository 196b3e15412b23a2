"""Whole studies on the GPU's kernels, against the CPU's. With no GPU, the host runs them."""

import pytest
import torch

import slotlab
from slotlab import IncompleteRun
from slotlab.engine.cuda import backend, driver
from slotlab.engine.cuda.devices import DeviceError
from slotlab.studies.config.reading import read_study
from slotlab.studies.execution import speeds
from slotlab.training.block import Block
from slotlab.training.trainers.gradient.epochs import QueuedEpochs

SHORT = {"max_epochs": 8, "test_steps": 100}
GATED = {"task": {"kind": "12ax"}, "model": {"kind": "gated-memory"}, "training": SHORT}
GATED |= {"analysis": {"seeds": 1, "steps": 200}}
TINY = {"task": {"kind": "12ax"}, "model": {"kind": "srn", "hidden": 2}, "training": SHORT}
STAGES = {"stages": [{"task": {"max_pairs": 1}, "epochs": 2}]}
STUDIES = {
    "fixed": GATED | {"training": {"max_epochs": 130, "window": 40, "learning_rate": 0.03}},
    "growing": GATED | {"growth": {"rule": "random", "mean_gap": 3, "max_slots": 5}},
    "cascade": {
        "task": {"kind": "two-spirals"},
        "model": {"kind": "cascade", "max_units": 2, "phase_epochs": 11},
    },
    "table": {
        "task": {"kind": "table", "path": "rows.csv", "target": "y"},
        "model": {"kind": "mlp"},
        "training": {"max_epochs": 5},
    },
    "remedy": TINY | {"curriculum": STAGES, "remedy": {"kind": "ewc"}},
}


@pytest.fixture
def run(device, monkeypatch, write):
    write("rows.csv", "a,b,y\n" + "".join(f"{k},{k * 7 % 11},{k % 3 > 0}\n" for k in range(90)))
    monkeypatch.setattr(driver, "gpu", lambda: device)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    def run(study, where, seeds=9, **more):
        study = study | {"resources": {"device": where}} | more
        return slotlab.run(study, out=where, seeds=seeds, local=True, quiet=True)

    return run


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "fixed" else pytest.mark.slow) for name in STUDIES],
)
def test_a_study_has_the_bits_of_the_cpu(run, same_runs, name):
    results = run(STUDIES[name], "cuda").results
    run(STUDIES[name], "cpu")
    same_runs("cuda", "cpu", ignoring=["device"])
    assert {*results["device"], *results["engine"]} == {"cuda", "lanes"}
    assert name != "fixed" or {*results["status"]} == {"solved", "unsolved"}


def test_an_epoch_that_ran_ahead_is_trained_again_if_the_host_changes_a_learner(device, finish):
    schedule = [{"epoch": 4, "learning_rate": 0.1}]
    study = TINY | {"training": SHORT | {"schedule": schedule, "state_noise": 0.1}}
    (condition,) = read_study(study | {"curriculum": STAGES}).conditions
    trainer, on_cpu = condition.trainer(), condition.backend()
    block = Block(trainer, on_cpu.on(device), range(5))
    assert isinstance(block.loop.epochs, QueuedEpochs)
    for _ in range(6):
        block.step()
    block.buffer.take()
    resumed = [
        Block(trainer, each, range(5), saved=block.state()) for each in (on_cpu, block.backend)
    ]
    expected, *found = (
        finish(each).learners for each in (Block(trainer, on_cpu, range(5)), block, *resumed)
    )
    for learners in found:
        torch.testing.assert_close(learners, expected, rtol=0, atol=0, equal_nan=True)


@pytest.fixture
def faulty(monkeypatch):
    """A GPU whose kernels are wrong in the last bit of one weight."""
    advance = backend.Kernel.advance

    def wrongly(kernel, matrix, *arguments):
        records = advance(kernel, matrix, *arguments)
        matrix.tensor.view(torch.int32)[-1, 0] ^= 1
        return records

    monkeypatch.setattr(backend.Kernel, "advance", wrongly)


def test_cuda_stops_at_a_gpu_that_differs_from_the_cpu(run, faulty):
    with pytest.raises(
        IncompleteRun, match=r"A GPU cannot be used: .* for weights/.* the CPU gave"
    ):
        run(TINY, "cuda")
    assert slotlab.load("cuda").results.empty


@pytest.mark.slow
def test_auto_says_so_and_goes_on_with_the_cpu(run, faulty, monkeypatch, capsys):
    monkeypatch.setattr(speeds.Speeds, "prefers_gpu", lambda *_: True)
    results = run(TINY, "auto").results
    assert results["device"].tolist() == ["cpu"] * 9
    assert "Going on with the CPUs." in capsys.readouterr().err


@pytest.mark.slow
def test_a_gpus_fault_is_not_blamed_on_the_users_model(run, write, monkeypatch):
    def broken():
        raise DeviceError("it fell off the bus")

    monkeypatch.setattr(driver, "gpu", broken)
    write("cell.py", "from slotlab.models import SRN\n\nclass Cell(SRN):\n    pass\n")
    with pytest.raises(IncompleteRun, match=r"^A GPU cannot be used: it fell off the bus\."):
        run(TINY | {"model": {"kind": "cell.py:Cell"}}, "cuda")


@pytest.mark.slow
def test_a_block_fits_the_free_memory_and_is_halved_if_that_runs_out(
    run, device, monkeypatch, same_runs
):
    sizes, step = [], Block.step

    def short_of_memory(block):
        if block.loop.age[0] == 3 and block.backend.queues_work:
            sizes.append(len(block.loop.live))
            if sizes[-1] > 10:
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        step(block)

    monkeypatch.setattr(Block, "step", short_of_memory)
    monkeypatch.setattr(device, "free_bytes", lambda: 600_000)
    run(TINY, "cuda", seeds=40), run(TINY, "cpu", seeds=40)
    same_runs("cuda", "cpu", ignoring=["device"])
    assert 20 < sizes[0] < 40
    assert sizes[1:4] == [sizes[0] // 2, sizes[0] // 4, sizes[0] // 4]
