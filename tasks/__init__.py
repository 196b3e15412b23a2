"""What is learnt. A task is a function from its settings to a `Machine`."""

from collections.abc import Callable

from slotlab.tasks.machine import Machine
from slotlab.tasks.twelve_ax import twelve_ax

TASKS: dict[str, Callable[..., Machine]] = {
    "12ax": twelve_ax,
}
