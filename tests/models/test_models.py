import itertools

import pytest
import torch
from torch import nn

from slotlab.models import GRU, LSTM, MODELS, SRN, GatedMemory

INPUTS, HIDDEN = 5, 7


def outputs(model, steps=9):
    """The inputs, and the logits and states that they lead to."""
    xs, state, history = torch.randn(steps, INPUTS), model.initial_state(), []
    for x in xs:
        state, logits = model(state, x)
        history.append((x, state, logits))
    return history


def joined(cell, layer):
    """Give a stock cell the weights of one layer over the joined input and state."""
    cell.weight_ih.data, cell.weight_hh.data = layer.weight.data.split([INPUTS, HIDDEN], dim=1)
    cell.bias_ih.data, cell.bias_hh.data = layer.bias.data, torch.zeros_like(layer.bias)
    return cell


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_lstm_is_torchs_cell():
    model = LSTM(INPUTS, 2, HIDDEN)
    cell, expected = joined(nn.LSTMCell(INPUTS, HIDDEN), model.gates), None
    for x, state, logits in outputs(model):
        expected = cell(x, expected)
        torch.testing.assert_close((state, logits), (expected, model.readout(expected[0])))


def test_gru_is_torchs_cell():
    model, cell, expected = GRU(INPUTS, 2, HIDDEN), nn.GRUCell(INPUTS, HIDDEN), None
    cell.weight_ih, cell.bias_ih = model.from_input.parameters()
    cell.weight_hh, cell.bias_hh = model.from_hidden.parameters()
    for x, state, logits in outputs(model):
        expected = cell(x, expected)
        torch.testing.assert_close((state[0], logits), (expected, model.readout(expected)))


@pytest.mark.parametrize("hysteresis", [0.0, 0.25])
def test_srn_is_torchs_cell_on_a_trailing_context(hysteresis):
    model = SRN(INPUTS, 2, HIDDEN, hysteresis)
    cell, context = joined(nn.RNNCell(INPUTS, HIDDEN), model.recurrent), torch.zeros(HIDDEN)
    for x, state, logits in outputs(model):
        hidden = cell(x, context)
        context = hidden.lerp(context, hysteresis)
        torch.testing.assert_close((state[0], logits), (context, model.readout(hidden)))


@pytest.mark.parametrize("switches", list(itertools.product([True, False], repeat=3)))
def test_gated_memory_is_an_lstm_whose_cells_share_gates(switches):
    slots, cells = 3, 2
    model = GatedMemory(INPUTS, 2, slots, cells, *switches)

    def rows(layer):
        return torch.cat([layer.weight, layer.bias[:, None]], dim=1).detach()

    held_open = torch.cat([torch.zeros(slots, INPUTS + 6), torch.full((slots, 1), 1e4)], dim=1)
    learnt = iter(rows(model.gates).split(slots) if any(switches) else [])
    update, forget, output = (
        (next(learnt) if on else held_open).repeat_interleave(cells, dim=0) for on in switches
    )
    stacked = torch.cat([update, forget, rows(model.content), output])
    cell, expected = nn.LSTMCell(INPUTS, 6), None
    cell.weight_ih.data, cell.weight_hh.data, bias = stacked.split([INPUTS, 6, 1], dim=1)
    cell.bias_ih.data, cell.bias_hh.data = bias[:, 0], torch.zeros(24)
    for x, state, _ in outputs(model):
        expected = cell(x, expected)
        torch.testing.assert_close(tuple(part.flatten() for part in state), expected)


@pytest.mark.parametrize("kind", sorted(MODELS.keys() - {"feature-net", "kernel-regression"}))
def test_every_model_offers_units_and_activations(kind):
    model = MODELS[kind](INPUTS, 3)
    x, state, logits = outputs(model)[-1]
    assert logits.shape == (3,)
    shown = model.activations(state, x)
    hidden = [shown[name] for name in shown if name.startswith(("hidden", "layer"))]
    assert sum(map(len, hidden)) == model.units


def test_the_mlp_is_torchs_sequential():
    model = MODELS["mlp"](INPUTS, 2, hidden=(4, 3), activation="relu", output="sigmoid")
    first, second = model.layers
    stock = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), model.readout, nn.Sigmoid())
    for x, state, logits in outputs(model):
        torch.testing.assert_close((state, logits), ((), stock(x)))
