"""Expressions on Python numbers ``a`` and ``b``, and the values to try them on."""

import cmath
import math
import operator

import numpy as np

INF, NAN = math.inf, math.nan
M32, M64 = 2**32 - 1, 2**64 - 1
SCOPE = {"math": math, "cmath": cmath, "operator": operator, "np": np}

INTS = [0, 1, -1, 2, -3, 7, 63, 64, -1000, 2**31, 2**53 + 1, 3**39, 2**63 - 1, -(2**63)]
VALUES = {
    "?": [False, True],
    "b": [0, 1, -1, 2, 5, -7, 20, 21, 62, 63, 64, 127, -128],
    "q": INTS,
    "Q": [0, 1, 5, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 0x9E3779B97F4A7C15, M64],
    "d": [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 2.675, -7.1, 300.0, 710.0, 1e-310],
    "D": [
        0j,
        1 + 0j,
        -1 + 0j,
        2.5 - 1j,
        -0.3 + 4j,
        complex(-2, -0.0),
        1e100 + 1e300j,
    ],
}
VALUES["d"] += [2.0**53, 2.0**63, -(2.0**63), 1e300, INF, -INF, NAN]
VALUES["D"] += [complex(INF, 1), complex(0, -INF), complex(NAN, 2), 1j]
"""By the dtype of the array that they are taken from."""


def _each(form, words):
    return [form.format(word) for word in words.split()]


COMPARISONS = _each("a {} b", "== != < <= > >=")
ARITHMETIC = [*_each("a {} b", "+ - * / // %"), "divmod(a, b)"]
BITWISE = _each("a {} b", "& | ^")

NEVER_BAIL_OUT = {
    "qq": [
        *COMPARISONS,
        *BITWISE,
        "a / b",
        "a % b",
        "a >> b",
        "(a + b) // 2",
        "(a * b + 1) % 1000003",
        "(a * 6364136223846793005 + b) % (2**61 - 1)",
        "(a - b * b * b) % (2**63 - 25)",
        "(a * 10**30 - 7**40) % (b & 0xFFFF)",
        "(a * 31 + b) & 0xFFFFFFFF",
        "((a ^ b) * 0x100000001B3) % 2**64",
        "((a * 1103515245 + b) >> 16) & 0x7FFF",
        "a * b >> 64",
        "((a * b - a) >> 40) & 0xFFFFFFFFFFFFFFFF",
        "(~(a << 50 | b) >> 60) & 0xFFFF",
        "(a < b) + (a == 7) * 2, (a < b) & (b < 5), (a < b) | False, (a < b) ^ True",
    ],
    "qb": ["(a << (b & 127)) & 0xFFFFFFFFFFFFFFFF", "pow(a, b & 63, 2**62 + 1)"],
    "bb": [*ARITHMETIC, "abs(a) - -b", "~a * +b", "math.gcd(a, b), math.lcm(a, b)"],
    "QQ": [
        "a // b",
        "a % b",
        "a / b",
        "a ^ b",
        "a < b",
        "a * b >> 64",
        "a >> (b & 63)",
    ],
    "Qq": ["a == b", "a > b", "a / b", "a & b", "(a + b) % 2**64"],
    "qd": [*COMPARISONS, "a + b", "a / b", "b / a", "a % b"],
    "Qd": ["a <= b", "a * b"],
    "dd": [
        *COMPARISONS,
        *ARITHMETIC,
        *_each("math.{}(a, b)", "pow atan2 hypot copysign fmod log nextafter isclose"),
        "math.remainder(a, b)",
        "math.isclose(a, 3.1, rel_tol=b, abs_tol=0.2)",
        "math.dist((a, 1), [2.0, b])",
        "complex(a, b)",
        "math.fsum([a, b, 1]), math.fsum(np.array([b, 0.1, a]))",
        "math.dist(np.array([a, b]), (1, 2))",
        "abs(complex(a * 1.5e8, b * 1.5e8))",
        "(a * a + abs(b)) ** 0.5",
        "abs(a) ** b",
    ],
    "db": ["a ** b", "math.ldexp(a, b * 16)", "round(a, b)"],
    "DD": ["a == b", "a != b", "a + b", "a - b", "a * b", "a / b"],
    "Dd": ["a == b", "a * b", "b - a", "a / b", "b / a"],
    "??": [*ARITHMETIC, *BITWISE, "a < b", "-a, +a, abs(b), int(a), float(b)"],
    "q": [
        "a // 8, a % 8, a // -7, a % -7, a // 7, a % 7, a >> 3, a >> 70, ~a, a & -4",
        "a < 2.5, a >= -1e30, a == 7.0, a != 0.5, a > 2**70, a < math.inf",
        "a.bit_length(), a.bit_count(), a.real, a.imag, float(a), round(a), complex(a)",
        "a ** 5 % 97, pow(3, a & 0xFFFFF, 10**9 + 7), 3 ** (a & 255) % 2**64",
        "math.isqrt(a)",
        "math.log(a)",
        "math.isnan(a), math.floor(a), a / 2**64, a / 3",
    ],
    "Q": [
        "(a ^ a >> 30) * 0xBF58476D1CE4E5B9 & 0xFFFFFFFFFFFFFFFF",
        "(a << 17 | a >> 47) & 0xFFFFFFFFFFFFFFFF, (a >> 11) * 2.0**-53, a % 10",
        "a.bit_length(), a.bit_count(), float(a), a / 0xFFFFFFFFFFFFFFFF",
    ],
    "b": ["a ** 2, a ** 3, (-1) ** (a & 7), 2 ** (a % 60)", "a ** -2", "math.sqrt(a)"],
    "d": [
        *_each("math.{}(a)", "sqrt exp exp2 expm1 log log2 log10 log1p sin tan asin"),
        *_each("math.{}(a)", "acosh atanh sinh cosh gamma lgamma modf frexp"),
        *_each("a ** {}", "2 3 -1 -2.0 0"),
        "math.erf(a), math.tanh(a), math.fabs(a), math.degrees(a), math.cbrt(a)",
        "math.isnan(a), math.isinf(a), math.isfinite(a), a.is_integer()",
        "-a, +a, abs(a), a.real, a.imag, a.conjugate(), complex(a), a > 10**400",
        "round(a, 2), round(a, 0), round(a / 3, 15)",
        "[math.log(a), 1][1]",
    ],
    "D": [
        *_each("cmath.{}(a)", "sqrt exp log sin acos atanh polar"),
        *_each("a ** {}", "2 5"),
        "abs(a)",
        "-a, a.real, a.imag, a.conjugate(), a == 1, cmath.isfinite(a), cmath.phase(a)",
    ],
}

MAY_BAIL_OUT = {
    "qq": [*_each("a {} b", "+ - * //"), "divmod(a, b)", "pow(a, 3, b)", "a * b % a"],
    "qb": ["a << b", "a ** b", "a * b // 4", "a * a >> 32", "math.lcm(a, b, 6)"],
    "bb": ["math.comb(a, b)", "math.perm(a, b)", "math.factorial(a)", "2 ** b + a"],
    "QQ": ["a + b", "a - b", "a * b"],
    "Qq": ["a + b", "a // b", "b % a", "a | b", "(a ^ b) % 1000"],
    "dd": ["a ** b", "cmath.rect(a, b)"],
    "DD": ["a ** b", "cmath.log(a, b)"],
    "q": ["-a", "abs(a)", "a ** 2", "math.gcd(a, 0)", "a * 3 + 1 > 10"],
    "d": [*_each("{}(a)", "int round math.floor math.ceil math.trunc"), "a ** 0.5"],
    "D": ["a ** -2", "a ** 0.5"],
}

BESIDE_NUMPY = {
    "q": [
        *_each("np.{}(a)", "int8 uint8 int32 uint64 float32"),
        "np.arange(3, dtype='i1') + a",
        "np.arange(3, dtype='u1') < a, np.uint64(5) == a",
        "np.arange(3) ** a",
        "np.where(np.arange(2) > 0, a, np.int8(1))",
        "np.full(2, a, 'u2')",
        "np.arange(3, dtype='f4') * (a > 0), np.int8(3) + (a < 0), np.array(a == 1)",
    ],
    "Q": ["np.array(a)", "np.uint64(3) ^ a", "np.int64(3) + a"],
    "d": [*_each("np.array([a], '{}')", "i1 u1 i8 u8 ?"), "np.float32(2) / a"],
}

ON_NUMPY_SCALARS = {
    "q": ["math.floor(a)", "math.trunc(a)", "round(a)", "math.gcd(a, 12)"],
    "b": ["operator.index(a) * 300, math.exp(a), complex(a, a)"],
    "d": ["math.ceil(a)", "math.sqrt(a)", "a.is_integer(), cmath.phase(a)", "1j * a"],
    "?": ["int(a) + 1, float(a), math.sin(a), a.item()"],
}

WITH_AN_ARGUMENT = {
    "qb": ["a * b % 7", "a // b", "a << b", "a ** b", "a / b", "a & b"],
    "dq": ["a < b", "a % b"],
    "dd": ["a ** b", "math.pow(a, b)", "math.log(a, b)", "math.isclose(a, b)"],
    "db": ["round(a, b)", "a ** b"],
    "Dd": ["a / b", "b ** a"],
}
