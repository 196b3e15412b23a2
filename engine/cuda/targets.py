"""The few instructions in which a GPU's kernel differs from its host run.

A kernel is a series of phases, each of which every thread of a thread block carries out before any
goes on. No value passes between phases except through memory. So the host can run a phase as a loop
over thread numbers, where the GPU ends it with a barrier.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

from slotlab.engine.lanes.loops import Int, Loops
from slotlab.engine.lanes.native import Processor, optimised

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)
SHARED_SPACE = 3  # NVPTX's address space for shared memory


class Target(ABC):
    """One kernel, as it is being written. Its arguments are pointers and 64-bit integers."""

    block: Int  # this thread block's number
    blocks: Int

    def __init__(self, arguments: Sequence[ir.Type], threads: int, resident: int = 1) -> None:
        """A multiprocessor's registers are to suffice for `resident` thread blocks."""
        self.module, self.threads, self.resident = ir.Module(), threads, resident
        self.shared_bytes = 0
        signature = ir.FunctionType(ir.VoidType(), arguments)
        self.function = ir.Function(self.module, signature, "kernel")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.loops = Loops(self.builder, INT32)

    @abstractmethod
    def shared_memory(self, numbers: int) -> Any:
        """A pointer to `numbers` floats, which the thread block shares."""

    @abstractmethod
    def phase(self, *, seldom: bool) -> contextlib.AbstractContextManager[Int]:
        """Gives the thread's number within its thread block.

        In a phase that `seldom` runs, addresses are worked out afresh, to leave registers free.
        """

    def prefetch(self, address: Any) -> None:  # noqa: B027
        """A hint that this part of global memory will soon be read."""


class Nvptx(Target):
    def __init__(self, arguments: Sequence[ir.Type], threads: int, resident: int = 1) -> None:
        super().__init__(arguments, threads, resident)
        self.function.calling_convention = "ptx_kernel"
        self.block, self.blocks = self._register("ctaid"), self._register("nctaid")
        self._thread = self._register("tid")

    def shared_memory(self, numbers: int) -> Any:
        """The size is given at the launch, since declared shared memory is limited to 48 KB."""
        memory = ir.GlobalVariable(self.module, ir.ArrayType(FLOAT, 0), "shared", SHARED_SPACE)
        memory.align, self.shared_bytes = 16, 4 * numbers
        return self.builder.gep(memory, [INT32(0), INT32(0)])

    @contextlib.contextmanager
    def phase(self, *, seldom: bool) -> Iterator[Int]:
        b, thread = self.builder, self._thread
        if seldom:
            thread = b.asm(ir.FunctionType(INT32, []), "mov.u32 $0, %tid.x;", "=r", [], True)
            b.assume(b.icmp_unsigned("<", thread, INT32(self.threads)))
        yield thread
        barrier = ir.FunctionType(ir.VoidType(), [])
        function = self.module.declare_intrinsic("llvm.nvvm.barrier0", fnty=barrier)
        function.attributes.add("convergent")
        self.builder.call(function, [])

    def prefetch(self, address: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [address.type])
        self.builder.asm(signature, "prefetch.L1 [$0];", "l", [address], True)

    def ptx(self, capability: int) -> str:
        """For GPUs of this compute capability or above: 80 stands for 8.0."""
        # llvmlite checks attributes against a list that lacks NVPTX's own.
        attributes = [
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign"',
            f'"nvvm.reqntid"="{self.threads}"',
            f'"nvvm.minctasm"="{self.resident}"',
        ]
        set.update(self.function.attributes, attributes)
        gpu = Processor("nvptx64-nvidia-cuda", f"sm_{capability}", "", 1, 0)
        module, machine = optimised(self.module, gpu)
        return str(machine.emit_assembly(module))

    def _register(self, name: str) -> Int:
        signature = ir.FunctionType(INT32, [])
        read = self.module.declare_intrinsic(f"llvm.nvvm.read.ptx.sreg.{name}.x", fnty=signature)
        return self.builder.call(read, [])


class Host(Target):
    """The kernel for the CPU, with two more arguments: the thread block's number, and how many."""

    def __init__(self, arguments: Sequence[ir.Type], threads: int, resident: int = 1) -> None:
        super().__init__([*arguments, ir.IntType(64), ir.IntType(64)], threads, resident)
        self.block, self.blocks = (self.builder.trunc(n, INT32) for n in self.function.args[-2:])

    def shared_memory(self, numbers: int) -> Any:
        return self.builder.alloca(FLOAT, max(numbers, 1))

    @contextlib.contextmanager
    def phase(self, *, seldom: bool) -> Iterator[Int]:
        """Last thread first, so that a missing barrier shows as a wrong result."""
        with self.loops.repeat(self.threads) as turn:
            yield self.builder.sub(INT32(self.threads - 1), turn)


Write = Callable[[type[Target]], Target]
"""Writes one kernel, for whichever target it is given."""
