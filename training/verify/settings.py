"""The `[verify]` table of a study, and the options of `slotlab verify`."""

from pydantic import BaseModel, Field


class Search(BaseModel, frozen=True):
    exhaustive: int = Field(
        9, ge=1, le=1000, description="try every legal string up to this length"
    )
    strings: int = Field(
        1_000_000, ge=1, le=30_000_000, description="but stop at a length that keeps within so many"
    )
    depth: int = Field(40, ge=0, le=1000, description="length to which the beam search goes")
    beam: int = Field(256, ge=1, le=4096, description="strings that it keeps at each length")
    pump: int = Field(2048, ge=0, le=100_000, description="length to which loops are repeated")
    loops: int = Field(128, ge=1, le=4096, description="loops that are tried")
