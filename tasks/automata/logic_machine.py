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
START = 2  # the state with no operator to remember, and no case begun


class Step(NamedTuple):
    operator: str  # empty in the operand steps under the cue "once"
    bits: str  # empty in the cue step under the cue "once"
    first: bool  # whether this step begins its case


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

        With one operator, the machine applies it whatever the cue, like a net that has forgotten.
        """
        taught = list(shares)
        transitions = functools.partial(self._transitions, shares, recue * (len(taught) > 1))
        states, (probability, response, trial_type, following) = tabulated(START, transitions)
        operator, bits, _ = self._unpack(states)
        first = np.where(bits > 1, bits >> (np.frexp(bits)[1] - 2).clip(0), 0)
        variables = {"operator": operator, "first operand": first}
        truth_table, symbols = self._truth_table(taught), list(self.steps)
        shown = [[*section.lead, *sum(section.cases[:4], ())] for section in truth_table.sections]
        machine = Machine(
            symbols=tuple(symbols),
            inputs=tuple(self._features[0]),
            responses=("0", "1"),
            trial_types=tuple(taught),
            epoch_steps=100 * self.steps_per_case,
            example=" ".join(
                symbols[k] for part in shown[: 4 // self.steps_per_case or 1] for k in part
            ),
            probability=probability,
            response=response.astype(np.int32),
            trial_type=trial_type.astype(np.int32),
            following=following.astype(np.int32),
            features=self._features[1],
            variables={
                name: numbered([value or None for value in values.tolist()])
                for name, values in variables.items()
                if values.any()
            },
            held_out=None,
            openers=openers_of(response, following),
            outputs=1,
            truth_table=truth_table,
        )
        if self.sweep:
            return machine.swept(int(self.cue == "once" and len(taught) == 1))
        return machine

    def _unpack(self, states: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Unpack states, each of which holds three fields in one integer.

        operator    the one to remember, numbered from 1; 0 is none
        bits        the operands of an unfinished case, after a leading 1
        cued        1 if the step before was a cue
        """
        return states >> (self.inputs + 1), (states >> 1) % 2**self.inputs, states % 2

    def _transitions(
        self, shares: Mapping[str, float], recue: float, states: Numbers
    ) -> tuple[NDArray[Any], ...]:
        """The probability, response, trial type and next state, each as `[state, symbol]`."""
        names, taught, once = ["", *self.tables], list(shares), self.cue == "once"
        kept, bits, cued = self._unpack(states[:, None])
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
        """The answers, as `[operator, case]`. Row 0, for no operator, is -1: no answer is asked."""
        tables = [[-1] * 2**self.inputs, *([*map(int, table)] for table in self.tables.values())]
        return np.array(tables, np.int8)

    @cached_property
    def steps(self) -> dict[str, Step]:
        """The step that each symbol stands for."""
        once = self.cue == "once"
        steps = {name: Step(name, "", True) for name in self.tables if once}
        for name in [""] if once else self.tables:
            for case in ["00", "11"] if self.serial else cases(self.inputs):
                steps |= self._case_steps(name, case)
        return steps

    def _case_steps(self, name: str, case: str) -> list[tuple[str, Step]]:
        if self.serial:
            marks = (":", *"+" * (len(case) - 1))
            pairs = zip(marks, case, strict=True)
            return [(name + mark + bit, Step(name, bit, mark == ":")) for mark, bit in pairs]
        return [(f"{name}:{case}" if name else case, Step(name, case, True))]

    @cached_property
    def _features(self) -> tuple[list[str], NDArray[np.float32]]:
        """The input units, and their values at each symbol."""
        rows = list(map(self._active, self.steps))
        units = list(dict.fromkeys(unit for row in rows for unit in row))
        return units, np.array([[row.get(unit, 0) for unit in units] for row in rows], np.float32)

    def _active(self, symbol: str) -> dict[str, float]:
        step, units = self.steps[symbol], dict[str, float]()
        if self.cue == "scalar":
            units = {"operator": self.codes[step.operator]}
        elif self.cue != "none":
            units = {f"operator {name}": name == step.operator for name in self.tables}
        if self.serial:
            return units | {"operand": step.bits == "1", "first": step.first and bool(step.bits)}
        return units | {f"operand {k}": bit == "1" for k, bit in enumerate(step.bits, 1)}

    def _truth_table(self, taught: list[str]) -> TruthTable:
        number, once = {symbol: k for k, symbol in enumerate(self.steps)}, self.cue == "once"
        sections = []
        for name in taught:
            steps = (self._case_steps("" if once else name, case) for case in cases(self.inputs))
            symbols = [tuple(number[symbol] for symbol, _ in case) for case in steps]
            sections.append(Section((number[name],) if once else (), symbols))
        return TruthTable(sections, cases(self.inputs))
