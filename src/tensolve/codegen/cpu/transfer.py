"""Loads and stores of vectors. A lane that is masked off never touches memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise import Number, pack, part_count, storage, unpack
from tensolve.codegen.frame import advance
from tensolve.codegen.ir import BOOL, I8, I32, I64, PTR, U64, Type, Value, Variable
from tensolve.graph.nodes import DType

_SHUFFLED_STEP = 4
"""Up to this step, loading the gaps too is cheaper than picking each element."""


class Elements(NamedTuple):
    """``lanes`` elements, ``step`` apart from ``start``.

    With no step, ``start`` is a vector that holds each element's address.
    """

    dtype: DType
    lanes: int
    start: Value
    step: int | Value | None
    mask: Value | None

    @property
    def is_dense(self) -> bool:
        return self.lanes == 1 or (isinstance(self.step, int) and abs(self.step) == 1)

    @property
    def is_reversed(self) -> bool:
        return self.lanes > 1 and isinstance(self.step, int) and self.step == -1

    def address(self, lane: int | Value) -> Value:
        if self.step is None:
            return self.start.extract(lane)
        return advance(
            self.start, self.start.function.index(lane) * self.step, self.dtype
        )

    def scalars(self) -> list[tuple[int, int]]:
        """The ``(lane, part)`` of each scalar of a dense block, in memory order."""
        lanes = range(self.lanes)[:: -1 if self.is_reversed else 1]
        return [(x, part) for x in lanes for part in range(part_count(self.dtype))]

    def block(self) -> tuple[Value, Value | None]:
        """A dense block's lowest address, and the mask of its scalars."""
        low = self.address(self.lanes - 1) if self.is_reversed else self.start
        if self.mask is None:
            return low, None
        return low, _pick(self.mask.splat(self.lanes), [x for x, _ in self.scalars()])


def load(elements: Elements, target: Target) -> Number:
    """Lanes that are masked off hold zero."""
    if elements.mask is not None and elements.mask.type.lanes == 1:
        elements = _diverted(elements, elements.mask)
    if elements.is_dense and _can_mask(elements, target):
        parts = _load_dense(elements)
    elif elements.mask is not None:
        parts = _load_masked_lanes(elements, elements.mask)
    else:
        parts = _load_spaced(elements)
    return unpack(elements.dtype, parts)


def store(elements: Elements, number: Number, target: Target) -> None:
    parts = pack(elements.dtype, tuple(x.splat(elements.lanes) for x in number))
    if elements.mask is not None and elements.lanes > 1 and elements.is_dense:
        # A masked store is slow on many processors, even with every lane on.
        function, some_off = elements.mask.function, (~elements.mask).any()
        with function.when(~some_off):
            _store_dense(elements._replace(mask=None), parts)
        with function.when(some_off):
            _store_parts(elements, parts, target)
    else:
        _store_parts(elements, parts, target)


def _store_parts(elements: Elements, parts: Number, target: Target) -> None:
    if elements.is_dense and _can_mask(elements, target):
        _store_dense(elements, parts)
    elif elements.mask is not None:
        _store_masked_lanes(elements, parts, elements.mask)
    else:
        for lane in range(elements.lanes):
            address = elements.address(lane)
            for k, part in enumerate(parts):
                address.at(k, part.type).store(part.extract(lane))


def each_lane(elements: Elements, number: Number) -> Iterator[tuple[Elements, Number]]:
    """Emit the caller's code for each enabled lane in turn, with that lane's part."""
    one = elements._replace(lanes=1, step=1, mask=None)
    if elements.mask is None:
        for lane in range(elements.lanes):
            parts = tuple(part.extract(lane) for part in number)
            yield one._replace(start=elements.address(lane)), parts
        return
    with _enabled_lanes(elements, elements.mask) as (at, address):
        yield one._replace(start=address), tuple(part.extract(at) for part in number)


def prefetch(address: Value) -> None:
    read, everywhere, data = (address.function.constant(I32, x) for x in (0, 3, 1))
    address.function.call_void("llvm.prefetch.p0", address, read, everywhere, data)


def _diverted(elements: Elements, enabled: Value) -> Elements:
    """With one flag for all lanes, it is enough to point them at zeros."""
    function, step = enabled.function, elements.step
    room = 2 * elements.lanes * elements.dtype.itemsize
    with function.prologue():
        zeros = _spill(function.constant(I8.times(room), 0)).at(room // 2)
    if step is not None and not elements.is_dense:
        step = enabled.select(function.index(step), 0)
    start = enabled.select(elements.start, zeros)
    return elements._replace(start=start, step=step, mask=None)


def has_masks(dtype: DType, target: Target) -> bool:
    """Elsewhere LLVM would write out a branch for every lane."""
    return target.has("avx" if storage(dtype).bits >= 32 else "avx512bw")


def _can_mask(elements: Elements, target: Target) -> bool:
    if elements.mask is None:
        return True
    return elements.lanes > 1 and has_masks(elements.dtype, target)


def _pick(vector: Value, lanes: list[int]) -> Value:
    return vector if lanes == list(range(vector.type.lanes)) else vector.shuffle(lanes)


def _load_dense(elements: Elements) -> Number:
    function, scalars = elements.start.function, elements.scalars()
    kind = storage(elements.dtype).times(len(scalars))
    low, mask = elements.block()
    if mask is None:
        block = low.load(kind)
    else:
        align = function.constant(I32, function.module.alignment(kind))
        callee = f"llvm.masked.load.{kind.suffix}.p0"
        zeros = function.constant(kind, 0)
        block = function.call(callee, kind, low, align, mask, zeros)
    places = {scalar: place for place, scalar in enumerate(scalars)}
    return tuple(
        _pick(block, [places[lane, part] for lane in range(elements.lanes)])
        for part in range(part_count(elements.dtype))
    )


def _store_dense(elements: Elements, parts: Number) -> None:
    function = elements.start.function
    picks = [part * elements.lanes + lane for lane, part in elements.scalars()]
    low, mask = elements.block()
    if len(parts) == 1:
        block = _pick(parts[0], picks)
    elif elements.lanes == 1:
        block = parts[0].splat(2).insert(1, parts[1])
    else:
        block = parts[0].shuffle(picks, parts[1])
    if mask is None:
        low.store(block)
    else:
        align = function.constant(I32, function.module.alignment(block.type))
        callee = f"llvm.masked.store.{block.type.suffix}.p0"
        function.call_void(callee, block, low, align, mask)


def _load_spaced(elements: Elements) -> Number:
    scalar, lanes, step = storage(elements.dtype), elements.lanes, elements.step
    count = part_count(elements.dtype)
    if count == 1 and isinstance(step, int) and 0 < step <= _SHUFFLED_STEP:
        block = elements.start.load(scalar.times((lanes - 1) * step + 1))
        return (block.shuffle(range(0, lanes * step, step)),)
    parts = [elements.start.function.poison(scalar.times(lanes))] * count
    for lane in range(lanes):
        address = elements.address(lane)
        for k in range(count):
            parts[k] = parts[k].insert(lane, address.at(k, scalar).load(scalar))
    return tuple(parts)


def _spill(vector: Value) -> Value:
    """A copy on the stack, from which a loop can take one lane at a time."""
    slot = vector.function.stack(vector.type)
    slot.store(vector)
    return slot


@contextmanager
def _enabled_lanes(elements: Elements, mask: Value) -> Iterator[tuple[Value, Value]]:
    """Emit a loop whose body, the caller's, sees each enabled lane and its address."""
    function = mask.function
    word = Type("uint", elements.lanes)
    left = Variable(mask.splat(elements.lanes).bitcast(word).resize(U64))
    addresses = _spill(elements.start) if elements.step is None else None
    with function.loop_while(lambda: left.get().ne(0)):
        bits, never_zero = left.get(), function.constant(BOOL, True)
        lane = function.call("llvm.cttz.i64", I64, bits, never_zero)
        left.set(bits & (bits - 1))
        if addresses is None:
            yield lane, elements.address(lane)
        else:
            yield lane, addresses.at(lane, I64).load(PTR)


def _load_masked_lanes(elements: Elements, mask: Value) -> Number:
    scalar = storage(elements.dtype)
    zeros = mask.function.constant(scalar.times(elements.lanes), 0)
    slots = [_spill(zeros) for _ in range(part_count(elements.dtype))]
    if elements.is_dense:
        # A tail that steps back to end on a whole vector has every lane on.
        is_whole = ~(~mask).any()
        with mask.function.when(is_whole):
            parts = _load_dense(elements._replace(mask=None))
            for slot, part in zip(slots, parts, strict=True):
                slot.store(part)
        mask &= ~is_whole
    with _enabled_lanes(elements, mask) as (lane, address):
        for k, slot in enumerate(slots):
            slot.at(lane, scalar).store(address.at(k, scalar).load(scalar))
    return tuple(slot.load(zeros.type) for slot in slots)


def _store_masked_lanes(elements: Elements, parts: Number, mask: Value) -> None:
    scalar, slots = storage(elements.dtype), [_spill(part) for part in parts]
    with _enabled_lanes(elements, mask) as (lane, address):
        for k, slot in enumerate(slots):
            address.at(k, scalar).store(slot.at(lane, scalar).load(scalar))
