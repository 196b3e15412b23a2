"""How operators and their cases become steps. These all ask for OR of 0 and 1:

operands    cue "once"      any other cue
together    OR  01          OR:01
serial      OR  :0  +1      OR:0  OR+1
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine, Transition
from slotlab.tasks.operators import cases
from slotlab.tasks.quiz import Quiz, Section

Cue = Literal["scalar", "one-hot", "once", "none"]


class Step(NamedTuple):
    operator: str  # none after a cue that came once
    bits: str  # none in that cue
    first: bool  # of its case


class Place(NamedTuple):
    operator: str = ""  # that has to be kept in mind
    bits: str = ""  # of an unfinished case
    cued: bool = False  # by the step before


@dataclass(frozen=True)
class Presentation:
    tables: Mapping[str, str]
    codes: Mapping[str, float]
    inputs: int
    cue: Cue
    serial: bool
    sweep: bool

    @property
    def steps_per_case(self) -> int:
        return self.inputs if self.serial else 1

    def machine(self, shares: Mapping[str, float], recue: float) -> Machine:
        """A mixture of operators. Under "once", a new cue follows a case with the chance `recue`.

        A lone operator's machine answers by its rule whatever the cue, as a net that forgets does.
        """
        once, taught, total = self.cue == "once", list(shares), sum(shares.values())
        recue *= len(taught) > 1

        def probability(place: Place, step: Step) -> float:
            operands, drawn = 0.5 ** len(step.bits), shares.get(step.operator, 0) / total
            if place.bits:
                return operands * (not step.first and step.operator in ("", place.operator))
            if not once:
                return operands * drawn * step.first
            cueing = 1 if not place.operator else 0 if place.cued else recue
            return (1 - cueing) * operands * step.first if step.bits else cueing * drawn

        def transition(place: Place, symbol: str) -> Transition:
            step = self.steps[symbol]
            chance, operator = probability(place, step), step.operator or place.operator
            operator = taught[0] if operator and len(taught) == 1 else operator
            kind = operator if operator in shares else taught[0]
            bits = step.bits if step.first else place.bits + step.bits
            if len(bits) < self.inputs:
                return Transition(chance, None, kind, Place(operator, bits, not bits))
            answer = self.tables[operator][int(bits, 2)] if operator else None
            return Transition(chance, answer, kind, Place(operator if once else ""))

        quiz, symbols = self._quiz(taught), list(self.steps)
        shown = [[*own.lead, *sum(own.cases[:4], ())] for own in quiz.sections]
        machine = Machine.explore(
            Place(),
            transition,
            symbols=symbols,
            inputs=self._seen[0],
            active=self._seen[1],
            responses=("0", "1"),
            trial_types=taught,
            epoch_steps=100 * self.steps_per_case,
            example=" ".join(
                symbols[k] for own in shown[: 4 // self.steps_per_case or 1] for k in own
            ),
            variables=lambda place: {
                "operator": place.operator or None,
                "first operand": place.bits[:1] or None,
            },
        )
        machine = replace(machine, outputs=1, quiz=quiz)
        return machine.swept(int(once and len(taught) == 1)) if self.sweep else machine

    @cached_property
    def steps(self) -> dict[str, Step]:
        """By symbol."""
        once = self.cue == "once"
        steps = {name: Step(name, "", True) for name in self.tables if once}
        for name in [""] if once else self.tables:
            for case in ["00", "11"] if self.serial else cases(self.inputs):
                steps |= self._spelt(name, case)
        return steps

    def _spelt(self, name: str, case: str) -> list[tuple[str, Step]]:
        if self.serial:
            marks = (":", *"+" * (len(case) - 1))
            pairs = zip(marks, case, strict=True)
            return [(name + mark + bit, Step(name, bit, mark == ":")) for mark, bit in pairs]
        return [(f"{name}:{case}" if name else case, Step(name, case, True))]

    @cached_property
    def _seen(self) -> tuple[list[str], NDArray[np.float32]]:
        """The input units, and their values at each symbol."""
        values = list(map(self._active, self.steps))
        units = list(dict.fromkeys(unit for own in values for unit in own))
        return units, np.array([[own.get(unit, 0) for unit in units] for own in values], np.float32)

    def _active(self, symbol: str) -> dict[str, float]:
        step, units = self.steps[symbol], dict[str, float]()
        if self.cue == "scalar":
            units = {"operator": self.codes[step.operator]}
        elif self.cue != "none":
            units = {f"operator {name}": name == step.operator for name in self.tables}
        if self.serial:
            return units | {"operand": step.bits == "1", "first": step.first and bool(step.bits)}
        return units | {f"operand {k}": bit == "1" for k, bit in enumerate(step.bits, 1)}

    def _quiz(self, taught: list[str]) -> Quiz:
        number, once = {symbol: k for k, symbol in enumerate(self.steps)}, self.cue == "once"
        sections = [
            Section(
                (number[name],) if once else (),
                [
                    tuple(number[symbol] for symbol, _ in self._spelt("" if once else name, case))
                    for case in cases(self.inputs)
                ],
            )
            for name in taught
        ]
        return Quiz(sections, cases(self.inputs))
