"""Reading the processor's sticky flags for overflow, invalid and division by zero."""

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import I32, I64, Function, Value

MXCSR_ERRORS = 0b1101
_FPSR_ERRORS = 0b111


def raised_flags(function: Function, target: Target) -> Value:
    """An int64 that is zero if none of them is up."""
    if not target.is_x86:
        return function.call("llvm.aarch64.get.fpsr", I64) & _FPSR_ERRORS
    slot = function.stack(I32)
    function.call_void("llvm.x86.sse.stmxcsr", slot)
    return (slot.load(I32) & MXCSR_ERRORS).resize(I64)
