"""Any task's rule, reversed or shifted to new cues; and whether a stage gives that away."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slotlab.tasks.machine import Machine
from slotlab.tasks.truth_table import Section

Order = NDArray[np.int64]


def with_new_symbols(machine: Machine, names: Sequence[str]) -> Machine:
    """Adds symbols, each with its own input unit. They are never drawn, and are inert.

    An inert symbol asks for no response, and changes no state.
    """
    taken = [name.upper() for name in (*machine.symbols, *machine.inputs)]
    for name in names:
        if not name.isalnum() or name.upper() in taken:
            raise ValueError(f"the new symbol {name!r} must be letters or digits, and not in use")
        taken.append(name.upper())
    old, states, count = len(machine.symbols), len(machine.following), len(names)
    wider = machine.rearranged((slice(None), np.r_[:old, [0] * count].astype(int)))
    for table in (wider.probability, wider.held_out, *(wider.loop or [0])[1:]):
        if isinstance(table, np.ndarray):
            table[:, old:] = 0
    wider.response[:, old:], wider.following[:, old:] = -1, np.arange(states)[:, None]
    features = np.pad(machine.features, [(0, count), (0, count)])
    features[old:, len(machine.inputs) :] = np.eye(count)
    return replace(
        wider,
        symbols=(*machine.symbols, *names),
        inputs=(*machine.inputs, *names),
        features=features,
        openers=np.pad(machine.openers, (0, count)),
        targets=None if machine.targets is None else np.pad(machine.targets, [(0, count), (0, 0)]),
        blocks=machine.blocks_with(lambda part: with_new_symbols(part, names)),
    )


def swapped(machine: Machine, symbols: Sequence[str], responses: Sequence[str]) -> Machine:
    """The task with pairs of symbols, or of responses, exchanged. Each text names one pair."""
    order = _exchanged([machine.read(text) for text in symbols], machine.symbols, "symbols")
    spoken = replace(machine, symbols=machine.responses)
    try:
        pairs = [spoken.read(text) for text in responses]
    except ValueError as error:
        raise ValueError(str(error).replace("symbol", "response")) from None
    answers = np.r_[_exchanged(pairs, machine.responses, "responses"), -1].astype(np.int32)
    if machine.predicts:  # a response is a symbol
        answers = np.r_[order, -1].astype(np.int32)
    moved = machine.rearranged((slice(None), order))

    def renamed(steps: Sequence[int]) -> tuple[int, ...]:
        return tuple(order[list(steps)].tolist())

    if table := machine.truth_table:
        sections = [Section(renamed(s.lead), [*map(renamed, s.cases)]) for s in table.sections]
        table = table._replace(sections=sections)
    return replace(
        moved,
        response=answers[moved.response],
        openers=machine.openers[order],
        targets=None if machine.targets is None else machine.targets[order],
        example=machine.spell(renamed(machine.read(machine.example))),
        truth_table=table,
        blocks=machine.blocks_with(lambda part: swapped(part, symbols, responses)),
    )


def gives_away(stage: Machine, task: Machine, test: Machine) -> str:
    """A shortest string on which the stage teaches the test's rule and not the task's, if any.

    Its last answer is the test's and not the task's. Or it is an answer that, at that point, the
    test gives to some symbol and the task to none: R after 2A, say, whatever symbol carries it.
    """
    paths: list[tuple[tuple[int, int, int], tuple[int, ...]]] = [((0, 0, 0), ())]
    seen = {(0, 0, 0)}
    for (in_stage, usual, changed), path in paths:
        only_in_test = set(test.response[changed]) - set(task.response[usual])
        for symbol in np.flatnonzero(stage.probability[in_stage]).tolist():
            taught = stage.response[in_stage, symbol]
            as_test = taught == test.response[changed, symbol] != task.response[usual, symbol]
            if taught >= 0 and (as_test or taught in only_in_test):
                return stage.spell([*path, symbol])
            after = (
                stage.following[in_stage, symbol],
                task.following[usual, symbol],
                test.following[changed, symbol],
            )
            if after not in seen:
                seen.add(after)
                paths.append((after, (*path, symbol)))
    return ""


def _exchanged(pairs: Sequence[Sequence[int]], names: Sequence[str], what: str) -> Order:
    order, named = np.arange(len(names)), [k for pair in pairs for k in pair]
    if any(len(pair) != 2 for pair in pairs) or len(set(named)) < len(named):
        example = " ".join(names[:2])
        raise ValueError(f'each swap names two {what}, as in "{example}", and none is named twice')
    for first, second in pairs:
        order[[first, second]] = second, first
    return order
