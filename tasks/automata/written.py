"""A state machine, written out in TOML.

[states.saw-a]
A = { p = 0.5, respond = "same", next = "saw-a" }
B = { p = 0.5, respond = "other", next = "saw-b" }
"""

import math
import tomllib
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from slotlab.tasks.machine import Machine, Transition
from slotlab.tasks.task import check_names

MOST_TRANSITIONS, EXAMPLE_LENGTH = 2_000_000, 16
UNASKED = "unasked"  # the trial type of a step that asks for nothing


class Entry(BaseModel, extra="forbid", strict=True):
    p: float | None = Field(None, ge=0, le=1, description="probability; by default shares the rest")
    respond: str | int | None = Field(None, description="correct response; by default any will do")
    next: str | None = Field(None, min_length=1, description="next state; by default the same one")
    type: str | None = Field(None, description="trial type; by default the response")


class Written(BaseModel, extra="forbid", strict=True):
    states: dict[str, dict[str, Entry]] = Field(min_length=1, description="by state, then symbol")
    start: str | None = Field(None, description="initial state; by default the first listed")
    epoch_steps: int = Field(150, ge=1, le=10_000_000, description="steps in an epoch")
    example: str | None = Field(None, description="a string for the report to trace")
    variables: dict[str, dict[str, str | int]] = Field(
        {}, description="what a memory might hold: each variable's value in some of the states"
    )

    @staticmethod
    def read(source: bytes) -> "Written":
        try:
            return Written(**tomllib.loads(source.decode("utf-8-sig")))
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text, as TOML must be") from None
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"it is not valid TOML: {error}") from None
        except ValidationError as error:
            problem = max(error.errors(), key=lambda found: found["type"] == "extra_forbidden")
            table = Entry if problem["loc"][1:] else Written
            known = f"it is not one of {', '.join(table.model_fields)}"
            cause = known if problem["type"] == "extra_forbidden" else problem["msg"].lower()
            raise ValueError(f"{'.'.join(map(str, problem['loc'][:4]))}: {cause}") from None

    @property
    def first(self) -> str:
        return next(iter(self.states)) if self.start is None else self.start

    def machine(self) -> Machine:
        """Build the task. A symbol that a state does not list has probability 0 there."""
        self._check_names()
        rows = {name: self._row(name) for name in self.states}
        entries = [entry for row in rows.values() for entry in row.values()]
        symbols = list(dict.fromkeys(symbol for row in rows.values() for symbol in row))
        responses = list(dict.fromkeys(e.response for e in entries if e.response is not None))
        kinds = list(dict.fromkeys(entry.trial_type for entry in entries))
        if len(symbols) * len(rows) > MOST_TRANSITIONS or len(responses) > 127 or kinds[256:]:
            raise ValueError(
                f"the limits are {MOST_TRANSITIONS:,} for states × symbols, "
                "127 responses and 256 trial types"
            )
        check_names(symbols, responses)
        machine = Machine.explore(
            self.first,
            lambda state, symbol: rows[state].get(symbol, Transition(0, None, kinds[0], state)),
            symbols=symbols,
            responses=responses,
            trial_types=kinds,
            epoch_steps=self.epoch_steps,
            example=self.example or " ".join(self._tour(rows)),
            variables=lambda state: {k: values.get(state) for k, values in self.variables.items()},
        )
        machine.read(machine.example)
        return machine

    def reached(self) -> list[str]:
        """The states that the stream can visit."""
        found, known = [self.first], {self.first}
        for state in found:
            for entry in self._row(state).values():
                if entry.probability and entry.following not in known:
                    found.append(entry.following)
                    known.add(entry.following)
        return found

    def _row(self, state: str) -> dict[str, Transition]:
        row = self.states[state]
        given = math.fsum(entry.p or 0 for entry in row.values())
        sharing = sum(entry.p is None for entry in row.values())
        share = max(1 - given, 0) / max(sharing, 1)
        if abs((total := given + sharing * share) - 1) > 1e-6:
            raise ValueError(f"the probabilities in the state {state} add up to {total:.6g}, not 1")
        transitions = {}
        for symbol, entry in row.items():
            response = None if entry.respond is None else str(entry.respond)
            chance = (share if entry.p is None else entry.p) / total
            kind, following = entry.type or response or UNASKED, entry.next or state
            transitions[symbol] = Transition(chance, response, kind, following)
        return transitions

    def _check_names(self) -> None:
        named: dict[str, Any] = {"start": self.first}
        named |= {
            f"states.{state}.{symbol}.next": entry.next or state
            for state, row in self.states.items()
            for symbol, entry in row.items()
        }
        named |= {f"variables.{k}.{s}": s for k, values in self.variables.items() for s in values}
        for where, state in named.items():
            if state not in self.states:
                raise ValueError(f"{where}: there is no state {state!r}")

    def _tour(self, rows: dict[str, dict[str, Transition]]) -> list[str]:
        """An example string, which takes the least used legal transition at each step."""
        state, path = self.first, list[tuple[str, str]]()
        for _ in range(EXAMPLE_LENGTH):
            legal = [(state, symbol) for symbol, entry in rows[state].items() if entry.probability]
            path.append(min(legal, key=path.count))
            state = rows[state][path[-1][1]].following
        return [symbol for _, symbol in path]
