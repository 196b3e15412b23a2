"""How operators and their cases become steps. These all ask for OR of 0 and 1:

operands    cue "once"      any other cue
together    OR  01          OR:01
serial      OR  :0  +1      OR:0  OR+1
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.automata.operators import cases
from slotlab.tasks.machine import Machine, numbered, openers_of, tabulated
from slotlab.tasks.truth_table import Section, TruthTable

Cue = Literal["scalar", "one-hot", "once", "none"]
Numbers = NDArray[np.int32]
START = 2  # the state with no operator in mind, and no case begun


class Step(NamedTuple):
    operator: str  # none after a cue that came once
    bits: str  # none in that cue
    first: bool  # of its case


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
        taught = list(shares)
        transitions = functools.partial(self._transitions, shares, recue * (len(taught) > 1))
        places, (probability, response, trial_type, following) = tabulated(START, transitions)
        operator, bits, _ = self._parts(places)
        first = np.where(bits > 1, bits >> (np.frexp(bits)[1] - 2).clip(0), 0)
        variables = {"operator": operator, "first operand": first}
        quiz, symbols = self._quiz(taught), list(self.steps)
        shown = [[*section.lead, *sum(section.cases[:4], ())] for section in quiz.sections]
        machine = Machine(
            tuple(symbols),
            tuple(self._seen[0]),
            ("0", "1"),
            tuple(taught),
            100 * self.steps_per_case,
            " ".join(symbols[k] for part in shown[: 4 // self.steps_per_case or 1] for k in part),
            probability=probability,
            response=response.astype(np.int32),
            trial_type=trial_type.astype(np.int32),
            following=following.astype(np.int32),
            features=self._seen[1],
            variables={
                name: numbered([value or None for value in values.tolist()])
                for name, values in variables.items()
                if values.any()
            },
            held_out=None,
            metrics=None,
            openers=openers_of(response, following),
            outputs=1,
            truth_table=quiz,
        )
        return (
            machine.swept(int(self.cue == "once" and len(taught) == 1)) if self.sweep else machine
        )

    def _parts(self, places: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """A state is one number, which packs these three.

        operator    that has to be kept in mind, from 1; 0 is none
        bits        of an unfinished case, after a leading 1
        cued        1 if the step before was a cue
        """
        return places >> (self.inputs + 1), (places >> 1) % 2**self.inputs, places % 2

    def _transitions(
        self, shares: Mapping[str, float], recue: float, places: Numbers
    ) -> tuple[NDArray[Any], ...]:
        """The probability, response, trial type and next state, each as `[place, symbol]`."""
        names, taught, once = ["", *self.tables], list(shares), self.cue == "once"
        kept, bits, cued = self._parts(places[:, None])
        given, length, value, first = self._columns
        operands = 0.5**length
        drawn = np.array([shares.get(name, 0) / sum(shares.values()) for name in names])[given]

        starting = operands * drawn * first
        if once:
            cueing = np.where(kept == 0, 1, np.where(cued, 0, recue))
            starting = np.where(length, (1 - cueing) * operands * first, cueing * drawn)
        going_on = operands * ((first == 0) & ((given == 0) | (given == kept)))

        operator = np.where(given, given, kept)
        if len(taught) == 1:
            operator = np.where(operator, names.index(taught[0]), 0)
        kinds = np.array([taught.index(name) if name in shares else 0 for name in names])
        operands_so_far = np.where(first, 1, bits) << length | value
        ends, case = np.divmod(operands_so_far, 2**self.inputs)
        remembered = np.where(ends, operator if once else 0, operator)
        after = np.where(ends, START, 2 * operands_so_far + (operands_so_far == 1))
        return (
            np.where(bits > 1, going_on, starting),
            np.where(ends, self._answers[operator, case], -1),
            kinds[operator],
            remembered << (self.inputs + 1) | after,
        )

    @cached_property
    def _columns(self) -> Numbers:
        """For each symbol: its operator's number, its count of bits, their value, and `first`."""
        number = {name: k for k, name in enumerate(["", *self.tables])}
        steps = self.steps.values()
        rows = [(number[s.operator], len(s.bits), int(s.bits or "0", 2), s.first) for s in steps]
        return np.array(rows, np.int32).T

    @cached_property
    def _answers(self) -> NDArray[np.int8]:
        """`[operator, case]`. With no operator, no answer is asked for."""
        tables = [[-1] * 2**self.inputs, *([*map(int, table)] for table in self.tables.values())]
        return np.array(tables, np.int8)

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

    def _quiz(self, taught: list[str]) -> TruthTable:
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
        return TruthTable(sections, cases(self.inputs))
