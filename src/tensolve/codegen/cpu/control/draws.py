"""Random numbers without Python, from NumPy's bit generators and its C routines.

The tracer names the form of each draw. The parameters have been checked.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.pcg import LANES, Pcg64, call
from tensolve.codegen.cpu.control.storage import Stored
from tensolve.codegen.elementwise.ieee import sqrt
from tensolve.codegen.ir import BOOL, F64, I32, I64, PTR, U64, Type, Value, Variable
from tensolve.graph.nodes import Call, Node
from tensolve.graph.strides import dense_strides
from tensolve.plan.control.small import is_small
from tensolve.symbolic import ZERO, product

_STRIP = 1 << 14
"""Ctrl-C is heard after so many numbers."""
_CYCLES = 8
_FEWEST_BLOCKS = 6
_NEXT_DOUBLE = 24
"""In a ``bitgen_t``, which begins with the pointer to the state."""
_BINOMIAL_WORDS = 32

Sampler = Callable[[], Value]


class Draw:
    """``scalar`` gives the value of a parameter."""

    def __init__(
        self, emitter: Emitter, node: Call, scalar: Callable[[Node], Value]
    ) -> None:
        self._emitter, self._function = emitter, emitter.function
        self._tag = emitter.activation.tag  # Python may draw from the generator too.
        _, self._method, (self._form, *addresses), *parameters = node.arguments
        self._interface, self._routine, self._gauss = (
            emitter.sizes.wrapping(x).convert("inttoptr", PTR) for x in addresses
        )
        self._parameters = [scalar(x) for x in parameters if isinstance(x, Node)]
        (self._result,) = node.returns
        self._type = Type.of(self._result.dtype)

    def emit(self) -> Stored:
        shape, dtype, storage = (
            self._result.shape,
            self._result.dtype,
            self._emitter.storage,
        )
        if not shape:
            with self._sampler() as sample:
                value = sample()
            return {(): (value,)}
        provide = storage.on_stack if is_small(shape) else storage.in_slot
        memory = provide(shape, dtype, dense_strides(shape))
        out, count = (
            storage.address(memory, ZERO),
            self._emitter.sizes.exact(product(shape)),
        )
        if self._form == "permutation":
            self._permute(out, count, memory.region.tag)
        elif is_small(shape):
            self._fill(out, count, memory.region.tag)
        else:
            with self._strips(count) as (start, length):
                self._fill(out.at(start, self._type), length, memory.region.tag)
        return storage.read(memory, shape) if is_small(shape) else memory

    @contextmanager
    def _strips(self, count: Value) -> Iterator[tuple[Value, Value]]:
        with self._function.loop(0, count, _STRIP) as start:
            length = (count - start).intrinsic("smin", _STRIP)
            yield start, length
            self._emitter.activation.burn(length * _CYCLES)

    def _fill(self, out: Value, count: Value, tag: int) -> None:
        function, done = self._function, Variable(count.like(0))
        has_lanes = (
            self._emitter.context.target.has("avx512dq") and not count.is_constant
        )
        if self._form == "pcg" and self._method == "random" and has_lanes:
            with function.when(count >= _FEWEST_BLOCKS * LANES):
                generator = Pcg64(self._interface, self._tag)
                generator.fill_in_lanes(out, count // LANES, tag)
                generator.save()
                done.set(count // LANES * LANES)
        with self._sampler() as sample, function.loop(done.get(), count) as at:
            store(out.at(at, self._type), sample(), tag)

    def _permute(self, out: Value, count: Value, tag: int) -> None:
        """Fisher and Yates, from the top."""
        function = self._function
        with function.loop(0, count) as at:
            store(out.at(at, I64), at, tag)
        with self._strips(count - 1) as (start, length), function.loop(0, length) as at:
            last = count - 1 - start - at
            places = out.at(last, I64), out.at(self._call(I64, last), I64)
            values = [load(place, I64, tag) for place in places]
            for place, value in zip(places, reversed(values), strict=True):
                store(place, value, tag)

    @contextmanager
    def _sampler(self) -> Iterator[Sampler]:
        if self._form != "pcg":
            yield getattr(self, f"_{self._form}")
            return
        generator = Pcg64(self._interface, self._tag)
        form = self._method, self._routine, self._interface
        is_uniform = self._method == "random"
        yield generator.uniform if is_uniform else lambda: generator.by_ziggurat(*form)
        generator.save()

    def _call(self, returns: Type, *arguments: Value) -> Value:
        return call(self._routine, returns, self._tag, self._interface, *arguments)

    def _plain(self) -> Value:
        """The routine takes the method's own parameters."""
        return self._call(self._type, *self._parameters)

    def _uniform(self) -> Value:
        state = load(self._interface, PTR, self._tag)
        routine = load(self._interface.at(_NEXT_DOUBLE), PTR, self._tag)
        return call(routine, F64, self._tag, state)

    def _binomial(self) -> Value:
        function, (count, chance) = self._function, self._parameters
        with function.prologue():
            constants = function.stack(I64, _BINOMIAL_WORDS)
            constants.store(function.index(0))  # None are worked out yet.
        return function.call(
            self._routine, I64, self._interface, chance, count, constants
        )

    def _bounded(self) -> Value:
        """``RandomState`` rejects under a mask, and ``Generator`` as Lemire does."""
        low, high = (x.resize(U64) for x in self._parameters)
        span, function = high - low - 1, self._function
        zeros = function.call(
            "llvm.ctlz.i64", U64, span | 1, function.constant(BOOL, 0)
        )
        is_masked = function.constant(I32, self._method == "randint")
        return self._call(I64, low, span, span.like(-1) >> zeros, is_masked).resize(
            self._type
        )

    def _logarithm(self, x: Value) -> Value:
        """The C library's, as in NumPy."""
        return call(self._routine, F64, self._tag, x)

    def _inversion(self) -> Value:
        return -self._logarithm(1 - self._uniform())

    def _polar(self) -> Value:
        """Marsaglia's method makes two normals, and a ``RandomState`` keeps one."""
        function, tag, kept = self._function, self._tag, self._gauss.at(8)
        has_one = load(self._gauss, I32, tag).ne(0)
        result = Variable(load(kept, F64, tag))
        x, y, square = (Variable(function.constant(F64, 0)) for _ in range(3))
        with function.when(~has_one):
            with function.loop_while(lambda: (square.get() >= 1) | square.get().eq(0)):
                x.set(self._uniform() * 2 - 1)
                y.set(self._uniform() * 2 - 1)
                square.set(x.get() * x.get() + y.get() * y.get())
            factor = sqrt(self._logarithm(square.get()) * -2 / square.get())
            x.set(factor * x.get())
            result.set(factor * y.get())
        store(kept, x.get(), tag)
        store(self._gauss, (~has_one).resize(I32), tag)
        return result.get()
