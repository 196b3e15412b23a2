"""The `Task` interface: what a net sees and answers, and the streams that train and test it.

Its members are `Machine` (a state machine), `Recording` (recorded episodes) and `RowTask` (rows of
data). Nothing here imports torch, so that `slotlab task` answers at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slotlab.tasks.pieces import pieces
from slotlab.tasks.sampler import MixedSampler, Purpose, Sample, Sampler, Stream
from slotlab.tasks.truth_table import TruthTable

Counts = Mapping[str, NDArray[np.int64]]  # by trial type, and then by learner
Metrics = Callable[[Counts, Counts], dict[str, NDArray[np.float64]]]  # from errors and trials
BY_PART = -1  # as a task's number: each step carries the number of its part in `blocks`
FIRST_PIECE = 256  # steps, within which most probes that fail do so


class Blocks(NamedTuple):
    """A stream of a set length that teaches several tasks, its parts."""

    parts: Mapping[str, "Task"]
    sequence: list[str]  # the part that each block teaches
    steps: list[int]  # the length of each block
    order: str  # blocked, shuffled or interleaved


class EvaluationSet:
    """The steps on which frozen learners are probed or scored. By default, a fresh stream."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def samples(
        self,
        seeds: NDArray[np.int64],
        purpose: Purpose,
        occasion: ArrayLike,
        steps: int,
        hold: Callable[[Any], Any] = np.asarray,
    ) -> Iterator[Sample]:
        """The steps, in pieces of which the first is short. A finite set ignores `steps`.

        Pass an engine's `hold` to have them drawn on that engine's device.
        """
        stream = self.sampler.placed(Stream.start(seeds, purpose, occasion), hold)
        return (self.sampler.draw(stream, length) for length in self.lengths(steps))

    @staticmethod
    def lengths(steps: int) -> list[int]:
        first = min(steps, FIRST_PIECE)
        return [first, *pieces(steps - first)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """What every task gives. A member must supply the abstract methods; the rest are defaults."""

    description: ClassVar[str]  # begins a message, as in "a task of rows"
    # Why it cannot go with a feature. `studies/config/features.py` has the features' names.
    refuses: ClassVar[Mapping[str, str]] = {}

    inputs: tuple[str, ...]  # the names of the model's input units
    responses: tuple[str, ...]
    trial_types: tuple[str, ...]
    epoch_steps: int  # the default length of an epoch
    outputs: int  # one for each response, or a single one that chooses between two
    openers: NDArray[np.bool_]  # `[symbol]`: whether it makes all earlier symbols irrelevant
    number: NDArray[np.int32] | int = 0  # among the tasks of a curriculum; it selects the head
    blocks: Blocks | None = None
    truth_table: TruthTable | None = None  # all its cases, if they are few enough to ask
    targets: NDArray[np.float32] | None = None  # `[symbol, output]`, for regression
    tolerance: float = 0  # the distance from a numeric target at which an answer is right
    predicts: bool = False  # whether the response is the next symbol, which is a matter of chance
    span: int = 0  # steps after which training wipes the learner's state; 0 is never
    metrics: Metrics | None = None  # measures of its own, from the counts of the final test

    @classmethod
    @abstractmethod
    def joint_sampler(cls, tasks: Sequence[Self]) -> Sampler:
        """One sampler for several tasks of this class that have the same `sampler_key`."""

    @property
    def sampler_key(self) -> Hashable:
        return type(self)

    @abstractmethod
    def has_same_stream(self, other: Self) -> bool:
        """Whether the two draw the same steps equally often, and ask for the same answers."""

    @abstractmethod
    def preview(self, seed: int) -> str:
        """What `slotlab task` prints."""

    @property
    def regression(self) -> bool:
        return self.targets is not None

    @property
    def has_rule(self) -> bool:
        """Whether it gives the one right answer to any string."""
        return False

    @property
    def solvable(self) -> bool:
        """Whether a learner can be free of errors, and so pass a probe."""
        return not (self.predicts or self.training_rows)

    @property
    def holds_out_cases(self) -> bool:
        """Whether its test has cases that training lacks, and that are the same for every seed."""
        return False

    @property
    def training_rows(self) -> int:
        """How many rows of data a seed trains on. It is 0 for an endless stream."""
        return 0

    @property
    def validation_rows(self) -> int:
        """How many rows of data can stop training early."""
        return 0

    @property
    def drawn(self) -> NDArray[np.bool_]:
        """`[symbol]`: whether training ever shows it."""
        return np.ones_like(self.openers)

    def numbered(self, number: int) -> Self:
        """The task as one of a curriculum's. The number may be `BY_PART`."""
        return replace(self, number=number)

    def check(self, training: Mapping[str, Any], has_stages: bool) -> None:  # noqa: B027
        """A ValueError refuses a resolved `[training]` table, or a curriculum."""

    def check_substitute(self, other: "Task") -> None:
        """A ValueError says why the same net cannot have the other task as a stage or a test."""
        if bool(self.training_rows) != bool(other.training_rows):
            raise ValueError(
                f"{other.description} cannot be a stage or a test of {self.description}"
            )
        for what in ("inputs", "symbols", "responses"):
            if (given := getattr(other, what, ())) != (needed := getattr(self, what, ())):
                raise ValueError(
                    f"the {what} are {', '.join(given)}, but the task's are {', '.join(needed)}. "
                    "Every stage and test must share the model's inputs and outputs"
                )

    def for_probe(self) -> Self:
        """The task whose training stream is this one's probe."""
        return self

    def for_test(self) -> Self:
        """The task whose training stream is this one's final test."""
        return self

    def without_test_cases(self) -> Self:
        """The task for a search's trials, which must not see the cases of the final test."""
        return self

    def evaluation_set(self, recurrent: bool) -> EvaluationSet:
        """`recurrent` is whether the learners have a state."""
        return EvaluationSet(sampler_of(self))

    def scored(self, sample: Sample) -> Sample:
        """The sample, with a response of -1 at each step that counts in no score."""
        return sample


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceTask(Task):
    """A task whose steps come in order, so that a learner may need a memory."""

    symbols: tuple[str, ...]
    features: NDArray[np.float32]  # `[symbol, input]`: what the model sees of each symbol
    example: str  # a short string that shows what the task is about
    symbolic: bool = True  # false if every step has an input vector of its own

    @abstractmethod
    def answers(self, symbols: Sequence[int]) -> list[str]:
        """The right response to each symbol, with "-" where none is asked for."""

    @abstractmethod
    def majority_response(self) -> int:
        """The commonest response among the scored steps of training."""

    @abstractmethod
    def describe_size(self) -> str:
        """How many states or recorded steps it has, as `slotlab check` prints it."""

    @abstractmethod
    def fingerprint(self) -> tuple[list[NDArray[Any]], float]:
        """Integer tables and a sum of squared probabilities, which tell one task from another."""

    def check_substitute(self, other: Task) -> None:
        super().check_substitute(other)
        features = required(SequenceTask, other).features
        if other.outputs != self.outputs or not np.array_equal(features, self.features):
            raise ValueError("the symbols look different to the model than they do in the task")

    def numbers_at(self, symbols: NDArray[Any]) -> NDArray[np.int32]:
        """The task's `number` at each of these `[step, ...]` symbols."""
        return np.full(symbols.shape, self.number, np.int32)

    def variables_after(self, symbols: NDArray[Any]) -> dict[str, tuple[NDArray[np.int64], int]]:
        """For each variable that a memory might hold: its value after each step, and its range."""
        return {}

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

    def aligned(self, symbols: Sequence[int]) -> str:
        """Two lines of text: the symbols, and the right responses below them."""
        rows = {"symbol": [self.symbols[k] for k in symbols], "target": self.answers(symbols)}
        width = max(map(len, [*self.symbols, *rows["target"]]))
        return "\n".join(
            f"{k}  " + " ".join(x.ljust(width) for x in row) for k, row in rows.items()
        )


def sampler_of(*tasks: Task) -> Sampler:
    """One sampler for all these tasks. Its `starts` has the first state of each, in order.

    >>> stream = Stream.start(np.arange(8), Purpose.TRAIN)
    >>> sampler_of(task).draw(stream, 100).symbol.shape
    (100, 8)
    """
    groups: dict[Hashable, list[int]] = {}
    for k, task in enumerate(tasks):
        groups.setdefault(task.sampler_key, []).append(k)
    samplers = [tasks[ks[0]].joint_sampler([tasks[k] for k in ks]) for ks in groups.values()]
    return MixedSampler(samplers, [*groups.values()]) if samplers[1:] else samplers[0]


def same_stream(first: Task, second: Task) -> bool:
    return type(first) is type(second) and first.has_same_stream(second)


def required[T: Task](kind: type[T], task: Task) -> T:
    """The task, for a feature that needs this kind. A study that lacks it has been refused."""
    assert isinstance(task, kind), f"{task.description} is not a {kind.__name__}"
    return task


def check_names(symbols: Iterable[str], responses: Iterable[str]) -> None:
    """Refuses names in a user's task that would not read back as they were spelt."""
    for name in (*symbols, *responses):
        if name.replace(",", " ").split() != [name] or not name.isprintable():
            raise ValueError(f"{name!r} cannot be a name: it needs letters, and no space or comma")
    if {"-", "?"} & {*responses}:
        raise ValueError("a response cannot be - or ?, which mark none and a tie")


def _joined(names: Sequence[str], alphabet: Sequence[str]) -> str:
    return ("" if all(len(name) == 1 for name in alphabet) else " ").join(names)
