import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import sampler_of
from slotlab.training.evaluation import decoding

SYMBOLS, BIG = "12ABCXYZ", 12.0


def wire(module, digit, cue, answer):
    """Solve 12AX by hand, with one cell a slot. The remaining slot is left as it was born."""
    gates, content, count = module.gates, module.content, 4
    for layer in (gates, content):
        layer.weight[:, 8:] = 0
    module.readout.weight[:] = 0

    def set_row(layer, row, bias, weights):
        layer.weight[row], layer.bias[row] = 0, BIG * bias
        for source, weight in weights.items():
            column = SYMBOLS.index(source) if isinstance(source, str) else 8 + source
            layer.weight[row, column] = BIG * weight

    def set_slot(slot, update, forget, value):
        for gate, wiring in enumerate([update, forget, (1, {})]):
            set_row(gates, gate * count + slot, *wiring)
        set_row(content, slot, *value)

    # +1 for a 1 and -1 for a 2, until the next digit. +1 for an A and -1 for a B, for one step.
    set_slot(digit, (-1, {"1": 2, "2": 2}), (1, {"1": -2, "2": -2}), (0, {"1": 1, "2": -1}))
    set_slot(cue, (1, {}), (-1, {}), (0, {"A": 1, "B": -1}))
    # Its content is +1 on 1AX and its gate shuts on 2BY; otherwise it holds -1.
    shown = 1 / np.tanh(1)
    set_slot(
        answer,
        (2.5, {"Y": -1, digit: shown, cue: shown}),
        (-1, {}),
        (-2.5, {"X": 1, digit: shown, cue: shown}),
    )
    module.readout.weight[1, answer], module.readout.bias[:] = 10, torch.tensor([0, 4.0])


def analysed(block_for, finish, places):
    changes = {"model.cells": 1, "training.learning_rate": 0, "training.max_epochs": 3}
    block = block_for(changes, range(len(places)))
    modules = [block.trainer.learner.module(block.loop.arrays, row) for row in range(len(places))]
    with torch.no_grad():
        for row, (module, place) in enumerate(zip(modules, places, strict=True)):
            wire(module, *place)
            for name, weight in module.named_parameters():
                block.loop.arrays[f"weights/{name}"][row] = weight
    return block, modules, finish(block)


def test_on_a_hand_wired_solution_it_names_the_digit_slot_and_the_cue_slot(block_for, finish):
    places = [(0, 1, 2), (3, 0, 1), (2, 3, 0)]
    _, _, tables = analysed(block_for, finish, places)
    assert (
        tables.results[["status", "test_accuracy", "units_used"]].to_numpy().tolist()
        == [["solved", 1, 3]] * 3
    )
    for seed, place in enumerate(places):
        slots = tables.slots.query(f"seed == {seed}")
        digit, cue, answer = (slots.iloc[k] for k in place)
        assert [digit["role"], cue["role"], answer["role"]] == ["last digit", "last cue", "relay"]
        assert slots["role"].tolist().count("unused") == 1
        assert digit["readable/last digit"] == cue["readable/last cue"] == 1
        assert max(digit["readable/last cue"], cue["readable/last digit"]) < 0.25
        assert digit["retention"] > 1.5
        assert cue["retention"] < 0.01

        gates = tables.gates.query(f"seed == {seed} and slot == {digit['slot']}")
        openness = gates.pivot_table("openness", "gate", "symbol")[list(SYMBOLS)].round(3)
        assert openness.loc["update"].tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
        assert openness.loc["forget"].tolist() == [0, 0, 1, 1, 1, 1, 1, 1]


def test_a_lesion_and_the_gates_replay_in_plain_torch(block_for, finish):
    block = block_for({"training.max_epochs": 100, "analysis.steps": 400}, [5])
    tables = finish(block)
    sample = sampler_of(block.trainer.task).draw(Stream.start(np.array([5]), Purpose.ANALYSIS), 400)

    def replay(lesioned):
        module = block.trainer.learner.module(tables.learners[4], 0)
        state, errors, forget = module.initial_state(), 0, []
        with torch.no_grad():
            for layer in (module.gates, module.content, module.readout):
                layer.weight[:, -8:].view(-1, 4, 2)[:, lesioned] = 0
            for symbol, response in zip(sample.symbol[:, 0], sample.response[:, 0], strict=True):
                forget.append(
                    module.activations(state, torch.eye(8)[int(symbol)])["forget"][:, 0].numpy()
                )
                state, logits = module(state, torch.eye(8)[int(symbol)])
                errors += logits.argmax().item() != response
        return errors / 400, pd.DataFrame(forget).groupby(sample.symbol[:, 0]).mean()

    intact, forget = replay([])
    costs = [replay([slot])[0] - intact for slot in range(4)]
    assert max(costs) > 0.03
    np.testing.assert_allclose(tables.slots["lesion_cost"], costs, atol=0.003)
    found = tables.gates.query("gate == 'forget'").pivot_table("openness", "symbol", "slot")
    np.testing.assert_allclose(found.loc[list(SYMBOLS)], forget, atol=1e-4)


def test_readability_is_that_of_the_ideal_observer_and_explained_variance_is_anovas():
    random = np.random.default_rng(0)
    labels = (random.random((3, 20_000)) < 0.2).astype(int)
    separation = np.array([0, 1, 2])[:, None]
    values = (separation * labels + random.normal(size=labels.shape))[:, None]
    ideal = 2 * stats.norm.cdf(separation[:, 0] / 2) - 1
    np.testing.assert_allclose(decoding.readable(values, labels, 2), ideal, atol=0.03)
    f = stats.f_oneway(*(values[2, 0, labels[2] == k] for k in (0, 1))).statistic
    assert decoding.explained(values, labels, 2)[2] == pytest.approx(f / (f + 20_000 - 2))
    assert np.isnan(decoding.readable(values, 0 * labels, 2)).all()


def test_looking_at_a_learner_does_not_change_it(block_for, finish):
    changes = {"training.max_epochs": 25, "analysis.seeds": 2}
    plain = finish(block_for(changes, range(3)))
    tracked = finish(block_for(changes | {"analysis.track": ["errors", "slots"]}, range(3)))
    for key, array in plain.learners[4].items():
        np.testing.assert_array_equal(array, tracked.learners[4][key])
    looks = tracked.course.groupby(["seed", "measure"])["epoch"].apply(list)
    assert looks[1, "ay_errors"] == looks[0, "dedicated/last digit"] == [10, 20, 25]
    assert set(tracked.course["seed"]) == set(tracked.slots["seed"]) == {0, 1}
