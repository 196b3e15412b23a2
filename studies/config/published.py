"""Figures from the literature, which the report sets beside a study's own."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from slotlab.studies.config.settings import Table, checked, settings_of
from slotlab.studies.errors import unknown
from slotlab.training.tables.measures import QUANTITIES


class Published(BaseModel, frozen=True):
    condition: str = Field(description="the condition that it bears on")
    quantity: str = Field(description="of ours")
    figure: str = Field(max_length=200, description="as it was published")
    source: str = Field(max_length=200, description="where")


def resolve_published(tables: Sequence[Table], names: Mapping[str, str]) -> list[Published]:
    """`names` maps each condition to its name without a grid point, which means every point."""
    found = []
    for table in tables:
        entry = Published(**checked(table, settings_of(Published), "published."))
        if entry.quantity not in QUANTITIES and not entry.quantity.startswith("errors/"):
            raise unknown("published.quantity", entry.quantity, [*QUANTITIES, "errors/TRIAL TYPE"])
        meant = [full for full, short in names.items() if entry.condition in (full, short)]
        if not meant:
            raise unknown("condition in published:", entry.condition, names)
        found += [entry.model_copy(update={"condition": name}) for name in meant]
    return found
