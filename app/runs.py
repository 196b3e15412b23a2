"""A run folder, with what needs its models: export, verification and inspection."""

# Imports are inside the methods, so that opening a folder needs no torch.

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from slotlab.reports.store import folder
from slotlab.reports.store.errors import FolderError
from slotlab.studies.code.trust import trusting
from slotlab.terminal import any_text_printable

if TYPE_CHECKING:
    import torch


class Run(folder.Run):
    """Its tables are data frames.

    Its methods run the folder's Python code, if it has any. They refuse code that you have not run
    before, unless they or `slotlab.load` are given `trust=True`.
    """

    def __init__(self, path: str | Path, *, trust: bool = False) -> None:
        super().__init__(path)
        self.trust = trust

    def _repr_html_(self) -> str:
        from slotlab.reports.inline import inline

        try:
            return inline(self)
        except FolderError as error:
            return f"<p>{html.escape(str(error))}</p>"

    def model(self, condition: str, seed: int, *, trust: bool = False) -> "torch.nn.Module":
        """One learner as a plain module, with its final weights.

        >>> net = run.model("gru", 3)
        >>> state = net.initial_state()
        >>> for x in run.inputs("gru", "1AX"):
        ...     state, logits = net(state, x)
        """
        from slotlab.inspection import Subject

        with trusting(trust or self.trust):
            return Subject(self, condition, seed).module()

    def inputs(
        self, condition: str, symbols: str | list[int], *, trust: bool = False
    ) -> "torch.Tensor":
        """What that condition's models take for a string, or for these rows, as `[step, input]`.

        Rows are given by their positions in the table, from 0.
        """
        import torch

        from slotlab.inspection import read_symbols
        from slotlab.studies.config.tables.table_files import inputs_at
        from slotlab.studies.config.tables.task import build_task
        from slotlab.studies.storage.saved import saved_condition

        with trusting(trust or self.trust):
            machine = build_task(saved_condition(self, condition).task)
        if machine.lesson:
            return torch.tensor(inputs_at(machine.lesson.data, symbols))
        return torch.tensor(machine.features[read_symbols(machine, str(symbols))])

    def respond(
        self,
        condition: str,
        seed: int,
        symbols: str,
        lesion: int | None = None,
        *,
        trust: bool = False,
    ) -> str:
        """One learner's responses, written as `slotlab task --respond` writes the right ones."""
        from slotlab.inspection import Subject

        with trusting(trust or self.trust):
            return Subject(self, condition, seed, lesion).responses(symbols)

    def inspect(
        self,
        condition: str,
        seed: int,
        symbols: str | None = None,
        lesion: int | None = None,
        *,
        trust: bool = False,
    ) -> Path:
        """Write a page on one learner in the folder's `inspect/`, and give its path."""
        from slotlab.inspection import Subject

        with trusting(trust or self.trust):
            return Subject(self, condition, seed, lesion).write_page(symbols)

    def verify(self, *, quiet: bool = False, trust: bool = False, **search: Any) -> pd.DataFrame:
        """Search for strings that refute each learner, and write the verdicts and the report.

        The settings are those of `[verify]`, and default to the study's own.
        """
        from slotlab.pipeline import verify_run

        with trusting(trust or self.trust), any_text_printable():
            verify_run(self, search, quiet=quiet)
        vars(self).pop("verdicts", None)
        return self.verdicts
