"""A task as text, for `slotlab task`."""

import numpy as np

from slotlab.studies.errors import StudyError
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Sampler, Stream

SAMPLE_STEPS = 36


def responses(machine: Machine, text: str) -> str:
    try:
        answers = machine.answers(machine.read(text))
    except ValueError as error:
        raise StudyError(str(error)) from None
    return ("" if all(len(name) == 1 for name in machine.responses) else " ").join(answers)


def sample(machine: Machine, seed: int) -> str:
    stream = Stream.start(np.array([seed]), Purpose.TRAIN)
    symbols = Sampler(machine).draw(stream, SAMPLE_STEPS).symbol[:, 0].tolist()
    rows = {"symbol": [machine.symbols[k] for k in symbols], "target": machine.answers(symbols)}
    width = max(map(len, machine.symbols + machine.responses))
    return "\n".join(f"{k}  " + " ".join(x.ljust(width) for x in row) for k, row in rows.items())
