"""Tasks that are a list of cases, with no memory needed: two spirals, N-bit parity and a curve."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from slotlab.tasks.automata.operators import cases
from slotlab.tasks.machine import Machine, Transition
from slotlab.tasks.truth_table import Section, TruthTable

Sweep = Annotated[bool, Field(description="take the cases in turn, not at random")]


def two_spirals(sweep: Sweep = False) -> Machine:
    """Tell two interlocking spirals apart, from 97 points on each (Lang & Witbrock 1988).

    The test has the 192 points that lie halfway between those.
    """
    steps = np.r_[0:97, 0.5:96]
    angle, radius = steps * np.pi / 16, 6.5 * (104 - steps) / 104
    points = np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1)
    names = [f"{spiral}{step:g}" for step in steps for spiral in "AB"]
    features = np.stack([points, -points], 1).reshape(-1, 2)
    return _listed(names, ("x", "y"), features, ["1", "0"] * len(steps), 194, sweep)


def parity(
    bits: Annotated[int, Field(ge=2, le=12, description="inputs, each ±1")] = 4,
    held_out: Annotated[float, Field(ge=0, lt=1, description="share of cases kept to test")] = 0.0,
    split_seed: Annotated[int, Field(ge=0, description="picks those cases")] = 0,
    sweep: Sweep = False,
) -> Machine:
    """Say whether a pattern of bits has an odd number of ones."""
    names, draw = cases(bits), random.Random(split_seed).random
    if held_out:
        names.sort(key=lambda _: draw())
    trained = len(names) - round(held_out * len(names))
    if not trained or (held_out and trained == len(names)):
        raise ValueError(
            f"held_out = {held_out} leaves {trained} of {len(names)} cases to train on"
        )
    features = [[2 * int(bit) - 1 for bit in name] for name in names]
    answers = [str(name.count("1") % 2) for name in names]
    return _listed(names, [f"bit {k + 1}" for k in range(bits)], features, answers, trained, sweep)


def sine(
    cycles: Annotated[float, Field(gt=0, le=100, description="waves between −1 and 1")] = 2.0,
    points: Annotated[int, Field(ge=2, le=4096, description="evenly spaced training cases")] = 64,
    tolerance: Annotated[
        float, Field(gt=0, le=1e30, description="how near a right answer is")
    ] = 0.1,
    sweep: Sweep = False,
) -> Machine:
    """Regression: give the height of a sine wave. The test has the points in between."""
    x = np.r_[0:points, 0.5 : points - 1][:, None] * 2 / (points - 1) - 1
    names = [f"P{k + 1:g}" for k in np.r_[0:points, 0.5 : points - 1]]
    machine = _listed(names, ("x",), x, ["value"] * len(x), points, sweep)
    return replace(machine, targets=np.sin(np.pi * cycles * x).astype("f4"), tolerance=tolerance)


def _listed(
    names: Sequence[str],
    inputs: Sequence[str],
    features: ArrayLike,
    answers: Sequence[str],
    trained: int,
    sweep: bool,
) -> Machine:
    """The first so many cases are for training, and any others for the test."""
    number, tested = {name: k for k, name in enumerate(names)}, len(names) - trained
    kinds = {
        answer: answer if answer == "value" else f"class {answer}" for answer in sorted(answers)
    }

    def transition(state: None, name: str) -> Transition:
        answer = answers[number[name]]
        return Transition((number[name] < trained) / trained, answer, kinds[answer], None)

    machine = Machine.explore(
        None,
        transition,
        symbols=names,
        inputs=inputs,
        active=np.asarray(features, np.float32),
        responses=list(kinds),
        trial_types=list(kinds.values()),
        epoch_steps=trained,
        example=" ".join(
            names[: trained : max(1, trained // 12) | 1][: 120 // (len(names[-1]) + 3)]
        ),
        held_out=(lambda _, name: (number[name] >= trained) / tested) if tested else None,
    )
    quiz = TruthTable([Section((), [(k,) for k in range(trained)])], list(names[:trained]))
    machine = replace(machine, outputs=1, truth_table=quiz)
    return machine.swept(0) if sweep else machine
