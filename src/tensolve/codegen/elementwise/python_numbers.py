"""What Python's own numbers need beyond NumPy's ufuncs, such as tests for overflow.

``graph/python_numbers.py`` defines each operation.
"""

from collections.abc import Callable

from tensolve.codegen.elementwise.casts import convert, truncate
from tensolve.codegen.elementwise.ieee import copysign, fabs, is_infinite, power_of_two
from tensolve.codegen.elementwise.integers import with_overflow
from tensolve.codegen.elementwise.math.arithmetic import exact_product
from tensolve.codegen.elementwise.math.special import gamma, gammaln
from tensolve.codegen.ir import BOOL, F64, I64, U8, U64, Type, Value, Variable

_HALF = 2**32 - 1


def _overflows(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: with_overflow(name, a, b)[1]


_sum_overflows, _product_overflows = _overflows("add"), _overflows("mul")


def _by_squaring(
    start: Value, base: Value, count: Value, times: Callable[..., Value]
) -> Value:
    """``times(a, b, counts)`` is told in which lanes its product is needed."""
    result, square, rest = Variable(start), Variable(base), Variable(count.resize(U64))
    with base.function.loop_while(lambda: rest.get().ne(0).any()):
        is_odd, factor = (rest.get() & 1).ne(0), square.get()
        result.set(is_odd.select(times(result.get(), factor, is_odd), result.get()))
        rest.set(rest.get() >> 1)
        square.set(times(factor, factor, rest.get().ne(0)))
    return result.get()


def _power_overflows(base: Value, exponent: Value) -> Value:
    overflowed = Variable(base.ne(base))

    def times(a: Value, b: Value, counts: Value) -> Value:
        overflowed.set(overflowed.get() | counts & _product_overflows(a, b))
        return a * b

    _by_squaring(base.like(1), base, exponent, times)
    return overflowed.get()


def _multiply_high(a: Value, b: Value) -> Value:
    double = Type("uint", 128)
    return (a.resize(double) * b.resize(double) >> 64).resize(U64)


def _leading_zeros(x: Value) -> Value:
    defined_at_zero = x.function.constant(BOOL, 0)
    return x.function.call(f"llvm.ctlz.{x.type.suffix}", x.type, x, defined_at_zero)


def _size(x: Value) -> Value:
    """The absolute value, as a uint64."""
    return (x.intrinsic("smax", -x) if x.type.kind == "int" else x).resize(U64)


def _long_division(high: Value, low: Value, divisor: Value) -> tuple[Value, Value]:
    """Two words by one, which exceeds ``high`` and has its top bit set.

    This is Knuth's algorithm D in base ``2**32``. LLVM would call a library.
    """
    quotient, rest = low.like(0), high
    for digit in (low >> 32, low & _HALF):
        guess = rest // (divisor >> 32)
        have = rest - guess * (divisor >> 32) << 32 | digit
        need = guess * (divisor & _HALF)
        guess -= (need > have).select((need - have > divisor).select(2, low.like(1)), 0)
        quotient, rest = quotient << 32 | guess, (rest << 32 | digit) - guess * divisor
    return quotient, rest


def _floored_remainder(x: Value, modulus: Value) -> Value:
    rest = x % modulus
    return rest + (rest >> 63 & modulus)


def _multiply_add_remainder(a: Value, b: Value, c: Value, modulus: Value) -> Value:
    modulus, product = modulus.intrinsic("smax", 1), a * b
    is_wide = _product_overflows(a, b) | _sum_overflows(product, c)
    result = Variable(a.like(0))
    with a.function.when(~is_wide.any()):
        result.set(_floored_remainder(product + c, modulus))
    with a.function.when(is_wide.any(), rare=True):
        result.set(_wide_remainder(a, b, c, modulus))
    return result.get()


def _wide_remainder(a: Value, b: Value, c: Value, modulus: Value) -> Value:
    double = Type("int", 128)
    whole, m = a.resize(double) * b.resize(double) + c.resize(double), _size(modulus)
    # A multiple of the modulus may leave the high word.
    high = _floored_remainder((whole >> 64).resize(I64), modulus).resize(U64)
    low, shift = whole.resize(U64), _leading_zeros(m)
    high = high << shift | low >> 64 - shift
    return (_long_division(high, low << shift, m << shift)[1] >> shift).resize(I64)


def _power_remainder(base: Value, exponent: Value, modulus: Value) -> Value:
    def times(a: Value, b: Value, _: Value) -> Value:
        return _multiply_add_remainder(a, b, a.like(0), modulus)

    return _by_squaring((modulus > 1).resize(I64), base, exponent, times)


def _rounded_quotient(a: Value, b: Value) -> Value:
    top, bottom = _size(a), _size(b)
    result = Variable(convert(a, F64) / convert(b, F64))
    with a.function.when((top | bottom > 2**53).any(), rare=True):
        ups, downs = _leading_zeros(top | 1), _leading_zeros(bottom | 1)
        top, bottom = top << ups, bottom << downs | 1 << 63
        quotient, rest = _long_division(top >> 1, top << 63, bottom)
        # The lowest bit keeps what is left from looking like a tie.
        size = convert(quotient | rest.ne(0).resize(U64), F64)
        result.set(copysign(size * power_of_two(downs - ups + 1023 - 63), result.get()))
    return result.get()


def _falling_product(n: Value, k: Value, step: Callable[..., Value]) -> Value:
    """``n (n - 1) ...`` for ``k`` factors, with a ``step`` after each, or else -1."""
    result, done = Variable((k <= n).resize(I64)), Variable(n.like(0))

    def is_active() -> Value:
        return (done.get() < k) & (result.get() > 0)

    with n.function.loop_while(lambda: is_active().any()):
        so_far, factor, count = result.get(), n - done.get(), done.get() + 1
        following = step(so_far * factor, count)
        following = _product_overflows(so_far, factor).select(-1, following)
        result.set(is_active().select(following, so_far))
        done.set(count)
    return result.get()


def _binomial(n: Value, k: Value) -> Value:
    fewer = (k <= n).select(k.intrinsic("smin", n - k), k)
    return _falling_product(n, fewer, Value.__floordiv__)


def _any_if_unfit(x: Value, to: Type) -> Value:
    whole = x.convert("fptosi", to)
    return x.function.emit(whole.type, f"freeze {whole}")


def _round_scaled(x: Value, scale: Value) -> Value:
    has_more_digits = fabs(x * scale) < 2.0**53
    scaled, lost = exact_product(has_more_digits.select(x, 0), scale)
    nearest = scaled.intrinsic("rint")
    is_false_tie = fabs(scaled - nearest).eq(0.5) & lost.ne(0)
    nearest = is_false_tie.select(scaled + copysign(0.5, lost), nearest)
    return has_more_digits.select(copysign(nearest / scale, x), x)


PYTHON: dict[str, Callable[..., Value]] = {
    "add_overflows": _sum_overflows,
    "subtract_overflows": _overflows("sub"),
    "multiply_overflows": _product_overflows,
    "power_overflows": _power_overflows,
    "multiply_high": _multiply_high,
    "multiply_add_remainder": _multiply_add_remainder,
    "power_remainder": _power_remainder,
    "rounded_quotient": _rounded_quotient,
    "bit_length": lambda x: (64 - _leading_zeros(_size(x))).resize(U8),
    "falling_factorial": lambda n, k: _falling_product(n, k, lambda x, _: x),
    "binomial": _binomial,
    "gamma": gamma,
    "lgamma": lambda x: is_infinite(x).select(fabs(x), gammaln(x)),
    "truncate": lambda x: truncate(x, I64, _any_if_unfit),
    "round_scaled": _round_scaled,
}
