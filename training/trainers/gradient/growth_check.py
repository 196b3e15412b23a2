"""Tries one allocation before any training, so that a model that cannot grow is named at once."""

import torch
from torch import Tensor

from slotlab.engine.rule import Population, group
from slotlab.training.encodings.symbols import FEW_SYMBOLS
from slotlab.training.trainers.gradient.new_slots import NewSlots
from slotlab.training.trainers.gradient.rule import Backpropagation


def check_growth(setup: Backpropagation) -> None:
    """Raises ValueError if the model cannot grow, or whatever the model's code raises."""
    growth, slots = setup.growth, setup.learner.slots
    assert growth
    if not slots:
        raise ValueError("it has no slot_axes(), so it cannot grow. gated-memory can")
    if not growth.adds_slots:
        return
    if not setup.learner.resizable:
        raise ValueError("it needs a setting called slots, so that it can be built larger")
    if (cap := growth.settings.max_slots) < slots.count:
        raise ValueError(f"it starts with {slots.count} slots, but growth.max_slots is {cap}")
    if (size := growth.next_size(slots.count)) is None:
        return
    for count in (size, cap):
        larger = setup.learner.resized(count).slots
        if not larger or larger.count != count or larger.shapes.keys() != slots.shapes.keys():
            raise ValueError(f"with slots = {count}, it must have that many, in the same tensors")
        for name, shape in slots.shapes.items():
            if tuple(axis.size for axis in larger.older(name, slots.count)) != shape:
                raise ValueError(f"{name} grows with the slots, in a way that slot_axes() omits")
    if growth.settings.silent:
        before = setup.population([0]) | growth.begin(1, slots.count)
        outputs = _logits(setup, before), _logits(*NewSlots().grow(setup, before))
        if not torch.allclose(*outputs, atol=1e-4, equal_nan=True):
            raise ValueError(
                "a silent new slot changes its output, so the slots affect each other by more than "
                "the weights in slot_axes(). Mend that, or set growth.silent = false"
            )


def _logits(setup: Backpropagation, population: Population) -> Tensor:
    row = {key: torch.tensor(array[0]) for key, array in population.items()}
    state, outputs = group(row, "state"), []
    for x in torch.tensor(setup.encoding.features[:FEW_SYMBOLS]):
        state, logits = setup.learner.step(group(row, "weights"), group(row, "fixed"), state, x)
        outputs.append(logits)
    return torch.stack(outputs)
