"""A stage, a suite or a relearning test gives the right values, and not only other ones."""

import numpy as np
import pandas as pd
import pytest
import torch

from slotlab.reports.generalisation import suite_scores
from slotlab.studies.config.reading import read_study
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.backends import choose_backend
from slotlab.training.block import Block
from slotlab.training.relearning import relearning_tests

SINE = {
    "task": {"kind": "sine", "points": 8, "cycles": 1, "sweep": True},
    "model": {"kind": "mlp", "hidden": 3},
    "training": {"optimizer": "sgd", "learning_rate": 0.1, "window": 8, "max_epochs": 5},
}
X = torch.linspace(-1, 1, 8)[:, None]


def trainer_for(study, changes):
    return read_study(study, changes).conditions[0].trainer()


def outputs(module, inputs):
    return torch.stack([module((), x)[1] for x in inputs])


def test_a_stage_of_regression_trains_on_its_own_targets(finish):
    trainer = trainer_for(SINE, {"curriculum.stages": [{"task": {"cycles": 2.5}, "epochs": 3}]})
    trained = finish(Block(trainer, choose_backend(trainer), [2])).learners[3]
    module = trainer.learner.module(trainer.population([2]), 0)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for cycles in (2.5, 2.5, 2.5, 1, 1):
        optimizer.zero_grad()
        (outputs(module, X) - (torch.pi * cycles * X).sin()).square().mean().backward()
        optimizer.step()
    for name, weight in module.named_parameters():
        np.testing.assert_allclose(trained[f"weights/{name}"][0], weight.detach(), atol=1e-5)


def test_a_suite_of_regression_has_its_own_targets_and_tolerance(finish):
    suite = {"task": {"cycles": 2.5, "tolerance": 0.7}, "steps": 80}
    trainer = trainer_for(SINE, {"suites.a": suite})
    done = finish(Block(trainer, choose_backend(trainer), [2]))
    said = outputs(trainer.learner.module(done.learners[3], 0), X)
    right = ((said - (torch.pi * 2.5 * X).sin()).abs() < 0.7).float().mean().item()
    assert 0 < right < 1
    assert done.suites.query("moment == 'end'")["accuracy"].item() == pytest.approx(right)


def test_a_suite_with_test_pairs_has_loops_of_that_length(study_file):
    trainer = trainer_for(study_file(), {"suites.a.task.test_pairs": 7})
    (part,) = trainer.tests.suites[0].parts
    symbols = part.sampler.draw(Stream.start(np.array([0]), Purpose.SUITE, 0), 300).symbol[:, 0]
    assert set(np.diff(np.flatnonzero(symbols < 2))) == {1 + 2 * 7}


def test_relearning_begins_its_schedule_again_in_both_nets(block_for, finish):
    changes = {"training.learning_rate": 0.02, "training.max_epochs": 3}
    changes["training.schedule"] = [{"epoch": 1, "learning_rate": 0.005}]
    learners = finish(block_for(changes, [0])).learners
    assert learners[4]["fixed/training/learning_rate"].item() == pytest.approx(0.005)
    trainer = block_for(changes | {"relearning.a.task.swap": ["1 2"]}, [0]).trainer
    carried, fresh = relearning_tests(trainer, learners)
    assert fresh.trained is None
    assert carried.trained["fixed/training/learning_rate"].item() == pytest.approx(0.02)


def test_a_recording_and_a_machine_are_drawn_together_as_each_is_alone(write):
    write(
        "turns.py",
        """
        def turns(random):
            for symbol in random.choices("AB", k=5):
                yield symbol, symbol.lower()
        """,
    )
    write("turns.toml", '[states.s]\nA.respond = "a"\nB = { p = 0.9, respond = "b" }')
    tasks = [
        trainer_for({"task": {"kind": kind}, "model": {"kind": "srn"}}, {}).task
        for kind in ("turns.py:turns", "turns.toml")
    ]
    seeds, chosen = np.arange(4), [0, 1, 1, 0]

    def drawn(sampler, starts):
        stream = Stream.start(seeds, Purpose.TRAIN, 0)
        stream.state[:] = sampler.starts[starts]
        return np.concatenate([sampler.draw(stream, 20).symbol for _ in range(3)])

    together = drawn(sampler_of(*tasks), chosen)
    for seed, k in enumerate(chosen):
        alone = drawn(sampler_of(tasks[k]), [0] * 4)
        np.testing.assert_array_equal(together[:, seed], alone[:, seed])


@pytest.mark.parametrize(
    ("passes", "fails", "memorised"), [(0.9, 0.7, 1), (0.99, 0.7, 0), (0.9, 0.5, 0)]
)
def test_a_suites_thresholds_decide_who_memorised(passes, fails, memorised):
    rows = pd.DataFrame({"seed": 0, "part": ["seen", "withheld"], "accuracy": [0.95, 0.6]})
    scores = suite_scores(rows, {"withheld": True, "passes": passes, "fails": fails})
    assert scores["memorised"].item() == memorised
