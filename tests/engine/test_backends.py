"""What every back end must do, and the digest under which kernels are cached."""

import pickle

import numpy as np
import pytest
import torch

from slotlab.engine import backends
from slotlab.engine.backend import Computation
from slotlab.engine.backends import LanesBackend, TorchBackend
from slotlab.engine.rule import Rule

DRAW = np.random.default_rng(0)
LEARNERS = {"weights/w": DRAW.standard_normal((5, 3), np.float32), "seed": np.arange(5)}
CASES = {"x": DRAW.standard_normal((8, 3, 5), np.float32)}
BACKENDS = {
    "torch": lambda device: TorchBackend(),
    "lanes": lambda device: LanesBackend(),
    "lanes for one learner": lambda device: LanesBackend().serving(1),
    "lanes on a GPU": lambda device: LanesBackend().on(device),
}


def regression(target=1.0, rate=0.1, window=4, squash=torch.tanh, minibatch=1):
    """Its numbers are constants of the rule, and not arrays of the population."""

    def step(weights, fixed, state, case):
        return {}, {
            "loss": (squash(weights["w"] * case["x"]) - torch.tensor(target)).square().sum()
        }

    def update(weights, gradients, optimizer, fixed):
        return {"w": weights["w"] - rate * gradients["w"]}, {}

    return Computation.of(Rule(step, update, window, {"x": (3,)}), LEARNERS, minibatch)


def in_plain_torch(target=1.0, rate=0.1):
    weight = torch.tensor(LEARNERS["weights/w"], requires_grad=True)
    optimizer = torch.optim.SGD([weight], rate)
    for window in torch.tensor(CASES["x"]).mT.split(4):
        optimizer.zero_grad()
        ((weight * window).tanh() - target).square().sum((1, 2)).mean().backward()
        optimizer.step()
    return weight.detach().numpy()


def trained(backend, computation):
    cohort = backend.engine(computation).load(LEARNERS)
    assert cohort.train(CASES)["loss"].shape == (8, 5)
    return np.asarray(cohort.arrays["weights/w"])


@pytest.fixture(params=BACKENDS)
def backend(request, device):
    return BACKENDS[request.param](device)


def test_rules_that_differ_only_in_a_constant_each_train_as_in_plain_torch(backend):
    for numbers in ({}, {"target": 0.5}):
        got = trained(backend, regression(**numbers))
        np.testing.assert_allclose(got, in_plain_torch(**numbers), atol=1e-5)


def test_a_minibatch_changes_only_the_rounding(backend):
    got = trained(backend, regression(minibatch=2))
    np.testing.assert_allclose(got, in_plain_torch(), atol=1e-5)


def test_a_rule_that_lanes_lacks_runs_on_torch(backend):
    backend.prepare(unusual := regression(squash=torch.lgamma))
    assert backend.engine(unusual).name == "torch"


def test_a_rule_that_lanes_lacks_is_tried_only_once(monkeypatch):
    assert LanesBackend().engine(unusual := regression(squash=torch.lgamma)).name == "torch"
    monkeypatch.setattr(backends, "lower", None)
    assert LanesBackend().engine(unusual).name == "torch"


def test_a_prepared_back_end_brings_its_rules_to_another_process(monkeypatch):
    (backend := LanesBackend()).prepare(regression(rate=0.3))
    backends._kernels.cache_clear()
    monkeypatch.setattr(backends, "lower", None)
    got = trained(pickle.loads(pickle.dumps(backend)), regression(rate=0.3))
    np.testing.assert_allclose(got, in_plain_torch(rate=0.3), atol=1e-5)


def test_the_digest_tells_apart_all_that_a_kernel_depends_on():
    nearly = float(np.nextafter(np.float32(1), 2))
    changes = {"target": nearly, "rate": 0.2, "window": 2, "squash": torch.sigmoid, "minibatch": 2}
    computations = [regression(), *(regression(**{key: value}) for key, value in changes.items())]
    computations.append(Computation(regression().rule, {"weights/w": (1,)}))
    assert len({computation.digest for computation in computations}) == len(computations)
    assert regression().digest == regression().digest


def test_conditions_share_a_kernel_if_they_differ_only_in_each_learners_numbers(trainer_for):
    usual = trainer_for().learning.digest
    assert trainer_for(learning_rate=0.5, max_epochs=7, beta1=0.5).learning.digest == usual
    for changes in ({"clip": 1}, {"loss": "squared-error"}, {"model": {"forget_gate": False}}):
        assert trainer_for(**changes).learning.digest != usual
