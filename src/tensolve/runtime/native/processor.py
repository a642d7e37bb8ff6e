"""The two things that the runtime does differently on x86-64 and AArch64."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import I32, I64, Function, Value
from tensolve.runtime.native.idioms import WORD

_DEFAULT_MXCSR = 0x1F80
_MXCSR_ERRORS, _FPSR_ERRORS = 0b1101, 0b111
"""The sticky flags for overflow, invalid and division by zero."""
_FULL_SYSTEM = 15


def relax(f: Function, target: Target) -> None:
    """Idle for a few dozen cycles in a spin."""
    if target.is_x86:
        f.call_void("llvm.x86.sse2.pause")
    else:
        f.call_void("llvm.aarch64.isb", f.constant(I32, _FULL_SYSTEM))


@contextmanager
def default_floats(f: Function, target: Target, errors: Value) -> Iterator[None]:
    """Round to nearest and keep subnormals; then put back modes and status flags.

    If the body raises the flag of an error, the word at ``errors`` is set.
    """

    def note_errors(flags: Value) -> None:
        with f.when(flags.ne(0), rare=True):
            WORD.publish(errors, 1)

    if target.is_x86:
        saved, default = f.stack(I32), f.stack(I32)
        f.call_void("llvm.x86.sse.stmxcsr", saved)
        # Changing the register is slow, so the harmless flags that are up stay up.
        default.store(saved.load(I32) & (0x3F ^ _MXCSR_ERRORS) | _DEFAULT_MXCSR)
        f.call_void("llvm.x86.sse.ldmxcsr", default)
        yield
        f.call_void("llvm.x86.sse.stmxcsr", default)
        note_errors(default.load(I32) & _MXCSR_ERRORS)
        f.call_void("llvm.x86.sse.ldmxcsr", saved)
    else:
        modes = f.call("llvm.aarch64.get.fpcr", I64)
        flags = f.call("llvm.aarch64.get.fpsr", I64)
        f.call_void("llvm.aarch64.set.fpcr", f.index(0))
        f.call_void("llvm.aarch64.set.fpsr", f.index(0))
        yield
        note_errors(f.call("llvm.aarch64.get.fpsr", I64) & _FPSR_ERRORS)
        f.call_void("llvm.aarch64.set.fpcr", modes)
        f.call_void("llvm.aarch64.set.fpsr", flags)
