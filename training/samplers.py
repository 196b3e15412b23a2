"""A state machine's stream and a table's rows are drawn alike."""

from typing import Any

from slotlab.tasks.data.rows import RowSampler
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Sampler


def sampler_of(*machines: Machine) -> Any:
    return (RowSampler if machines[0].lesson else Sampler)(*machines)
