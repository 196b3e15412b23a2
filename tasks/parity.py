"""Running parity: is the count of ones since the last `#` odd?

#1101#011
-1001-010
"""

from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition


class Count(NamedTuple):
    odd: bool = False
    bits: int = 0  # in this string


def parity(
    max_length: Annotated[
        int, Field(ge=0, le=1000, description="most bits in a string; 0 never ends it")
    ] = 8,
) -> Machine:
    """After each bit, say whether the ones so far are odd in number."""

    def transition(count: Count, symbol: str) -> Transition:
        ending = (count.bits >= 1) / (max_length - count.bits + 1)
        if symbol == "#":
            return Transition(ending, None, "reset", Count())
        after = Count(count.odd != (symbol == "1"), min(count.bits + 1, max_length))
        kind = "flip" if symbol == "1" else "hold"
        return Transition((1 - ending) / 2, str(int(after.odd)), kind, after)

    return Machine.explore(
        Count(),
        transition,
        symbols="01#",
        responses=("0", "1"),
        trial_types=("reset", "hold", "flip"),
        epoch_steps=150,
        example="1101#0110001#1011101" if max_length else "1101011000110",
        variables=lambda count: {"parity": count.odd},
    )
