"""Boolean operators: by name, by truth table, or at random.

A truth table lists the answers in counting order: with two operands, to 00, 01, 10 and 11.
"""

import difflib
import itertools
import random
import re
from collections.abc import Callable, Sequence

# In the order of their default codes. The first four make up the classic stream.
NAMED: dict[str, Callable[[Sequence[bool]], bool]] = {
    "AND": all,
    "OR": any,
    "NOT": lambda x: not x[0],
    "XOR": lambda x: sum(x) % 2 == 1,
    "NAND": lambda x: not all(x),
    "NOR": lambda x: not any(x),
    "XNOR": lambda x: sum(x) % 2 == 0,
    "FIRST": lambda x: x[0],
    "SECOND": lambda x: x[1],
    "NOT-SECOND": lambda x: not x[1],
    "IMPLIES": lambda x: x[1] or not x[0],
    "NOT-IMPLIES": lambda x: x[0] and not x[1],
    "IMPLIED": lambda x: x[0] or not x[1],
    "NOT-IMPLIED": lambda x: x[1] and not x[0],
    "FALSE": lambda x: False,
    "TRUE": lambda x: True,
}

Written = str | list[int]


def cases(inputs: int) -> list[str]:
    return ["".join(bits) for bits in itertools.product("01", repeat=inputs)]


def read_operators(written: Sequence[Written], inputs: int, seed: int) -> list[tuple[str, str]]:
    """The name and the truth table of each operator that a study lists."""
    draw = random.Random(seed).random  # the one method whose results Python keeps the same
    found: list[tuple[str, str]] = []
    unnamed: dict[str, str] = {}
    for number, entry in enumerate(written, 1):
        text = entry if isinstance(entry, str) else " ".join(map(str, entry))
        label, _, body = (part.strip() for part in text.upper().replace("_", "-").rpartition("="))
        if body in NAMED:
            answers = (NAMED[body]([bit == "1" for bit in case]) for case in cases(inputs))
            name, table = body, "".join(str(int(answer)) for answer in answers)
        elif body == "RANDOM":
            name, table = f"F{number}", "".join(str(int(draw() < 0.5)) for _ in cases(inputs))
        else:
            table = _table(text, body, inputs)
            name = table if inputs == 2 else unnamed.setdefault(table, f"F{number}")
        if label and not re.fullmatch(r"[\w-]{1,24}", label):
            raise ValueError(f"in {text!r}, a name is up to 24 letters, digits and hyphens")
        if dict(found).get(label or name, table) != table:
            raise ValueError(f"two different operators are named {label or name}")
        found.append((label or name, table))
    return found


def resolve_name(name: str, known: Sequence[str], where: str) -> str:
    """The entry of `known` that `name` matches in any letter case. Raises ValueError if none."""
    if (normalised := name.strip().upper().replace("_", "-")) in known:
        return normalised
    nearest = difflib.get_close_matches(normalised, known, n=1, cutoff=0)[0]
    raise ValueError(
        f"unknown operator {name!r}{where}. The nearest is '{nearest}'. Valid: {', '.join(known)}"
    )


def _table(text: str, body: str, inputs: int) -> str:
    table = re.sub(r"[\s,]", "", body)
    if not table.isdecimal():
        resolve_name(text.rpartition("=")[2], [*NAMED, "RANDOM"], "")
    if set(table) - set("01"):
        raise ValueError(f"the truth table {text!r} may hold only 0 and 1")
    if len(table) != 2**inputs:
        fitting = [k for k in range(2, 9) if 2**k == len(table)]
        raise ValueError(
            f"the truth table {text!r} has {len(table)} entries, but {inputs} inputs need "
            f"{2**inputs}" + "".join(f". For this one, set inputs = {k}" for k in fitting)
        )
    return table
