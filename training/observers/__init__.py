"""The observers. Each one that applies to a condition watches all its blocks, in this order."""

from slotlab.training.observer import Observer
from slotlab.training.observers.audit import Audit
from slotlab.training.observers.criterion import Criterion
from slotlab.training.observers.final_test import RowTest, StreamTest
from slotlab.training.observers.scores import StageScores
from slotlab.training.observers.slot_analysis import SlotAnalysis
from slotlab.training.observers.suites import SuiteRunner
from slotlab.training.observers.tracking import Tracking
from slotlab.training.setup import Setup
from slotlab.training.tables import TABLES
from slotlab.training.tables.schema import TableSpec

OBSERVERS: list[type[Observer]] = [
    Criterion,
    StageScores,
    SuiteRunner,
    StreamTest,
    RowTest,
    Tracking,
    SlotAnalysis,
    Audit,
]


def observers_of(setup: Setup) -> list[type[Observer]]:
    return [observer for observer in OBSERVERS if observer.applies(setup)]


def declared_tables() -> dict[str, TableSpec]:
    """The built-in tables, and any further ones that an observer declares."""
    return TABLES | {table.name: table for observer in OBSERVERS for table in observer.tables}
