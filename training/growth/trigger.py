"""Applies a growth rule to a cohort, and shows it only the signals that it names."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.rule import Population, named
from slotlab.training.remedies.remedy import BOUNDARIES

Signals = Mapping[str, Callable[[], NDArray[Any]]]

# Each signal, and what a rule that takes it has been told.
TOLD = {
    "accuracy": "past errors",
    "loss": "past errors",
    "epoch": "",
    "age": "",
    "slots": "",
    "draw": "",
    "new_subtask": BOUNDARIES,
    "donor_grew": "a donor's times",
}


class Trigger:
    def __init__(self, name: str, rule: Any) -> None:
        self.name, self.rule = name, rule
        if not callable(getattr(rule, "grows", None)):
            raise ValueError("a growth rule needs a method called grows")
        arguments = list(inspect.signature(rule.grows).parameters)
        self.signals = [name for name in arguments if name != "memory"]
        self._remembers = "memory" in arguments
        if unknown := [name for name in self.signals if name not in TOLD]:
            raise ValueError(f"grows() takes {unknown[0]!r}; there are memory, {', '.join(TOLD)}")
        self._initial = rule.initial_memory() if hasattr(rule, "initial_memory") else {}

    @property
    def told(self) -> list[str]:
        return list(filter(None, map(TOLD.get, self.signals)))

    def begin(self, learners: int) -> Population:
        memory = {k: np.full((learners, *np.shape(v)), v, float) for k, v in self._initial.items()}
        return named("growth/memory", memory)

    def fires(self, arrays: Population, signals: Signals) -> NDArray[np.bool_]:
        given: dict[str, Any] = {name: signals[name]() for name in self.signals}
        if self._remembers:
            given["memory"] = {key: arrays[f"growth/memory/{key}"] for key in self._initial}
        answer = np.asarray(self.rule.grows(**given))
        if answer.dtype != bool or answer.shape not in ((), arrays["seed"].shape):
            raise ValueError("grows() must return an array of true or false, one for each learner")
        for key, value in given.get("memory", {}).items():
            if key not in self._initial:
                raise ValueError(f"grows() sets memory[{key!r}], which initial_memory() lacks")
            arrays[f"growth/memory/{key}"][...] = value
        return answer

    def check(self) -> None:
        """Checks, on made-up histories, that a learner's growth does not depend on the others."""
        epochs, random = 120, np.random.default_rng(0)
        noise = random.random((3, epochs, 5))
        count = np.arange(1, epochs + 1)[:, None] + np.zeros(5, np.int64)
        history = {"accuracy": noise[0], "loss": -np.log(noise[1]), "draw": noise[2]}
        history |= {"epoch": count, "age": count, "slots": 1 + count // 30}
        history |= dict.fromkeys(["new_subtask", "donor_grew"], noise[2] < 0.1)

        def decisions(learners: int) -> list[bool]:
            arrays = self.begin(learners) | {"seed": np.arange(learners)}
            moments = (
                {k: a[at, :learners].copy for k, a in history.items()} for at in range(epochs)
            )
            return [bool(self.fires(arrays, signals).flat[0]) for signals in moments]

        if decisions(5) != decisions(1):
            raise ValueError(
                "its answer for a learner depends on more than that learner's signals and memory. "
                "Work entry by entry, keep what changes in memory, and take chance from `draw`"
            )
