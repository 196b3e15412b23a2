"""A user's task: a TOML state machine, a generator, or a function that gives a `Machine`."""

import functools
import inspect

from pydantic import BaseModel

from slotlab.studies.errors import StudyError
from slotlab.studies.settings import Setting, Table, settings_of
from slotlab.studies.user_code import UserCode, blamed
from slotlab.tasks.generated import LEAD_IN, Steps, recorded
from slotlab.tasks.machine import Machine
from slotlab.tasks.written import Written


class AnyGenerator(BaseModel):
    recorded_steps: Steps = 500_000


def own_settings(code: UserCode) -> dict[str, Setting]:
    if not code.name:
        return {}
    with blamed(code):
        if not inspect.isfunction(function := code.load()):
            raise ValueError("a task is a generator, or a function that returns a Machine")
        added = settings_of(AnyGenerator) if inspect.isgeneratorfunction(function) else {}
        return settings_of(function) | added


def own_machine(code: UserCode, settings: Table) -> Machine:
    with blamed(code):
        if not code.name:
            return Written.read(code.source).machine()
        if inspect.isgeneratorfunction(function := code.load()):
            settings = dict(settings)
            steps = settings.pop("recorded_steps")
            return recorded(functools.partial(function, **settings), steps)
        if not isinstance(machine := function(**settings), Machine):
            raise ValueError("it should yield its steps, or return a Machine")
        return machine


def check_recording(machine: Machine, training: Table, written: Table) -> None:
    """`written` is the condition's own tables."""
    if not (recording := machine.recording):
        return
    lacking = [f"[{key}]" for key in ("withhold", "suites", "relearning") if written[key]]
    lacking += ["curriculum"] * bool(written["curriculum"] and not recording.symbolic)
    if lacking:
        raise StudyError(
            f"a recorded task takes no {lacking[0]}, which needs to know its rule. "
            "Write it as a state machine."
        )
    for key in ("epoch_steps", "probe_steps", "test_steps"):
        if training[key] < 2 * LEAD_IN:
            raise StudyError(
                f"training.{key} must be {2 * LEAD_IN} or more for a recorded task, "
                f"whose first {LEAD_IN} steps may ask for nothing."
            )
