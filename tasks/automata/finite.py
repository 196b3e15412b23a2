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

Sweep = Annotated[bool, Field(description="present the cases in order, not at random")]


def two_spirals(sweep: Sweep = False) -> Machine:
    """Tell two interlocking spirals apart, from 97 points on each (Lang & Witbrock 1988).

    The test set has the 192 points that lie halfway between the training points.
    """
    steps = np.r_[0:97, 0.5:96]
    angle, radius = steps * np.pi / 16, 6.5 * (104 - steps) / 104
    points = np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1)
    names = [f"{spiral}{step:g}" for step in steps for spiral in "AB"]
    features = np.stack([points, -points], 1).reshape(-1, 2)
    return _from_cases(names, ("x", "y"), features, ["1", "0"] * len(steps), 194, sweep)


def parity(
    bits: Annotated[int, Field(ge=2, le=12, description="number of inputs, each ±1")] = 4,
    held_out: Annotated[float, Field(ge=0, lt=1, description="share of cases kept for test")] = 0.0,
    split_seed: Annotated[int, Field(ge=0, description="seed that picks the held-out cases")] = 0,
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
    inputs = [f"bit {k + 1}" for k in range(bits)]
    return _from_cases(names, inputs, features, answers, trained, sweep)


def sine(
    cycles: Annotated[float, Field(gt=0, le=100, description="periods from x = −1 to 1")] = 2.0,
    points: Annotated[int, Field(ge=2, le=4096, description="evenly spaced training cases")] = 64,
    tolerance: Annotated[
        float, Field(gt=0, le=1e30, description="largest error that counts as correct")
    ] = 0.1,
    sweep: Sweep = False,
) -> Machine:
    """Regression: give the height of a sine wave. The test points lie between the training ones."""
    x = np.r_[0:points, 0.5 : points - 1][:, None] * 2 / (points - 1) - 1
    names = [f"P{k + 1:g}" for k in np.r_[0:points, 0.5 : points - 1]]
    machine = _from_cases(names, ("x",), x, ["value"] * len(x), points, sweep)
    return replace(machine, targets=np.sin(np.pi * cycles * x).astype("f4"), tolerance=tolerance)


def _from_cases(
    names: Sequence[str],
    inputs: Sequence[str],
    features: ArrayLike,
    answers: Sequence[str],
    trained: int,
    sweep: bool,
) -> Machine:
    """A task with one state. The first `trained` cases are for training, and the rest for test."""
    number, tested = {name: k for k, name in enumerate(names)}, len(names) - trained
    kinds = {name: name if name == "value" else f"class {name}" for name in sorted(answers)}

    def transition(state: None, name: str) -> Transition:
        answer = answers[number[name]]
        return Transition((number[name] < trained) / trained, answer, kinds[answer], None)

    spread = names[: trained : max(1, trained // 12) | 1]
    machine = Machine.explore(
        None,
        transition,
        symbols=names,
        inputs=inputs,
        active=np.asarray(features, np.float32),
        responses=list(kinds),
        trial_types=list(kinds.values()),
        epoch_steps=trained,
        example=" ".join(spread[: 120 // (len(names[-1]) + 3)]),
        held_out=(lambda _, name: (number[name] >= trained) / tested) if tested else None,
    )
    truth_table = TruthTable([Section((), [(k,) for k in range(trained)])], list(names[:trained]))
    machine = replace(machine, outputs=1, truth_table=truth_table)
    return machine.swept(0) if sweep else machine
