"""A task as a probabilistic state machine.

One table gives the training stream, the right answers and the probes. It has an entry for every
symbol in every state, so it can answer strings that it would never produce.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.alias_sampler import AliasSampler, Transitions
from slotlab.tasks.sampler import Purpose, Sample, Sampler, Stream, stage_occasion
from slotlab.tasks.task import (
    BY_PART,
    Blocks,
    EvaluationSet,
    Metrics,
    SequenceTask,
    required,
    sampler_of,
)

LONGEST_SWEEP = 1024  # cases
PREVIEW_STEPS, PREVIEW_BLOCK_STEPS, PREVIEW_BLOCKS = 36, 12, 8
States = NDArray[np.int64]


class Transition(NamedTuple):
    """What a symbol means in a state."""

    probability: float
    response: str | None  # None: any response will do, and the step carries no loss
    trial_type: str
    following: Any


class Loop(NamedTuple):
    """The part of a task that can have any length, such as the inner pairs of 12AX."""

    unit: str  # what its length counts
    going_on: NDArray[np.float64]  # the machine's probabilities if the loop never ended
    ending: NDArray[np.float64]  # and if it ended wherever it could


@dataclass(frozen=True, eq=False, kw_only=True)
class Machine(SequenceTask):
    """A task as a finite automaton. The tables are `[state, symbol]`, and state 0 is the start."""

    description = "a state machine"

    probability: NDArray[np.float64]
    response: NDArray[np.int32]  # -1 where none is asked for; under `predicts`, the likeliest
    trial_type: NDArray[np.int32]
    following: NDArray[np.int32]  # the next state
    variables: dict[str, NDArray[np.int64]]  # each state's value, from 0; -1 where it has none
    held_out: NDArray[np.float64] | None  # the probabilities of the test, if they are others
    loop: Loop | None = None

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
        """Tabulates `transition` over every state that some string reaches.

        Each symbol has an input unit of its own, unless it makes several of `inputs` `active`.
        That may also be a table of their values, as `[symbol, input]`.
        `variables` names what a memory might hold in a state; None means that it need not.
        `loop` is a unit, and a symbol's probability given the chance that the loop ends here.

        >>> def transition(last, symbol):
        ...     response = "same" if symbol == last else "new"
        ...     return Transition(0.5, response, response, symbol)
        >>> names = ["new", "same"]
        >>> task = Machine.explore(
        ...     None, transition, symbols="AB", responses=names, trial_types=names,
        ...     epoch_steps=100, example="AABA",
        ... )
        >>> task.answers(task.read("AAB"))
        ['new', 'same', 'new']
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
            values = [[chance(state, s, *given) for s in symbols] for state in states]
            return np.array(values, float)

        inputs, described = tuple(inputs or symbols), [variables(state) for state in states]
        response = table(lambda e: -1 if e.response is None else responses.index(e.response))
        following = table(lambda entry: numbers[entry.following])
        if callable(active):
            active = np.array([np.isin(inputs, list(active(s))) for s in symbols], np.float32)
        return Machine(
            symbols=tuple(symbols),
            inputs=inputs,
            responses=tuple(responses),
            trial_types=tuple(trial_types),
            epoch_steps=epoch_steps,
            example=example,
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

    @classmethod
    def joint_sampler(cls, tasks: Sequence["Machine"]) -> Sampler:
        distinct = list(dict.fromkeys(tasks))
        tables = [
            Transitions(
                m.probability, m.response, m.trial_type, m.number, m.following, len(m.responses)
            )
            for m in distinct
        ]
        return AliasSampler(tables, list(map(distinct.index, tasks)), tasks[0].predicts)

    @property
    def sampler_key(self) -> Hashable:
        return Machine, self.predicts

    @property
    def has_rule(self) -> bool:
        return not self.predicts

    @property
    def holds_out_cases(self) -> bool:
        return self.held_out is not None

    @property
    def drawn(self) -> NDArray[np.bool_]:
        return np.asarray(self.probability.any(0))

    @property
    def parts(self) -> dict[str, "Machine"]:
        """The tasks that its blocks teach. They are also its trial types."""
        parts = self.blocks.parts if self.blocks else {}
        return {name: required(Machine, part) for name, part in parts.items()}

    def blocks_with(self, change: Callable[["Machine"], "Machine"]) -> Blocks | None:
        """Its `blocks`, if it has any, with this change made to each part."""
        parts = {name: change(part) for name, part in self.parts.items()}
        return self.blocks and self.blocks._replace(parts=parts)

    def numbered(self, number: int) -> "Machine":
        return replace(self, number=self.trial_type if number == BY_PART else number)

    def evaluation_set(self, recurrent: bool) -> EvaluationSet:
        return EveryCase(self, recurrent) if self.truth_table else super().evaluation_set(recurrent)

    def has_same_stream(self, other: "Machine") -> bool:
        if not (
            np.array_equal(self.features, other.features)
            and np.array_equal(np.asarray(self.targets), np.asarray(other.targets))
            and (self.tolerance, self.predicts) == (other.tolerance, other.predicts)
        ):
            return False
        a, b = self.reached_with(other, lambda a, b: self.probability[a] > 0)
        answered = (self.probability[a] > 0) & (not self.predicts)
        same_symbols = np.allclose(self.probability[a], other.probability[b], 0, 1e-12)
        same_answers = np.array_equal(self.response[a][answered], other.response[b][answered])
        return same_symbols and same_answers

    def reached_with(
        self, other: "Machine", followed: Callable[[States, States], NDArray[np.bool_]]
    ) -> tuple[States, States]:
        """The pairs of states, one in each machine, to which some string leads.

        `followed` takes pairs of states, and says which symbols to try as `[pair, symbol]`.
        """
        size, seen, newest = len(other.following), {0}, np.zeros(1, np.int64)
        while len(newest):
            a, b = np.divmod(newest, size)
            after = (self.following[a].astype(np.int64) * size + other.following[b])[followed(a, b)]
            found = set(np.unique(after).tolist()) - seen
            seen |= found
            newest = np.array(list(found), np.int64)
        return np.divmod(np.array(list(seen)), size)

    def describe_size(self) -> str:
        return f"states: {len(self.probability):,}; the probabilities in each add up to 1"

    def fingerprint(self) -> tuple[list[NDArray[Any]], float]:
        return [self.response, self.following], float(np.square(self.probability).sum())

    def preview(self, seed: int) -> str:
        """The start of the seed's training stream, or of each task's first block."""

        def start(machine: Machine, occasion: int, steps: int) -> str:
            stream = Stream.start(np.array([seed]), Purpose.TRAIN, np.uint64(occasion))
            return machine.aligned(sampler_of(machine).draw(stream, steps).symbol[:, 0].tolist())

        if not self.blocks or self.blocks.order == "interleaved":
            return start(self, 0, PREVIEW_STEPS)
        parts = list(self.parts.items())[:PREVIEW_BLOCKS]
        return "\n\n".join(start(m, stage_occasion(name), PREVIEW_BLOCK_STEPS) for name, m in parts)

    def rearranged(self, where: Any) -> "Machine":
        """The machine with this index applied to every table. `following` keeps its old numbers."""
        loop = self.loop and Loop(self.loop.unit, *(table[where] for table in self.loop[1:]))
        return replace(
            self,
            probability=self.probability[where],
            response=self.response[where],
            trial_type=self.trial_type[where],
            following=self.following[where],
            held_out=None if self.held_out is None else self.held_out[where],
            number=self.number[where] if isinstance(self.number, np.ndarray) else self.number,
            loop=loop,
        )

    def at(self, states: NDArray[np.int64]) -> "Machine":
        """The machine with these states' rows. The caller must then give it a new `following`."""
        variables = {name: values[states] for name, values in self.variables.items()}
        return replace(self.rearranged(states), variables=variables)

    def walk(self, symbols: NDArray[Any], start: Any = 0) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The transitions that `[step, ...]` symbols take, as an index of the tables."""
        states = np.full(symbols.shape, start, np.int64)
        for step in range(1, len(symbols)):
            states[step] = self.following[states[step - 1], symbols[step - 1]]
        return states, symbols

    def numbers_of(self, transitions: tuple[NDArray[Any], ...]) -> NDArray[np.int32]:
        """The task's `number` at these transitions."""
        return np.asarray(np.broadcast_to(self.number, self.response.shape)[transitions])

    def numbers_at(self, symbols: NDArray[Any]) -> NDArray[np.int32]:
        return self.numbers_of(self.walk(symbols))

    def variables_after(self, symbols: NDArray[Any]) -> dict[str, tuple[NDArray[np.int64], int]]:
        states = self.following[self.walk(symbols)]
        return {k: (values[states], int(values.max()) + 1) for k, values in self.variables.items()}

    def answers(self, symbols: Sequence[int]) -> list[str]:
        if self.targets is not None:
            return [f"{self.targets[symbol, 0]:z.2f}" for symbol in symbols]
        return [(*self.responses, "-")[k] for k in self.response[self.walk(np.array(symbols, int))]]

    def swept(self, again: int) -> "Machine":
        """The same task, but its stream is its truth table, repeated from position `again`."""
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
        return self if self.held_out is None else replace(self, probability=self.held_out)

    def without_test_cases(self) -> "Machine":
        return self if self.held_out is None else replace(self, held_out=None)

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
        if self.truth_table:
            responses = self.response[self.walk(self.truth_table.script(1)[0])]
            return int(np.bincount(responses[responses >= 0]).argmax())
        asked = self.response >= 0
        return int(np.bincount(self.response[asked], self.frequencies()[asked]).argmax())

    def for_probe(self) -> "Machine":
        """The same task, with its transitions taken as nearly equally often as can be.

        Flow into a state must equal flow out, so equal use is seldom possible. The flow of
        greatest entropy has the form `height[source] / height[target]`, and is found by raising
        or lowering each state until it balances. A truth table is asked whole instead.
        """
        if self.truth_table:
            return self
        recurrent = self.frequencies().sum(1) > 1e-9
        source, symbol = np.nonzero((self.probability > 0) & recurrent[:, None])
        target = self.following[source, symbol]
        height = np.ones(len(recurrent))
        for _ in range(100_000):
            flow = height[source] / height[target]
            inward, outward = (np.bincount(end, flow, len(height)) for end in (target, source))
            flowing = inward * outward > 0
            excess = np.divide(inward, outward, out=np.ones(len(height)), where=flowing)
            if np.abs(excess - 1).max() < 1e-6:
                break
            height *= np.sqrt(np.sqrt(excess))
        weight = (self.probability > 0).astype(np.float64)
        weight[source, symbol] = flow
        return replace(self, probability=weight / weight.sum(1, keepdims=True))


class EveryCase(EvaluationSet):
    """All the cases of a truth table, in the same order for every learner."""

    def __init__(self, machine: Machine, recurrent: bool) -> None:
        assert machine.truth_table
        symbols, self.cases = machine.truth_table.script(machine.truth_table.passes(recurrent))
        path = machine.walk(symbols)
        self.symbols, self.responses = symbols, machine.response[path]
        types, numbers = machine.trial_type[path], machine.numbers_of(path)
        self._script: tuple[NDArray[Any], ...] = symbols, self.responses, types, numbers

    def samples(self, seeds: NDArray[np.int64], *_: Any, **__: Any) -> Iterator[Sample]:
        done = 0
        for length in self.lengths(len(self.cases)):
            sample = Sample.empty(length, len(seeds))
            for field, script in zip(sample, self._script, strict=True):
                np.asarray(field)[:] = script[done : done + length, None]
            done += length
            yield sample


def tabulated(
    start: int, transitions: Callable[[NDArray[np.int32]], Sequence[NDArray[Any]]]
) -> tuple[NDArray[np.int32], list[NDArray[Any]]]:
    """Does the work of `Machine.explore` for a large task whose states are whole numbers.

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
    """Numbers the values in order of first appearance. None is -1."""
    numbers: dict[Hashable, int] = {None: -1}
    return np.array([numbers.setdefault(value, len(numbers) - 1) for value in values])
