"""The two things that the runtime does differently on x86-64 and AArch64."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.ir import I32, I64, Function, Value
from tensolve.runtime.native.idioms import WORD, word

_DEFAULT_MXCSR = 0x1F80
_MXCSR_ERRORS, _FPSR_ERRORS = 0b1101, 0b111
"""The sticky flags for overflow, invalid and division by zero."""
_ARM_REGISTERS = "fpcr", "fpsr"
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
    saved = f.stack(I64, 2)
    enter_default_floats(target, saved)
    yield
    leave_default_floats(target, saved, errors)


def enter_default_floats(target: Target, saved: Value) -> None:
    """``saved`` has room for two words."""
    f = saved.function
    if target.is_x86:
        default = f.stack(I32)
        f.call_void("llvm.x86.sse.stmxcsr", saved)
        # Changing the register is slow, so the harmless flags that are up stay up.
        default.store(saved.load(I32) & (0x3F ^ _MXCSR_ERRORS) | _DEFAULT_MXCSR)
        f.call_void("llvm.x86.sse.ldmxcsr", default)
        return
    for position, register in enumerate(_ARM_REGISTERS):
        saved.at(position, I64).store(f.call(f"llvm.aarch64.get.{register}", I64))
        f.call_void(f"llvm.aarch64.set.{register}", f.index(0))


def leave_default_floats(target: Target, saved: Value, errors: Value) -> None:
    f = saved.function
    if target.is_x86:
        f.call_void("llvm.x86.sse.stmxcsr", status := f.stack(I32))
        flags = status.load(I32) & _MXCSR_ERRORS
        f.call_void("llvm.x86.sse.ldmxcsr", saved)
    else:
        flags = f.call("llvm.aarch64.get.fpsr", I64) & _FPSR_ERRORS
        for position, register in enumerate(_ARM_REGISTERS):
            f.call_void(f"llvm.aarch64.set.{register}", word(saved, position))
    with f.when(flags.ne(0), rare=True):
        WORD.publish(errors, 1)
