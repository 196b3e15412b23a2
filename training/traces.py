"""One learner's insides over a string, which by default is its task's example."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.training.learner import initial_state
from slotlab.training.recipe import Recipe

COLUMNS = ("step", "symbol", "expected", "response", "activation", "unit", "value")


def trace(module: Any, recipe: Recipe, symbols: Sequence[int] = ()) -> dict[str, NDArray[Any]]:
    """A row for each step and unit of each named activation or, if it names none, of its state."""
    machine, state = recipe.tests.whole, initial_state(module)
    symbols = symbols or machine.read(machine.example)
    tasks, rows = torch.tensor(machine.tasks_at(machine.walk(np.array(symbols)))), []
    offers = inspect.ismethod(getattr(module, "activations", None))
    with torch.no_grad():
        for step, (symbol, expected) in enumerate(
            zip(symbols, machine.answers(symbols), strict=True)
        ):
            x = torch.tensor(machine.features[symbol])
            shown = module.activations(state, x) if offers else None
            state, outputs = module(state, x)
            logits = recipe.logits(outputs, {"task": tasks[step]})
            shown = shown or {f"state {k + 1}": tensor for k, tensor in enumerate(state)}
            response = answer_of(recipe, logits)
            rows += [
                (step + 1, machine.symbols[symbol], expected, response, str(name), unit + 1, value)
                for name, tensor in (shown or {"logits": logits}).items()
                for unit, value in enumerate(tensor.flatten().float().tolist())
            ]
    return dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))


def answer_of(recipe: Recipe, logits: torch.Tensor) -> str:
    """A tie, or NaN, is no answer."""
    if recipe.machine.targets is not None:
        return f"{logits[-1]:z.2f}"
    clear = (logits == logits.amax()).sum() == 1
    return recipe.machine.responses[logits.argmax()] if clear else "?"
