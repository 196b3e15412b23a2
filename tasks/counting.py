"""Counting the ones since the last `#`. Modulo 2, that is running parity.

    1101#0111       1101#0111
    1001-0101       1220-0120       modulo 2, and modulo 3
"""

from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition

Length = Annotated[int, Field(ge=0, le=1000, description="most bits in a string; 0 never ends it")]


class Count(NamedTuple):
    ones: int = 0
    bits: int = 0  # in this string


def counter(
    modulus: Annotated[int, Field(ge=2, le=10, description="the count starts again at this")] = 3,
    max_length: Length = 0,
) -> Machine:
    """After each bit, give the count of ones so far, modulo some number."""

    def transition(count: Count, symbol: str) -> Transition:
        ending = (count.bits >= 1) / (max_length - count.bits + 1)
        if symbol == "#":
            return Transition(ending, None, "reset", Count())
        after = Count((count.ones + int(symbol)) % modulus, min(count.bits + 1, max_length))
        kind = "count" if symbol == "1" else "hold"
        return Transition((1 - ending) / 2, str(after.ones), kind, after)

    return Machine.explore(
        Count(),
        transition,
        symbols="01#",
        responses=[str(k) for k in range(modulus)],
        trial_types=("reset", "hold", "count"),
        epoch_steps=150,
        example="1101#0110001#1011101" if max_length else "11010111100011011111",
        variables=lambda count: {"count": count.ones},
    )


def running_parity(max_length: Length = 8) -> Machine:
    """After each bit, say whether the ones so far are odd in number."""
    return counter(2, max_length)
