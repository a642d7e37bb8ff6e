"""Memory that lies against a page which nothing may touch.

A read or write past such an array's end, or before its start, kills the process.
"""

import ctypes
import mmap
import sys
from contextlib import contextmanager
from ctypes import c_char_p, c_void_p, py_object
from functools import cache

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath

if sys.platform == "win32":
    _PAGES = """
declare ptr @VirtualAlloc(ptr, i64, i32, i32)
declare i32 @VirtualFree(ptr, i64, i32)
"""
    _MAP = "call ptr @VirtualAlloc(ptr null, i64 %length, i32 u0x3000, i32 4)"
    _FORBID = "call i32 @VirtualFree(ptr {}, i64 1, i32 u0x4000)"
    _UNMAP = "call i32 @VirtualFree(ptr %block, i64 0, i32 u0x8000)"
else:
    _PAGES = """
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
"""
    _FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    _MAP = f"call ptr @mmap(ptr null, i64 %length, i32 3, i32 {_FLAGS}, i32 -1, i64 0)"
    _FORBID = "call i32 @mprotect(ptr {}, i64 1, i32 0)"
    _UNMAP = "call i32 @munmap(ptr %block, i64 %length)"

# Each block is mapped as: a page that records the length, a forbidden page, the
# data's pages, and another forbidden page. New data is 0x7B in every byte, a large
# number in any dtype, so that an element which was never written shows.
_ALLOCATOR = f"""{_PAGES}
declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)

define ptr @allocate(ptr %at_end, i64 %size) {{
  %over = add i64 %size, {mmap.PAGESIZE - 1}
  %room = and i64 %over, -{mmap.PAGESIZE}
  %length = add i64 %room, {3 * mmap.PAGESIZE}
  %block = {_MAP}
  store i64 %length, ptr %block
  %recorded = getelementptr i64, ptr %block, i64 1
  store i64 %size, ptr %recorded
  %before = getelementptr i8, ptr %block, i64 {mmap.PAGESIZE}
  %first = getelementptr i8, ptr %before, i64 {mmap.PAGESIZE}
  %after = getelementptr i8, ptr %first, i64 %room
  {_FORBID.format("%before")}
  {_FORBID.format("%after")}
  %spare = sub i64 %room, %size
  %late = getelementptr i8, ptr %first, i64 %spare
  %is_early = icmp eq ptr %at_end, null
  %data = select i1 %is_early, ptr %first, ptr %late
  call ptr @memset(ptr %data, i32 123, i64 %size)
  ret ptr %data
}}

define ptr @allocate_zeros(ptr %at_end, i64 %count, i64 %each) {{
  %size = mul i64 %count, %each
  %data = call ptr @allocate(ptr %at_end, i64 %size)
  call ptr @memset(ptr %data, i32 0, i64 %size)
  ret ptr %data
}}

define ptr @block_of(ptr %data) {{
  %first = call ptr @llvm.ptrmask.p0.i64(ptr %data, i64 -{mmap.PAGESIZE})
  %block = getelementptr i8, ptr %first, i64 -{2 * mmap.PAGESIZE}
  ret ptr %block
}}

define ptr @reallocate(ptr %at_end, ptr %old, i64 %size) {{
  %data = call ptr @allocate(ptr %at_end, i64 %size)
  %block = call ptr @block_of(ptr %old)
  %recorded = getelementptr i64, ptr %block, i64 1
  %old_size = load i64, ptr %recorded
  %kept = call i64 @llvm.umin.i64(i64 %size, i64 %old_size)
  call ptr @memcpy(ptr %data, ptr %old, i64 %kept)
  call void @release(ptr %at_end, ptr %old, i64 %old_size)
  ret ptr %data
}}

define void @release(ptr %at_end, ptr %data, i64 %size) {{
  %is_null = icmp eq ptr %data, null
  br i1 %is_null, label %done, label %unmap
unmap:
  %block = call ptr @block_of(ptr %data)
  %length = load i64, ptr %block
  {_UNMAP}
  br label %done
done:
  ret void
}}
"""

_SET_HANDLER = 304
"""The place of ``PyDataMem_SetHandler`` in NumPy's table of C functions."""


class _Handler(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("at_end", c_void_p),
        ("functions", c_void_p * 4),
    )


@contextmanager
def guarded(at_end):
    """Every array made meanwhile ends at a forbidden page, or else starts at one."""
    previous = _set_handler()(_capsule(at_end))
    try:
        yield
    finally:
        _set_handler()(previous)


@cache
def _set_handler():
    address = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
    table = address(_multiarray_umath._ARRAY_API, None)
    function = ctypes.cast(table, ctypes.POINTER(c_void_p))[_SET_HANDLER]
    return ctypes.PYFUNCTYPE(py_object, py_object)(function)


@cache
def _capsule(at_end):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_ALLOCATOR), machine)
    engine.finalize_object()
    names = ("allocate", "allocate_zeros", "reallocate", "release")
    functions = tuple(map(engine.get_function_address, names))
    handler, label = _Handler(b"guarded", 1, int(at_end), functions), b"mem_handler"
    # Arrays are still being freed while the interpreter shuts down.
    _python("Py_IncRef", None, py_object)((engine, handler, label))
    wrap = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
    return wrap(ctypes.addressof(handler), label, None)


def _python(name, returns, *takes):
    return ctypes.PYFUNCTYPE(returns, *takes)((name, ctypes.pythonapi))
