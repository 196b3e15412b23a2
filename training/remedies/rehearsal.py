"""Rehearsal. The buffer is a uniform sample of all cases so far (Vitter's reservoir).

A case runs from one of the task's openers to the next, so that it makes sense out of context.
The replayed cases are a second stream, for which a recurrent net has a second state.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from slotlab.engine.rule import Population, Steps, Tensors, group, named
from slotlab.tasks.sampler import Purpose, Sample, hashed, uniforms
from slotlab.training import audit
from slotlab.training.remedies.remedy import Remedy, Step, Strength, Term
from slotlab.training.setup import Setup
from slotlab.training.types import Rows, Shapes

MOST_STEPS = 1_000_000  # in one learner's buffer


@dataclass(frozen=True)
class Rehearsal(Remedy):
    """Beside each new case, learn an old one from a bounded buffer."""

    strength: Strength = 1.0
    buffer: Annotated[int, Field(ge=1, description="cases that it stores")] = 100
    span: Annotated[int, Field(ge=1, description="most steps that are stored of a case")] = 32
    replays: Annotated[int, Field(ge=1, le=32, description="old cases beside each new one")] = 1

    @property
    def tracks(self) -> tuple[str, ...]:
        return ("replay", *(f"replay{k}" for k in range(2, self.replays + 1)))

    @property
    def stored_cases(self) -> int:
        return self.buffer

    def begin(self, setup: Setup, seeds: Rows) -> Population:
        if not (openers := setup.curriculum.openers[setup.curriculum.drawn]).any():
            raise ValueError(
                "rehearsal needs a task with a symbol that starts afresh, as a digit does in 12ax. "
                "In this one, a stored stretch would make no sense by itself"
            )
        if setup.tests.watcher and setup.tests.watcher.spans_strings:
            raise ValueError(
                "a withheld pattern could run from one stored case into the next. Let only its "
                "first symbol be a ? or one that starts afresh"
            )
        span = 1 if openers.all() else self.span
        if self.buffer * span > MOST_STEPS:
            raise ValueError(
                f"its buffer holds {self.buffer * span:,} steps, and the limit is {MOST_STEPS:,}"
            )
        stored: Population = {
            "counter": hashed(seeds, Purpose.REMEDY, 0),
            "steps": np.zeros((len(seeds), self.buffer, span), np.uint64),
            "lengths": np.zeros((len(seeds), self.buffer), np.int32),
            "place": np.tile([0, -1, *[0, span] * self.replays], (len(seeds), 1)),
        }
        return named("remedy", stored)

    def case_shapes(self, setup: Setup) -> Shapes:
        shapes = setup.encoding.shapes
        return {f"{track}/{key}": shape for track in self.tracks for key, shape in shapes.items()}

    def cases(self, setup: Setup, arrays: Population, sample: Sample) -> Steps:
        from slotlab.training.remedies.reservoir import rehearse

        (steps, learners), stored = sample.symbol.shape, group(arrays, "remedy")
        shape, cases = (self.replays * steps, learners), Steps()
        replays = Sample._make(np.empty(shape, np.asarray(field).dtype) for field in sample)
        draws = uniforms(stored["counter"], steps, 2 + self.replays)
        buffer = stored["steps"], stored["lengths"], stored["place"]
        rehearse(setup.curriculum.openers, *buffer, draws, sample, replays)
        for k, track in enumerate(self.tracks):
            replay = Sample._make(field[k * steps : (k + 1) * steps] for field in replays)
            audit.read(setup, arrays, replay.symbol, track)
            cases |= named(track, setup.encoding.cases(replay))
        return cases

    def loss(self, setup: Setup, step: Step) -> Term:
        def stacked(tensors: Tensors) -> Tensors:
            keys = group(tensors, "replay")
            return {k: torch.stack([tensors[f"{t}/{k}"] for t in self.tracks]) for k in keys}

        states, cases = stacked(step.state), stacked(step.case)
        replay = torch.vmap(setup.step, (None, None, 0, 0))
        after, records = replay(step.weights, step.fixed, states, cases, training=True)
        tracks = {
            f"{track}/{key}": part
            for key, parts in after.items()
            for track, part in zip(self.tracks, parts.unbind(), strict=True)
        }
        return Term(tracks, records["loss"].mean(), step.fixed["remedy/strength"])
