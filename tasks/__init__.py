"""What is learnt. Each entry of `TASKS` is a function from its settings to a `Task`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from slotlab.tasks.automata.ax_cpt import ax_cpt
from slotlab.tasks.automata.counting import counter, running_parity
from slotlab.tasks.automata.finite import parity, sine, two_spirals
from slotlab.tasks.automata.grammar import grammar
from slotlab.tasks.automata.logic import logic
from slotlab.tasks.automata.reber import embedded_reber, reber
from slotlab.tasks.automata.serial_recall import serial_recall
from slotlab.tasks.automata.shaping import cue_stage, digit_stage, shaping
from slotlab.tasks.automata.store_ignore_recall import store_ignore_recall
from slotlab.tasks.automata.twelve_ax import twelve_ax
from slotlab.tasks.recorded.neurogym import neurogym
from slotlab.tasks.task import SequenceTask

TASKS: dict[str, Callable[..., SequenceTask]] = {
    "12ax": twelve_ax,
    "12ax-digit": digit_stage,
    "12ax-cue": cue_stage,
    "ax-cpt": ax_cpt,
    "store-ignore-recall": store_ignore_recall,
    "serial-recall": serial_recall,
    "logic": logic,
    "running-parity": running_parity,
    "counter": counter,
    "reber": reber,
    "embedded-reber": embedded_reber,
    "grammar": grammar,
    "two-spirals": two_spirals,
    "parity": parity,
    "sine": sine,
    "neurogym": neurogym,
}

# Each turns a study's `[task]` table into the tables of the stages that lead up to it.
CURRICULA: dict[str, Callable[[Mapping[str, Any]], list[dict[str, Any]]]] = {
    "shaping": partial(shaping, by_digit=False),
    "shaping-by-digit": partial(shaping, by_digit=True),
}
