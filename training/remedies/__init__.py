"""Remedies for forgetting. Each works with any model, and while it grows."""

from collections.abc import Callable

from slotlab.training.remedies.columns import Fresh, Progressive
from slotlab.training.remedies.distillation import LwF, PseudoRehearsal
from slotlab.training.remedies.elastic import EWC, SynapticIntelligence
from slotlab.training.remedies.rehearsal import Rehearsal
from slotlab.training.remedies.remedy import Remedy

REMEDIES: dict[str, Callable[..., Remedy]] = {
    "none": Remedy,
    "rehearsal": Rehearsal,
    "pseudo-rehearsal": PseudoRehearsal,
    "ewc": EWC,
    "si": SynapticIntelligence,
    "lwf": LwF,
    "progressive": Progressive,
    "fresh": Fresh,
}
