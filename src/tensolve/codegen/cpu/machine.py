"""From LLVM IR to machine code.

The emitters vectorise, hoist and unroll for themselves, so only a few cleaning
passes run before code generation: LLVM's full pipeline costs several times as
much and gains nothing steady. Loops of scalar code are written naively, and do get
LLVM's passes that simplify a function. A module of nothing but ``UNOPTIMISED``
functions gets LLVM's quick instruction selector and register allocator.
"""

import re
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, string_at

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from tensolve.codegen.cpu.target import Target, host
from tensolve.codegen.ir import UNOPTIMISED
from tensolve.program.steps import ENTRY

OPTIMISED = "simplify"
"""The attribute by which a module's entry asks for those passes."""

_idle: defaultdict[tuple[Target, int], list[llvm.TargetMachine]] = defaultdict(list)


def compile_object(ir: str, target: Target) -> bytes:
    """A relocatable object file."""
    unit = Unit(ir, target)
    unit.generate()
    return unit.image()


def compile_assembly(ir: str, target: Target) -> str:
    with _machine(target, _level(ir)) as machine:
        return str(machine.emit_assembly(_cleaned(ir, machine, target)))


class Unit:
    """A module on its way to an object file. Units share nothing inside LLVM."""

    def __init__(self, ir: str, target: Target) -> None:
        self._settings = target, _level(ir)
        with _machine(*self._settings) as machine:
            self._module = _cleaned(ir, machine, target)
        # In a cycle, the collector could free the module's context before the module.
        weakref.finalize(self, self._module.close).atexit = False
        self._buffer: _Buffer | None = None

    def generate(self) -> None:
        """The long step, once, on any thread.

        It is a single call, since each return has to wait for the GIL, and it goes
        around the lock by which llvmlite would have all threads take turns.
        """
        emit, error = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn, c_char_p()
        with _machine(*self._settings) as machine:
            buffer = emit(machine, self._module, True, byref(error))
        if not buffer:
            raise RuntimeError(error.value)
        self._buffer = _Buffer(buffer)
        self._module.close()  # The next unit then finds its memory mapped.

    def image(self) -> bytes:
        start = ffi.lib.LLVMPY_GetBufferStart(self._buffer)
        return string_at(start, ffi.lib.LLVMPY_GetBufferSize(self._buffer))


class _Buffer(ffi.ObjectRef):  # type: ignore[misc]
    def _dispose(self) -> None:
        self._capi.LLVMPY_DisposeMemoryBuffer(self)


def _level(ir: str) -> int:
    """How hard the code generator tries."""
    headers = re.findall(r"^define .*", ir, re.MULTILINE)
    return 0 if all(UNOPTIMISED in header for header in headers) else 2


@contextmanager
def _machine(target: Target, level: int) -> Iterator[llvm.TargetMachine]:
    """One that no other thread is using."""
    try:
        machine = _idle[target, level].pop()
    except IndexError:
        machine = _new_machine(target, level)
    yield machine
    _idle[target, level].append(machine)


def _new_machine(target: Target, level: int) -> llvm.TargetMachine:
    if target.triple == host().triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=level,
        reloc="pic",
        codemodel="small",
    )


def _cleaned(ir: str, machine: llvm.TargetMachine, target: Target) -> llvm.ModuleRef:
    if target.is_windows:  # Or else imported data is taken to lie within 2 GB.
        ir = ir.replace("= external global", "= external dllimport global")
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    if f'"{OPTIMISED}"' in ir:
        builder.getFunctionPassManager().run(module.get_function(ENTRY), builder)
    return module
