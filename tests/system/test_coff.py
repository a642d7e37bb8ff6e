"""The linker for Windows, as far as another system can try it."""

import ctypes
import mmap

import pytest

from tensolve.codegen.cpu.machine import compile_object
from tensolve.codegen.cpu.target import Target, host
from tensolve.runtime import abi, entry
from tensolve.runtime.native.interpreter import runtime_ir
from tensolve.system.coff import Block
from tests.systems import posix

WINDOWS = Target("x86_64-pc-windows-msvc", "x86-64", "+sse2")

# Only the functions that Python meets have this system's calling convention.
COUNTER = "@count = weak global i64 0\n"
FIRST = """
@step = external global double
declare double @scaled(double)
declare x86_64_sysvcc double @floor_of(double)
define x86_64_sysvcc double @run() {
  %old = atomicrmw add ptr @count, i64 2 monotonic
  %step = load double, ptr @step
  %scaled = call double @scaled(double %step)
  %whole = call x86_64_sysvcc double @floor_of(double %scaled)
  ret double %whole
}
"""
SECOND = """
@table = internal constant [2 x double] [double 0.5, double 100.0]
@pointer = internal global ptr getelementptr (double, ptr @table, i64 1)
define double @scaled(double %x) {
  %count = load i64, ptr @count
  %place = load volatile ptr, ptr @pointer
  %offset = load double, ptr %place
  %factor = sitofp i64 %count to double
  %product = fmul double %x, %factor
  %sum = fadd double %product, %offset
  %more = fadd double %sum, 0.25
  ret double %more
}
"""


@posix
@pytest.mark.skipif(not host().is_x86, reason="runs x86-64 code")
def test_two_files_share_functions_and_variables_and_reach_far_imports():
    block = Block(compile_object(COUNTER + ir, WINDOWS) for ir in (FIRST, SECOND))
    rights = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    memory = mmap.mmap(-1, block.size, mmap.MAP_PRIVATE, rights)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    step = ctypes.c_double(1.5)
    floor = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: x // 1)
    imports = {
        "step": ctypes.addressof(step),
        "floor_of": ctypes.cast(floor, ctypes.c_void_p).value,
    }
    memory.write(block.placed(start, imports.__getitem__))
    run = ctypes.CFUNCTYPE(ctypes.c_double)(start + block.offsets["run"])
    assert [run(), run()] == [103, 106]
    assert block.offsets["run"] < block.code_size <= block.offsets["count"]


def test_the_runtime_imports_only_what_windows_has():
    block = Block(compile_object(ir, WINDOWS) for ir in runtime_ir(WINDOWS))
    names = set()
    block.placed(0, lambda name: names.add(name) or 0)
    ours = {*entry._OBJECTS, *abi.numpy_functions(), "threads", "result_handler"}
    others = {x for x in names - ours if not x.startswith(("Py", "_Py", "default_"))}
    assert others <= {
        *("malloc", "free", "memcpy", "memset", "__chkstk"),
        *("CloseHandle", "CreateThread", "SwitchToThread"),
        "GetSystemTimePreciseAsFileTime",
    }
