"""12AX (O'Reilly & Frank 2006).

Each of the symbols `1 2 A B C X Y Z` gets a response. `R` is right on an X directly after an A
when the last digit was 1, and on a Y directly after a B when it was 2. Otherwise `L` is.

    1AXBX2BY
    LLRLLLLR

An outer loop is a random digit and then some pairs, each a cue (A, B, C) and a probe (X, Y, Z).
"""

from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from slotlab.tasks.automata.context_indices import ContextIndices
from slotlab.tasks.machine import Machine, Transition

DIGITS, CUES, PROBES = "12", "ABC", "XYZ"
TARGETS = {"1": "AX", "2": "BY"}
FILLERS = "PQSTUVW"  # only the stages of shaping draw them; R is a response
TRIAL_TYPES = ("digit", "cue", "target", "wrong digit", "wrong probe", "wrong cue", "other pair")

Variant = Literal["standard", "follows-digit", "quarter"]


class Context(NamedTuple):
    digit: str = ""  # the last digit
    cue: str = ""  # the cue that a probe would now complete
    opened: str = ""  # the cue of a pair whose probe is still to be drawn
    pairs: int = 0  # the pairs begun in this outer loop


def alphabet(fillers: int) -> str:
    return DIGITS + CUES + PROBES + FILLERS[:fillers]


def trial_type(context: Context, symbol: str) -> str:
    if symbol not in PROBES:
        return "digit" if symbol in DIGITS else "cue"
    pair, target = context.cue + symbol, TARGETS.get(context.digit, "--")
    if pair in TARGETS.values():
        return "target" if pair == target else "wrong digit"
    if context.cue == target[0]:
        return "wrong probe"
    return "wrong cue" if symbol == target[1] else "other pair"


def pair_probability(variant: Variant, digit: str, pair: str) -> float:
    match variant:
        case "standard":  # half are AX or BY by a fair coin, and half are any of the nine
            return 1 / 18 + (pair in TARGETS.values()) / 4
        case "follows-digit":  # half are this digit's target
            return 1 / 18 + (pair == TARGETS[digit]) / 2
        case "quarter":
            return 1 / 4 if pair in TARGETS.values() else 1 / 14


def twelve_ax(
    variant: Annotated[Variant, Field(description="frequencies of the pairs")] = "standard",
    transparent: Annotated[
        bool, Field(description="C and Z between a cue and its probe are ignored")
    ] = False,
    min_pairs: Annotated[int, Field(ge=1, le=100, description="fewest pairs in an outer loop")] = 1,
    max_pairs: Annotated[int, Field(ge=1, le=100, description="most pairs in an outer loop")] = 4,
    fillers: Annotated[
        int, Field(ge=0, le=len(FILLERS), description="extra symbols that only shaping uses")
    ] = 0,
    test_pairs: Annotated[
        int, Field(ge=0, le=100, description="pairs per test outer loop; 0 uses the training range")
    ] = 0,
) -> Machine:
    """Answer R to AX after a 1, and to BY after a 2 (O'Reilly & Frank 2006)."""
    if min_pairs > max_pairs:
        raise ValueError(f"min_pairs ({min_pairs}) is more than max_pairs ({max_pairs})")

    def probability(context: Context, symbol: str, least: int, most: int) -> float:
        ending = (context.pairs >= least) / max(most - context.pairs + 1, 1)
        return given_ending(context, symbol, ending)

    def given_ending(context: Context, symbol: str, ending: float) -> float:
        if not context.digit:
            return (symbol in DIGITS) / 2

        def chance(cue: str, probes: str = PROBES) -> float:
            return sum(pair_probability(variant, context.digit, cue + probe) for probe in probes)

        if cue := context.opened:
            return chance(cue, symbol) / chance(cue) if symbol in PROBES else 0
        if symbol in DIGITS:
            return ending / 2
        return (1 - ending) * chance(symbol) if symbol in CUES else 0

    def following(context: Context, symbol: str) -> Context:
        if symbol in DIGITS:
            return Context(symbol)
        opened = symbol if symbol in CUES else ""
        cue = context.cue if transparent and symbol in "CZ" else opened
        pairs = min(context.pairs + bool(opened), max(max_pairs, test_pairs))
        return Context(context.digit, cue, opened, pairs)

    def transition(context: Context, symbol: str) -> Transition:
        kind = trial_type(context, symbol)
        response = "R" if kind == "target" else "L"
        chance = probability(context, symbol, min_pairs, max_pairs)
        return Transition(chance, response, kind, following(context, symbol))

    return Machine.explore(
        Context(),
        transition,
        symbols=alphabet(fillers),
        responses=("L", "R"),
        trial_types=TRIAL_TYPES,
        epoch_steps=25 * (1 + min_pairs + max_pairs),  # 25 outer loops, on average
        example="1AXBYCZAX2AXBYBXBY1CXAYAX",
        variables=lambda context: {
            "last digit": context.digit or None,
            "last cue": context.cue or None,
            "position": 2 * context.pairs - bool(context.opened),
        },
        held_out=partial(probability, least=test_pairs, most=test_pairs) if test_pairs else None,
        metrics=ContextIndices("target", "wrong probe", "wrong cue"),
        loop=("pairs", given_ending),
    )
