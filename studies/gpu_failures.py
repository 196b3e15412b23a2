"""Recognises the failures that are a GPU's, and not the study's."""

import re

import torch

from slotlab.engine.cuda.devices import DeviceError
from slotlab.studies.errors import Failure

FULL = 'the GPU is out of memory. Free some, or set resources.device to "cpu".'
OUT_OF_MEMORY = re.compile("CUDA( error:)? out of memory")  # from torch's allocator, or the runtime


class TooManyLearners(MemoryError):
    """For the GPU's free memory."""

    def __init__(self, fits: int) -> None:
        self.fits = fits


def gpu_failure(error: BaseException | None, learners: int) -> Failure | None:
    """It also looks at the errors that led to this one, which may have blamed the user's model."""
    while error:
        if isinstance(error, TooManyLearners):
            return Failure(FULL, "memory", error.fits)
        if isinstance(error, RuntimeError) and OUT_OF_MEMORY.match(str(error)):
            return Failure(FULL, "memory", learners // 2)
        if isinstance(error, DeviceError | torch.AcceleratorError):
            return Failure(str(error).partition("\n")[0], "device", fits=0)
        error = error.__cause__ or error.__context__
    return None
