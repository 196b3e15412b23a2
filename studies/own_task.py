"""A user's task: a TOML state machine, a generator, or a function that gives a `Machine`."""

import functools
import inspect

from pydantic import BaseModel

from slotlab.studies.settings import Setting, Table, settings_of
from slotlab.studies.user_code import UserCode, blamed
from slotlab.tasks.generated import Steps, recorded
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
