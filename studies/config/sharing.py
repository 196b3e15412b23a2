"""A setting that the conditions share goes only to those that take it: momentum to SGD, say."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from slotlab.studies.config.overrides import Cell, Key
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.growth import growth_code, growth_settings
from slotlab.studies.config.tables.model import training_keys
from slotlab.studies.config.tables.optimizer import optimizer_settings
from slotlab.studies.config.tables.remedy import remedy_takes
from slotlab.studies.config.tables.task import has_rows
from slotlab.training.settings import RowTraining


def share_out(
    tables: Sequence[Table], arms: Sequence[Cell], grid: Collection[Key], folder: Path
) -> None:
    """Deletes each shared setting from the conditions that do not take it.

    A setting stays, to be refused later, if no condition takes it or if a condition sets it for
    itself. `grid` has the keys of the study's top-level grid.
    """

    def of_growth(tables: Table, key: str) -> bool:
        return key in growth_settings(tables["growth"], growth_code(tables["growth"], folder))

    rules: list[tuple[str, Callable[[Table, str], bool]]] = [
        ("training", lambda tables, key: key in (training_keys(tables) or [key])),
        ("training", lambda tables, key: key in optimizer_settings(tables["training"])),
        ("training", lambda tables, key: has_rows(tables) or key not in RowTraining.model_fields),
        ("growth", of_growth),
        ("remedy", lambda tables, key: remedy_takes(tables["remedy"], key)),
    ]
    for section, takes in rules:
        for key in {key for each in tables for key in each[section]}:
            holders = [(a, t) for a, t in zip(arms, tables, strict=True) if key in t[section]]
            takers = {arm.condition for arm, each in holders if takes(each, key)}
            for arm, each in holders if takers else []:
                shared = (section, key) not in arm.overrides or (section, key) in grid
                if (shared or arm.condition in takers) and not takes(each, key):
                    del each[section][key]
