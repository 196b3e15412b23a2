"""One saved learner, perhaps with a slot lesioned, and what `slotlab inspect` shows of it."""

from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from slotlab.reports.store.folder import Run
from slotlab.strings import answerable, read_symbols
from slotlab.studies.errors import StudyError
from slotlab.studies.storage.saved import saved_condition, saved_learner
from slotlab.tasks.machine import Machine
from slotlab.training.evaluation.traces import trace


class SavedLearner:
    def __init__(self, run: Run, condition: str, seed: int, lesion: int | None = None) -> None:
        self.run, self.seed, self.lesion = run, seed, lesion
        self.condition = saved_condition(run, condition)
        with self.condition.user_errors():
            self.trainer, self.learner = saved_learner(run, self.condition, seed)
        slots = self.trainer.learner.slots
        if lesion is None:
            return
        if not slots:
            raise StudyError(f"the model of '{self.condition.name}' has no slots to lesion.")
        if not 1 <= lesion <= slots.count:
            raise StudyError(f"there is no slot {lesion}. This learner has 1 to {slots.count}.")
        self.learner |= slots.lesioned(lesion - 1, self.learner)

    def module(self) -> nn.Module:
        with self.condition.user_errors():
            return self.trainer.module(self.learner)

    def responses(self, text: str) -> str:
        if not (symbols := read_symbols(self.machine, text)):
            return ""
        steps = self._trace(symbols).drop_duplicates("step")
        answers = np.where(steps["expected"] == "-", "-", steps["response"])
        return self.machine.spell_responses(answers.tolist())

    def write_page(self, text: str | None) -> Path:
        """Writes the page for `text`, or else for a witness from `verify` or the task's example."""
        from slotlab.reports.inspection import write_inspection
        from slotlab.training.verify.extraction import extract

        name, machine, verdicts = self.condition.name, self.machine, self.run.verdicts
        verdicts = verdicts[(verdicts["condition"] == name) & (verdicts["seed"] == self.seed)]
        witnesses = verdicts.dropna(subset="witness")
        sources = {"the string that was given": text} if text is not None else {}
        sources |= {f"its {d} witness": w for d, w in witnesses[["domain", "witness"]].to_numpy()}
        source, text = next(iter(sources.items()), ("the task's example", machine.example))
        if not (symbols := read_symbols(machine, text)):
            raise StudyError(f"there are no symbols. The task's are {' '.join(machine.symbols)}.")
        with self.condition.user_errors():
            tables = {k: pd.DataFrame(v) for k, v in extract(self.trainer, self.learner).items()}
        tables |= {"trace": self._trace(symbols), "verdicts": verdicts}
        return write_inspection(self.run, name, self.seed, self.lesion, source, tables)

    @property
    def machine(self) -> Machine:
        return answerable(self.trainer.tests.whole, "In Python, `model` gives the learner.")

    def _trace(self, symbols: list[int]) -> pd.DataFrame:
        with self.condition.user_errors():
            return pd.DataFrame(trace(self.module(), self.trainer, symbols))
