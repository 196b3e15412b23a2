"""Counting the ones since the last `#`. Modulo 2, that is running parity.

1101#0111       1101#0111
1001-0101       1220-0120       modulo 2, and modulo 3
"""

from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition

Length = Annotated[int, Field(ge=0, le=1000, description="most bits per string; 0 is endless")]


class Count(NamedTuple):
    ones: int = 0
    bits: int = 0  # so far in this string; -1 at the start, so that the stream opens with `#`


def counter(
    modulus: Annotated[int, Field(ge=2, le=10, description="the count is modulo this")] = 3,
    max_length: Length = 24,
    ones: Annotated[float, Field(gt=0, le=1, description="share of the bits that are 1")] = 1.0,
    test_length: Annotated[
        int, Field(ge=0, le=1000, description="bits per test string; 0 uses the training range")
    ] = 0,
) -> Machine:
    """After each bit, give the number of ones so far in the string, modulo `modulus`."""

    def probability(count: Count, symbol: str, least: int = 1, most: int = max_length) -> float:
        ending = (most > 0 and count.bits >= least) / max(most - count.bits + 1, 1)
        return given_ending(count, symbol, ending if count.bits >= 0 else float(most > 0))

    def given_ending(count: Count, symbol: str, ending: float) -> float:
        return {"#": ending, "1": (1 - ending) * ones, "0": (1 - ending) * (1 - ones)}[symbol]

    def in_loop(count: Count, symbol: str, ending: float) -> float:
        return given_ending(count, symbol, ending or count.bits < 0)

    def transition(count: Count, symbol: str) -> Transition:
        if symbol == "#":
            return Transition(probability(count, symbol), None, "reset", Count())
        bits = min(max(count.bits, 0) + 1, max(max_length, test_length))
        after = Count((count.ones + int(symbol)) % modulus, bits)
        kind = "count" if symbol == "1" else "hold"
        return Transition(probability(count, symbol), str(after.ones), kind, after)

    example = "#1101#0110001#1011101" if max_length else "11010111100011011111"
    return Machine.explore(
        Count(bits=-1),
        transition,
        symbols="01#",
        responses=[str(k) for k in range(modulus)],
        trial_types=("reset", "hold", "count"),
        epoch_steps=150,
        example=example if ones < 1 else example.replace("0", "1"),
        variables=lambda count: {"count": count.ones},
        held_out=partial(probability, least=test_length, most=test_length) if test_length else None,
        loop=("bits", in_loop) if max_length else None,
    )


def running_parity(max_length: Length = 8) -> Machine:
    """After each bit, say whether the string so far has an odd number of ones."""
    return counter(2, max_length, ones=0.5)
