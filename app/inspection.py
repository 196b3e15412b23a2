"""One saved learner, perhaps with a slot lesioned, and what `slotlab inspect` shows of it."""

from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from slotlab.reports.store.folder import Run
from slotlab.studies.errors import StudyError
from slotlab.studies.storage.saved import saved_condition, saved_learner
from slotlab.tasks.machine import Machine
from slotlab.training.fitting.exported import Scaled
from slotlab.training.traces import trace

LONGEST_STRING = 200_000


class Subject:
    def __init__(self, run: Run, condition: str, seed: int, lesion: int | None = None) -> None:
        self.run, self.seed, self.lesion = run, seed, lesion
        self.condition = saved_condition(run, condition)
        with self.condition.blamed():
            self.recipe, self.learner = saved_learner(run, self.condition, seed)
        self.machine, slots = self.recipe.tests.whole, self.recipe.learner.slots
        if lesion is None:
            return
        if not slots:
            raise StudyError(f"the model of '{self.condition.name}' has no slots to lesion.")
        if not 1 <= lesion <= slots.count:
            raise StudyError(f"there is no slot {lesion}. This learner has 1 to {slots.count}.")
        self.learner |= slots.lesioned(lesion - 1, self.learner)

    def module(self) -> nn.Module:
        with self.condition.blamed():
            module = self.recipe.learner.module(self.learner, 0)
        return Scaled(module, self.learner, self.recipe) if self.recipe.fit else module

    def responses(self, text: str) -> str:
        if not (symbols := self._read(text)):
            return ""
        steps = self._trace(symbols).drop_duplicates("step")
        answers = np.where(steps["expected"] == "-", "-", steps["response"])
        return self.machine.spell_responses(answers.tolist())

    def write_page(self, text: str | None) -> Path:
        """The default string is its trained witness, its unbounded one, or the task's example."""
        from slotlab.reports.inspection import write_inspection
        from slotlab.training.verify.extraction import extract

        verdicts = self.run.verdicts
        verdicts = verdicts[
            (verdicts["condition"] == self.condition.name) & (verdicts["seed"] == self.seed)
        ]
        witnesses = verdicts.dropna(subset="witness")
        sources = {"the string that was given": text} if text is not None else {}
        sources |= {f"its {d} witness": w for d, w in witnesses[["domain", "witness"]].to_numpy()}
        source, text = next(iter(sources.items()), ("the task's example", self.machine.example))
        if not (symbols := self._read(text)):
            raise StudyError(
                f"there are no symbols. The task's are {' '.join(self.machine.symbols)}."
            )
        with self.condition.blamed():
            tables = {k: pd.DataFrame(v) for k, v in extract(self.recipe, self.learner).items()}
        tables |= {"trace": self._trace(symbols), "verdicts": verdicts}
        return write_inspection(
            self.run, self.condition.name, self.seed, self.lesion, source, tables
        )

    def _read(self, text: str) -> list[int]:
        if self.machine.recording:
            raise StudyError(
                "a recorded task has no rule to mark a string by. "
                "In Python, `model` gives the learner."
            )
        return read_symbols(self.machine, text)

    def _trace(self, symbols: list[int]) -> pd.DataFrame:
        with self.condition.blamed():
            return pd.DataFrame(trace(self.module(), self.recipe, symbols))


def read_symbols(machine: Machine, text: str) -> list[int]:
    if machine.lesson:
        raise StudyError("a task of rows has no strings. In Python, `model` gives the learner.")
    try:
        symbols = machine.read(text)
    except ValueError as error:
        raise StudyError(str(error)) from None
    if len(symbols) > LONGEST_STRING:
        raise StudyError(f"there are {len(symbols):,} symbols; the limit is {LONGEST_STRING:,}.")
    return symbols
