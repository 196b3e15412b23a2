"""A state machine's stream, a recording and a table's rows are drawn alike."""

from typing import Any

from slotlab.tasks.data.rows import RowSampler
from slotlab.tasks.machine import Machine
from slotlab.tasks.recording import Player
from slotlab.tasks.sampler import Sampler


def sampler_of(*machines: Machine) -> Any:
    first = machines[0]
    return (RowSampler if first.lesson else Player if first.recording else Sampler)(*machines)
