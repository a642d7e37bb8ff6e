"""Arrays, and the spare blocks that temporaries and scratch memory reuse.

A block is a byte array of NumPy's, so ``tracemalloc`` counts it and a window can
keep it alive. One in use belongs to its call alone. The list of spare ones,
oldest first, is touched only under the GIL.
"""

from tensolve.codegen.ir import I32, I64, PTR, Function, Module, Value, Variable
from tensolve.runtime.native.idioms import (
    DATA,
    DTYPE,
    RANK,
    REFERENCES,
    SHAPE,
    Field,
    drop,
    imported,
    jump_if,
    new_function,
    null,
    repeat,
    retained,
    return_if,
    static,
    word,
)

SPARE_BYTES = 256 << 20
SPARE_BLOCKS = 64
ALIGNMENT = 64

_COUNT, _BYTES, _FIRST_BLOCK = Field(0), Field(8), 2


def define(module: Module) -> None:
    _define_remove(module)
    _define_take(module)
    _define_recycle(module)
    _define_free_spares(module)


def new_array(
    dtype: Value, rank: Value, shape: Value, strides: Value, data: Value
) -> Value:
    """A read-only array over ``data``, or if that is null a writable new one."""
    f = dtype.function
    return f.call(
        "PyArray_NewFromDescr",
        PTR,
        imported(f, "ndarray"),
        retained(dtype),
        rank.resize(I32),
        shape,
        strides,
        data,
        f.constant(I32, 0),
        null(f),
    )


def take(size: Value) -> Value:
    """A block with ``size`` bytes from its ``start``, or null with an exception."""
    return size.function.call("take_block", PTR, size)


def recycle(block: Value) -> None:
    block.function.call_void("recycle_block", block)


def start(block: Value) -> Value:
    return aligned(DATA.get(block))


def aligned(data: Value) -> Value:
    return data.at(-data.convert("ptrtoint", I64) & (ALIGNMENT - 1))


def capacity(block: Value) -> Value:
    """Any size below this fits from the ``start``."""
    return _size(block) - (ALIGNMENT - 1)


def _spares(f: Function) -> Value:
    return static(f, "spares", 8 * (_FIRST_BLOCK + SPARE_BLOCKS))


def _spare(f: Function, index: Value) -> Value:
    return _spares(f).at(index + _FIRST_BLOCK, PTR)


def _size(block: Value) -> Value:
    return word(SHAPE.get(block), 0)


def _remove(f: Function, index: Value | int) -> Value:
    return f.call("remove_spare", PTR, f.index(index))


def _define_remove(module: Module) -> None:
    f = new_function(module, "remove_spare", I64, returns=PTR)
    (index,), spares = f.arguments, _spares(f)
    block = _spare(f, index).load(PTR)
    _COUNT.set(spares, _COUNT.get(spares) - 1)
    _BYTES.set(spares, _BYTES.get(spares) - _size(block))
    with f.loop(index, _COUNT.get(spares)) as later:
        _spare(f, later).store(_spare(f, later + 1).load(PTR))
    f.ret(block)


def _define_take(module: Module) -> None:
    f = new_function(module, "take_block", I64, returns=PTR, hot=True)
    needed = f.arguments[0].intrinsic("smin", 1 << 61) + ALIGNMENT
    # The tightest fit and, of those, the newest: it is likeliest to be in cache.
    best, best_size = Variable(f.index(-1)), Variable(needed * 2)
    with f.loop(0, _COUNT.get(_spares(f))) as index:
        size = _size(_spare(f, index).load(PTR))
        with f.when((size >= needed) & (size <= best_size.get())):
            best.set(index)
            best_size.set(size)
    with f.when(best.get() >= 0):
        f.ret(_remove(f, best.get()))
    # Headroom lets sizes creep up without a new block for each.
    shape = f.stack(I64)
    shape.store((needed < SPARE_BYTES // 2).select(needed + (needed >> 4), needed))
    f.ret(new_array(imported(f, "byte"), f.index(1), shape, null(f), null(f)))


def _define_recycle(module: Module) -> None:
    f = new_function(module, "recycle_block", PTR)
    (block,), spares = f.arguments, _spares(f)
    return_if(block.eq(0))
    # A slot may hold any array.
    is_block = DTYPE.get(block).eq(imported(f, "byte")) & RANK.get(block).eq(1)
    _drop_if(~is_block | REFERENCES.get(block).ne(1), block)
    _drop_if((size := _size(block)) > SPARE_BYTES, block)
    with repeat(f) as has_room:
        fits = _BYTES.get(spares) + size <= SPARE_BYTES
        jump_if(fits & (_COUNT.get(spares) < SPARE_BLOCKS), has_room)
        drop(_remove(f, 0))
    _spare(f, _COUNT.get(spares)).store(block)
    _COUNT.set(spares, _COUNT.get(spares) + 1)
    _BYTES.set(spares, _BYTES.get(spares) + size)
    f.ret()


def _drop_if(condition: Value, block: Value) -> None:
    with block.function.when(condition):
        drop(block)
        block.function.ret()


def _define_free_spares(module: Module) -> None:
    f = new_function(module, "free_spares")
    with repeat(f) as empty:
        jump_if(_COUNT.get(_spares(f)).eq(0), empty)
        drop(_remove(f, 0))
    f.call_void("free_kept_results")
    f.ret()
