"""Rows of inputs, each with a main target and any number of extra ones."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Head(NamedTuple):
    name: str
    classes: tuple[str, ...] = ()  # none for a number

    @property
    def outputs(self) -> int:
        """A single one chooses between two classes."""
        return len(self.classes) if len(self.classes) > 2 else 1


class Sizes(NamedTuple):
    """Each is a share if below 1, and else a number of rows. For one of them, 0 is the rest."""

    train: float = 0
    validation: float = 0.1
    test: float = 0.2


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Floats  # `[row, input]`, with NaN for a missing number
    inputs: tuple[str, ...]
    y: Floats  # `[row, head]`: a number or a class's, with NaN where it is missing
    heads: tuple[Head, ...]  # the main one is first
    scaled: NDArray[np.bool_]  # the inputs that are standardised
    groups: NDArray[np.int32]  # rows of one group stay on one side of a split
    sizes: Sizes = field(default_factory=Sizes)
    stage: NDArray[np.uint8] | None = None  # of each row
    stages: tuple[str, ...] = ()
    extra_inputs: int = 0  # the last so many inputs are the extra targets
    variables: tuple[frozenset[str], ...] = ()  # that each head depends on, if that is known
    about: tuple[str, ...] = ()  # what was read, and as what
    places: NDArray[np.int64] | None = None  # of each row in its file, from 0


def identical_rows(x: Floats) -> NDArray[np.int32]:
    """A number for each row, which equal rows share. They are numbered as they first come."""
    odd = np.random.default_rng(0).integers(2**63, size=x.shape[1]).astype(np.uint64) * 2 + 1
    keys = np.empty(len(x), np.uint64)
    for first in range(0, len(x), 8192):
        words = (x[first : first + 8192] + np.float32(0)).view(np.uint32) * odd  # -0 is then 0
        keys[first : first + 8192] = ((words ^ words >> np.uint64(29)) * np.flip(odd)).sum(1)
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[which]
