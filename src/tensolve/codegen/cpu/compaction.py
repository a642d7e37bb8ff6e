"""The routine of ``movers.repeated``, whose units are the chunks that were counted.

A chunk writes no further than its count, even if another thread has changed the flags.
"""

from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.routine import Context, RoutineBuilder
from tensolve.codegen.cpu.selection.rows import each_set_bit, window_of
from tensolve.codegen.geometry import blocks, quotient
from tensolve.codegen.ir import I8, I64, U64, Type, Value, Variable
from tensolve.graph.nodes import Call, Node
from tensolve.program.steps import Launch
from tensolve.symbolic import product

_WORD = 64
_COPIES = 4
"""Of an element, in one store. No branch tells one count up to this from another."""


def compaction_launch(call: Call, result: Node, context: Context) -> Launch:
    return _Compactor(call, result, context).launch()


class _Compactor:
    def __init__(self, call: Call, result: Node, context: Context) -> None:
        source, counts, parts = call.arguments
        self.routine = RoutineBuilder(context)
        self.function, self.size = self.routine.function, self.routine.frame.parameter
        self.source = None if source is None else window_of(source, context)
        self.counts, self.parts, self.result = (
            window_of(x, context) for x in (counts, parts, result)
        )
        self.dtype, bits = counts.dtype, 8 * result.dtype.itemsize
        self.kind = Type("uint", min(bits, 64), max(bits // 64, 1))
        """An element, as bits."""
        self.bytes, self.at = bits // 8, Variable(self.function.index(0))

    def launch(self) -> Launch:
        (extent,), chunks = self.counts.shape, product(self.parts.shape)
        function, routine = self.function, self.routine
        length, parts = self.size(blocks(extent, chunks)), self.size(self.parts.start)
        with function.loop(0, routine.begin) as chunk:
            self.at.set(self.at.get() + parts.at(chunk, I64).load(I64))
        with function.loop(routine.begin, routine.end) as chunk:
            start, end = chunk * length, self.at.get() + parts.at(chunk, I64).load(I64)
            stop = (start + length).intrinsic("smin", self.size(extent))
            (self._select if self.dtype == bool else self._repeat)(start, stop, end)
            self.at.set(end)
        reading = quotient(extent, 16) if self.dtype == bool else 2 * extent
        return routine.launch(chunks, reading + self.result.shape[0])

    def _select(self, start: Value, stop: Value, end: Value) -> None:
        function, whole = self.function, start + ((stop - start) & -_WORD)
        with function.loop(start, whole.intrinsic("smin", stop), _WORD) as first:
            self._select_word(first, None, end)
        with function.when((start < stop) & (whole < stop)):
            left = (stop - whole).resize(I8)
            self._select_word(whole, function.vector(I8, range(_WORD)) < left, end)

    def _select_word(self, first: Value, mask: Value | None, end: Value) -> None:
        function, (stride,) = self.function, self.counts.strides
        address = self.size(self.counts.start).at(first * self.size(stride))
        step = stride.constant or self.size(stride)
        elements = transfer.Elements(self.dtype, _WORD, address, step, mask)
        bits = transfer.load(elements, self.routine.target)[0].bitcast(U64)
        fits = self.at.get() + bits.intrinsic("ctpop").resize(I64) <= end
        left = Variable(fits.select(bits, 0))
        if mask is None and (self.source is None or self.source.strides[0] == 1):
            with function.when(left.get().eq(-1)):
                self._put(self._run(first), _WORD)
                left.set(0)
        with each_set_bit(left.get()) as lane:
            self._put(self._element(first + lane), 1)

    def _repeat(self, start: Value, stop: Value, end: Value) -> None:
        function, kind = self.function, Type.of(self.dtype)
        counts, stride = self.size(self.counts.start), self.size(*self.counts.strides)
        with function.loop(start, stop) as place:
            count = counts.at(place * stride, kind).load(kind).resize(U64)
            count = count.intrinsic("umin", (end - self.at.get()).resize(U64))
            element, after = self._element(place), self.at.get() + count.resize(I64)
            has_room = after + _COPIES <= end
            with function.when(has_room):
                copies = _copies(element)
                self._put(copies, _COPIES)
                with function.loop_while(lambda: self.at.get() < after):
                    self._put(copies, _COPIES)
                self.at.set(after)
            with function.loop_while(lambda: self.at.get() < after):
                self._put(element, 1)

    def _element(self, place: Value) -> Value:
        if self.source is None:
            return place
        return self._address(place).load(self.kind)

    def _run(self, first: Value) -> Value:
        """A word's worth of elements."""
        if self.source is None:
            return self.function.vector(I64, range(_WORD)) + first
        return self._address(first).load(self.kind.times(self.kind.lanes * _WORD))

    def _address(self, place: Value) -> Value:
        assert self.source is not None
        step = self.size(self.source.strides[0] * self.bytes)
        return self.size(self.source.start).at(place * step)

    def _put(self, elements: Value, count: int) -> None:
        self.size(self.result.start).at(self.at.get() * self.bytes).store(elements)
        self.at.set(self.at.get() + count)


def _copies(element: Value) -> Value:
    if element.type.lanes == 1:
        return element.splat(_COPIES)
    return element.shuffle([*range(element.type.lanes)] * _COPIES)
