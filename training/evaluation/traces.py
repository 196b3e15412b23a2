"""One learner's activations over a string, which by default is its task's example."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from slotlab.tasks.task import SequenceTask, required
from slotlab.training.model.learner import initial_state
from slotlab.training.setup import Setup

COLUMNS = ("step", "symbol", "expected", "response", "activation", "unit", "value")


def trace(module: Any, setup: Setup, symbols: Sequence[int] = ()) -> dict[str, NDArray[Any]]:
    """A row for each step and unit of each named activation or, if it names none, of its state."""
    task, state = required(SequenceTask, setup.tests.whole), initial_state(module)
    symbols = symbols or task.read(task.example)
    numbers, rows = torch.tensor(task.numbers_at(np.array(symbols))), []
    offers = inspect.ismethod(getattr(module, "activations", None))
    with torch.no_grad():
        for step, (symbol, expected) in enumerate(zip(symbols, task.answers(symbols), strict=True)):
            x = torch.tensor(task.features[symbol])
            shown = module.activations(state, x) if offers else None
            state, outputs = module(state, x)
            logits = setup.encoding.logits(outputs, {"task": numbers[step]})
            shown = shown or {f"state {k + 1}": tensor for k, tensor in enumerate(state)}
            response = answer_of(setup, logits)
            rows += [
                (step + 1, task.symbols[symbol], expected, response, str(name), unit + 1, value)
                for name, tensor in (shown or {"logits": logits}).items()
                for unit, value in enumerate(tensor.flatten().float().tolist())
            ]
    return dict(zip(COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))


def answer_of(setup: Setup, logits: torch.Tensor) -> str:
    """The learner's response as text. A tie or a NaN is no answer, and gives "?"."""
    if setup.task.regression:
        return f"{logits[-1]:z.2f}"
    clear = (logits == logits.amax()).sum() == 1
    return setup.task.responses[logits.argmax()] if clear else "?"
