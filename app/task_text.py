"""A task as text, for `slotlab task`."""

import numpy as np

from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sampler, Stream, stage_occasion

SAMPLE_STEPS, BLOCK_STEPS, MOST_BLOCKS = 36, 12, 8


def responses(machine: Machine, text: str) -> str:
    if machine.lesson:
        raise StudyError("a task of rows has no symbols to respond to.")
    if machine.recording:
        raise StudyError("a recorded task has no rule with which to answer other strings.")
    try:
        answers = machine.answers(machine.read(text))
    except ValueError as error:
        raise StudyError(str(error)) from None
    return machine.spell_responses(answers)


def sample(machine: Machine, seed: int) -> str:
    """The start of the seed's training stream, or of each task's first block."""
    if lesson := machine.lesson:
        data, (train, validation, test) = lesson.data, lesson.counts
        heads = ", ".join(
            h.name + f" ({', '.join(h.classes)})" * bool(h.classes) for h in data.heads
        )
        split = (
            f"split: about {train:,} rows to train, {validation:,} to validate and {test:,} to test"
        )
        return "\n".join([*data.about, f"inputs: {len(data.inputs):,}", f"targets: {heads}", split])
    if machine.recording:
        return _aligned(machine, machine.read(machine.example))
    if not machine.blocks or machine.blocks.order == "interleaved":
        return _start(machine, seed, 0, SAMPLE_STEPS)
    parts = list(machine.blocks.parts.items())[:MOST_BLOCKS]
    return "\n\n".join(_start(own, seed, stage_occasion(k), BLOCK_STEPS) for k, own in parts)


def _start(machine: Machine, seed: int, occasion: int, steps: int) -> str:
    stream = Stream.start(np.array([seed]), Purpose.TRAIN, np.uint64(occasion))
    return _aligned(machine, Sampler(machine).draw(stream, steps).symbol[:, 0].tolist())


def _aligned(machine: Machine, symbols: list[int]) -> str:
    rows = {"symbol": [machine.symbols[k] for k in symbols], "target": machine.answers(symbols)}
    width = max(map(len, [*machine.symbols, *rows["target"]]))
    return "\n".join(f"{k}  " + " ".join(x.ljust(width) for x in row) for k, row in rows.items())
