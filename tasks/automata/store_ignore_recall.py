"""Store-ignore-recall.

Store (`S1-A`) and ignore (`I-A`) echo their item. Recall (`R1`) gives the stored item, and empties
the store. Each step is a uniform choice among the legal actions.

    I-D  S1-A  I-B  S2-C  R1  I-A  R2
    D    A     B    C     A   A    C
"""

from string import ascii_uppercase
from typing import Annotated

from pydantic import Field

from slotlab.tasks.machine import Machine, Transition

Held = tuple[str, ...]  # each store's item, or ""


def store_ignore_recall(
    stores: Annotated[int, Field(ge=1, le=2, description="number of independent stores")] = 1,
    items: Annotated[int, Field(ge=2, le=26, description="number of different items")] = 5,
) -> Machine:
    """Store an item, ignore others, and recall it on demand."""
    names = ascii_uppercase[:items]
    storing, recalling = ([f"{verb}{k + 1}" for k in range(stores)] for verb in "SR")

    def transition(held: Held, symbol: str) -> Transition:
        action, _, item = symbol.partition("-")
        chance = 1 / (stores + 1)  # ignoring is always legal, and each store allows one action
        if action == "I":
            return Transition(chance / items, item, "ignore", held)
        k = int(action[1:]) - 1
        after = (*held[:k], item, *held[k + 1 :])
        if action in storing:
            return Transition(0 if held[k] else chance / items, item, "store", after)
        return Transition(chance if held[k] else 0, held[k] or None, "recall", after)

    def delayed(held: Held, symbol: str, ending: float) -> float:
        """The loop is the wait between storing in the first store and recalling from it."""
        if not held[0]:
            return transition(held, symbol).probability
        return ending * (symbol == "R1") + (1 - ending) * symbol.startswith("I") / items

    example = "I-B S1-A I-B S2-B I-A R1 I-A I-B S1-B I-A R1 I-B R2"
    return Machine.explore(
        ("",) * stores,
        transition,
        symbols=[f"{action}-{item}" for action in ("I", *storing) for item in names] + recalling,
        inputs=("I", *storing, *recalling, *(f"item {item}" for item in names)),
        active=lambda symbol: symbol.replace("-", "-item ").split("-"),
        responses=names,
        trial_types=("ignore", "store", "recall"),
        epoch_steps=100,
        example=" ".join(symbol for symbol in example.split() if stores > 1 or "2" not in symbol),
        variables=lambda held: {f"store {k + 1}": item or None for k, item in enumerate(held)},
        loop=("ignored items", delayed),
    )
