"""Derive the constants of the vector math: ``python tools/fit_polynomials.py``.

Each polynomial starts as a Chebyshev interpolant and is corrected towards the
least worst error. Its coefficients are rounded one at a time, lowest first, and
the others are fitted again to absorb each rounding.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

OUTPUT = (
    Path(__file__).parents[1] / "src/tensolve/codegen/elementwise/math/coefficients.py"
)
PRECISION = {32: 24, 64: 53}
SAMPLES = 400
INVERSE_PI_BITS = 1159

mp.mp.prec = 300


@dataclass(frozen=True)
class Fit:
    """``target`` is what P stands for; ``weight`` makes its error the result's."""

    name: str
    formula: str
    terms: dict[int, int]
    interval: tuple[float, float]
    target: Callable
    weight: Callable


def odd(name, formula, terms, reach, function):
    """``function(x) = x + x**3 * P(x**2)`` up to ``reach``."""
    return Fit(
        name,
        formula,
        terms,
        (0, reach**2),
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def whole(name, formula, terms, interval, function):
    """``function(x) = P(x)``."""
    return Fit(name, formula, terms, interval, function, lambda x: 1 / function(x))


def scaled_erfc(t):
    x = 3 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 0.5)


def log_gamma_without_roots(t):
    x = 1.5 * (1 + t) / (1 - t)
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def stirling_remainder(z):
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


# Reduced arguments overshoot a little, since their quotients are rounded.
HALF_LN2 = 0.3467
ATANH_REACH = 0.1716

FITS = [
    Fit(
        "EXP",
        "exp(x) = 1 + x P(x)",
        {32: 5, 64: 10},
        (-HALF_LN2, HALF_LN2),
        lambda x: mp.expm1(x) / x,
        lambda x: x / mp.exp(x),
    ),
    Fit(
        "EXPM1",
        "exp(x) = 1 + x + x^2 P(x)",
        {32: 6, 64: 11},
        (-HALF_LN2, HALF_LN2),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
    ),
    Fit(
        "EXP_TAIL",
        "exp(x) = 1 + x + x^2 / 2 + x^3 P(x) / 2",
        {64: 11},
        (-HALF_LN2, HALF_LN2),
        lambda x: 2 * (mp.expm1(x) - x - x**2 / 2) / x**3,
        lambda x: x**3 / 2 / mp.exp(x),
    ),
    Fit(
        "COTH",
        "x coth(x / 2) = 2 + x^2 P(x^2)",
        {32: 2, 64: 5},
        (0, HALF_LN2**2),
        lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z) / 2) - 2) / z,
        lambda z: z / 2,
    ),
    odd("SINH", "sinh(x) = x + x^3 P(x^2)", {32: 3, 64: 7}, 1, mp.sinh),
    Fit(
        "LOG",
        "2 atanh(x) = 2 x + x^3 P(x^2)",
        {32: 3, 64: 7},
        (0, ATANH_REACH**2),
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
    ),
    Fit(
        "LOG_TAIL",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2)",
        {64: 8},
        (0, ATANH_REACH**2),
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
    ),
    whole(
        "SHORT_LOG2",
        "2 atanh(x) / log(2) = x P(x^2), enough for a float32 power",
        {64: 6},
        (0, ATANH_REACH**2),
        lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / mp.ln2,
    ),
    Fit(
        "SHORT_EXP2",
        "2^x = 1 + x P(x), enough for a float32 power",
        {64: 7},
        (-0.5, 0.5),
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
    ),
    odd("SIN", "sin(x) = x + x^3 P(x^2)", {32: 4}, 1.581, mp.sin),
    odd("SIN", "", {64: 8}, 1.5709, mp.sin),
    Fit(
        "COT",
        "x cot(x) = 1 + x^2 P(x^2)",
        {32: 4, 64: 9},
        (0, 0.795**2),
        lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
        lambda z: z,
    ),
    odd("ARCSIN", "asin(x) = x + x^3 P(x^2)", {32: 5, 64: 12}, 0.5, mp.asin),
    odd("ARCTAN", "atan(x) = x + x^3 P(x^2)", {32: 8, 64: 20}, 1, mp.atan),
    Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        {32: 7, 64: 12},
        (0, 1),
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    Fit(
        "ERFC",
        "erfc(x) exp(x^2) (x + 1/2) = 1/2 + P((x - 3) / (x + 3))",
        {32: 11, 64: 23},
        (-0.72, 0.81),
        lambda t: scaled_erfc(t) - 0.5,
        lambda t: 1 / scaled_erfc(t),
    ),
    whole(
        "LOG_GAMMA",
        "log(gamma(x)) = (x - 1) (x - 2) P((x - 3/2) / (x + 3/2))",
        {64: 27},
        (-0.5, 0.455),
        log_gamma_without_roots,
    ),
    Fit(
        "STIRLING",
        "log(gamma(x)) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x",
        {64: 9},
        (0, 1 / 16),
        stirling_remainder,
        lambda z: mp.sqrt(z),
    ),
]


def least_worst(basis, residual):
    """Lawson's method: least squares, weighted ever more towards the worst points."""
    weights = np.ones(len(residual))
    for _ in range(150):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], residual * root)[0]
        weights *= np.abs(basis @ solution - residual)
        weights /= weights.sum()
    return solution


def derive(fit, bits):
    """The coefficients, lowest first, and the worst relative error that remains."""
    count = fit.terms[bits]
    low, high = fit.interval
    # An interpolation node at zero would divide by it.
    nudged = [mp.mpf(low) + mp.mpf(2) ** -40, high]
    coefficients = mp.chebyfit(fit.target, nudged, count, asc=True)
    nodes = np.polynomial.chebyshev.chebpts1(SAMPLES)
    points = (low + high) / 2 + (high - low) / 2 * nodes
    targets = [fit.target(mp.mpf(x)) for x in points]
    weights = np.array([float(fit.weight(mp.mpf(x))) for x in points])

    def residual():
        values = (mp.polyval(coefficients, x, asc=True) for x in points)
        return weights * [float(t - v) for t, v in zip(targets, values, strict=True)]

    for fixed in range(count):
        basis = np.polynomial.chebyshev.chebvander(nodes, count - fixed - 1)
        solution = least_worst(basis * (weights * points**fixed)[:, None], residual())
        correction = np.polynomial.Chebyshev(solution, domain=fit.interval)
        steps = correction.convert(kind=np.polynomial.Polynomial).coef
        for power, step in enumerate(steps, fixed):
            coefficients[power] += step
        coefficients[fixed] = rounded(coefficients[fixed], PRECISION[bits])
    return [float(c) for c in coefficients], np.abs(residual()).max()


def rounded(number, precision):
    with mp.workprec(precision):
        return +number


def pieces(number, precisions):
    """Floats of the given precisions whose sum is nearest to ``number``."""
    result = []
    for precision in precisions:
        result.append(float(rounded(number, precision)))
        number -= result[-1]
    return result


def table(name, comment, rows):
    lines = ["", f"# {comment}", f"{name}: Table = {{"]
    for bits, numbers in rows.items():
        lines += [f"    {bits}: (", *(f"        {x!r}," for x in numbers), "    ),"]
    return [*lines, "}"]


def main():
    argparse.ArgumentParser(
        description=__doc__, epilog=f"It rewrites {OUTPUT.name}."
    ).parse_args()
    lines = [
        '"""Written by tools/fit_polynomials.py. Polynomials start at the constant."""',
        "",
        "from typing import TypeAlias",
        "",
        "Table: TypeAlias = dict[int, tuple[float, ...]]",
        '"""Numbers for each width of float."""',
    ]
    for name in dict.fromkeys(fit.name for fit in FITS):
        fits = [fit for fit in FITS if fit.name == name]
        rows = {}
        for fit in fits:
            for bits in fit.terms:
                rows[bits], error = derive(fit, bits)
                print(f"{name} float{bits}: {error * 2 ** PRECISION[bits]:.3g} ULP")
        lines += table(name, fits[0].formula, rows)

    splits = [
        ("PI", "pi as a sum", mp.pi, {32: [24] * 3, 64: [53] * 3}),
        (
            "LN2",
            "log(2) as a sum, whose first part times any exponent is exact",
            mp.ln2,
            {32: [15, 24], 64: [41, 53]},
        ),
        ("LOG10_E", "1 / log(10) as a sum", 1 / mp.ln10, {64: [53, 53]}),
        ("THIRD", "1 / 3 as a sum", mp.mpf(1) / 3, {64: [53, 53]}),
    ]
    for name, comment, number, precisions in splits:
        rows = {bits: pieces(number, each) for bits, each in precisions.items()}
        lines += table(name, comment, rows)

    with mp.workprec(2 * INVERSE_PI_BITS):
        digits = f"{int(mp.ldexp(1 / mp.pi, INVERSE_PI_BITS)):x}"
    lines += [
        "",
        "# pi and 1 / pi in fixed point",
        f"PI_TIMES_2_TO_62 = 0x{int(mp.nint(mp.ldexp(mp.pi, 62))):X}",
        f"INVERSE_PI_BITS = {INVERSE_PI_BITS}",
        "INVERSE_PI = int(",
        *(f'    "{digits[at : at + 64]}"' for at in range(0, len(digits), 64)),
    ]
    lines[-1] += ","
    OUTPUT.write_text("\n".join([*lines, "    16,", ")", ""]))


if __name__ == "__main__":
    main()
