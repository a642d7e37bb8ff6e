"""One function of one value, reached once through an array and once another way.

Each program shows any difference between the two as a whole number or a NaN.
"""

import numpy as np

from tests.fuzz.cases import Array, Case, Derived
from tests.fuzz.draft import Misfit

_NAMED = """exp | log | log2 | log10 | log1p | expm1 | sin | cos | tan | tanh | sinh
    | cbrt | exp2 | sqrt | atan | asinh | log | exp"""
_OTHERS = """{} ** 3 | {} ** 2 | {} ** 1.5 | {} ** -2 | {} ** 0.37 | {} ** -0.5
    | 10.0 ** -{} | 2 ** -{} | {} ** j | np.power({}, 2.5) | np.hypot({}, 0.3) | {} / 7
    | np.arctan2({}, 1.3) | np.logaddexp({}, 0.1) | {} * 0.1 + 0.7 | {} % 0.23
    | 1 / np.sqrt({}) | np.log({}) / np.log(10) | np.exp(-{} ** 2 / 2)
    | {} ** (1 / 3) | {} ** 5"""
_EQUALS = """s | s | np.{dtype}(s) | {value} | np.{dtype}({value}) | a.ravel()[{at}]
    | b | np.array(s, a.dtype) | a[a == s].max() | np.full_like(a, s) | b[None]
    | a.ravel()[::-1].copy()[::-1].reshape(a.shape) | np.where(a == s, a, 1).max()"""
_SHOWN = """np.where(a == s, t0 - t1, 0) != 0 | (t0 == t1) & (a == s)
    | np.isnan(np.sqrt(np.where(a == s, t1 - t0, 0) * j)) | ((t0 < t1) & (a == s)).sum()
    | np.where(a == s, np.floor(t0 / t1) + np.floor(t1 / t0), 2) != 2"""
_BESIDE = "t0 * 2 | np.floor(t0) * 0 | a ** (a % 2) | t0.max() | t1 * a | {}"


def case(p):
    dtype, at = p.one_of("float64 | float64 | float32"), p.pick(range(13))
    shape = p.pick([(13,), (47,), (9, 17), (301,), (257, 129)])
    array = Array(np.dtype(dtype).str[1:], shape, fill="tenths")
    element = f"a.ravel()[{at}]"
    call = [array, Derived(f"{element}[()]"), Derived(f"float({element})"), 3]
    values, _ = Case("a, b, s, j", "", []).arguments(call)
    equal = p.one_of(_EQUALS).format(dtype=dtype, value=values[2], at=at)
    left = right = p.one_of(_OTHERS)
    if p.one_in(2):
        left = f"np.{p.one_of(_NAMED)}({{}})"
        right = left.replace("np", "math") if equal == "s" and p.one_in(2) else left
    lines = [f"t0 = {left.format('a')}", f"t1 = {right.format(equal)}"]
    _require_equal_bits(
        Case("a, b, s, j", "\n".join([*lines, "return t0, t1"]), []), values
    )
    lines = [*p.shuffled(lines), f"t2 = {p.one_of(_SHOWN)}", "return t2"]
    if p.one_in(2):
        beside = p.one_of(_BESIDE).format(left.format("a.T"))
        lines[-1:] = f"t3 = ({beside}).astype('f4')", "return t2, t3"
    return Case("a, b, s, j", "\n".join(lines), [call])


def _require_equal_bits(case, values):
    """NumPy has two routines for some functions, and then it is no oracle."""
    try:
        with np.errstate(all="ignore"):
            first, second = case.function()(*values)
    except OverflowError:
        raise Misfit from None
    same_type = type(second) is not float or first.dtype == float
    if not (same_type and np.all(first == second, where=values[0] == values[2])):
        raise Misfit
