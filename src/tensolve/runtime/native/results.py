"""Large results, whose memory the next result of the same size takes over.

Fresh pages cost about as much as filling them. So a large result gets a memory
handler (NEP 49) that is NumPy's own, but for holding on to a few freed blocks. A
request that none of them fits frees them all: they never add to a new peak of
results. NumPy calls a handler's ``malloc`` and ``free`` under the GIL.
"""

from tensolve.codegen.ir import I32, I64, PTR, Function, Module, Value
from tensolve.runtime.native import memory
from tensolve.runtime.native.idioms import (
    Field,
    drop,
    imported,
    new_function,
    null,
    return_if,
    static,
)

LARGE = 1 << 20
"""In elements."""

KEPT_BYTES = 256 << 20
KEPT_BLOCKS = 8

_RECORD = 16
_COUNT, _BYTES, _DATA = Field(0), Field(8), Field(0, PTR)


def define(module: Module) -> None:
    _define_new(module)
    _define_malloc(module)
    _define_free(module)
    _define_free_kept(module)


def new(dtype: Value, rank: Value, shape: Value, strides: Value) -> Value:
    """An array that owns its data, or null with an exception."""
    return dtype.function.call("new_result", PTR, dtype, rank, shape, strides)


def _kept(f: Function) -> Value:
    """The count and the total size, then each block's address and size."""
    return static(f, "kept", _RECORD * (1 + KEPT_BLOCKS))


def _block(index: Value) -> Value:
    return _kept(index.function).at((index + 1) * _RECORD)


def _switch_to(handler: Value) -> Value:
    """Whether the handler is now the current one."""
    previous = handler.function.call("PyDataMem_SetHandler", PTR, handler)
    drop(previous)
    return previous.ne(0)


def _define_new(module: Module) -> None:
    f = new_function(module, "new_result", PTR, I64, PTR, PTR, returns=PTR)
    dtype, rank, shape, strides = f.arguments
    default = imported(f, "default_handler")
    with f.when(f.call("PyArray_MultiplyList", I64, shape, rank.resize(I32)) >= LARGE):
        current = f.call("PyDataMem_GetHandler", PTR)
        return_if(current.eq(0), current)
        drop(current)
        # A handler that the user has chosen stays in charge.
        with f.when(current.eq(default)):
            return_if(~_switch_to(imported(f, "result_handler")), null(f))
            array = memory.new_array(dtype, rank, shape, strides, null(f))
            return_if(_switch_to(default), array)
            drop(array)
            f.ret(null(f))
    f.ret(memory.new_array(dtype, rank, shape, strides, null(f)))


def _define_malloc(module: Module) -> None:
    f = new_function(module, "result_malloc", PTR, I64, returns=PTR)
    (context, size), kept = f.arguments, _kept(f)
    last = _COUNT.get(kept) - 1
    with f.loop(0, last + 1) as age:
        block = _block(last - age)
        with f.when(_BYTES.get(block).eq(size)):
            data = _DATA.get(block)
            for field in (_DATA, _BYTES):
                field.set(block, field.get(_block(last)))
            _COUNT.set(kept, last)
            _BYTES.set(kept, _BYTES.get(kept) - size)
            f.ret(data)
    f.call_void("free_kept_results")
    f.ret(f.call("default_malloc", PTR, context, size))


def _define_free(module: Module) -> None:
    f = new_function(module, "result_free", PTR, PTR, I64)
    (context, data, size), kept = f.arguments, _kept(f)
    count, total = _COUNT.get(kept), _BYTES.get(kept) + size
    with f.when(data.eq(0) | count.eq(KEPT_BLOCKS) | (total > KEPT_BYTES)):
        f.call_void("default_free", context, data, size)
        f.ret()
    _DATA.set(_block(count), data)
    _BYTES.set(_block(count), size)
    _COUNT.set(kept, count + 1)
    _BYTES.set(kept, total)
    f.ret()


def _define_free_kept(module: Module) -> None:
    f = new_function(module, "free_kept_results")
    with f.loop(0, _COUNT.get(_kept(f))) as index:
        block = _block(index)
        f.call_void("default_free", null(f), _DATA.get(block), _BYTES.get(block))
    _COUNT.set(_kept(f), 0)
    _BYTES.set(_kept(f), 0)
    f.ret()
