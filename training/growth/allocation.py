"""What an allocation does to a learner: its slots' learning rates, and its size."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from slotlab.engine.rule import Population, group, named
from slotlab.training.growth.trigger import Trigger
from slotlab.training.model.learner import Learner
from slotlab.training.model.slots import SHARED, Labels, Slots
from slotlab.training.types import Rows


class Allocation(BaseModel, frozen=True):
    """The `[growth]` table of a study. A rule adds settings of its own to it."""

    rule: str = Field("none", description="when to allocate: a rule's name, or file.py:Class")
    max_slots: int = Field(8, ge=1, le=256, description="the cap")
    new_slots: int = Field(1, ge=0, le=256, description="slots that an allocation adds")
    silent: bool = Field(True, description="a new slot starts with no effect on the output")
    old_slots: Literal["frozen", "slowed", "untouched"] = Field(
        "slowed", description="what an allocation does to the older slots"
    )
    slowing: float = Field(0.1, ge=0, le=1, description="factor on a slowed slot's rate, each time")
    hold_readout: bool = Field(False, description="a slot's rate also governs its output weights")
    rate_decay: float = Field(0.0, ge=0, lt=1, description="share of a slot's rate lost each epoch")
    restart: Literal["new", "all", "none"] = Field(
        "new", description="the slots whose decay an allocation undoes"
    )


@dataclass(frozen=True)
class Growth:
    """A slot's rate is `held`, by freezing or slowing, times `faded`, by decay."""

    settings: Allocation
    trigger: Trigger
    donor: Trigger | None = None

    @property
    def adds_slots(self) -> bool:
        return self.settings.rule != "none" and self.settings.new_slots > 0

    def begin(self, learners: int, slots: int) -> Population:
        counts = {name: np.zeros(learners, np.int64) for name in ("count", "last_at", "capped")}
        rates = {name: np.ones((learners, slots)) for name in ("held", "faded")}
        born = {"born_at": np.zeros((learners, slots), np.int64)}
        return named("growth", counts | rates | born) | self.trigger.begin(learners)

    def next_size(self, slots: int) -> int | None:
        """The number of slots after an allocation, or None at the cap."""
        size = min(slots + self.settings.new_slots, self.settings.max_slots)
        return size if size > slots or not self.settings.new_slots else None

    def fade(self, arrays: Population) -> None:
        if self.settings.rate_decay:
            arrays["growth/faded"] *= 1 - self.settings.rate_decay
            self._set_rates(arrays)

    def allocate(self, arrays: Population, rows: Rows) -> None:
        """Changes the old slots' rates. With `new_slots` at 0, one more slot becomes old."""
        settings, growth = self.settings, group(arrays, "growth")
        growth["count"][rows] += 1
        growth["last_at"][rows] = arrays["progress/epochs"][rows]
        slots = growth["held"].shape[1]
        old = np.minimum(growth["count"][rows, None], slots - 1) > np.arange(slots)
        factor = {"frozen": 0, "slowed": settings.slowing, "untouched": 1}[settings.old_slots]
        growth["held"][rows] *= factor if settings.new_slots else np.where(old, factor, 1)
        if settings.restart == "all":
            growth["faded"][rows] = 1
        self._set_rates(arrays)

    def renew(self, arrays: Population, rows: Rows) -> None:
        """Gives every slot its full rate again."""
        arrays["growth/held"][rows] = arrays["growth/faded"][rows] = 1
        self._set_rates(arrays)

    def enlarged(self, old: Population, newborn: Population, learner: Learner) -> Population:
        """The learners, with the further slots of `newborn`, a population of the larger size.

        A new slot's weights into older ones start at 0, so the older ones work as they did.
        In a copy of the net, or a part that cannot learn, a new slot is always silent.
        """
        had, slots = old["growth/held"].shape[1], learner.slots
        assert slots
        new = dict(old)
        for key, array in newborn.items():
            if (name := slots.tensor_of(key)) is not None:
                kept = key.startswith("fixed/teacher/") or name in learner.frozen
                if kept or key.startswith(("weights/", "fixed/anchor/")):
                    feeds = slots.feeds(name)
                    inward = (feeds < had) & (self.settings.silent | kept | (feeds != SHARED))
                    array = np.where(inward & (slots.reads(name) >= had), np.float32(0), array)
                new[key] = array.copy()
                np.moveaxis(new[key], 0, -1)[slots.older(name, had)] = np.moveaxis(old[key], 0, -1)
            elif key.startswith("optimizer/"):  # a step count: each new slot's starts at 0
                new[key] = _appended(old[key], 0, slots.count - had)
        faded = old["growth/faded"][:, :1] if self.settings.restart == "none" else 1
        born = old["growth/last_at"][:, None]
        for name, value in {"held": 1, "faded": faded, "born_at": born}.items():
            new[f"growth/{name}"] = _appended(old[f"growth/{name}"], value, slots.count - had)
        new["fixed/rates"] = newborn["fixed/rates"].copy()
        self._set_rates(new)
        return new

    def _set_rates(self, arrays: Population) -> None:
        rates = arrays["growth/held"] * arrays["growth/faded"]
        arrays["fixed/rates"][:, 1::2] = rates
        if self.settings.hold_readout:
            arrays["fixed/rates"][:, 2::2] = rates


def rate_index(slots: Slots, name: str) -> Labels:
    """Each element's place in `fixed/rates`: first the shared, then each slot and its readout."""
    feeds, reads = slots.feeds(name), slots.reads(name)
    if (feeds != SHARED).all():
        return 2 * feeds + 1
    return np.where(feeds != SHARED, 2 * feeds + 1, 2 * reads + 2)


def _appended(array: NDArray[Any], value: Any, columns: int) -> NDArray[Any]:
    return np.concatenate([array, np.full((len(array), columns), value, array.dtype)], axis=1)
