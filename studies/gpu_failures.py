"""Tells failures of a GPU from errors in a study."""

import re

import torch

from slotlab.engine.cuda.devices import DeviceError
from slotlab.studies.errors import Failure

FULL_MESSAGE = 'the GPU is out of memory. Free some, or set resources.device to "cpu".'
OUT_OF_MEMORY = re.compile("CUDA( error:)? out of memory")  # from torch's allocator, or the runtime


class TooManyLearners(MemoryError):
    """A block is too large for the GPU's free memory, which would hold `fits` learners."""

    def __init__(self, fits: int) -> None:
        self.fits = fits


def gpu_failure(error: BaseException | None, learners: int) -> Failure | None:
    """The GPU failure behind `error`, if any. `user_errors` may have wrapped it."""
    while error:
        if isinstance(error, TooManyLearners):
            return Failure(FULL_MESSAGE, "memory", error.fits)
        if isinstance(error, RuntimeError) and OUT_OF_MEMORY.match(str(error)):
            return Failure(FULL_MESSAGE, "memory", learners // 2)
        if isinstance(error, DeviceError | torch.AcceleratorError):
            return Failure(str(error).partition("\n")[0], "device", fits=0)
        error = error.__cause__ or error.__context__
    return None
