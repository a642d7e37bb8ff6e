"""Three ways to put wires in order, none of which branches on the data."""

from typing import NamedTuple

from tensolve.codegen.cpu.selection.rows import Rows
from tensolve.codegen.ir import I32, I64, Value, Variable
from tensolve.kernel.networks import comparators


class _Held(NamedTuple):
    """A wire in registers."""

    keys: Value
    places: Value


class Wires:
    """Their keys are stored first. Positions count from 0, wire by wire."""

    def __init__(self, rows: Rows, lanes: int) -> None:
        self.rows, self.function, self.how = rows, rows.function, rows.how
        self.length, kind = rows.size(rows.length), rows.type.times(lanes)
        self.key = rows.key_type.times(lanes)
        self.place, self.vector_bytes = kind.as_kind("uint"), lanes * kind.bits // 8
        self.pitch = self.vector_bytes * (1 + bool(self.how.positions))
        self.start = rows.routine.reserve(rows.length * self.pitch)
        self.inserts = self.how.method != "whole"
        if not self.how.unrolled:
            self.pairs, self.pair_count = self._list_comparators()

    def keys(self, number: Value | int) -> Value:
        return self.start.at(self.function.index(number) * self.pitch)

    def places(self, number: Value | int) -> Value:
        return self.keys(number).at(self.vector_bytes)

    def put_in_order(self) -> None:
        if self.inserts:
            self._insert(self.how.method == "lowest")
        elif self.how.unrolled:
            self._unrolled_network()
        else:
            self._listed_network()

    def _new(self, number: Value | int) -> _Held:
        place = self.function.index(number).resize(self.place).splat(self.key.lanes)
        return _Held(self.keys(number).load(self.key), place)

    def _store(self, wire: Value, held: _Held) -> None:
        wire.store(held.keys)
        if self.how.positions:
            wire.at(self.vector_bytes).store(held.places)

    def _extreme(self, op: str, a: Value, b: Value) -> Value:
        return a.intrinsic(("s" if self.key.kind == "int" else "u") + op, b)

    def _exchanged(self, a: _Held, b: _Held) -> tuple[_Held, _Held]:
        low, high = (self._extreme(op, a.keys, b.keys) for op in ("min", "max"))
        if not self.how.positions:
            return a._replace(keys=low), b._replace(keys=high)
        swaps = a.keys > b.keys
        if self.how.positions == "stable":
            swaps |= a.keys.eq(b.keys) & (a.places > b.places)
        first, second = (
            swaps.select(b.places, a.places),
            swaps.select(a.places, b.places),
        )
        return _Held(low, first), _Held(high, second)

    def _unrolled_network(self) -> None:
        held = list(map(self._new, range(self.how.unrolled)))
        for i, j in comparators(len(held)):
            held[i], held[j] = self._exchanged(held[i], held[j])
        for number, each in enumerate(held):
            self._store(self.keys(number), each)

    def _listed_network(self) -> None:
        """One routine serves every length."""
        if self.how.positions:
            with self.function.loop(0, self.length) as number:
                self.places(number).store(self._new(number).places)
        gap = self.vector_bytes * bool(self.how.positions)
        with self.function.loop(0, self.pair_count, 2) as number:
            offsets = (self.pairs.at(number + k, I32).load(I32) for k in (0, 1))
            wires = [self.start.at(offset.resize(I64)) for offset in offsets]
            a, b = (_Held(x.load(self.key), x.at(gap).load(self.place)) for x in wires)
            for wire, held in zip(wires, self._exchanged(a, b), strict=True):
                self._store(wire, held)

    def _list_comparators(self) -> tuple[Value, Value]:
        """As ``comparators`` does: pairs of offsets, and how many offsets."""
        function, length = self.function, self.length
        pairs = self.rows.scratch(self.rows.length * (self.rows.length + 1) + 2, I32)
        count, top = Variable(function.index(0)), Variable(function.index(1))
        with function.loop_while(lambda: 2 * top.get() < length):
            top.set(2 * top.get())
        bit = Variable(top.get())
        with function.loop_while(lambda: bit.get() > 0):
            span, distance = Variable(top.get()), Variable(bit.get())
            wanted = Variable(function.index(0))
            with function.loop_while(lambda: distance.get() > 0):
                with function.loop(0, length - distance.get()) as first:
                    for k, wire in enumerate((first, first + distance.get())):
                        offset = (wire * self.pitch).resize(I32)
                        pairs.at(count.get() + k, I32).store(offset)
                    is_kept = (first & bit.get()).eq(wanted.get())
                    count.set(count.get() + 2 * is_kept.resize(I64))
                distance.set(span.get() - bit.get())
                span.set(span.get() >> 1)
                wanted.set(bit.get())
            bit.set(bit.get() >> 1)
        return pairs, count.get()

    def _insert(self, is_lowest: bool) -> None:
        """Keep the few most extreme in registers, which then go to that end's wires.

        A key passes its equals, so the walk starts at the other end to be stable.
        """
        function, bits = self.function, self.key.bits
        least = -(1 << bits - 1) if self.key.kind == "int" else 0
        worst = function.constant(self.key, least + is_lowest * ((1 << bits) - 1))
        keys = [Variable(worst) for _ in range(self.how.unrolled)]
        places = [Variable(function.constant(self.place, 0)) for _ in keys]
        better, worse = ("min", "max") if is_lowest else ("max", "min")
        with function.loop(0, self.length) as step:
            new = carried = self._new(self.length - 1 - step if is_lowest else step)
            for key, place in zip(keys, places, strict=True):
                old = _Held(key.get(), place.get())
                passes = new.keys <= old.keys if is_lowest else new.keys >= old.keys
                key.set(self._extreme(better, old.keys, carried.keys))
                place.set(passes.select(carried.places, old.places))
                behind = self._extreme(worse, old.keys, new.keys)
                carried = _Held(behind, passes.select(old.places, new.places))
        for depth, (key, place) in enumerate(zip(keys, places, strict=True)):
            wire = self.keys(depth if is_lowest else self.length - 1 - depth)
            self._store(wire, _Held(key.get(), place.get()))
