"""Tasks that are rows of data, which each seed splits its own way. A function gives a `Dataset`."""

from collections.abc import Callable

from slotlab.tasks.data.dataset import Dataset
from slotlab.tasks.data.reading.table import table
from slotlab.tasks.data.synthetic import four_tasks, peaks, two_numbers

DATASETS: dict[str, Callable[..., Dataset]] = {
    "table": table,
    "four-tasks": four_tasks,
    "peaks": peaks,
    "two-numbers": two_numbers,
}
