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

from slotlab.tasks.automata.finite import Sweep
from slotlab.tasks.automata.logic_machine import Cue, Presentation
from slotlab.tasks.automata.operators import NAMED, Written, read_operators, resolve_name
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import Blocks

MOST_OPERATORS, MOST_BLOCKS = 64, 1000
Cases = Annotated[int, Field(ge=1, le=10**9)]
RECUE = 20  # mean cases between cues in the test of a blocked stream with cue = "once"


def logic(
    operators: Annotated[
        list[Written],
        Field(min_length=1, description='operators: each a name, a truth table or "random"'),
    ] = ["AND", "OR", "NOT", "XOR"],  # noqa: B006
    inputs: Annotated[int, Field(ge=2, le=8, description="operands in a case")] = 2,
    sequence: Annotated[
        list[str], Field(description="operators to teach, in order; by default all, as listed")
    ] = [],  # noqa: B006
    block: Annotated[
        Cases | list[Cases], Field(description="cases per block, or a list with one for each block")
    ] = 4000,
    repeats: Annotated[int, Field(ge=1, description="passes through the sequence")] = 1,
    order: Annotated[
        Literal["blocked", "shuffled", "interleaved"],
        Field(description="order of the operators: blocked, shuffled or interleaved"),
    ] = "blocked",
    cue: Annotated[Cue, Field(description="cue type: scalar, one-hot, once or none")] = "scalar",
    codes: Annotated[
        list[float], Field(description="each operator's scalar cue; by default evenly spaced")
    ] = [],  # noqa: B006
    operands: Annotated[
        Literal["together", "serial"], Field(description="together, or serial: one operand a step")
    ] = "together",
    sweep: Sweep = False,
    table_seed: Annotated[int, Field(ge=0, description="seed for the random truth tables")] = 0,
) -> Machine:
    """Learn Boolean operators one after another, or interleaved."""
    listed = read_operators(operators, inputs, table_seed)
    tables = dict(listed)
    taught = [resolve_name(name, list(tables), " in sequence") for name in sequence]
    taught = taught or [name for name, _ in listed]
    lengths = [block] * len(taught) if isinstance(block, int) else block
    if len(lengths) != len(taught):
        raise ValueError(f"block has {len(lengths)} lengths, but there are {len(taught)} blocks")
    if len(tables) > MOST_OPERATORS:
        raise ValueError(f"there are {len(tables):,} operators; the limit is {MOST_OPERATORS}")
    if (count := len(taught) * repeats) > MOST_BLOCKS:
        raise ValueError(f"there are {count:,} blocks; the limit is {MOST_BLOCKS:,}")

    # Whatever the order of teaching, an operator has the same code and the same input unit.
    ranked = [name for name in NAMED if name in tables] + [n for n in tables if n not in NAMED]
    if codes and len(codes) != len(tables):
        raise ValueError(f"codes has {len(codes)} numbers, but there are {len(tables)} operators")
    code = dict(zip(tables, codes, strict=False))
    presentation = Presentation(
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
    parts = {name: presentation.machine({name: 1}, 0) for name in shares}
    mixture = presentation.machine(shares, 1 if order == "interleaved" else 1 / RECUE)
    cued_each_time = cue == "once" and order == "interleaved" and len(parts) > 1
    per_case = presentation.steps_per_case + (1 if cued_each_time else 0)
    steps = [length * per_case for length in lengths]
    epoch = next(n for n in range(100, 0, -1) if not any(length % n for length in lengths))
    blocks = Blocks(parts, taught * repeats, steps * repeats, order)
    return replace(mixture, epoch_steps=epoch * per_case, blocks=blocks)
