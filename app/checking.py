"""`slotlab check`: what is in a user's file, and whether it can be trained."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from slotlab.reports.store.names import user_path
from slotlab.studies.code.plugins import plugin
from slotlab.studies.code.user_code import UserCode
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.document import parse, shipped
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.settings import Table
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.errors import StudyError
from slotlab.studies.execution.estimate import check_room
from slotlab.studies.jobs import choose_backends
from slotlab.tasks.automata.written import Written
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import SequenceTask, sampler_of
from slotlab.training.checks.side_effects import users_line
from slotlab.training.evaluation.references import ORDER, STEPS, STREAMS, Memoriser
from slotlab.training.model.learner import initial_state
from slotlab.training.trainer import Trainer

USUAL = {"task": {"kind": "12ax"}, "model": {"kind": "gated-memory"}}
KEYS = {"task": "task.kind", "model": "model.kind"}
KEYS |= {"optimiser": "training.optimizer", "growth rule": "growth.rule"}
MOST_LISTED = 12


def checked_lines(file: str, changes: Table) -> Iterator[str]:
    """What `slotlab check` prints. Raises `StudyError` at the first fault."""
    if not (file.lower().endswith(".py") or ".py:" in file) and _is_study(file):
        study = read_study(file, changes)
        yield f"study {study.name}: {len(study.conditions):,} conditions"
        check_room(study, Path("runs"))
        for condition, lines in _back_ends(study.conditions):
            yield f"condition {condition.name}"
            yield from (f"  {line}" for line in lines)
        return
    parts = list(_parts(file))
    for role, reference in parts:
        # A setting goes to the part of the file whose table it is in.
        others = {KEYS[other].partition(".")[0] for other, _ in parts if other != role}
        applied = {k: value for k, value in changes.items() if k.partition(".")[0] not in others}
        condition = read_study(USUAL, {KEYS[role]: reference} | applied).conditions[0]
        if role == "task":
            yield f"task {reference}"
            yield from (f"  {line}" for line in _task(condition))
        else:
            yield f"{role} {reference}, on {applied.get('task.kind', condition.task['kind'])}"
            ((_, lines),) = _back_ends([condition])
            shapes = _shapes(condition.trainer()) if role == "model" else []
            yield from (f"  {line}" for line in (*shapes, *lines))


def _is_study(file: str) -> bool:
    if file in shipped() and not Path(file).exists():
        return True
    written = parse(user_path(file))
    return "states" not in written and bool(written.keys() & {"task", "model", "conditions"})


def _parts(file: str) -> Iterator[tuple[str, str]]:
    """The role and the reference of each thing that a file defines, or of the one that is named."""
    if file.lower().endswith(".toml"):
        yield "task", file
        return
    code = UserCode.read(file if ".py:" in file else f"{file}:", Path())
    found = {code.name: code.load()} if code.name else code.definitions()
    roles = {
        name: _role(thing, bool(code.name))
        for name, thing in found.items()
        if code.name or (thing.__module__.startswith("slotlab_user_") and name[0] != "_")
    }
    if not any(roles.values()):
        raise StudyError(
            f"{file} has no model (a module with initial_state), task (a generator), optimiser "
            "(a class with initial and step) or growth rule (a class with grows)."
        )
    path = file.removesuffix(f":{code.name}")
    yield from ((role, f"{path}:{name}") for name, role in roles.items() if role)


def _role(thing: Any, named: bool) -> str | None:
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        takes_chance = [*signature.parameters][:1] == ["random"]
        generates = takes_chance and inspect.isgeneratorfunction(thing)
        builds = signature.return_annotation in (Machine, "Machine")
        return "task" if named or generates or builds else None
    if issubclass(thing, torch.nn.Module):
        return "model" if named or hasattr(thing, "initial_state") else None
    roles = {"grows": "growth rule", "step": "optimiser"}
    return next((role for method, role in roles.items() if hasattr(thing, method)), None)


def _task(condition: Condition) -> Iterator[str]:
    task, code = build_task(condition.task), plugin(condition.task["kind"])
    if not isinstance(task, SequenceTask):
        raise StudyError("the file is the task to check, so leave task.kind out.")
    yield f"symbols: {_listed(task.symbols)}" if task.symbolic else f"inputs: {len(task.inputs)}"
    yield f"responses: {_listed(task.responses)}"
    yield task.describe_size()
    if code and not code.name:
        written = Written.read(code.source)
        reached = set(written.reached())
        if unreached := [state for state in written.states if state not in reached]:
            yield f"warning: the stream never reaches these states: {_listed(unreached)}"
    streams = (Stream.start(np.arange(STREAMS), use) for use in (Purpose.TRAIN, Purpose.TEST))
    samples = (sampler_of(task).draw(stream, STEPS) for stream in streams)
    taught, test = (task.scored(sample) for sample in samples)
    if not (asked := test.response >= 0).any():
        raise StudyError(f"the task asks for no response in its first {STEPS:,} steps.")
    shares = np.bincount(test.trial_type[asked], minlength=len(task.trial_types)) / asked.sum()
    kinds = zip(task.trial_types, shares, strict=True)
    yield f"trial types: {_listed([f'{kind} {share:.1%}' for kind, share in kinds if share])}"
    for order in (0, 1, ORDER) if task.symbolic else (0,):
        learner = Memoriser(task, taught, range(1, order + 1))
        score = (learner.answers(test) == test.response)[asked].mean()
        what = {0: f"always {task.responses[learner.majority]}", 1: "from the symbol alone"}
        yield f"baseline, {what.get(order, f'from the last {order} symbols')}: {score:.1%}"
        if order == 1 and score == 1:
            yield "warning: this task needs no memory"


def _shapes(trainer: Trainer) -> Iterator[str]:
    learner, task = trainer.learner, trainer.task
    state = ", ".join(str(list(shape)) for shape in learner.state_shapes.values())
    yield f"inputs: {len(task.inputs)}; state: {state or 'none'}; outputs: {task.outputs}"
    yield f"weights: {learner.weights:,}"
    yield f"slots: {learner.slots.count}" if learner.slots else "slots: none, so it cannot grow"


def _back_ends(conditions: list[Condition]) -> Iterator[tuple[Condition, list[str]]]:
    """The first condition with each distinct net, and lines about its back end."""
    backends, seen = choose_backends(conditions, lambda _: None), set[object]()
    for condition in conditions:
        backend = backends[condition.name]
        if (net := condition.net_key(condition.trainer(), backend)) in seen:
            continue
        seen.add(net)
        lines = [f"it trains on {backend.name}"]
        if condition.has_users_learner:
            pair = "lanes and torch" if backend.compiles else "batched and plain torch"
            lines = [f"{pair} agree, over a few updates and a test"]
        if backend.lacking:
            with condition.user_errors():
                where = _Finder(backend.lacking).line_in(condition.trainer())
            lines.append(
                f"lanes: it lacks '{backend.lacking}'{where}, so this trains on torch, "
                "which is slower"
            )
        yield condition, lines


class _Finder(TorchFunctionMode):
    """Finds where a model calls an operation."""

    def __init__(self, operation: str) -> None:
        super().__init__()
        self.operation, self.found = operation, ""

    def line_in(self, trainer: Trainer) -> str:
        module = trainer.learner.template
        state = initial_state(module)
        with self:
            module(state, torch.zeros(len(trainer.task.inputs)))
        return self.found

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") == self.operation and not self.found:
            self.found = users_line()
        return function(*args, **(kwargs or {}))


def _listed(names: Any) -> str:
    more = f", and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
