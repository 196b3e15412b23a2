"""A task as a probabilistic state machine.

One table gives the training stream, the right answers and the probes. It has an entry for every
symbol in every state, so it can answer strings that it would never produce.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.truth_table import TruthTable

if TYPE_CHECKING:
    from slotlab.tasks.data.splits import Splits
    from slotlab.tasks.recorded.recording import Recording

Counts = Mapping[str, NDArray[np.int64]]  # by trial type, and then by learner
Metrics = Callable[[Counts, Counts], dict[str, NDArray[np.float64]]]  # from errors and trials
LONGEST_SWEEP = 1024  # cases


class Transition(NamedTuple):
    """What a symbol means in a state."""

    probability: float
    response: str | None  # None: any response will do, and the step carries no loss
    trial_type: str
    following: Any


class Blocks(NamedTuple):
    """A stream of a set length, made of several tasks. They are its machine's trial types."""

    parts: dict[str, "Machine"]
    sequence: list[str]
    steps: list[int]
    order: str  # blocked, shuffled or interleaved


class Loop(NamedTuple):
    """The part of a task that could be any length. The tables are probabilities."""

    unit: str  # of its length
    going_on: NDArray[np.float64]  # if it never ended
    ending: NDArray[np.float64]  # if it ended wherever it could


@dataclass(frozen=True, eq=False)
class Machine:
    """The tables are `[state, symbol]`, and state 0 is the start."""

    symbols: tuple[str, ...]
    inputs: tuple[str, ...]  # the model's input units
    responses: tuple[str, ...]
    trial_types: tuple[str, ...]
    epoch_steps: int
    example: str  # a short string that shows what the task is about
    probability: NDArray[np.float64]
    response: NDArray[np.int32]  # -1 where none is asked for
    trial_type: NDArray[np.int32]
    following: NDArray[np.int32]
    features: NDArray[np.float32]  # `[symbol, input]`: what the model sees of each symbol
    variables: dict[str, NDArray[np.int64]]  # each state's value, from 0; -1 where it has none
    held_out: NDArray[np.float64] | None  # the probabilities of the test, if they are others
    metrics: Metrics | None
    openers: NDArray[np.bool_]  # the symbols that make all earlier ones irrelevant
    outputs: int  # one for each response, or a single one that chooses between two
    task: NDArray[np.int32] | int = 0  # its number in a study of several, or each transition's
    truth_table: TruthTable | None = None
    blocks: Blocks | None = None
    targets: NDArray[np.float32] | None = None  # `[symbol, output]`, for regression
    tolerance: float = 0  # within which such an answer is right
    loop: Loop | None = None
    predicts: bool = False  # a stream asks for its next symbol; `response` is only the likeliest
    span: int = 0  # steps after which training wipes the learner's state
    lesson: "Splits | None" = None  # the rows that its one symbol stands for
    recording: "Recording | None" = None  # its episodes; the tables then hold its example alone

    @property
    def has_rule(self) -> bool:
        """Whether its tables give the one right answer to any string."""
        return not (self.lesson or self.predicts or self.recording)

    @staticmethod
    def explore[State: Hashable](
        start: State,
        transition: Callable[[State, str], Transition],
        *,
        symbols: Sequence[str],
        responses: Sequence[str],
        trial_types: Sequence[str],
        epoch_steps: int,
        example: str,
        inputs: Sequence[str] = (),
        active: Callable[[str], Iterable[str]] | NDArray[np.float32] = lambda symbol: [symbol],
        variables: Callable[[State], Mapping[str, Hashable]] = lambda state: {},
        held_out: Callable[[State, str], float] | None = None,
        metrics: Metrics | None = None,
        loop: tuple[str, Callable[[State, str, float], float]] | None = None,
    ) -> "Machine":
        """Tabulate `transition` over every state that some string reaches.

        Each symbol has an input unit of its own, unless it makes several of `inputs` `active`.
        That may also be a table of their values, as `[symbol, input]`.
        `variables` names what a memory might hold in a state; None means that it need not.
        `loop` is a unit, and a symbol's probability given the chance that the loop ends here.
        """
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

        def chances(chance: Callable[..., float], *given: float) -> NDArray[np.float64]:
            return np.array(
                [[chance(state, s, *given) for s in symbols] for state in states], float
            )

        inputs, described = tuple(inputs or symbols), [variables(state) for state in states]
        response = table(lambda e: -1 if e.response is None else responses.index(e.response))
        following = table(lambda entry: numbers[entry.following])
        if callable(active):
            active = np.array([np.isin(inputs, list(active(s))) for s in symbols], np.float32)
        return Machine(
            tuple(symbols),
            inputs,
            tuple(responses),
            tuple(trial_types),
            epoch_steps,
            example,
            probability=table(lambda entry: entry.probability, np.float64),
            response=response,
            trial_type=table(lambda entry: trial_types.index(entry.trial_type)),
            following=following,
            features=active,
            variables={
                name: numbered([d[name] for d in described])
                for name in described[0]
                if any(d[name] is not None for d in described)
            },
            held_out=chances(held_out) if held_out else None,
            metrics=metrics,
            openers=openers_of(response, following),
            outputs=len(responses),
            loop=Loop(loop[0], chances(loop[1], 0), chances(loop[1], 1)) if loop else None,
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

    def spell(self, symbols: Iterable[int]) -> str:
        """The inverse of `read`."""
        return _joined([self.symbols[k] for k in symbols], self.symbols)

    def spell_responses(self, responses: Sequence[str]) -> str:
        return _joined(responses, self.responses)

    def rearranged(self, where: Any) -> "Machine":
        """With this index applied to every table. `following` keeps its old numbers."""
        loop = self.loop and Loop(self.loop.unit, *(table[where] for table in self.loop[1:]))
        return replace(
            self,
            probability=self.probability[where],
            response=self.response[where],
            trial_type=self.trial_type[where],
            following=self.following[where],
            held_out=None if self.held_out is None else self.held_out[where],
            task=self.task[where] if isinstance(self.task, np.ndarray) else self.task,
            loop=loop,
        )

    def at(self, states: NDArray[np.int64]) -> "Machine":
        """With these states' rows. The caller must then give it a new `following`."""
        variables = {name: values[states] for name, values in self.variables.items()}
        return replace(self.rearranged(states), variables=variables)

    def walk(self, symbols: NDArray[Any], start: Any = 0) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The transitions that `[step, ...]` symbols take, as an index of the tables."""
        states = np.full(symbols.shape, start, np.int64)
        for step in range(1, len(symbols)):
            states[step] = self.following[states[step - 1], symbols[step - 1]]
        return states, symbols

    def tasks_at(self, transitions: tuple[NDArray[Any], ...]) -> NDArray[np.int32]:
        return np.asarray(np.broadcast_to(self.task, self.response.shape)[transitions])

    def answers(self, symbols: Sequence[int]) -> list[str]:
        """The right response to each symbol, with "-" where none is asked for."""
        if self.targets is not None:
            return [f"{self.targets[symbol, 0]:z.2f}" for symbol in symbols]
        return [(*self.responses, "-")[k] for k in self.response[self.walk(np.array(symbols, int))]]

    def swept(self, again: int) -> "Machine":
        """The same task, but its stream is its quiz, repeated for ever from position `again`."""
        assert self.truth_table
        if (cases := len(self.truth_table.sections) * len(self.truth_table.names)) > LONGEST_SWEEP:
            raise ValueError(f"a sweep has {cases:,} cases, and the limit is {LONGEST_SWEEP:,}")
        script, _ = self.truth_table.script(1)
        places = np.arange(len(script))
        states = np.r_[self.walk(script)[0], : len(self.following)]
        probability, following = self.probability[states], self.following[states] + len(script)
        probability[places] = 0
        probability[places, script], following[places, script] = 1, [*places[1:], again]
        return replace(self.at(states), probability=probability, following=following)

    def for_test(self) -> "Machine":
        if own := self.recording:
            return replace(self, recording=own._replace(playing=own.test))
        return self if self.held_out is None else replace(self, probability=self.held_out)

    def frequencies(self) -> NDArray[np.float64]:
        """The long-run share of steps that take each transition."""
        source, symbol = np.nonzero(self.probability)
        target, chance = self.following[source, symbol], self.probability[source, symbol]
        visits, shares = np.eye(1, len(self.probability))[0], np.zeros_like(self.probability)
        for _ in range(100_000):
            flow = visits[source] * chance
            arrivals = np.bincount(target, flow, len(visits))
            if np.abs(arrivals - visits).sum() < 1e-10:
                break
            visits = (visits + arrivals) / 2  # lingering keeps a periodic machine from cycling
        shares[source, symbol] = flow
        return shares

    def majority_response(self) -> int:
        if self.recording:
            return self.recording.majority_response()
        if self.truth_table:
            responses = self.response[self.walk(self.truth_table.script(1)[0])]
            return int(np.bincount(responses[responses >= 0]).argmax())
        asked = self.response >= 0
        return int(np.bincount(self.response[asked], self.frequencies()[asked]).argmax())

    def balanced(self) -> "Machine":
        """The same task, with its transitions taken as nearly equally often as can be.

        Flow into a state must equal flow out, so equal use is seldom possible. The flow of
        greatest entropy has the form `height[source] / height[target]`, and is found by raising
        or lowering each state until it balances. A recording gives the episodes kept for probes.
        """
        if own := self.recording:
            return replace(self, recording=own._replace(playing=own.probe))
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


def check_names(symbols: Iterable[str], responses: Iterable[str]) -> None:
    """Of a user's task. Strings must read back as they were spelt."""
    for name in (*symbols, *responses):
        if name.replace(",", " ").split() != [name] or not name.isprintable():
            raise ValueError(f"{name!r} cannot be a name: it needs letters, and no space or comma")
    if {"-", "?"} & {*responses}:
        raise ValueError("a response cannot be - or ?, which mark none and a tie")


def _joined(names: Sequence[str], alphabet: Sequence[str]) -> str:
    return ("" if all(len(name) == 1 for name in alphabet) else " ").join(names)


def tabulated(
    start: int, transitions: Callable[[NDArray[np.int32]], Sequence[NDArray[Any]]]
) -> tuple[NDArray[np.int32], list[NDArray[Any]]]:
    """As `Machine.explore`, for a large task whose states are whole numbers.

    `transitions` takes many states, and gives `[state, symbol]` tables, the last of next states.
    The results are the states that some string reaches, and their tables.
    """
    states = newest = np.array([start], np.int32)
    levels = []
    while len(newest):
        levels.append(transitions(newest))
        after = levels[-1][-1].ravel()
        after = after[~np.isin(after, states, kind="table")]
        newest = after[np.sort(np.unique(after, return_index=True)[1])].astype(np.int32)
        states = np.r_[states, newest]
    *tables, following = map(np.concatenate, zip(*levels, strict=True))
    number = np.zeros(states.max() + 1, np.int32)
    number[states] = np.arange(len(states))
    return states, [*tables, number[following]]


def openers_of(response: NDArray[Any], following: NDArray[Any]) -> NDArray[np.bool_]:
    """The symbols that have the same response and the same next state everywhere."""
    return np.asarray(np.all((response == response[0]) & (following == following[0]), axis=0))


def numbered(values: Sequence[Hashable]) -> NDArray[np.int64]:
    """Each value's number, in the order of first coming. None is -1."""
    numbers: dict[Hashable, int] = {None: -1}
    return np.array([numbers.setdefault(value, len(numbers) - 1) for value in values])
