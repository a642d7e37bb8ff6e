"""Loads, stores and atomic updates."""

from collections.abc import Callable

import numpy as np

from tensolve.ptxsim.clocks import STRONG
from tensolve.ptxsim.decoder import Decoder, decodes, on_halves
from tensolve.ptxsim.errors import UnsupportedPtx
from tensolve.ptxsim.formats import (
    DTYPES,
    INTEGERS,
    PAIRS,
    Array,
    flush,
    narrow,
    widen,
)
from tensolve.ptxsim.frame import Frame, Step
from tensolve.ptxsim.records import CHUNK
from tensolve.ptxsim.syntax import Address, Operand, Variable

_CACHE_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"),
    *(f"L1::{policy}" for policy in ("evict_first", "evict_last", "no_allocate")),
    *(f"L2::{size}B" for size in (64, 128, 256)),
)


def _ordering(d: Decoder) -> tuple[int, bool]:
    """The flags of the access, and whether it shows earlier ones to other blocks."""
    order = d.take("volatile", "relaxed", "acquire", "release", "acq_rel")
    scope = d.take("cta", "gpu", "sys")
    return STRONG if order else 0, order in ("release", "acq_rel") and scope != "cta"


def _shape(d: Decoder, address: Operand) -> tuple[str | None, str, int]:
    """The space, type and vector width of a load or store."""
    space = d.space("global", "shared", "local", "param", "const")
    if space == "param" and isinstance(address, Address):
        base = d.find(address.base)
        is_kernel = d.bindings.routine.function.is_kernel
        if d.bindings.is_local(base) if isinstance(base, Variable) else not is_kernel:
            space = "local"
    while d.take(*_CACHE_HINTS):
        pass
    width = int((d.take("v2", "v4") or "v1")[1])
    type = d.need(*INTEGERS, "f32", "f64")
    if width * DTYPES[type].itemsize > CHUNK:
        raise UnsupportedPtx(f"an access is at most {CHUNK} bytes wide")
    return space, type, width


@decodes("ld", "ldu")
def _load(d: Decoder) -> Step:
    results, place = d.exactly(2)
    (space, type, width), (flags, _) = _shape(d, place), _ordering(d)
    address, dtype = d.address(place), DTYPES[type]
    targets = [d.target(item, type) for item in d.items(results, width)]

    def step(frame: Frame) -> None:
        addresses, ids, load = address(frame), frame.ids, frame.batch.memory.load
        if space in ("param", "const") and len(addresses) == 1:
            columns = list(load(space, addresses, ids[:1], dtype, width).T)
        else:
            rows = load(space, frame.gather(addresses), ids, dtype, width, flags)
            columns = list(map(frame.scatter, rows.T))
        for write, column in zip(targets, columns, strict=True):
            write(frame, column)

    return step


@decodes("st")
def _store(d: Decoder) -> Step:
    place, values = d.exactly(2)
    (space, type, width), (flags, publishes) = _shape(d, place), _ordering(d)
    address = d.address(place)
    sources = [d.source(item, type) for item in d.items(values, width)]

    def step(frame: Frame) -> None:
        if publishes:
            frame.batch.clocks.publish(frame.ids)
        rows = np.empty((frame.active.count, width), DTYPES[type])
        for column, source in zip(rows.T, sources, strict=True):
            column[:] = frame.gather(source(frame))
        addresses = frame.gather(address(frame))
        frame.batch.memory.store(space, addresses, frame.ids, rows, flags)

    return step


def _swapped_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return np.where(old == expected, new, old)


_UPDATES: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": _swapped_if_equal,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _update(d: Decoder, operation: str) -> tuple[str, Callable[..., Array]]:
    if type := d.take(*INTEGERS):
        return type, lambda in_shared, *values: _UPDATES[operation](*values)
    if operation != "add":
        raise UnsupportedPtx("floats can only be added")
    d.take("noftz")
    type = d.need("f16", "bf16", "f16x2", "bf16x2", "f32", "f64")
    scalar = PAIRS.get(type, type)
    add = on_halves(
        lambda a, b: narrow(widen(a, scalar) + widen(b, scalar), scalar), type
    )

    def added(in_shared: bool, a: Array, b: Array) -> Array:
        if type == "f32" and not in_shared:
            return flush(add(flush(a, type), flush(b, type)), type)
        return add(a, b)

    return type, added


@decodes("atom", "red")
def _atomic(d: Decoder) -> Step:
    space, (_, publishes) = d.space("global", "shared"), _ordering(d)
    operation = d.need(*_UPDATES)
    type, combine = _update(d, operation)
    operands = d.exactly(2 + (d.name == "atom") + (operation == "cas"))
    result, place, *values = operands if d.name == "atom" else ["_", *operands]
    address, write = d.address(place), d.target(result, type)
    sources = [d.source(value, type) for value in values]

    def step(frame: Frame) -> None:
        if publishes:
            frame.batch.clocks.publish(frame.ids)
        addresses = frame.gather(address(frame))
        given = [frame.gather(source(frame)) for source in sources]
        seen = frame.batch.memory.update(space, addresses, frame.ids, given, combine)
        write(frame, frame.scatter(seen))

    return step
