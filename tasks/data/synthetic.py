"""Problems with several related targets (Caruana 1997). Each seed draws its rows from one pool."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from slotlab.tasks.data.dataset import Dataset, Head, Sizes, Units, identical_rows

POOL = 20_000
VARIABLES, BUMPS, BUMP_WIDTH = "ABCDEF", 10, 0.1
Relative = Literal["difference", "copy", "noise", "unrelated"]


def four_tasks(
    tasks: Annotated[int, Field(ge=1, le=4, description="number of targets, from the first")] = 4,
    split_by: Annotated[
        Literal["row", "relevant"],
        Field(description="relevant keeps rows with equal bits 1 to 6 in one split"),
    ] = "row",
) -> Dataset:
    """Four targets of 8 bits: B1 or not B1, joined by OR or by AND to the parity of bits 2 to 6."""
    bits = np.array(list(itertools.product([0, 1], repeat=8)))
    first, odd = bits[:, 0] == 1, bits[:, 1:6].sum(1) % 2 == 1
    targets = {"B1 or P": first | odd, "not B1 or P": ~first | odd}
    targets |= {"B1 and P": first & odd, "not B1 and P": ~first & odd}
    group_by = bits[:, :6] if split_by == "relevant" else bits
    names = [f"B{k}" for k in range(1, 9)]
    kept = dict(itertools.islice(targets.items(), tasks))
    return _pool(2 * bits - 1, names, kept, Sizes(128, 0, 0), group_by, ("0", "1"))


def peaks(
    functions: Annotated[int, Field(ge=1, le=120, description="number of targets")] = 120,
) -> Dataset:
    """Targets "if X > 0.5 then Y else Z" of six variables, each coded as a bump on ten inputs."""
    values = np.random.default_rng(0).random((POOL, len(VARIABLES)))
    distances = (values[..., None] - np.linspace(0, 1, BUMPS)) / BUMP_WIDTH
    value = dict(zip(VARIABLES, values.T, strict=True))
    triples = itertools.islice(itertools.permutations(VARIABLES, 3), functions)
    targets = {f"{x}?{y}:{z}": np.where(value[x] > 0.5, value[y], value[z]) for x, y, z in triples}
    names = [f"{variable}{k}" for variable in VARIABLES for k in range(BUMPS)]
    bumps = np.exp(-(distances**2) / 2).reshape(POOL, -1)
    pool = _pool(bumps, names, targets, Sizes(256, 256, 1024))
    return replace(pool, variables=tuple(frozenset(name[::2]) for name in targets))


def two_numbers(
    squashed: Annotated[bool, Field(description="pass each target through a sigmoid")] = True,
    relatives: Annotated[
        list[Relative],
        Field(max_length=64, description="extra targets: difference, copy, noise, unrelated"),
    ] = ["difference"],  # noqa: B006
    numbers: Annotated[int, Field(ge=2, le=4, description="input numbers; unrelated needs 4")] = 2,
) -> Dataset:
    """Learn A + B from 10-bit codes of numbers within ±5, with extra targets such as A − B."""
    if "unrelated" in relatives and numbers < 4:
        raise ValueError("the unrelated target is C + D, so it needs numbers = 4")
    draw = np.random.default_rng(0)
    codes = draw.integers(1024, size=(4, POOL))
    a, b, c, d = codes * 10 / 1023 - 5
    kinds = {"difference": a - b, "copy": a + b, "unrelated": c + d}
    targets = {"sum": a + b} | {
        f"{kind} {k}": kinds[kind] if kind in kinds else draw.permutation(a + b)
        for k, kind in enumerate(relatives, 1)
    }
    targets = {name: 1 / (1 + np.exp(-y)) if squashed else y for name, y in targets.items()}
    bits = (codes[:numbers].T[..., None] >> np.arange(9, -1, -1) & 1).reshape(POOL, -1)
    names = [f"{number}{k}" for number in "ABCD"[:numbers] for k in range(1, 11)]
    return _pool(2 * bits - 1, names, targets, Sizes(50, 500, 1000))


def _pool(
    inputs: NDArray[Any],
    names: Sequence[str],
    targets: Mapping[str, NDArray[Any]],
    sizes: Sizes,
    group_by: NDArray[Any] | None = None,
    classes: tuple[str, ...] = (),
) -> Dataset:
    x, y = inputs.astype(np.float32), np.stack(list(targets.values()), 1).astype(np.float32)
    groups = identical_rows(x if group_by is None else group_by.astype(np.float32))
    heads = tuple(Head(name, classes) for name in targets)
    units = Units.plain(len(names)), Units.plain(len(heads))
    return Dataset(x, tuple(names), y, heads, np.zeros(len(names), bool), groups, *units, sizes)
