import subprocess
import sys

import pandas as pd
import pytest

import slotlab
from slotlab import FolderError
from slotlab.reports.findings import Findings
from slotlab.studies import work
from slotlab.training.tables import RESULTS, TABLES
from slotlab.training.tables.measures import MEASURES, SEARCH_SCORES, score_column
from slotlab.training.tables.schema import TableSpec, label, time

STUDY = {
    "task": {"kind": "12ax"},
    "model": {"kind": "srn", "hidden": 2},
    "training": {"max_epochs": 2, "test_steps": 20, "window": 5},
}
ODD = TableSpec("odd", "learner", (label("parity", "Of its seed"), time("when", "Null if even")))


def test_the_declarations_import_no_large_library():
    script = "import sys, slotlab.training.tables.measures; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "pandas", "pyarrow"} & set(loaded)


def test_every_measure_and_score_has_a_declared_direction():
    columns = [*(each.column for each in MEASURES.values()), *map(score_column, SEARCH_SCORES)]
    assert [column.name for column in columns if not column.better] == []


@pytest.mark.parametrize(
    ("name", "better", "if_diverged"),
    [
        ("suite/memorised", "higher", "counts"),  # a suite of that name
        ("suite/a b/memorised", "lower", "void"),
        ("suite/a b/memorised/solved", "lower", "optional"),
        ("relearning/savings", "lower", "void"),
        ("relearning/x/savings", "higher", "void"),
        ("undeclared", None, "void"),
    ],
)
def test_a_patterned_column_finds_its_declaration(name, better, if_diverged):
    assert (RESULTS.column(name).better, RESULTS.column(name).if_diverged) == (better, if_diverged)


def test_a_table_that_is_not_built_in_is_read_by_its_record(tmp_path, small_run):
    receive = work.Work.receive

    def with_odd_rows(self, progress):
        if "results" in progress.tables:
            seeds = progress.tables["results"]["seed"]
            rows = {"parity": [str(s % 2) for s in seeds], "when": [s % 2 or None for s in seeds]}
            progress.tables["odd"] = {"seed": seeds, **rows}
        return receive(self, progress)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(work, "declared_tables", lambda: TABLES | {"odd": ODD})
        patch.setattr(work.Work, "receive", with_odd_rows)
        patch.setattr("slotlab.pipeline._publish", lambda run, *_: run)
        slotlab.run(STUDY, seeds=2, out=tmp_path, local=True, quiet=True)

    run = slotlab.load(tmp_path)
    assert run.specs["odd"] == ODD
    assert run.read("odd")["when"].equals(pd.Series([None, 1], dtype="Int64"))
    assert Findings([small_run, run]).table("odd")["parity"].tolist() == ["0", "1"]
    assert Findings([small_run]).table("odd").empty
    (tmp_path / "odd.parquet").unlink()
    with pytest.raises(FolderError, match=r"odd\.parquet is missing"):
        run.read("odd")
