"""A small state machine that answers as one learner does.

Two of the learner's states count as one if the same short strings may follow both, and it answers
them alike from both. A transition is the commonest one seen. Nothing makes the result faithful,
so it is then run beside the learner on fresh streams.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotlab.engine.backends import TorchBackend
from slotlab.engine.rule import Population
from slotlab.tasks.machine import Machine
from slotlab.tasks.sampler import Purpose, Stream
from slotlab.tasks.task import required, sampler_of
from slotlab.tasks.transforms.language import smallest, tree
from slotlab.tasks.transforms.loops import unbounded, with_length
from slotlab.training.evaluation.references import MIX
from slotlab.training.setup import Setup
from slotlab.training.verify.nets import Floats, Nets, Numbers

STREAMS, STEPS, LONG_LOOP = 24, 256, 32
MOST_STATES, DEEPEST, MOST_STRINGS = 32, 6, 800_000
GAIN = 0.001  # in fidelity, for which a finer machine is preferred


class Watched(NamedTuple):
    """The learner on some streams, as `[step, stream]`. An answer is -1 if none is asked for."""

    memory: Floats  # before each step
    states: Numbers
    symbols: Numbers
    answers: Numbers


class Mealy(NamedTuple):
    """The tables are `[state, symbol]`, and state 0 is the start."""

    following: Numbers  # -1 where it was never seen
    answer: Numbers

    def fidelity(self, watched: Watched) -> tuple[int, int]:
        """The answers that agree, and the total. The machine's state is never corrected."""
        state, agreed = np.zeros(watched.symbols.shape[1], np.int64), 0
        for symbols, answers in zip(watched.symbols, watched.answers, strict=True):
            agreed += ((self.answer[state, symbols] == answers) & (answers >= 0)).sum()
            after = self.following[state, symbols]
            state = np.where(after < 0, state, after)
        return int(agreed), int((watched.answers >= 0).sum())


def extract(setup: Setup, learner: Population) -> dict[str, list[dict[str, Any]]]:
    """Rows of `transitions`, whose states go by a shortest string to them, and of `fidelity`."""
    whole = required(Machine, setup.tests.whole)
    if whole.targets is not None:
        return {"transitions": [], "fidelity": []}
    nets = Nets(setup, TorchBackend(), smallest(unbounded(whole)), learner)
    fitting, best, machine = _watch(nets, setup.machine, 0), -1.0, None
    for classes in _classes(nets, fitting):
        agreed, asked = (voted := _voted(classes, fitting, len(whole.symbols))).fidelity(fitting)
        if agreed / max(asked, 1) > best + GAIN:
            best, machine = agreed / max(asked, 1), voted
    assert machine
    streams = {"the training distribution": setup.machine}
    if whole.loop:
        streams[f"loops of {LONG_LOOP} {whole.loop.unit}"] = with_length(whole, LONG_LOOP)
    counts = {name: machine.fidelity(_watch(nets, task, 1)) for name, task in streams.items()}
    return {
        "transitions": _described(machine, whole),
        "fidelity": [{"stream": k, "agreed": a, "answers": n} for k, (a, n) in counts.items()],
    }


def _watch(nets: Nets, source: Machine, occasion: int) -> Watched:
    stream = Stream.start(np.arange(STREAMS), Purpose.ANALYSIS, occasion)
    symbols = sampler_of(source).draw(stream, STEPS).symbol.astype(np.int64)
    states, memories, answers = nets.machine.walk(symbols)[0], [nets.born().repeat(STREAMS, 0)], []
    for state, symbol in zip(states, symbols, strict=True):
        records = nets.step(memories[-1], state[:, None], symbol[:, None])
        memories.append(records["memory"])
        answers.append(records["answer"][:, 0].astype(np.int64))
    asked = nets.machine.response[states, symbols] >= 0
    return Watched(np.concatenate(memories[:-1]), states, symbols, np.where(asked, answers, -1))


def _classes(nets: Nets, watched: Watched) -> list[Numbers]:
    """For strings of each length, the class of each state. The start is 0, and a rare one -1."""
    levels = tree(nets.machine, watched.states.ravel(), DEEPEST, MOST_STRINGS)
    answers = [np.zeros(len(level.symbol), np.uint64) for level in levels]
    for depth, first, records in nets.spread(watched.memory, levels):
        answers[depth][first : first + len(records["answer"])] = records["answer"][:, 0] + 2
    root, found = np.arange(watched.states.size), []
    code, signature = np.zeros((2, len(root)), np.uint64)
    for (parent, state, symbol), answer in zip(levels, answers, strict=True):
        root, code = root[parent], (code[parent] + symbol.astype(np.uint64) + np.uint64(1)) * MIX
        mark = (code + answer * (nets.machine.response[state, symbol] >= 0)) * MIX
        np.add.at(signature, root, (mark ^ mark >> np.uint64(29)) * MIX)
        _, which, counts = np.unique(signature, return_inverse=True, return_counts=True)
        counts[which[0]] = counts.max() + 1
        rank = np.argsort(np.argsort(-counts, kind="stable"))[which]
        found.append(np.where(rank < MOST_STATES, rank, -1).reshape(watched.states.shape))
    return found


def _voted(classes: Numbers, watched: Watched, symbols: int) -> Mealy:
    def commonest(values: Numbers) -> Numbers:
        known: NDArray[np.bool_] = (classes[:-1] >= 0) & (values >= 0)
        votes = np.zeros((MOST_STATES, symbols, max(values.max(), 0) + 1), np.int64)
        np.add.at(votes, (classes[:-1][known], watched.symbols[:-1][known], values[known]), 1)
        return np.where(votes.any(2), votes.argmax(2), -1)

    return Mealy(commonest(classes[1:]), commonest(watched.answers[:-1]))


def _described(machine: Mealy, task: Machine) -> list[dict[str, Any]]:
    paths, queue, rows = {0: list[int]()}, [0], []
    for state in queue:
        for symbol in np.flatnonzero(machine.following[state] >= 0).tolist():
            after, string = int(machine.following[state, symbol]), [*paths[state], symbol]
            if after not in paths:
                paths[after] = string
                queue.append(after)
            row = {"state": task.spell(paths[state]) or "start", "symbol": task.symbols[symbol]}
            row["response"] = (*task.responses, "-")[machine.answer[state, symbol]]
            row["expected"] = task.answers(string)[-1]
            rows.append(row | {"following": task.spell(paths[after]) or "start"})
    return rows
