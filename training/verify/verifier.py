"""Gives each learner a verdict in each domain. A witness is first replayed in plain torch."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from slotlab.engine.backend import Backend
from slotlab.engine.rule import VECTOR, Population, count, select
from slotlab.tasks.machine import Machine
from slotlab.tasks.task import required
from slotlab.tasks.transforms.language import Level, is_legal, smallest, tree
from slotlab.tasks.transforms.loops import unbounded
from slotlab.training.evaluation.traces import answer_of
from slotlab.training.setup import Setup
from slotlab.training.verify.beam import beam_search
from slotlab.training.verify.nets import Nets, Numbers
from slotlab.training.verify.pumping import Scripts, pump
from slotlab.training.verify.settings import Search
from slotlab.training.verify.witnesses import Witness, Witnesses

# A failure by a last bit may not replay. The search is then made again, for a clearer one.
THRESHOLDS = (0.0, -0.01, -1.0)
EARLY = 36  # steps of pumping, after which the learners that are left are packed together
Found = list[Witness | None]
Method = Callable[[Nets, Witnesses], None]


class Domain(NamedTuple):
    machine: Machine
    levels: list[Level]
    scripts: Scripts | None

    @staticmethod
    def of(machine: Machine, search: Search) -> "Domain":
        machine = smallest(machine)
        levels = tree(machine, np.zeros(1, np.int64), search.exhaustive, search.strings)
        scripts = Scripts.write(machine, search.pump, search.loops) if search.pump else None
        return Domain(machine, levels, scripts)


class Verifier:
    """Searches for counterexamples. One verifier serves every condition with the same task."""

    def __init__(self, setup: Setup, search: Search, threads: int = 1) -> None:
        self.search, self.threads = search, threads
        self.domains = {
            "trained": Domain.of(setup.machine, search),
            "unbounded": Domain.of(unbounded(required(Machine, setup.tests.whole)), search),
        }

    def verdicts(
        self,
        setup: Setup,
        backend: Backend,
        learners: Population,
        thresholds: tuple[float, ...] = THRESHOLDS,
    ) -> Iterator[dict[str, Any]]:
        """Rows of the table `verdicts`, for learners of one size."""
        found, doubtful = self._search(setup, backend, learners, thresholds[0]), []
        for row, seed in enumerate(learners["seed"].tolist()):
            replay = functools.cache(functools.partial(_replayed, setup, learners, row))
            rows = []
            for name, domain in self.domains.items():
                witness, reach = found[name][row], len(domain.levels)
                failure = replay(tuple(witness.symbols)) if witness else None
                if witness and not failure and thresholds[1:]:
                    doubtful.append(row)
                    break
                rows.append(
                    {"seed": seed, "domain": name, "verdict": "not-refuted"}
                    | {"exhaustive_to": min(reach, len(witness.symbols)) if witness else reach}
                    | {"searched_to": self.search.depth, "pumped_to": self.search.pump}
                    | (failure | {"method": witness.method} if witness and failure else {})
                )
            else:
                yield from rows
        if doubtful:
            again = select(learners, np.array(doubtful))
            yield from self.verdicts(setup, backend, again, thresholds[1:])

    def _search(
        self, setup: Setup, backend: Backend, learners: Population, threshold: float
    ) -> dict[str, Found]:
        """Each domain's witnesses. One counts for both domains if its string is legal in both."""
        trained, wider = self.domains.values()
        none: Found = [None] * count(learners)
        narrow = self._within(trained, setup, backend, learners, none, threshold)
        if all(
            np.array_equal(getattr(trained.machine, table), getattr(wider.machine, table))
            for table in ("probability", "following")
        ):
            return {"trained": narrow, "unbounded": narrow}
        wide = self._within(wider, setup, backend, learners, narrow, threshold)
        for row, witness in enumerate(wide):
            if witness and is_legal(trained.machine, witness.symbols):
                narrow[row] = witness
        return {"trained": narrow, "unbounded": wide}

    def _within(
        self,
        domain: Domain,
        setup: Setup,
        backend: Backend,
        learners: Population,
        known: Found,
        threshold: float,
    ) -> Found:
        overall = Witnesses(known, threshold)

        def nets(rows: Numbers) -> Nets:
            return Nets(setup, backend, domain.machine, select(learners, rows))

        def tried(method: Method, rows: Numbers) -> None:
            witnesses = Witnesses([overall.found[row] for row in rows], threshold)
            method(nets(rows), witnesses)
            for row, witness in zip(rows, witnesses.found, strict=True):
                if witness:
                    overall.take(row, witness)

        threads = self.threads if nets(np.arange(1)).ready_for_threads() else 1
        with ThreadPoolExecutor(threads) as pool:
            for beyond, method in self._methods(domain):
                rows = np.flatnonzero(overall.lengths > beyond + 1)
                rows = rows[np.argsort(overall.lengths[rows], kind="stable")]
                vectors = (rows[first : first + VECTOR] for first in range(0, len(rows), VECTOR))
                list(pool.map(functools.partial(tried, method), vectors))
        return overall.found

    def _methods(self, domain: Domain) -> Iterator[tuple[int, Method]]:
        """Yields each search method, with the length up to which it can find nothing new."""
        search, (_, levels, scripts), start = self.search, domain, np.zeros((0, 1), np.int64)
        yield 0, lambda nets, found: found.try_all(nets, nets.born(), start, levels, "exhaustive")
        yield len(levels), lambda nets, found: beam_search(nets, found, search.depth, search.beam)
        if scripts:
            yield (
                len(levels),
                lambda nets, found: pump(nets, found, scripts, min(EARLY, search.pump)),
            )
            if search.pump > EARLY:
                yield EARLY, lambda nets, found: pump(nets, found, scripts, search.pump)


def _replayed(
    setup: Setup, learners: Population, row: int, symbols: tuple[int, ...]
) -> dict[str, Any] | None:
    """Replays a string in plain torch. Gives the verdict's columns if the last answer is wrong."""
    machine = required(Machine, setup.tests.whole)
    module: Any = setup.learner.module(learners, row)
    last = tuple(index[-1] for index in machine.walk(np.array(symbols)))
    case = {"response": machine.response[last], "task": machine.numbers_of(last)}
    if machine.targets is not None:
        case |= {"target": machine.targets[symbols[-1]], "tolerance": np.float32(machine.tolerance)}
    marking = {key: torch.tensor(value) for key, value in case.items()}
    with torch.inference_mode():
        state = module.initial_state()
        for x in torch.tensor(machine.features[list(symbols)]):
            state, outputs = module(state, x)
        if setup.encoding.margin(outputs, marking) > 0:
            return None
        got = answer_of(setup, setup.encoding.logits(outputs, marking))
    told = {"witness": machine.spell(symbols), "length": len(symbols), "got": got}
    return {"verdict": "refuted", "expected": machine.answers(symbols)[-1], **told}
