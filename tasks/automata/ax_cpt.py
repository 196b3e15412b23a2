"""The AX continuous performance task.

A trial is a cue (A or B), a delay (shown as dots) and a probe (X or Y). `R` is right on an X whose
cue was A. Every other cue and probe gets `L`, and the delay asks for nothing.

    A.XA.YB.X
    L-RL-LL-L
"""

from typing import Annotated, NamedTuple

from pydantic import Field

from slotlab.tasks.automata.context_indices import ContextIndices
from slotlab.tasks.machine import Machine, Transition

CUES, PROBES, WAIT = "AB", "XY", "."


class Trial(NamedTuple):
    cue: str = ""  # empty between trials
    waited: int = 0


def ax_cpt(
    delay: Annotated[int, Field(ge=0, le=100, description="steps between cue and probe")] = 1,
    ax: Annotated[float, Field(gt=0, le=1, description="share of trials that are AX")] = 0.7,
    ay: Annotated[float, Field(ge=0, le=1, description="share of trials that are AY")] = 0.1,
    bx: Annotated[float, Field(ge=0, le=1, description="share of trials that are BX")] = 0.1,
    by: Annotated[float, Field(ge=0, le=1, description="share of trials that are BY")] = 0.1,
) -> Machine:
    """AX-CPT: answer R to an X if the cue before the delay was an A, and otherwise L."""
    shares = {"AX": ax, "AY": ay, "BX": bx, "BY": by}
    if abs(sum(shares.values()) - 1) > 1e-9:
        raise ValueError(f"ax, ay, bx and by add up to {sum(shares.values()):.10g}, not to 1")
    cue_shares = {cue: shares[cue + "X"] + shares[cue + "Y"] for cue in CUES}

    def probability(trial: Trial, symbol: str, ending: float) -> float:
        if not trial.cue or not cue_shares[trial.cue]:
            return cue_shares.get(symbol, 0)
        if symbol == WAIT:
            return 1 - ending
        return ending * shares.get(trial.cue + symbol, 0) / cue_shares[trial.cue]

    def transition(trial: Trial, symbol: str) -> Transition:
        chance, pair = probability(trial, symbol, trial.waited >= delay), trial.cue + symbol
        if symbol == WAIT:
            later = Trial(trial.cue, min(trial.waited + 1, delay) if trial.cue else 0)
            return Transition(chance, None, "delay", later)
        if symbol in CUES:
            return Transition(chance, "L", "cue", Trial(symbol))
        kind = pair if trial.cue else "B" + symbol
        return Transition(chance, "R" if pair == "AX" else "L", kind, Trial())

    return Machine.explore(
        Trial(),
        transition,
        symbols=CUES + PROBES + WAIT,
        responses=("L", "R"),
        trial_types=("cue", "delay", *shares),
        epoch_steps=50 * (delay + 2),
        example="".join(c + WAIT * min(delay, 3) + p for c, p in ("AX", "AY", "AX", "BX", "BY")),
        variables=lambda trial: {"last cue": trial.cue or None},
        metrics=ContextIndices("AX", "AY", "BX"),
        loop=("steps of delay", probability),
    )
