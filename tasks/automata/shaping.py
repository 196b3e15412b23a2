"""The parts of 12AX, and the sequence in which they are shaped (Krueger & Dayan 2009).

    digit stages        2PQP1Q2PP       R for as long as the last digit was 2
                        RRRRLLRRR
    cue stages          1APQP2AQ        R after A; with `by_digit`, only if the last digit was 1
                        LLRLLLLR

The fillers, here P and Q, are no part of 12AX itself.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from slotlab.tasks.automata.twelve_ax import DIGITS, FILLERS, TARGETS, alphabet
from slotlab.tasks.machine import Machine, Transition

GAPS = (2, 4, 8, 16)  # `max_gap` of each digit stage (assumed)

Fillers = Annotated[int, Field(ge=1, le=len(FILLERS), description="number of filler symbols")]


def shaping(task: Mapping[str, Any], by_digit: bool) -> list[dict[str, Any]]:
    """The stages that come before the full task."""
    if task["kind"] != "12ax" or not task["fillers"]:
        raise ValueError('it needs task.kind = "12ax", with task.fillers of 1 or more')
    digit = {"kind": "12ax-digit", "fillers": task["fillers"]}
    cue = {"kind": "12ax-cue", "fillers": task["fillers"], "by_digit": by_digit}
    return [
        *(
            {"name": f"digits {k}", "subtask": "digits", "task": digit | {"max_gap": gap}}
            for k, gap in enumerate(GAPS, 1)
        ),
        *({"name": f"after {letter}", "task": cue | {"cue": letter}} for letter in "AB"),
    ]


class Context(NamedTuple):
    digit: str = ""  # the last digit
    steps: int = 0  # steps since that digit
    cued: bool = False  # the last symbol was the stage's cue


def digit_stage(
    max_gap: Annotated[int, Field(ge=1, le=200, description="most fillers between digits")] = 4,
    fillers: Fillers = 2,
) -> Machine:
    """A shaping stage of 12AX: answer L after a 1 and R after a 2, across a gap of fillers."""

    def given_ending(context: Context, symbol: str, ending: float) -> float:
        ending = ending if context.digit else 1
        return ending / 2 if symbol in DIGITS else (1 - ending) * (symbol in FILLERS) / fillers

    def transition(context: Context, symbol: str) -> Transition:
        chance = given_ending(context, symbol, _ending(context.steps, max_gap))
        after = Context(context.digit, min(context.steps + 1, max_gap))
        after = Context(symbol) if symbol in DIGITS else after
        kind = "digit" if symbol in DIGITS else "filler"
        return Transition(chance, "R" if after.digit == "2" else "L", kind, after)

    loop = "fillers", given_ending
    return _machine(transition, loop, fillers, ("digit", "filler"), "2PPP1P2PP1PPPP2P")


def cue_stage(
    cue: Annotated[Literal["A", "B"], Field(description="answer R directly after this")] = "A",
    by_digit: Annotated[
        bool, Field(description="answer R only if the last digit fits the cue: 1 for A, 2 for B")
    ] = False,
    max_pairs: Annotated[int, Field(ge=1, le=100, description="most pairs between digits")] = 4,
    fillers: Fillers = 2,
) -> Machine:
    """A shaping stage of 12AX: answer R directly after a cue.

    A pair is the cue or a filler, and then a filler.
    """

    def given_ending(context: Context, symbol: str, ending: float) -> float:
        filler, ending = (symbol in FILLERS) / fillers, ending if context.digit else 1
        if context.steps % 2:
            return filler
        return (ending * (symbol in DIGITS) + (1 - ending) * (filler + (symbol == cue))) / 2

    def transition(context: Context, symbol: str) -> Transition:
        chance = given_ending(context, symbol, _ending(context.steps // 2, max_pairs))
        if symbol in DIGITS:
            return Transition(chance, "L", "digit", Context(symbol))
        steps = context.steps + (1 if context.steps < 2 * max_pairs else -1)  # pairs go on for ever
        after = Context(context.digit, steps, symbol == cue)
        if not context.cued:
            return Transition(chance, "L", "cue" if symbol == cue else "filler", after)
        if by_digit and not TARGETS.get(context.digit, "").startswith(cue):
            return Transition(chance, "L", "wrong digit", after)
        return Transition(chance, "R", "target", after)

    kinds = ("digit", "cue", "filler", "target", "wrong digit")
    example = "1APPPAP2APPP1PPAP".replace("A", cue)
    return _machine(transition, ("pairs", given_ending), fillers, kinds, example)


def _ending(count: int, most: int) -> float:
    """The chance of a digit now, if the count between digits is uniform from 1 to `most`."""
    return (count >= 1) / (most - count + 1)


def _machine(
    transition: Any, loop: Any, fillers: int, trial_types: tuple[str, ...], example: str
) -> Machine:
    return Machine.explore(
        Context(),
        transition,
        symbols=alphabet(fillers),
        responses=("L", "R"),
        trial_types=trial_types,
        epoch_steps=150,
        example=example,
        variables=lambda context: {
            "last digit": context.digit or None,
            "last cue": context.cued if context.steps % 2 else None,
            "position": context.steps,
        },
        loop=loop,
    )
