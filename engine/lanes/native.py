"""What depends on the processor: vector width, its denormal flags, and compilation."""

import ctypes
import functools
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 4)


@dataclass(frozen=True)
class Processor:
    triple: str
    cpu: str
    features: str
    lanes: int
    registers: int

    @staticmethod
    @functools.cache
    def host() -> "Processor":
        triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features().flatten()
        lanes = 16 if "+avx512f" in features.split(",") else 8
        return Processor(triple, llvm.get_host_cpu_name(), features, lanes, 2 * lanes)

    def wrap_flushing_denormals(self, body: ir.Function, name: str) -> None:
        """Add a function that calls `body` with denormals flushed, then restores the flags.

        Vanishing gradients are full of denormals, which some processors take 100 cycles over.
        """
        body.attributes.add("noinline")
        module = body.module
        wrapper = ir.Function(module, body.ftype, name)
        b = ir.IRBuilder(wrapper.append_basic_block())

        def call(intrinsic: str, result: ir.Type, *args: Any) -> Any:
            signature = ir.FunctionType(result, [arg.type for arg in args])
            return b.call(module.declare_intrinsic(intrinsic, fnty=signature), args)

        if self.triple.startswith("x86"):
            word = ir.IntType(32)
            saved, flushing = b.alloca(word), b.alloca(word)
            call("llvm.x86.sse.stmxcsr", ir.VoidType(), saved)
            b.store(b.or_(b.load(saved), word(0x8040)), flushing)
            setter = "llvm.x86.sse.ldmxcsr"
        else:
            saved = call("llvm.aarch64.get.fpcr", ir.IntType(64))
            flushing = b.or_(saved, saved.type(1 << 24))
            setter = "llvm.aarch64.set.fpcr"
        call(setter, ir.VoidType(), flushing)
        b.call(body, wrapper.args)
        call(setter, ir.VoidType(), saved)
        b.ret_void()


def optimised(source: ir.Module, processor: Processor) -> tuple[Any, Any]:
    """The module after LLVM's passes, and the machine that turns it into code."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.cpu, features=processor.features, opt=2, jit=True
    )
    module = llvm.parse_assembly(str(source))
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    return module, machine


class Compiled:
    """A module's machine code. `advance` is valid for as long as this object lives."""

    def __init__(self, source: ir.Module, processor: Processor, signature: Any = SIGNATURE) -> None:
        self._engine = llvm.create_mcjit_compiler(*optimised(source, processor))
        self._engine.finalize_object()
        self.advance = signature(self._engine.get_function_address("advance"))
