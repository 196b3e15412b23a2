"""A stream of Boolean operators, each taught in a block of random cases.

    AND:01  AND:11  ...  OR:01  OR:00  ...  NOT:01  NOT:10  ...  XOR:11  XOR:10
    0       1            1      0           1       0            0       1

The net sees the operands and a cue to the operator, and has one output. `logic_machine.py` turns
operators into steps.
"""

from collections import Counter
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from slotlab.tasks.automata.logic_machine import Cue, Presentation
from slotlab.tasks.automata.operators import NAMED, Written, pick, read_operators
from slotlab.tasks.machine import Blocks, Machine

MOST_OPERATORS, MOST_BLOCKS = 64, 1000
Cases = Annotated[int, Field(ge=1, le=10**9)]
RECUE = 20  # in the test of a blocked stream with the cue "once": mean cases between cues


def logic(
    operators: Annotated[
        list[Written], Field(min_length=1, description='names, truth tables or "random"')
    ] = ["AND", "OR", "NOT", "XOR"],  # noqa: B006
    inputs: Annotated[int, Field(ge=2, le=8, description="operands in a case")] = 2,
    sequence: Annotated[
        list[str], Field(description="the operators to teach, if not all as listed")
    ] = [],  # noqa: B006
    block: Annotated[
        Cases | list[Cases], Field(description="cases in a block, or in each block")
    ] = 4000,
    repeats: Annotated[int, Field(ge=1, description="passes through the sequence")] = 1,
    order: Annotated[
        Literal["blocked", "shuffled", "interleaved"],
        Field(description="blocked, shuffled or interleaved"),
    ] = "blocked",
    cue: Annotated[Cue, Field(description="scalar, one-hot, once or none")] = "scalar",
    codes: Annotated[
        list[float], Field(description="each operator's scalar code, if not evenly spaced")
    ] = [],  # noqa: B006
    operands: Annotated[
        Literal["together", "serial"], Field(description="together, or serial: one a step")
    ] = "together",
    sweep: Annotated[bool, Field(description="take the cases in turn, not at random")] = False,
    table_seed: Annotated[int, Field(ge=0, description="picks the random truth tables")] = 0,
) -> Machine:
    """Learn Boolean operators one after another, or interleaved."""
    listed = read_operators(operators, inputs, table_seed)
    tables = dict(listed)
    taught = [pick(name, list(tables), " in sequence") for name in sequence]
    taught = taught or [name for name, _ in listed]
    lengths = [block] * len(taught) if isinstance(block, int) else block
    if len(lengths) != len(taught):
        raise ValueError(f"block has {len(lengths)} lengths, but there are {len(taught)} blocks")
    if len(tables) > MOST_OPERATORS:
        raise ValueError(f"there are {len(tables):,} operators; the limit is {MOST_OPERATORS}")
    if len(taught) * repeats > MOST_BLOCKS:
        raise ValueError(
            f"there are {len(taught) * repeats:,} blocks; the limit is {MOST_BLOCKS:,}"
        )

    # Whatever the order of teaching, an operator has the same code and the same input unit.
    ranked = [name for name in NAMED if name in tables] + [n for n in tables if n not in NAMED]
    if codes and len(codes) != len(tables):
        raise ValueError(f"codes has {len(codes)} numbers, but there are {len(tables)} operators")
    code = dict(zip(tables, codes, strict=False))
    shown = Presentation(
        {name: tables[name] for name in ranked},
        {name: code.get(name, k / len(ranked)) for k, name in enumerate(ranked)},
        inputs,
        cue,
        operands == "serial",
        sweep,
    )

    shares = Counter[str]()
    for name, length in zip(taught, lengths, strict=True):
        shares[name] += length
    parts = {name: shown.machine({name: 1}, 0) for name in shares}
    whole = shown.machine(shares, 1 if order == "interleaved" else 1 / RECUE)
    per_case = shown.steps_per_case + (cue == "once" and order == "interleaved" and len(parts) > 1)
    steps = [length * per_case for length in lengths]
    epoch = next(n for n in range(100, 0, -1) if not any(length % n for length in lengths))
    blocks = Blocks(parts, taught * repeats, steps * repeats, order)
    return replace(whole, epoch_steps=epoch * per_case, blocks=blocks)
