"""Decides when each statement runs: once a call, once a window, or at each step."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from slotlab.engine.lanes.program import Buffer, Program, Shape, Statement, View, copy, prune
from slotlab.engine.lanes.totals import Totals
from slotlab.engine.lanes.tracing import trace_step, trace_update
from slotlab.engine.lanes.translate import translate
from slotlab.engine.rule import Rule, group, named


class Rows:
    """Named arrays laid end to end in the rows of a matrix, which has a column for each learner."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.buffer = Buffer(0)
        self.views: dict[str, View] = {}
        for key, shape in shapes.items():
            rows = self.buffer.size + np.arange(math.prod(shape))
            self.views[key] = View(self.buffer, rows.reshape(shape))
            self.buffer.size += rows.size


@dataclass
class Schedule:
    """For each group of lanes:

    enter
    for each window:
        before
        for each step: forward
        for each step, last first: backward
        after
    leave
    """

    window: int
    enter: list[Statement]
    forward: list[Statement]
    leave: list[Statement]
    before: list[Statement] = field(default_factory=list)
    backward: list[Statement] = field(default_factory=list)
    after: list[Statement] = field(default_factory=list)

    @property
    def stages(self) -> list[list[Statement]]:
        return [self.enter, self.before, self.forward, self.backward, self.after, self.leave]


@dataclass(frozen=True)
class Lowered:
    """A rule with no torch left in it. It can be pickled, and compiled for any processor."""

    population: Rows
    cases: Rows
    records: Rows
    train: Schedule | None
    run: Schedule

    @property
    def outside(self) -> tuple[Buffer, ...]:
        """The buffers that the caller holds."""
        return self.population.buffer, self.cases.buffer, self.records.buffer


def lower(rule: Rule, shapes: Mapping[str, Shape]) -> Lowered:
    """Raises `Unsupported` if the rule needs an operation that lanes lacks."""
    population, cases = Rows(shapes), Rows(rule.case_shapes)
    views = {key: View.new(shape) for key, shape in shapes.items()}
    state = named("state", group(views, "state"))
    credit = {f"credit/{key}": View.new(view.shape) for key, view in group(views, "state").items()}
    if rule.window == 1:  # no later step can send any
        credit = {key: View.of(np.zeros(view.shape)) for key, view in credit.items()}

    program = Program()
    inputs = views | credit | named("case", cases.views)
    results = translate(trace_step(rule, shapes), inputs, program)
    step = program.statements
    records = Rows({key: view.shape for key, view in group(results, "record").items()})
    advance = {state[key]: results[key] for key in state}
    advance |= {view: results[f"record/{key}"] for key, view in records.views.items()}
    varying = _dependants(step, [cases.buffer, *_buffers([*state.values(), *credit.values()])])
    gradients = named("gradient", group(results, "gradient"))

    def updated(gradients: dict[str, View], program: Program) -> dict[View, View]:
        results = translate(trace_update(rule, shapes), views | gradients, program)
        return {views[key]: view for key, view in results.items()}

    def framed(schedule: Schedule) -> Schedule:
        """Copy in the learners' arrays that the schedule reads, and copy out those it writes."""
        statements = [statement for stage in schedule.stages for statement in stage]
        written = _buffers(statement.write for statement in statements)
        used = written | _buffers(_reads(statements))
        pairs = [(view, population.views[key]) for key, view in views.items() if view.index.size]
        schedule.enter[:0] = [copy(view, rows) for view, rows in pairs if view.buffer in used]
        schedule.leave += [copy(rows, view) for view, rows in pairs if view.buffer in written]
        return schedule

    steady, moving = _split(prune(step, list(advance.values())), varying)
    run = Schedule(1, steady, moving + _assign(advance), [])

    if rule.update is None:
        return Lowered(population, cases, records, None, framed(run))
    if rule.window == 1:  # nothing to tape or to total, and the gradient can fuse with the update
        changes = advance | updated(gradients, program)
        train = Schedule(1, [], prune(step, list(changes.values())) + _assign(changes), [])
    else:
        totals = Totals(step, varying, rule.window)
        changes = updated({key: totals.of(view) for key, view in gradients.items()}, totals.program)
        after = prune(totals.program.statements, list(changes.values())) + _assign(changes)
        passed_back = {view: results[key] for key, view in credit.items()}
        train = _through_time(rule.window, step, varying, advance, passed_back, after)
    return Lowered(population, cases, records, framed(train), framed(run))


def _through_time(
    window: int,
    step: list[Statement],
    varying: set[Buffer],
    advance: dict[View, View],
    passed_back: dict[View, View],
    after: list[Statement],
) -> Schedule:
    """Split one step's statements into the forward and the backward pass."""
    needed = prune(step, [*advance.values(), *passed_back.values(), *_reads(after)])
    before, moving = _split(needed, varying)
    before += [copy(view, View.of(0.0)) for view in passed_back]
    ahead = _buffers(advance.values())
    for statement in reversed(moving):
        if statement.write.buffer in ahead:
            ahead |= _buffers(statement.reads)
    behind, forward = _split(moving, ahead)
    backward = behind + _assign(passed_back)

    # State and credit are overwritten at each step, so a later stage must read a taped copy.
    for carried, stage, later in (
        (advance, forward, [backward, after]),
        (passed_back, backward, [after]),
    ):
        for view in carried:
            if any(view.buffer in _buffers(_reads(statements)) for statements in later):
                taped = View.new(view.shape)
                stage.insert(0, copy(taped, view))
                for statements in later:
                    statements[:] = [_redirect(s, view.buffer, taped.buffer) for s in statements]
    return Schedule(window, [], forward + _assign(advance), [], before, backward, after)


def _assign(changes: Mapping[View, View]) -> list[Statement]:
    """Assign all at once: every new value is in hand before any old one is overwritten."""
    changes = {to: value for to, value in changes.items() if to.index.size}
    held = {to: View.new(to.shape) for to in changes}
    return [copy(held[to], changes[to]) for to in changes] + [copy(to, held[to]) for to in changes]


def _redirect(statement: Statement, old: Buffer, new: Buffer) -> Statement:
    reads = tuple(View(new, view.index) if view.buffer is old else view for view in statement.reads)
    return Statement(statement.op, statement.write, reads)


def _dependants(statements: Sequence[Statement], roots: Iterable[Buffer]) -> set[Buffer]:
    found = {buffer for buffer in roots if buffer.constant is None}
    for statement in statements:
        if _buffers(statement.reads) & found:
            found.add(statement.write.buffer)
    return found


def _split(
    statements: Sequence[Statement], buffers: set[Buffer]
) -> tuple[list[Statement], list[Statement]]:
    """Those that write none of `buffers`, and those that write one."""
    inside = [statement for statement in statements if statement.write.buffer in buffers]
    return [statement for statement in statements if statement.write.buffer not in buffers], inside


def _reads(statements: Iterable[Statement]) -> list[View]:
    return [view for statement in statements for view in statement.reads]


def _buffers(views: Iterable[View]) -> set[Buffer]:
    return {view.buffer for view in views}
