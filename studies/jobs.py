"""A job is a block of seeds of one condition. A worker runs one after another."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slotlab.engine.devices import NoDevice
from slotlab.engine.rule import Population
from slotlab.studies.condition import Condition
from slotlab.studies.errors import Failure, StudyError
from slotlab.studies.plugins import install
from slotlab.training.backends import Backend
from slotlab.training.block import Block, Progress

REPORT_SECONDS = 1.0  # a report blocks on the driver, so they are rare
MOST_KEPT = 24  # back ends, with their compiled code


@dataclass(frozen=True)
class Job:
    condition: Condition
    seeds: Sequence[int]
    backend: Backend | None = None  # for the CPU; the worker can choose it too
    saved: Population | None = None  # a state to go on from
    device: str = "cpu"
    checkpoint_seconds: float = 30

    def packed(self) -> "Job":
        """With all the user's files that it needs on another machine."""
        code = {key: own.packed() for key, own in self.condition.code.items()}
        return replace(self, condition=replace(self.condition, code=code))


class Worker:
    """It keeps the code that it has compiled. The user's files go in `scratch`, if they must."""

    def __init__(self, node: str = "local", scratch: Path | None = None) -> None:
        self.node, self.scratch, self.backends = node, scratch, dict[object, Backend]()

    def run(self, job: Job) -> Iterator[Progress | Failure]:
        """The last item carries the results, or says what went wrong."""
        try:
            yield from self._run(job)
        except NoDevice as error:
            yield Failure(str(error), "device")
        except Exception as error:
            plain = isinstance(error, ValueError)
            yield Failure(str(error) if plain else repr(error), "error")

    def _run(self, job: Job) -> Iterator[Progress]:
        condition, checkpointed = job.condition, time.monotonic()
        if self.scratch:
            code = {key: own.unpacked(self.scratch) for key, own in condition.code.items()}
            condition = replace(condition, code=code)
        install(condition.plugins)
        with condition.blamed():
            recipe = condition.recipe()
            key = condition.model_key, recipe.structure
            if job.device == "cpu":
                backend = self.backends.pop(key, None) or job.backend or Backend.choose(recipe)
                self.backends = dict([*self.backends.items(), (key, backend)][-MOST_KEPT:])
            else:
                backend = Backend(device=job.device)
            block = Block(recipe, backend, job.seeds, saved=job.saved)
            while not block.done:
                seconds = min(REPORT_SECONDS, job.checkpoint_seconds)
                progress = block.advance(seconds, continued=not recipe.machine.blocks)
                if results := progress.tables.get("results"):
                    where = {"device": job.device, "node": self.node}
                    results |= {k: np.repeat(v, len(results["seed"])) for k, v in where.items()}
                if not block.done and time.monotonic() - checkpointed >= job.checkpoint_seconds:
                    progress = replace(progress, checkpoint=block.state())
                    checkpointed = time.monotonic()
                yield progress


def choose_backends(
    conditions: Iterable[Condition], announce: Callable[[str], None]
) -> dict[str, Backend]:
    """Each condition's back end on the CPU. Conditions that differ only in numbers share one."""
    shared: dict[object, Backend] = {}
    chosen = {}
    for condition in conditions:
        recipe = condition.recipe()
        key = (condition.model_key, recipe.structure)
        if key not in shared:
            with condition.blamed("model"):
                shared[key] = Backend.choose(recipe)
            if lacking := shared[key].lacking:
                problem = f"Lanes lacks the operation '{lacking}', which '{condition.name}' needs"
                if recipe.training.engine == "lanes":
                    raise StudyError(f'{problem}. Set training.engine to "auto" or "torch".')
                announce(f"{problem}: falling back to torch, which is much slower.")
        chosen[condition.name] = shared[key]
    return chosen
