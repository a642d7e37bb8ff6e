"""The distributions that ``RandomState`` keeps to itself, step by step as it draws."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.control.bit_generators import Bits, call
from tensolve.codegen.elementwise.ieee import sqrt
from tensolve.codegen.ir import BOOL, F64, I32, I64, Value, Variable


def _square(point: Value) -> Value:
    x, y = point.extract(0), point.extract(1)
    return x * x + y * y


class Legacy:
    """``addresses``: C's ``log``, ``exp`` and ``pow``, and the spare normal's flag."""

    def __init__(self, bits: Bits, tag: int, *addresses: Value) -> None:
        *routines, self._gauss = addresses
        self._function, self._uniform, self._tag = (
            self._gauss.function,
            bits.uniform,
            tag,
        )
        self._bits = bits
        self._log, self._exp, self._pow = map(self._library, routines)

    def _library(self, routine: Value) -> Callable[..., Value]:
        return lambda *operands: call(routine, F64, self._tag, *operands)

    def _variable(self) -> Variable:
        return Variable(self._function.constant(F64, 0))

    @contextmanager
    def _until_accepted(self) -> Iterator[Variable]:
        accepted = Variable(self._function.constant(BOOL, 0))
        with self._function.loop_while(lambda: ~accepted.get()):
            yield accepted

    def standard_exponential(self) -> Value:
        return -self._log(1 - self._uniform())

    def standard_normal(self) -> Value:
        """Marsaglia's polar method makes two, of which one is kept."""
        tag, kept = self._tag, self._gauss.at(8)
        has_one = load(self._gauss, I32, tag).ne(0)
        result, spare = Variable(load(kept, F64, tag)), self._variable()
        with self._function.when(~has_one), self._until_accepted() as accepted:
            x, y = self._uniform() * 2 - 1, self._uniform() * 2 - 1
            square = x * x + y * y
            accepted.set((square < 1) & square.ne(0))
            with self._function.when(accepted.get()):
                factor = sqrt(self._log(square) * -2 / square)
                spare.set(factor * x)
                result.set(factor * y)
        store(kept, spare.get(), tag)
        store(self._gauss, (~has_one).resize(I32), tag)
        return result.get()

    def fill_normal(self, out: Value, count: Value, tag: int) -> None:
        """Many points are drawn at once, and those in the disc kept with no branch."""
        function, done = self._function, Variable(count.like(0))
        with function.loop_while(lambda: done.get() < count):
            first, has_spare = done.get(), load(self._gauss, I32, self._tag).ne(0)
            pairs, start = (count - first) >> 1, out.at(first, F64)
            with function.when(is_single := has_spare | pairs.eq(0)):
                store(start, self.standard_normal(), tag)
                done.set(first + 1)
            with function.when(~is_single):
                self._bits.fill_uniform(start, 2 * pairs, tag)
                kept = self._keep_in_disc(start, pairs, tag)
                with function.loop(0, kept, 2) as at:
                    point = load(start.at(at, F64), F64.times(2), tag)
                    square = _square(point)
                    factor = sqrt(self._log(square) * -2 / square)
                    store(start.at(at, F64), point.shuffle([1, 0]) * factor, tag)
                done.set(first + kept)

    def _keep_in_disc(self, points: Value, pairs: Value, tag: int) -> Value:
        kept = Variable(pairs.like(0))
        with self._function.loop(0, pairs) as pair:
            point = load(points.at(2 * pair, F64), F64.times(2), tag) * 2 - 1
            store(points.at(kept.get(), F64), point, tag)
            square = _square(point)
            kept.set(kept.get() + 2 * ((square < 1) & square.ne(0)).resize(I64))
        return kept.get()

    def standard_gamma(self, shape: Value) -> Value:
        function, result = self._function, self._variable()
        with function.when(shape.eq(1)):
            result.set(self.standard_exponential())
        with function.when((shape > 0) & (shape < 1)):
            self._small_gamma(shape, result)
        with function.when(~(shape <= 1)):
            self._large_gamma(shape, result)
        return result.get()

    def beta(self, a: Value, b: Value) -> Value:
        function, result = self._function, self._variable()
        are_small = (a <= 1) & (b <= 1)
        with function.when(are_small):
            self._small_beta(a, b, result)
        with function.when(~are_small):
            x, y = self.standard_gamma(a), self.standard_gamma(b)
            result.set(x / (x + y))
        return result.get()

    def _small_beta(self, a: Value, b: Value, result: Variable) -> None:
        """Johnk's method, in logarithms where both powers underflow."""
        with self._until_accepted() as accepted:
            u, v = self._uniform(), self._uniform()
            x, y = self._pow(u, 1 / a), self._pow(v, 1 / b)
            accepted.set(x + y <= 1)
            result.set(x / (x + y))
            with self._function.when((x + y).eq(0), rare=True):
                x, y = self._log(u) / a, self._log(v) / b
                top = (x > y).select(x, y)
                total = self._exp(x - top) + self._exp(y - top)
                result.set(self._exp(x - top - self._log(total)))

    def _small_gamma(self, shape: Value, result: Variable) -> None:
        with self._until_accepted() as accepted:
            u, v = self._uniform(), self.standard_exponential()
            is_low = u <= 1 - shape
            y = is_low.select(0, -self._log((1 - u) / shape))
            result.set(self._pow(is_low.select(u, 1 - shape + shape * y), 1 / shape))
            accepted.set(result.get() <= v + y)

    def _large_gamma(self, shape: Value, result: Variable) -> None:
        """Marsaglia and Tsang's method."""
        function, b = self._function, shape - 1 / 3
        c = 1 / sqrt(b * 9)
        with self._until_accepted() as accepted:
            x = self.standard_normal()
            root = c * x + 1
            with function.when(~(root <= 0)):  # A NaN shape, too, must end.
                v, u, square = root * root * root, self._uniform(), x * x
                result.set(b * v)
                accepted.set(u < 1 - square * 0.0331 * square)
                with function.when(~accepted.get()):
                    accepted.set(
                        self._log(u) < x * 0.5 * x + b * (1 - v + self._log(v))
                    )
