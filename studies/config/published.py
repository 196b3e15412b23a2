"""Figures from the literature, which the report sets beside a study's own."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from slotlab.studies.config.settings import Table, parsed
from slotlab.studies.errors import unknown
from slotlab.training.tables.measures import QUANTITIES


class Published(BaseModel, frozen=True):
    condition: str = Field(description="the condition that it bears on")
    quantity: str = Field(description="of ours")
    figure: str = Field(max_length=200, description="as it was published")
    source: str = Field(max_length=200, description="where")


def resolve_published(tables: Sequence[Table], names: Mapping[str, str]) -> list[Published]:
    """`names` maps full names to those without a grid point, which stand for every point."""
    found = []
    for table in tables:
        entry = parsed(Published, table, "published.")
        if entry.quantity not in QUANTITIES and not entry.quantity.startswith("errors/"):
            raise unknown("published.quantity", entry.quantity, [*QUANTITIES, "errors/TRIAL TYPE"])
        meant = [full for full, short in names.items() if entry.condition in (full, short)]
        if not meant:
            raise unknown("condition in published:", entry.condition, names)
        found += [entry.model_copy(update={"condition": name}) for name in meant]
    return found
