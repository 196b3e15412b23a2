"""Both back ends against an ordinary loop with `torch.optim` and `torch.nn.functional`."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from slotlab.engine.batched import Batched
from slotlab.engine.rule import group
from slotlab.models import MODELS
from slotlab.training.backends import choose_backend
from slotlab.training.trainers.gradient import windows

SEEDS, UPDATES = [0, 7], 4
ADAM = {"optimizer": "adam", "beta1": 0.8, "beta2": 0.99, "epsilon": 1e-6}
SGD = {"optimizer": "sgd", "learning_rate": 0.2, "momentum": 0.9}


def random_cases(steps, learners=2):
    random = np.random.default_rng(0)
    return {  # a response of -1 masks the step
        "symbol": random.integers(8, size=(steps, learners)),
        "response": random.integers(-1, 2, size=(steps, learners)),
    }


def by_hand(trainer, seed, symbols, responses):
    t, own = trainer.training, trainer.settings
    model = trainer.learner.module({"seed": [seed]}, 0)
    common = {"params": model.parameters(), "lr": t.learning_rate, "weight_decay": t.weight_decay}
    if t.optimizer == "adam":
        optimizer = torch.optim.Adam(
            **common, betas=(own["beta1"], own["beta2"]), eps=own["epsilon"]
        )
    else:
        optimizer = torch.optim.SGD(**common, momentum=own["momentum"])
    state, losses, errors = model.initial_state(), [], []
    for step, (symbol, response) in enumerate(zip(symbols, responses, strict=True), 1):
        state, logits = model(state, torch.eye(8)[symbol])
        if t.loss == "cross-entropy":
            loss = F.cross_entropy(logits, torch.tensor(max(response, 0)))
        else:
            loss = F.mse_loss(logits, torch.eye(2)[response])
        losses.append(loss * float(response >= 0))
        errors.append(response >= 0 and logits.argmax().item() != response)
        if step % t.window == 0:
            optimizer.zero_grad()
            torch.stack(losses[-t.window :]).mean().backward()
            if t.clip:
                torch.nn.utils.clip_grad_norm_(model.parameters(), t.clip)
            optimizer.step()
            state = [part.detach() for part in state]
    return dict(model.named_parameters()), torch.stack(losses).detach(), errors


def check(trainer):
    population, cases = trainer.population(SEEDS), random_cases(UPDATES * trainer.training.window)
    lanes = choose_backend(trainer).engine(trainer.learning)
    assert lanes.name == "lanes"
    expected = [
        by_hand(trainer, s, *(a[:, k] for a in cases.values())) for k, s in enumerate(SEEDS)
    ]
    for engine in (lanes, Batched(trainer.rule)):
        cohort = engine.load(population)
        records = cohort.train(cases)
        for k, (weights, losses, errors) in enumerate(expected):
            np.testing.assert_allclose(records["loss"][:, k], losses, rtol=1e-4, atol=1e-6)
            np.testing.assert_array_equal(records["error"][:, k], errors)
            for name, array in group(cohort.arrays, "weights").items():
                assert not np.array_equal(array[k], population[f"weights/{name}"][k])
                np.testing.assert_allclose(array[k], weights[name].detach(), atol=1e-5)


@pytest.mark.parametrize("window", [96, 97])
def test_a_long_window_is_summed_in_stretches(trainer_for, window):
    check(trainer_for({"kind": "srn", "hidden": 3}, window=window, **SGD))


@pytest.mark.parametrize("optimizer", [ADAM, SGD], ids=["adam", "sgd"])
@pytest.mark.parametrize("kind", ["gated-memory", "lstm", "gru", "srn", "mlp"])
def test_every_model_and_optimizer_matches_torch(trainer_for, kind, optimizer):
    check(trainer_for({"kind": kind}, window=6, **optimizer))


@pytest.mark.parametrize(
    ("model", "training"),
    [
        ({}, {"window": 30}),
        ({}, {"window": 1, "weight_decay": 0.01, **ADAM}),
        ({}, {"window": 5, "weight_decay": 0.05, "clip": 0.1, **SGD}),
        ({}, {"window": 1, "clip": 1.5, "optimizer": "sgd"}),
        ({"slots": 3, "cells": 3}, {"window": 4, "clip": 0.05, "loss": "squared-error", **ADAM}),
        ({"forget_gate": False, "slots": 1, "cells": 1}, {"window": 4, **SGD}),
        (dict.fromkeys(["update_gate", "forget_gate", "output_gate"], False), {"window": 3, **SGD}),
        (
            {"kind": "srn", "activation": "sigmoid", "hysteresis": 0, "hidden": 13},
            {"window": 7, **SGD},
        ),
    ],
)
def test_other_settings_match_torch(trainer_for, model, training):
    check(trainer_for(model, **training))


def test_stock_layers_buffers_and_frozen_weights_in_a_users_cell(trainer_for, write):
    write(
        "cell.py",
        """
        import torch
        from torch import nn

        class Cell(nn.Module):
            def __init__(self, inputs, outputs):
                super().__init__()
                self.embed, self.norm = nn.Embedding(inputs, 4), nn.LayerNorm(4)
                self.lstm, self.gru = nn.LSTMCell(4, 4), nn.GRUCell(4, 4)
                self.rnn = nn.RNNCell(4, 4)
                self.readout = nn.Linear(4, outputs)
                self.frozen = nn.Parameter(torch.randn(4), requires_grad=False)
                self.register_buffer("order", torch.randperm(4))
                self.mask = torch.rand(4) > 0.2

            def initial_state(self):
                return torch.ones(4), torch.zeros(4)

            def forward(self, state, x):
                hidden, memory = self.lstm(self.embed(x.argmax()), state)
                hidden = self.rnn(self.gru(self.norm(hidden), memory), hidden * self.mask)
                return (hidden, memory), self.readout(hidden[self.order] + self.frozen)
        """,
    )
    check(trainer_for({"kind": "cell.py:Cell"}, window=4, **SGD))


def test_each_seed_has_the_modules_own_initialisation(trainer_for):
    trainer, before = trainer_for(), torch.get_rng_state()
    population = trainer.population([5, 11])
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(11)
    for name, weight in MODELS["gated-memory"](8, 2).named_parameters():
        np.testing.assert_array_equal(population[f"weights/{name}"][1], weight.detach())


@pytest.mark.parametrize("cuts", [[3] * 14, [10, 1, 20, 11], [7, 14, 21], [41, 1]])
def test_windows_may_cross_calls(trainer_for, cuts):
    trainer = trainer_for(window=7)
    engine, population = choose_backend(trainer).engine(trainer.learning), trainer.population(SEEDS)
    population |= windows.empty_window(trainer.rule, population)
    whole, pieces, cases = engine.load(population), engine.load(population), random_cases(42)
    expected, losses, age = whole.train(cases), [], 0
    for length in cuts:
        piece = {key: array[age : age + length] for key, array in cases.items()}
        losses.append(windows.learn(pieces, piece, 7, age)["loss"])
        age += length
    np.testing.assert_array_equal(np.concatenate(losses), expected["loss"])
    for key in population:
        if not key.startswith("window/"):
            np.testing.assert_array_equal(pieces.arrays[key], whole.arrays[key])
