"""The Reber grammar, plain and embedded. After each symbol, say which symbols may come next.

    B   T   S   X   S   E
    TP  SX  SX  SX  E   B

An embedded string is B, then T or P, a plain string, the same T or P again, and E.
"""

from typing import NamedTuple

from slotlab.tasks.machine import Machine, Transition

SYMBOLS = "BTPSXVE"
GRAMMAR = {  # from each node, the symbols that may come, and where they lead
    "start": {"B": "1"},
    "1": {"T": "2", "P": "3"},
    "2": {"S": "2", "X": "4"},
    "3": {"T": "3", "V": "5"},
    "4": {"S": "6", "X": "3"},
    "5": {"P": "4", "V": "6"},
    "6": {"E": "start"},
}


class Place(NamedTuple):
    node: str
    branch: str = ""  # the T or P that an embedded string must end with


def reber() -> Machine:
    """Predict the symbols that may come next in the Reber grammar."""
    arcs = {Place(node): {s: Place(to) for s, to in row.items()} for node, row in GRAMMAR.items()}
    return _machine(arcs, "BTSXSEBPTVPXVVEBTXXVPSE")


def embedded_reber() -> Machine:
    """Predict the embedded Reber grammar, which needs a T or a P remembered until it recurs."""
    arcs = {
        Place("start"): {"B": Place("fork")},
        Place("fork"): {branch: Place("inner", branch) for branch in "TP"},
        Place("end"): {"E": Place("start")},
    }
    for branch in "TP":
        for node, row in GRAMMAR.items():
            inside = {s: Place("join" if to == "start" else to, branch) for s, to in row.items()}
            arcs[Place("inner" if node == "start" else node, branch)] = inside
        arcs[Place("join", branch)] = {branch: Place("end")}
    return _machine(arcs, "BTBTSXSETEBPBPTVPXVVEPE")


def _machine(arcs: dict[Place, dict[str, Place]], example: str) -> Machine:
    allowed = {place: "".join(s for s in SYMBOLS if s in row) for place, row in arcs.items()}
    embedded = Place("fork") in arcs

    def transition(place: Place, symbol: str) -> Transition:
        if symbol == "B" and not embedded:  # it starts a string, wherever it comes
            first = Place("1")
            return Transition(float(symbol in arcs[place]), allowed[first], "choice", first)
        if symbol not in arcs[place]:
            return Transition(0, None, "forced", place)
        after = arcs[place][symbol]
        kind = "recall" if after.node == "join" else "choice" if len(arcs[after]) > 1 else "forced"
        return Transition(1 / len(arcs[place]), allowed[after], kind, after)

    def repeating(place: Place, symbol: str, ending: float) -> float:
        if place not in arcs[place].values() or symbol not in arcs[place]:
            return transition(place, symbol).probability
        return 1 - ending if arcs[place][symbol] == place else ending

    return Machine.explore(
        Place("start"),
        transition,
        symbols=SYMBOLS,
        responses=sorted(set(allowed.values())),
        trial_types=("choice", "forced", "recall"),
        epoch_steps=150,
        example=example,
        variables=lambda place: {"node": place.node, "branch": place.branch or None},
        loop=("repeats of S or T", repeating),
    )
