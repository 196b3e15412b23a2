"""What looks at a population as it trains."""

from slotlab.training.tables import TABLES
from slotlab.training.tables.schema import TableSpec


def declared_tables() -> dict[str, TableSpec]:
    """The built-in tables, and any that a registered observer declares."""
    return dict(TABLES)
