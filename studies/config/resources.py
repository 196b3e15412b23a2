"""The `[resources]` table of a study, which sets only where the work is done."""

import math
from collections.abc import Iterable, Mapping
from typing import Literal

from pydantic import BaseModel, Field

from slotlab.studies.errors import StudyError

Slots = dict[str, int]  # by device, the number of jobs that can run at once


class Resources(BaseModel, frozen=True):
    device: Literal["cpu", "cuda", "auto"] = Field("cpu", description="cpu, cuda, or auto for both")
    gpus: float = Field(1.0, ge=0.01, le=1, description="share of a GPU for each CUDA trial")
    cpus: int = Field(1, ge=1, description="cores for each CPU trial; lanes uses one")
    checkpoint_seconds: float = Field(
        30.0, gt=0, le=3600, description="between the checkpoints of a long block"
    )

    def request(self, device: str) -> dict[str, float]:
        """Ray resources for one job. A CUDA job reserves no core, so CPU jobs cannot block it."""
        return {"GPU": self.gpus} if device == "cuda" else {"CPU": self.cpus}

    def slots(self, nodes: Iterable[Mapping[str, float]]) -> Slots:
        found = {"cuda": 0, "cpu": 0}
        for node in nodes:
            on_gpus = int(node.get("GPU", 0)) * math.floor(1 / self.gpus + 1e-9)
            found["cuda"] += on_gpus if self.device != "cpu" else 0
            found["cpu"] += int(node.get("CPU", 0) // self.cpus) if self.device != "cuda" else 0
        return found

    def check(self, slots: Slots, where: str) -> None:
        """Raise if no job could ever run, since Ray would wait for ever."""
        if not any(slots.values()):
            wanted = "a CUDA GPU" if self.device == "cuda" else f"{self.cpus} CPU cores"
            setting = "device" if self.device == "cuda" else "cpus"
            raise StudyError(f"resources.{setting} asks for {wanted}, and {where} has that.")
