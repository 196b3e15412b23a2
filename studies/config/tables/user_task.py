"""A user's task: a TOML state machine, a generator, or a function that gives a `Machine`."""

import functools
import inspect

from pydantic import BaseModel

from slotlab.studies.code.user_code import UserCode, user_errors
from slotlab.studies.config.settings import Setting, Table, settings_of
from slotlab.tasks.automata.written import Written
from slotlab.tasks.machine import Machine
from slotlab.tasks.recorded.generated import Steps, recorded
from slotlab.tasks.task import Task


class AnyGenerator(BaseModel):
    recorded_steps: Steps = 500_000


def users_settings(code: UserCode) -> dict[str, Setting]:
    if not code.name:
        return {}
    with user_errors(code):
        if not inspect.isfunction(function := code.load()):
            raise ValueError("a task is a generator, or a function that returns a Machine")
        added = settings_of(AnyGenerator) if inspect.isgeneratorfunction(function) else {}
        return settings_of(function) | added


def users_task(code: UserCode, settings: Table) -> Task:
    with user_errors(code):
        if not code.name:
            return _checked(Written.read(code.source).machine())
        if inspect.isgeneratorfunction(function := code.load()):
            settings = dict(settings)
            steps = settings.pop("recorded_steps")
            return recorded(functools.partial(function, **settings), steps)
        if not isinstance(machine := function(**settings), Machine):
            raise ValueError("it should yield its steps, or return a Machine")
        return _checked(machine)


def _checked(machine: Machine) -> Machine:
    """Refuses a stream that ends up asking for one response, which any learner would solve."""
    asked = machine.response[(machine.frequencies() > 1e-8) & (machine.response >= 0)]
    if machine.targets is None and len(set(asked.tolist())) < 2:
        raise ValueError(
            "its stream must go on asking for two responses or more. Let its last states lead back"
        )
    return machine
