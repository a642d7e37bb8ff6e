"""One thread's loads and stores. A lane that is masked off never touches memory.

Neighbouring elements move in one instruction if they are all wanted and aligned.
Where the program does not know that, the thread finds out.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import reduce
from operator import and_

from tensolve.codegen.cuda.program import VECTOR_BYTES
from tensolve.codegen.elementwise import Number, pack, part_count, storage, unpack
from tensolve.codegen.ir import I64, Function, Type, Value, Variable
from tensolve.graph.nodes import DType


@dataclass(frozen=True)
class Elements:
    """``lanes`` elements, each at an ``address``. A mask may be one for all lanes."""

    function: Function
    dtype: DType
    lanes: int
    address: Callable[[int], Value]
    is_dense: bool
    mask: Value | None
    is_aligned: bool = False
    """Whether dense elements are known to start where one instruction can take them."""

    @property
    def block(self) -> Type:
        """All their parts, in the order of memory."""
        return storage(self.dtype).times(self.lanes * part_count(self.dtype))

    def wanted(self, lane: int) -> AbstractContextManager[None]:
        if self.mask is None:
            return nullcontext()
        return self.function.when(self.mask.extract(lane))


def load(elements: Elements) -> Number:
    """Lanes that are masked off hold zero."""
    kind, count = elements.block, part_count(elements.dtype)
    loaded = Variable(elements.function.constant(kind, 0))

    def load_lane(lane: int, address: Value) -> None:
        for part in range(count):
            scalar = address.at(part, kind).load(kind.times(1))
            loaded.set(loaded.get().insert(lane * count + part, scalar))

    _move(elements, lambda start: loaded.set(load_aligned(start, kind)), load_lane)
    block = loaded.get()
    parts = [block.shuffle(range(part, kind.lanes, count)) for part in range(count)]
    return unpack(elements.dtype, parts)


def store(elements: Elements, number: Number) -> None:
    lanes = elements.lanes
    parts = pack(elements.dtype, tuple(part.splat(lanes) for part in number))
    block = elements.function.poison(elements.block)
    for place in range(block.type.lanes):
        lane, part = divmod(place, len(parts))
        block = block.insert(place, parts[part].extract(lane))

    def store_lane(lane: int, address: Value) -> None:
        for at, vector in enumerate(parts):
            address.at(at, vector.type).store(vector.extract(lane))

    _move(elements, lambda start: store_aligned(start, block), store_lane)


def update_atomically(elements: Elements, op: str, number: Number) -> None:
    for lane in range(elements.lanes):
        with elements.wanted(lane):
            operands = f"{elements.address(lane)}, {number[0].extract(lane)}"
            text = f'atomicrmw {op} {operands} syncscope("device") monotonic'
            elements.function.emit(elements.block.times(1), text)


def load_aligned(address: Value, kind: Type) -> Value:
    text = f"load {kind}, {address}, align {_alignment(kind)}"
    return address.function.emit(kind, text)


def store_aligned(address: Value, value: Value) -> None:
    text = f"store {value}, {address}, align {_alignment(value.type)}"
    address.function.statement(text)


def _alignment(kind: Type) -> int:
    return min(kind.lanes * kind.bits // 8, VECTOR_BYTES)


def _move(
    elements: Elements,
    move_whole: Callable[[Value], None],
    move_lane: Callable[[int, Value], None],
) -> None:
    function, mask = elements.function, elements.mask

    def move_lanes() -> None:
        for lane in range(elements.lanes):
            with elements.wanted(lane):
                move_lane(lane, elements.address(lane))

    if not elements.is_dense or elements.block.lanes == 1:
        return move_lanes()
    start = elements.address(0)
    if elements.is_aligned and (mask is None or mask.type.lanes == 1):
        with elements.wanted(0):
            return move_whole(start)
    tests = [] if mask is None else list(map(mask.extract, range(mask.type.lanes)))
    if not elements.is_aligned:
        low_bits = start.convert("ptrtoint", I64) & _alignment(elements.block) - 1
        tests.append(low_bits.eq(0))
    together, apart, after = (function.label() for _ in range(3))
    function.branch(reduce(and_, tests), together, apart)
    function.begin(together)
    move_whole(start)
    function.jump(after)
    function.begin(apart)
    move_lanes()
    function.jump(after)
    function.begin(after)
