"""The back ends: vmapped torch, lanes on a CPU, and lanes on a GPU."""

import contextlib
import functools
from dataclasses import dataclass, field, replace
from weakref import WeakSet

import torch

from slotlab.engine.backend import Backend, Computation
from slotlab.engine.batched import CPU, Batched
from slotlab.engine.cuda.backend import CHECKED_LEARNERS, Cuda
from slotlab.engine.cuda.devices import Device
from slotlab.engine.lanes.backend import Lanes
from slotlab.engine.lanes.layout import faster_alone
from slotlab.engine.lanes.native import Processor
from slotlab.engine.lanes.schedule import Lowered, lower
from slotlab.engine.minibatch import Minibatched
from slotlab.engine.rule import Engine, Unsupported

MOST_CACHED = 128  # rules whose kernels a process keeps
_UNSUPPORTED = WeakSet[Computation]()  # that lanes has tried and cannot compile


@dataclass(frozen=True)
class TorchBackend(Backend):
    """Runs any rule that `vmap` can. It is the oracle in tests, and the fallback."""

    name, compiles = "torch", False

    lacking: str | None = None
    memory: torch.device = CPU

    def engine(self, computation: Computation) -> Engine:
        return Batched(computation.rule, self.memory)

    def on(self, device: Device) -> Backend:
        return replace(self, memory=device.memory)


class Kernels:
    """What this process has lowered and compiled for one digest."""

    def __init__(self) -> None:
        self.lowered: Lowered | None = None
        self.lanes: dict[bool, Lanes] = {}  # by whether each learner runs alone
        self.cuda: dict[Device, Cuda] = {}

    def on_cpu(self, learners: int) -> Lanes:
        assert self.lowered
        alone = faster_alone(self.lowered, learners, Processor.host().lanes)
        if alone not in self.lanes:
            self.lanes[alone] = Lanes(self.lowered, alone=alone)
        return self.lanes[alone]

    def on_gpu(self, device: Device) -> Cuda:
        if device not in self.cuda:
            self.cuda[device] = Cuda(self.on_cpu(CHECKED_LEARNERS), device)
        return self.cuda[device]


@functools.lru_cache(MOST_CACHED)
def _kernels(digest: str) -> Kernels:
    return Kernels()


@dataclass(frozen=True)
class LanesBackend(Backend):
    """Compiles rules for the CPU. One that lanes cannot compile runs on torch."""

    name, compiles = "lanes", True

    prepared: dict[str, Lowered] = field(default_factory=dict)  # by digest
    learners: int = 1024

    def engine(self, computation: Computation) -> Engine:
        if computation in _UNSUPPORTED:
            return self._fallback().engine(computation)
        try:
            engine = self._engine(self._kernels(computation))
        except Unsupported:  # a model's `activations` may need what its training did not
            _UNSUPPORTED.add(computation)
            return self._fallback().engine(computation)
        return Minibatched(engine, computation.minibatch) if computation.minibatch > 1 else engine

    def on(self, device: Device) -> Backend:
        return CudaBackend(self.prepared, device=device)

    def prepare(self, computation: Computation) -> None:
        with contextlib.suppress(Unsupported):
            self.lowered(computation)

    def serving(self, learners: int) -> Backend:
        return replace(self, learners=learners)

    def lowered(self, computation: Computation) -> Lowered:
        """As `prepare`, but it raises `Unsupported` if lanes lacks an operation."""
        lowered = self._kernels(computation).lowered
        assert lowered
        return self.prepared.setdefault(computation.digest, lowered)

    def _kernels(self, computation: Computation) -> Kernels:
        kernels = _kernels(digest := computation.digest)
        kernels.lowered = (
            kernels.lowered
            or self.prepared.get(digest)
            or lower(computation.compiled_rule, computation.shapes)
        )
        return kernels

    def _engine(self, kernels: Kernels) -> Engine:
        return kernels.on_cpu(self.learners)

    def _fallback(self) -> Backend:
        return TorchBackend()


@dataclass(frozen=True, kw_only=True)
class CudaBackend(LanesBackend):
    """Compiles the same rules for a GPU, where they give the CPU's bits."""

    queues_work = True

    device: Device

    def _engine(self, kernels: Kernels) -> Engine:
        return kernels.on_gpu(self.device)

    def _fallback(self) -> Backend:
        return TorchBackend().on(self.device)
