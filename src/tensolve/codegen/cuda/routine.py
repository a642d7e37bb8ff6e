"""A GPU kernel under construction: its parameters, its threads, its shared memory.

Every pointer is written as a generic one. LLVM infers which are global or shared.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tensolve.codegen.cuda.program import GpuTarget
from tensolve.codegen.frame import Frame
from tensolve.codegen.ir import I32, I64, PTR, U32, Function, Module, Value
from tensolve.graph.nodes import Node
from tensolve.plan.assumptions import Assumptions
from tensolve.program.steps import (
    ENTRY,
    Boxes,
    Buffer,
    Code,
    GridLaunch,
    Layouts,
    Parameter,
    Pointer,
    Routine,
)
from tensolve.symbolic import ZERO, Expr

_SHARED = "@shared = external addrspace(3) global [0 x i8], align 1024"
_TENSOR_MAP = "ptr byval([128 x i8]) align 64"


@dataclass(frozen=True)
class Context:
    """What all kernels of one plan share. ``routines`` collects them.

    ``addresses`` says where each buffer begins, as far as alignment goes. Those that
    it leaves out are our own allocations, and so are aligned.
    """

    target: GpuTarget
    buffer: Callable[[Node], Buffer]
    assumptions: Assumptions
    addresses: Mapping[Buffer, Expr]
    is_watched: bool
    routines: dict[str, Routine]

    def address(self, start: Pointer) -> Expr:
        base = self.addresses.get(start.buffer, ZERO)
        return base + start.offset * start.buffer.dtype.itemsize


class KernelFrame(Frame):
    """A frame whose parameters are the kernel's own, added as they are needed."""

    def __init__(self, function: Function) -> None:
        super().__init__(function, function.poison(PTR))
        self.arguments: dict[Parameter, Value] = {}

    def parameter(self, value: Parameter | Code) -> Value:
        assert not isinstance(value, Code), "a kernel launches no other"
        if isinstance(value, Expr) and value.constant is not None:
            return self.function.constant(I64, value.constant)
        kind = I64 if isinstance(value, Expr) else PTR
        fresh = Value(self.function, kind, f"%p{len(self.arguments)}")
        return self.arguments.setdefault(value, fresh)


class KernelBuilder:
    """``thread`` and ``block`` number the running thread and its block."""

    def __init__(self, context: Context, threads: int) -> None:
        self.context, self.threads = context, threads
        self.module = Module(fma=True, gpu=True)
        self.function = self.module.function(ENTRY, [], prefix="ptx_kernel", suffix="")
        self.annotations = {"reqntidx": f"i32 {threads}"}
        self.frame = KernelFrame(self.function)
        self.thread = self.special("tid.x")
        self.block = self.special("ctaid.x")
        self.shared_bytes = 0

    def special(self, register: str) -> Value:
        """A special register, such as ``nctaid.x``, as a 64-bit integer."""
        return self.function.call(f"llvm.nvvm.read.ptx.sreg.{register}", U32).resize(
            I64
        )

    def reserve(self, size: int, alignment: int = 16) -> int:
        """The offset of ``size`` fresh bytes in the block's shared memory."""
        start = -(-self.shared_bytes // alignment) * alignment
        self.shared_bytes = start + size
        return start

    def shared(self, offset: Value | int = 0) -> Value:
        """A pointer to a byte of shared memory."""
        self.module.declare("shared", _SHARED)
        start = "addrspacecast (ptr addrspace(3) @shared to ptr)"
        return Value(self.function, PTR, start).at(offset)

    def shared_address(self, offset: Value | int = 0) -> Value:
        """The same byte's 32-bit address, as inline assembly and swizzles take it."""
        self.module.declare("shared", _SHARED)
        start = self.function.emit(I32, "ptrtoint ptr addrspace(3) @shared to i32")
        return start + self.function.index(offset).resize(I32)

    def barrier(self) -> None:
        """Wait for every thread of the block."""
        self.function.call_void("llvm.nvvm.barrier0")

    def finish(self, kind: str, blocks: Expr, layouts: Layouts) -> GridLaunch:
        self.function.ret()
        arguments = self.frame.arguments
        signature = ", ".join(
            f"{_TENSOR_MAP} {value.text}" if isinstance(key, Boxes) else str(value)
            for key, value in arguments.items()
        )
        maps = [f"i32 {n}" for n, x in enumerate(arguments, 1) if isinstance(x, Boxes)]
        if maps:
            self.annotations["grid_constant"] = f"!{{{', '.join(maps)}}}"
        pairs = ", ".join(f'!"{key}", {x}' for key, x in self.annotations.items())
        text = f"!nvvm.annotations = !{{!0}}\n!0 = !{{ptr @{ENTRY}, {pairs}}}"
        self.module.declare("annotations", text)
        ir = str(self.module).replace(f"@{ENTRY}()", f"@{ENTRY}({signature})", 1)
        routine = Routine.of(ir)
        self.context.routines[routine.digest] = routine
        return GridLaunch(
            Code(routine.digest),
            tuple(arguments),
            blocks,
            self.threads,
            self.shared_bytes,
            kind,
            layouts,
        )
