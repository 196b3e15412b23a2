"""Serial recall.

A list is shown item by item, each with its position and the encode flag (`E1-C`). Then each
position comes again with the recall flag (`R1`), and the response is its item.

    E1-C  E2-A  E3-J  R1  R2  R3
    -     -     -     C   A   J
"""

import itertools
import random
from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition

MOST_LISTS = 10_000


class Trial(NamedTuple):
    shown: str = ""  # the items so far
    recalled: int = 0


def serial_recall(
    length: Annotated[int, Field(ge=1, le=9, description="items in a list")] = 3,
    items: Annotated[int, Field(ge=2, le=26, description="items to choose from")] = 10,
    lists: Annotated[
        int, Field(ge=0, description="lists to train on, with as many held out; 0 trains on all")
    ] = 0,
    split_seed: Annotated[int, Field(ge=0, description="seed that picks the lists")] = 0,
) -> Machine:
    """Serial recall: see a list of items, then give each back when its position is cued."""
    names, positions = ascii_uppercase[:items], range(1, length + 1)
    training, test = (_prefix_counts(part) for part in _split(names, length, lists, split_seed))

    def probability(prefixes: Counter[str], trial: Trial, symbol: str) -> float:
        if len(trial.shown) == length:
            return symbol == f"R{trial.recalled + 1}"
        if not symbol.startswith(f"E{len(trial.shown) + 1}"):
            return 0
        if not prefixes[trial.shown]:  # only a string that is typed in gets here
            return 1 / items
        return prefixes[trial.shown + symbol[-1]] / prefixes[trial.shown]

    def transition(trial: Trial, symbol: str) -> Transition:
        chance, k = probability(training, trial, symbol), int(symbol[1])
        if symbol[0] == "E":
            in_turn = k <= len(trial.shown) + 1
            after = Trial(trial.shown[: k - 1] + symbol[-1]) if in_turn else trial
            return Transition(chance, None, "encode", after)
        after = trial
        if len(trial.shown) == length:
            after = Trial(trial.shown, k) if k < length else Trial()
        return Transition(chance, trial.shown[k - 1 : k] or None, f"position {k}", after)

    def active(symbol: str) -> list[str]:
        flag = ["encode", f"item {symbol[-1]}"] if symbol[0] == "E" else ["recall"]
        return [f"position {symbol[1]}", *flag]

    def variables(trial: Trial) -> dict[str, str | None]:
        """Each stored item, once another step has followed it: an echo of input is not memory."""
        latest = 0 if trial.recalled else len(trial.shown)
        return {
            f"item {k}": trial.shown[k - 1]
            if trial.recalled < k <= len(trial.shown) and (k != latest or length == 1)
            else None
            for k in positions
        }

    position_names = [f"position {k}" for k in positions]
    recall = [f"R{k}" for k in positions]
    examples = itertools.islice(itertools.cycle(names[::-1] + names[::2]), 0, None, 2)
    return Machine.explore(
        Trial(),
        transition,
        symbols=[f"E{k}-{item}" for k in positions for item in names] + recall,
        inputs=(*position_names, "encode", "recall", *(f"item {item}" for item in names)),
        active=active,
        responses=names,
        trial_types=("encode", *position_names),
        epoch_steps=50 * length,  # 25 lists
        example=" ".join(
            " ".join([*(f"E{k}-{next(examples)}" for k in positions), *recall])
            for _ in range(max(1, 9 // length))
        ),
        variables=variables,
        held_out=(lambda trial, symbol: probability(test, trial, symbol)) if lists else None,
    )


def _split(names: str, length: int, lists: int, seed: int) -> tuple[list[str], list[str]]:
    """The training lists, and the test lists."""
    if (total := len(names) ** length) > MOST_LISTS:
        raise ValueError(f"items ^ length is {total:,} lists, and the limit is {MOST_LISTS:,}")
    if lists >= total:
        raise ValueError(f"lists is {lists:,}, which leaves none of the {total:,} to test on")
    draw = random.Random(seed).random  # the one method whose results Python keeps the same
    every = sorted(map("".join, itertools.product(names, repeat=length)), key=lambda _: draw())
    return every[: lists or total], every[lists : 2 * lists]


def _prefix_counts(lists: Sequence[str]) -> Counter[str]:
    return Counter(items[:k] for items in lists for k in range(len(items) + 1))
