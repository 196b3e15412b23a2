"""Reads the safetensors files of a run folder."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.numpy
from numpy.typing import NDArray

from slotlab.reports.store.errors import readable


class BlockFile(NamedTuple):
    path: Path
    first: int  # seed
    last: int
    units: int


def block_files(folder: Path) -> list[BlockFile]:
    """A condition's files of learners. Any other file there, such as a backup, is left alone."""
    return [
        BlockFile(path, *map(int, found.groups()))
        for path in sorted(folder.glob("*.safetensors"))
        if (found := re.fullmatch(r"(\d+)-(\d+)\.(\d+)", path.stem))
    ]


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    with readable(path, safetensors.SafetensorError):
        return safetensors.numpy.load(path.read_bytes())
