"""A run folder, with the methods that need its models: export, verification and inspection."""

# Imports are inside the methods, so that opening a folder needs no torch.

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from slotlab.reports.store import folder
from slotlab.reports.store.errors import FolderError
from slotlab.studies.code.trust import trusting
from slotlab.terminal import escape_unprintable

if TYPE_CHECKING:
    import torch


class Run(folder.Run):
    """A run folder, as `slotlab.run` and `slotlab.load` return it. Its tables are data frames.

    Its methods run the folder's Python code, if it has any. They refuse code that you have not run
    before, unless they or `slotlab.load` are given `trust=True`.
    """

    def __init__(self, path: str | Path, *, trust: bool = False) -> None:
        super().__init__(path)
        self.trust = trust

    def _repr_html_(self) -> str:
        from slotlab.reports.preview import inline

        try:
            return inline(self)
        except FolderError as error:
            return f"<p>{html.escape(str(error))}</p>"

    def model(self, condition: str, seed: int, *, trust: bool = False) -> "torch.nn.Module":
        """One learner as a plain module, with its final weights. It maps `[input]` to `[output]`.

        >>> net = run.model("gru", 3)
        >>> state = net.initial_state()
        >>> for x in run.inputs("gru", "1AX"):
        ...     state, logits = net(state, x)
        """
        from slotlab.inspection import SavedLearner

        with trusting(trust or self.trust):
            return SavedLearner(self, condition, seed).module()

    def inputs(
        self, condition: str, symbols: str | list[int], *, trust: bool = False
    ) -> "torch.Tensor":
        """A condition's `[step, input]` tensor for a string, or for table rows numbered from 0.

        >>> run.inputs("gru", "1AX").shape
        torch.Size([3, 8])
        """
        import torch

        from slotlab.strings import read_symbols
        from slotlab.studies.config.tables.table_files import inputs_at
        from slotlab.studies.config.tables.task import build_task
        from slotlab.studies.storage.saved import saved_condition
        from slotlab.tasks.data.rows import RowTask
        from slotlab.tasks.task import SequenceTask, required

        with trusting(trust or self.trust):
            task = build_task(saved_condition(self, condition).task)
        if isinstance(task, RowTask):
            return torch.tensor(inputs_at(task.data, symbols))
        task = required(SequenceTask, task)
        return torch.tensor(task.features[read_symbols(task, str(symbols))])

    def respond(
        self,
        condition: str,
        seed: int,
        symbols: str,
        lesion: int | None = None,
        *,
        trust: bool = False,
    ) -> str:
        """One learner's responses to a string, with the slot `lesion` (from 1) silenced if given.

        >>> run.respond("gru", 3, "1AXBY")
        'LLRLL'
        """
        from slotlab.inspection import SavedLearner

        with trusting(trust or self.trust):
            return SavedLearner(self, condition, seed, lesion).responses(symbols)

    def inspect(
        self,
        condition: str,
        seed: int,
        symbols: str | None = None,
        lesion: int | None = None,
        *,
        trust: bool = False,
    ) -> Path:
        """Write a page on one learner in the folder's `inspect/`, and return its path.

        >>> run.inspect("gated-memory", 3, "1AXBY", lesion=2).name
        'gated-memory-3-lesion-2.html'
        """
        from slotlab.inspection import SavedLearner

        with trusting(trust or self.trust):
            return SavedLearner(self, condition, seed, lesion).write_page(symbols)

    def verify(self, *, quiet: bool = False, trust: bool = False, **search: Any) -> pd.DataFrame:
        """Search for strings that refute each learner, and write the verdicts and the report.

        Keywords are settings of `[verify]`. The result has a row for each learner and domain.

        >>> run.verify().groupby(["condition", "domain"])["verdict"].value_counts()
        """
        from slotlab.verification import verify_run

        with trusting(trust or self.trust), escape_unprintable():
            verify_run(self, search, quiet=quiet)
        self._frames.pop("verdicts", None)
        return self.verdicts
