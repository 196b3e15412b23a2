"""A user's task: a TOML state machine, a generator, or a function that gives a `Machine`."""

import functools
import inspect

from pydantic import BaseModel

from slotlab.studies.code.user_code import UserCode, blamed
from slotlab.studies.config.settings import Setting, Table, settings_of
from slotlab.studies.errors import refuse_any
from slotlab.tasks.automata.written import Written
from slotlab.tasks.machine import Machine
from slotlab.tasks.recorded.generated import LEAD_IN, Steps, recorded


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
            return _lasting(Written.read(code.source).machine())
        if inspect.isgeneratorfunction(function := code.load()):
            settings = dict(settings)
            steps = settings.pop("recorded_steps")
            return recorded(functools.partial(function, **settings), steps)
        if not isinstance(machine := function(**settings), Machine):
            raise ValueError("it should yield its steps, or return a Machine")
        return _lasting(machine)


def _lasting(machine: Machine) -> Machine:
    """Otherwise every learner would in the end make no error, and count as solved."""
    asked = machine.response[(machine.frequencies() > 1e-8) & (machine.response >= 0)]
    if machine.targets is None and len(set(asked.tolist())) < 2:
        raise ValueError(
            "its stream must go on asking for two responses or more. Let its last states lead back"
        )
    return machine


def check_recording(machine: Machine, training: Table, written: Table) -> None:
    """`written` is the condition's own tables."""
    if not (recording := machine.recording):
        return
    needing = [f"[{key}]" for key in ("withhold", "suites", "relearning") if written[key]]
    needing += ["training.criterion_streak"] * bool(training["criterion_streak"])
    problems = {f"takes no {own}, for which it must be a state machine": True for own in needing}
    problems["of numbers takes no curriculum"] = written["curriculum"] and not recording.symbolic
    problems |= {
        f"needs training.{key} of {2 * LEAD_IN} or more, since its first {LEAD_IN} steps may ask "
        "for nothing": training[key] < 2 * LEAD_IN
        for key in ("epoch_steps", "probe_steps", "test_steps")
    }
    refuse_any("a recorded task", problems)
