"""Records a Python generator as a task.

The generator takes a `random.Random`, and yields an input, a response and optionally a trial type.
Each call is an episode. Python is far slower than the learners, so all seeds share one recording.
"""

import contextlib
import functools
import itertools
import numbers
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from slotlab.tasks.recorded.recording import LEAD_IN, Episodes, Recording
from slotlab.tasks.task import check_names

LONGEST = 5120  # steps of an episode, which is enough for the usual test
SELDOM = 500  # steps between responses, past which a probe might hold none
EXAMPLE, EPOCH_STEPS, MOST_INPUTS, MOST_NUMBERS = 24, 150, 1024, 250_000_000

Steps = Annotated[int, Field(ge=1000, le=20_000_000, description="steps recorded for training")]
Generate = Callable[[random.Random], Iterable[Any]]


def recorded(generate: Generate, steps: int, unscored: str | None = None) -> Recording:
    """Records `steps` steps for training, and half as many each for probes and for the test.

    Steps of the trial type `unscored` are trained and probed, but count in no score.
    """
    parts = [
        _episodes(generate, name, length)
        for name, length in (("train", steps), ("probe", steps // 2), ("test", steps // 2))
    ]
    seen, wanted, kinds = zip(*(s for part in parts for steps in part for s in steps), strict=True)
    again = _episodes(generate, "train", 1)[0]
    if len(again) != len(parts[0][0]) or not all(map(np.array_equal, seen, (s[0] for s in again))):
        raise ValueError("it gave other steps for the same seed. Take all chance from `random`")
    responses, response = _numbered("response", wanted, 127)
    if len(responses) < 2:
        raise ValueError(f"it needs two responses or more, and gave {len(responses)}")
    trial_types, trial_type = _numbered("trial type", kinds, 256)
    if symbolic := isinstance(seen[0], str | numbers.Integral):
        inputs, symbol = _numbered("symbol", seen, MOST_INPUTS)
        symbols, features = inputs, np.eye(len(inputs), dtype=np.float32)
        if symbol.min() < 0:
            raise ValueError("an input is None")
    else:
        symbol, features = np.arange(len(seen)), _features(seen)
        symbols, inputs = (tuple(str(k + 1) for k in range(n)) for n in (EXAMPLE, len(seen[0])))
    check_names(symbols, responses)

    left_out = trial_types.index(unscored) if unscored in trial_types else None
    scored = (response >= 0) & (trial_type != left_out)
    sets, first = [], 0
    for part in parts:
        lengths = np.array([len(episode) for episode in part])
        starts, span = lengths.cumsum() - lengths, slice(first, first := first + lengths.sum())
        asked = response[span].astype(np.int8)
        asked[starts[lengths == LONGEST, None] + np.arange(LEAD_IN)] = -1
        if np.count_nonzero((asked >= 0) & scored[span]) < len(asked) / SELDOM:
            raise ValueError(f"it must ask for a response at least once in {SELDOM} steps")
        kind = trial_type[span].clip(0).astype(np.uint8)
        sets.append(Episodes(symbol[span].astype(np.uint32), asked, kind, starts))

    # An epoch that asked for nothing would be free of errors, and so would meet the criterion.
    longest_wait = int(np.diff(np.flatnonzero(scored)).max(initial=0))

    return Recording(
        symbols=symbols,
        inputs=inputs,
        responses=responses,
        trial_types=trial_types,
        epoch_steps=max(EPOCH_STEPS, longest_wait),
        example=" ".join(symbols[k] for k in symbol[:EXAMPLE]),
        example_responses=response[:EXAMPLE].astype(np.int32),
        features=features,
        openers=np.zeros(len(symbols), bool),
        outputs=len(responses),
        symbolic=symbolic,
        train=sets[0],
        probe=sets[1],
        test=sets[2],
        unscored=left_out,
    )


def _episodes(generate: Generate, part: str, steps: int) -> list[list[tuple[Any, Any, Any]]]:
    episodes, source = [], random.Random(part)
    with seeded(source.getrandbits(32)):
        while steps > 0:
            episodes.append(list(map(_step, itertools.islice(generate(source), LONGEST))))
            if not episodes[-1]:
                raise ValueError("it ended without yielding a step")
            steps -= len(episodes[-1])
    return episodes


def _step(given: Any) -> tuple[Any, Any, Any]:
    """Checks a yielded step. Its input is copied, since the generator may go on to change it."""
    if not isinstance(given, tuple) or len(given) not in (2, 3):
        raise ValueError(f"it should yield an input and a response, but gave {given!r:.80}")
    seen = given[0]
    if not isinstance(seen, str | numbers.Integral | None):
        seen = np.array(seen, np.float32, ndmin=1).ravel()
    return seen, given[1], given[1] if given[-1] is None else given[-1]


def _numbered(what: str, values: Sequence[Any], most: int) -> tuple[tuple[str, ...], NDArray[Any]]:
    """The names in order, and each value's number. None is -1."""
    try:
        distinct = set(values) - {None}
    except TypeError:
        raise ValueError(f"each {what} should be a string or a whole number") from None
    if len(set(map(str, distinct))) < len(distinct):
        raise ValueError(f"one {what} is a number, and another is that number as a string")
    if strays := [v for v in distinct if not isinstance(v, str | numbers.Integral | np.bool_)]:
        raise ValueError(f"each {what} should be a string or a whole number, not {strays[0]!r}")
    if len(distinct) > most:
        raise ValueError(f"it has {len(distinct):,} kinds of {what}, and the limit is {most:,}")
    ordered = sorted(distinct, key=lambda v: (isinstance(v, str), v))
    places = {value: k for k, value in enumerate(ordered)} | {None: -1}
    return tuple(map(str, ordered)), np.array([places[value] for value in values])


def _features(seen: Sequence[Any]) -> NDArray[np.float32]:
    widths = {x.size if isinstance(x, np.ndarray) else 0 for x in seen}
    if len(widths) > 1 or not 0 < max(widths) <= min(MOST_INPUTS, MOST_NUMBERS / len(seen)):
        raise ValueError(
            f"its inputs should all be symbols, or all be lists of one length, up to {MOST_INPUTS} "
            f"and with up to {MOST_NUMBERS:,} numbers in all"
        )
    if not np.isfinite(features := np.array(seen, np.float32)).all():
        raise ValueError("an input is NaN or infinite")
    return features


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds the global generators of Python and numpy for a while, in case the task uses them."""
    with contextlib.ExitStack() as stack:
        stack.callback(functools.partial(random.setstate, random.getstate()))
        stack.callback(functools.partial(np.random.set_state, np.random.get_state()))
        random.seed(seed)
        np.random.seed(seed)
        yield
