"""One learner's insides over its task's example string."""

import inspect
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.training.learner import State
from slotlab.training.recipe import Recipe

COLUMNS = ("step", "symbol", "expected", "response", "activation", "unit", "value")


def trace(module: Any, state: State, recipe: Recipe) -> dict[str, NDArray[Any]]:
    """A row for each step and unit of each named activation or, if it names none, of its state."""
    machine = recipe.machine
    symbols = machine.read(machine.example)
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
            if machine.targets is not None:
                response = f"{logits[-1]:z.2f}"
            else:
                response = machine.responses[logits.argmax()] if logits.isfinite().all() else "?"
            rows += [
                (step + 1, machine.symbols[symbol], expected, response, str(name), unit + 1, value)
                for name, tensor in (shown or {"logits": logits}).items()
                for unit, value in enumerate(tensor.flatten().float().tolist())
            ]
    return dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
