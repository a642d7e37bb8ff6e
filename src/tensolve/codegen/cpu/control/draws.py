"""Random numbers without Python, from NumPy's bit generators and its C routines.

The tracer names the form of each draw. The parameters have been checked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.control.bit_generators import Bits, Pcg64, call, lanes_for
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.legacy import Legacy
from tensolve.codegen.cpu.control.mersenne import Mersenne
from tensolve.codegen.cpu.control.storage import Memory, Stored
from tensolve.codegen.ir import BOOL, F64, I32, I64, PTR, U64, Type, Value, Variable
from tensolve.graph.nodes import Call, Node
from tensolve.graph.strides import dense_strides
from tensolve.plan.control.small import is_small
from tensolve.symbolic import ZERO, product

_STRIP = 1 << 14
"""Ctrl-C is heard after so many numbers."""
_CYCLES = 8
_BINOMIAL_WORDS = 32
_HALF = 2**32 - 1

Attempt = tuple[Value, Value]
"""A number, and whether it is accepted."""


class Draw:
    """``get`` finds a parameter: a scalar, or a vector with a value for each draw."""

    def __init__(
        self, emitter: Emitter, node: Call, get: Callable[[Node], Stored]
    ) -> None:
        self._emitter, self._function = emitter, emitter.function
        self._tag = emitter.activation.tag  # Python may draw from the generator too.
        _, self._method, native, *parameters = node.arguments
        self._form, self._layout, *addresses = native
        self._interface, *self._addresses = (
            emitter.sizes.wrapping(x).convert("inttoptr", PTR) for x in addresses
        )
        self._given = [
            self._found(x, get(x)) for x in parameters if isinstance(x, Node)
        ]
        self._start = self._function.index(0)
        """The position of the strip that is being filled."""
        (self._result,) = node.returns
        self._type = Type.of(self._result.dtype)

    def _found(self, node: Node, array: Stored) -> Value | Memory:
        storage = self._emitter.storage
        return (
            storage.in_memory(array, node)
            if node.shape
            else storage.read(array, ())[()][0]
        )

    def _parameters(self, at: Value) -> list[Value]:
        storage, sizes = self._emitter.storage, self._emitter.sizes

        def element(x: Memory) -> Value:
            kind, steps = (
                Type.of(x.dtype),
                (self._start + at) * sizes.wrapping(*x.strides),
            )
            return load(storage.address(x, x.start).at(steps, kind), kind, x.region.tag)

        return [element(x) if isinstance(x, Memory) else x for x in self._given]

    def emit(self) -> Stored:
        storage, shape = self._emitter.storage, self._result.shape
        if not shape and self._form != "sample":
            result = Variable(self._function.constant(self._type, 0))
            self._repeat(self._function.index(1), lambda _, value: result.set(value))
            return {(): (result.get(),)}
        provide = storage.on_stack if is_small(shape) else storage.in_slot
        memory = provide(shape, self._result.dtype, dense_strides(shape))
        out, tag = storage.address(memory, ZERO), memory.region.tag
        count = self._emitter.sizes.exact(product(shape))
        if self._form == "permutation":
            self._permute(out, count, tag)
        elif self._form == "sample":
            self._sample_distinct(out, count, tag)
        elif self._form == "multinomial":
            self._distribute(out, count, tag)
        elif is_small(shape):
            self._fill(out, count, tag)
        else:
            with self._strips(count) as (self._start, length):
                self._fill(out.at(self._start, self._type), length, tag)
        return storage.read(memory, shape) if is_small(shape) else memory

    @contextmanager
    def _strips(self, count: Value) -> Iterator[tuple[Value, Value]]:
        with self._function.loop(0, count, _STRIP) as start:
            length = (count - start).intrinsic("smin", _STRIP)
            yield start, length
            self._emitter.activation.burn(length * _CYCLES)

    @contextmanager
    def _bits(self) -> Iterator[Bits]:
        given, lanes = (
            (self._interface, self._tag),
            lanes_for(self._emitter.context.target),
        )
        bits = Bits(*given)
        if self._layout == "mersenne":
            bits = Mersenne(*given)
        elif self._layout is not None:
            bits = Pcg64(*given, self._layout == "high", lanes)
        yield bits
        bits.save()

    def _fill(self, out: Value, count: Value, tag: int) -> None:
        is_long = not count.is_constant and self._type == F64
        if is_long and self._form == "uniform":
            with self._bits() as bits:
                bits.fill_uniform(out, count, tag)
        elif is_long and (self._form, self._method) == ("legacy", "standard_normal"):
            with self._bits() as bits:
                Legacy(bits, self._tag, *self._addresses).fill_normal(out, count, tag)
        else:
            self._repeat(count, lambda at, x: store(out.at(at, self._type), x, tag))

    def _repeat(self, count: Value, keep: Callable[[Value, Value], None]) -> None:
        """``keep`` gets a position and a number, which replaces any before it there."""
        function, form = self._function, self._form
        if form == "bounded":
            self._bounded(count, keep)
        elif form in ("routine", "binomial"):
            with function.loop(0, count) as at:
                sample = self._binomial if form == "binomial" else self._by_routine
                keep(at, sample(*self._parameters(at)))
        else:
            with self._bits() as bits, function.loop(0, count) as at:
                keep(at, self._sample(bits, self._parameters(at)))

    def _sample(self, bits: Bits, parameters: list[Value]) -> Value:
        if self._form == "ziggurat":
            return bits.by_ziggurat(self._method, self._addresses[0])
        if self._form == "legacy":
            method = getattr(Legacy(bits, self._tag, *self._addresses), self._method)
            value: Value = method(*parameters)
            return value
        if self._type == F64:
            return bits.uniform()
        return (bits.half_word() >> 8).convert("sitofp", self._type) * 2.0**-24

    def _by_routine(self, *arguments: Value) -> Value:
        returns = self._type if self._type.kind == "float" else I64
        return call(self._addresses[0], returns, self._tag, self._interface, *arguments)

    def _binomial(self, count: Value, chance: Value) -> Value:
        """Where the outcome is sure to be 0, only a ``RandomState`` draws a number."""
        function = self._function
        with function.prologue():
            constants = function.stack(I64, _BINOMIAL_WORDS)
            constants.store(function.index(0))  # None are worked out yet.
        if self._addresses[1:] and self._form == "binomial":
            with function.when(count.eq(0) | chance.eq(0)):
                Bits(self._interface, self._tag).uniform()
        given = self._interface, chance, count, constants
        return function.call(self._addresses[0], I64, *given)

    def _distribute(self, out: Value, count: Value, tag: int) -> None:
        """Each outcome takes a binomial share of the trials that are left."""
        function, (trials, _) = self._function, self._parameters(self._start)
        left, rest = Variable(trials), Variable(function.constant(F64, 1))
        with function.loop(0, count - 1) as at:
            _, chance = self._parameters(at)
            share = self._binomial(left.get(), chance / rest.get())
            store(out.at(at, I64), share, tag)
            left.set(left.get() - share)
            rest.set(rest.get() - chance)
        store(out.at(count - 1, I64), left.get(), tag)

    @contextmanager
    def _attempts(self, start: Value | int, stop: Value) -> Iterator[Variable]:
        """The body moves the position on, with no jump that could be mispredicted."""
        position = Variable(self._function.index(start))
        with self._function.loop_while(lambda: position.get() < stop):
            yield position

    def _bounded(self, count: Value, keep: Callable[[Value, Value], None]) -> None:
        """``RandomState`` rejects under a mask, and ``Generator`` as Lemire does."""
        low, high = (x.resize(U64) for x in self._parameters(self._start))
        function, span, is_masked = (
            self._function,
            high - low - 1,
            self._method == "randint",
        )
        is_usual = span - 1 < _HALF
        with function.when(is_usual):
            least = (_HALF - span) % (span + 1)
            with self._bits() as bits, self._attempts(0, count) as at:
                if is_masked:
                    number, is_accepted = _under_mask(bits, span)
                else:
                    scaled = bits.half_word() * (span + 1)
                    number, is_accepted = scaled >> 32, scaled & _HALF >= least
                keep(at.get(), (low + number).resize(self._type))
                at.set(at.get() + is_accepted.resize(I64))
        with function.when(~is_usual), function.loop(0, count) as position:
            options = _mask(span), function.constant(I32, is_masked)
            keep(position, self._by_routine(low, span, *options).resize(self._type))

    def _sample_distinct(self, out: Value, count: Value, tag: int) -> None:
        """Floyd's algorithm, and then a shuffle."""
        function, (population,) = self._function, self._parameters(self._start)

        def up_to(last: Value) -> Value:
            zero, unmasked = last.like(0), function.constant(I32, 0)
            return self._by_routine(zero, last, zero, unmasked)

        with function.loop(0, count) as at:
            last = population - count + at
            number, is_taken = up_to(last), Variable(function.constant(BOOL, 0))
            with function.loop(0, at) as earlier:
                item = load(out.at(earlier, I64), I64, tag)
                is_taken.set(is_taken.get() | item.eq(number))
            store(out.at(at, I64), is_taken.get().select(last, number), tag)
        with function.loop(1, count) as step:
            _swap(out, tag, count - step, up_to(count - step))

    def _permute(self, out: Value, count: Value, tag: int) -> None:
        """Fisher and Yates, from the top."""
        swap = partial(_swap, out, tag)
        with self._function.loop(0, count) as position:
            store(out.at(position, I64), position, tag)
        with self._function.loop(0, count - 1 - _HALF) as position:
            swap(count - 1 - position, self._by_routine(count - 1 - position))
        top = (count - 1).intrinsic("smin", _HALF)
        with (
            self._strips(top) as (start, length),
            self._bits() as bits,
            self._attempts(start, start + length) as at,
        ):
            last = (top - at.get()).resize(U64)
            number, is_accepted = _under_mask(bits, last)
            swap(last, is_accepted.select(number, last))
            at.set(at.get() + is_accepted.resize(I64))


def _swap(array: Value, tag: int, *positions: Value) -> None:
    places = [array.at(position, I64) for position in positions]
    values = [load(place, I64, tag) for place in places]
    for place, value in zip(places, reversed(values), strict=True):
        store(place, value, tag)


def _mask(span: Value) -> Value:
    defined_at_zero = span.function.constant(BOOL, 0)
    return span.like(-1) >> span.function.call(
        "llvm.ctlz.i64", U64, span | 1, defined_at_zero
    )


def _under_mask(bits: Bits, span: Value) -> Attempt:
    number = bits.half_word() & _mask(span)
    return number, number <= span
