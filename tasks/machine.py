"""A task as a probabilistic state machine.

One table gives the training stream, the right answers and the probes. It has an entry for every
symbol in every state, so it can answer strings that it would never produce.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

State = TypeVar("State", bound=Hashable)


class Transition(NamedTuple):
    """What a symbol means in a state."""

    probability: float
    response: str | None  # None: any response will do, and the step carries no loss
    trial_type: str
    following: Any


@dataclass(frozen=True, eq=False)
class Machine:
    """The tables are `[state, symbol]`, and state 0 is the start."""

    symbols: tuple[str, ...]
    responses: tuple[str, ...]
    trial_types: tuple[str, ...]
    epoch_steps: int
    example: str  # a short string that shows what the task is about
    probability: NDArray[np.float64]
    response: NDArray[np.int32]  # -1 where none is asked for
    trial_type: NDArray[np.int32]
    following: NDArray[np.int32]

    @staticmethod
    def explore(
        start: State,
        transition: Callable[[State, str], Transition],
        *,
        symbols: Sequence[str],
        responses: Sequence[str],
        trial_types: Sequence[str],
        epoch_steps: int,
        example: str,
    ) -> "Machine":
        """Tabulate `transition` over every state that some string reaches."""
        states, numbers, rows = [start], {start: 0}, []
        for state in states:
            rows.append([transition(state, symbol) for symbol in symbols])
            if abs(sum(entry.probability for entry in rows[-1]) - 1) > 1e-9:
                raise ValueError(f"the probabilities in {state} do not add up to 1")
            for entry in rows[-1]:
                if entry.following not in numbers:
                    numbers[entry.following] = len(states)
                    states.append(entry.following)

        def table(read: Callable[[Transition], float], dtype: type = np.int32) -> NDArray[Any]:
            return np.array([[read(entry) for entry in row] for row in rows], dtype)

        return Machine(
            tuple(symbols),
            tuple(responses),
            tuple(trial_types),
            epoch_steps,
            example,
            probability=table(lambda entry: entry.probability, np.float64),
            response=table(lambda e: -1 if e.response is None else responses.index(e.response)),
            trial_type=table(lambda entry: trial_types.index(entry.trial_type)),
            following=table(lambda entry: numbers[entry.following]),
        )

    def read(self, text: str) -> list[int]:
        """Symbol numbers, from text in either case. Spaces and commas separate longer symbols."""
        known = {symbol.upper(): k for k, symbol in enumerate(self.symbols)}
        known |= {symbol: k for k, symbol in enumerate(self.symbols)}
        words = text.replace(",", " ").split()
        if all(len(symbol) == 1 for symbol in self.symbols):
            words = list("".join(words))
        numbers = [known.get(word, known.get(word.upper(), -1)) for word in words]
        if -1 in numbers:
            at = numbers.index(-1)
            raise ValueError(
                f"{words[at]!r}, at position {at + 1}, is not a symbol of this task. "
                f"Its symbols are {' '.join(self.symbols)}."
            )
        return numbers

    def answers(self, symbols: Sequence[int]) -> list[str]:
        """The right response to each symbol, with "-" where none is asked for."""
        state, answers = 0, []
        for symbol in symbols:
            answers.append((*self.responses, "-")[self.response[state, symbol]])
            state = self.following[state, symbol]
        return answers

    def frequencies(self) -> NDArray[np.float64]:
        """The long-run share of steps that take each transition."""
        visits = np.eye(1, len(self.probability))[0]
        for _ in range(100_000):
            flow = visits[:, None] * self.probability
            arrivals = np.bincount(self.following.ravel(), flow.ravel(), len(visits))
            if np.abs(arrivals - visits).sum() < 1e-10:
                break
            visits = (visits + arrivals) / 2  # lingering keeps a periodic machine from cycling
        return np.asarray(flow)

    def majority_response(self) -> int:
        asked = self.response >= 0
        return int(np.bincount(self.response[asked], self.frequencies()[asked]).argmax())

    def balanced(self) -> "Machine":
        """The same task, with its transitions taken as nearly equally often as can be.

        Flow into a state must equal flow out, so equal use is seldom possible. The flow of
        greatest entropy has the form `height[source] / height[target]`, and is found by raising
        or lowering each state until it balances.
        """
        recurrent = self.frequencies().sum(1) > 1e-9
        source, symbol = np.nonzero((self.probability > 0) & recurrent[:, None])
        target = self.following[source, symbol]
        height = np.ones(len(recurrent))
        for _ in range(100_000):
            flow = height[source] / height[target]
            inward, outward = (np.bincount(end, flow, len(height)) for end in (target, source))
            excess = np.divide(
                inward, outward, out=np.ones(len(height)), where=inward * outward > 0
            )
            if np.abs(excess - 1).max() < 1e-6:
                break
            height *= np.sqrt(np.sqrt(excess))
        weight = (self.probability > 0).astype(np.float64)
        weight[source, symbol] = flow
        return replace(self, probability=weight / weight.sum(1, keepdims=True))
