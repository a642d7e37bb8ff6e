"""Which floating-point errors NumPy can report for each elementwise operation.

An error has the name of its keyword in ``np.errstate``. An operation is the ``op``
of a ``Map``, or ``"scalar "`` and a ufunc's name for an operator on NumPy's scalars,
which unlike arrays report that an integer wraps.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tensolve.graph.dtypes import is_bfloat16, kind_of
from tensolve.graph.nodes import DType, unqualified

SCALAR = "scalar "


def _table(rows: dict[str, str]) -> dict[str, frozenset[str]]:
    return {
        op: frozenset(errors.split())
        for errors, ops in rows.items()
        for op in ops.split()
    }


_REAL = _table(
    {
        "over": "square exp exp2 expm1 sinh cosh hypot ldexp degrees rad2deg"
        " nextafter spacing logaddexp logaddexp2",
        "invalid": "sqrt sin cos tan arcsin arccos arccosh remainder fmod",
        "over invalid": "add subtract multiply",
        "divide over": "reciprocal",
        "divide invalid": "log log2 log10 log1p arctanh",
        "divide over invalid": "divide floor_divide power float_power",
    }
)
_FLOAT16 = _REAL | _table({"over invalid": "tan", "": "logaddexp logaddexp2"})
_COMPLEX = _table(
    {
        "divide": "log log2 log10 arctan arctanh",
        "divide over": "log1p",
        "invalid": "tan tanh",
        "over invalid": "add subtract multiply square reciprocal power float_power"
        " exp exp2 expm1 sin cos sinh cosh",
        "divide over invalid": "divide",
    }
)
_UNSIGNED = _table(
    {"divide": "floor_divide remainder fmod", "divide invalid": "reciprocal"}
)
_SIGNED = _UNSIGNED | _table({"divide over": "floor_divide"})
_BY_KIND = {"f": _REAL, "c": _COMPLEX, "i": _SIGNED, "u": _UNSIGNED}

_WRAPPING = {
    "i": ("add", "subtract", "multiply", "negative", "absolute"),
    "u": ("add", "subtract", "multiply", "negative"),
}

_MAY_OBJECT = {
    "f": ("logaddexp", "logaddexp2", "spacing"),
    "c": ("less", "less_equal", "greater", "greater_equal", "exp"),
}

# A step of NumPy's formula can overflow, and the result still be finite.
_OVERFLOW_INSIDE = {"f": ("logaddexp", "logaddexp2"), "c": ("divide", "reciprocal")}

# For how many of its leading operands an operation keeps infinity and NaN.
_KEEPING_COMPLEX = {
    **dict.fromkeys(["add", "subtract", "multiply"], 2),
    **dict.fromkeys(["copy", "positive", "negative", "conjugate", "absolute"], 1),
    **dict.fromkeys(["divide", "square", "sqrt", "rint"], 1),
    **dict.fromkeys(["log", "log2", "log10", "log1p"], 1),
}
_KEEPING_REAL = {
    **_KEEPING_COMPLEX,
    **dict.fromkeys(["hypot", "complex"], 2),
    **dict.fromkeys(["real", "fabs", "copysign", "floor", "ceil", "trunc"], 1),
    **dict.fromkeys(["floor_divide", "remainder", "fmod", "ldexp", "cbrt"], 1),
    **dict.fromkeys(["sin", "cos", "tan", "arcsin", "arccos"], 1),
    **dict.fromkeys(["sinh", "cosh", "arcsinh", "arccosh", "arctanh"], 1),
    **dict.fromkeys(["degrees", "rad2deg", "radians", "deg2rad"], 1),
}


def possible_errors(op: str, dtypes: Sequence[DType], dtype: DType) -> frozenset[str]:
    """The errors of ``op`` from ``dtypes`` to ``dtype``, underflow aside."""
    if op == "cast":
        return _cast_errors(dtypes[0], dtype)
    kind, name = kind_of(dtypes[0]), unqualified(op)
    if name != op and name in _WRAPPING.get(kind, ()):
        return frozenset({"over"})
    if name != op and name in _MAY_OBJECT.get(kind, ()):
        return frozenset()  # Scalars are compared without a look at the flags.
    table = _FLOAT16 if dtypes[0] == np.float16 else _BY_KIND.get(kind, {})
    errors = table.get(name, frozenset())
    return errors | {"invalid"} if objects_to_nan(name, dtypes[0]) else errors


@cache
def objects_to_nan(op: str, dtype: DType) -> bool:
    """Whether NumPy calls a NaN operand invalid. That varies, so it is asked."""
    if op not in _MAY_OBJECT.get(kind_of(dtype), ()):
        return False
    ufunc = getattr(np, op)
    nan = np.full(1, complex(np.nan, 1) if dtype.kind == "c" else np.nan, dtype)
    try:
        with np.errstate(invalid="raise"):
            ufunc(*[nan] * ufunc.nin)
    except FloatingPointError:
        return True
    return False


def shows_in_result(op: str, dtypes: Sequence[DType], dtype: DType) -> bool:
    """Whether each error leaves infinity or NaN in its element of the result."""
    if "over" in possible_errors(op, dtypes, dtype):
        inside = _OVERFLOW_INSIDE.get(kind_of(dtypes[0]), ())
        if unqualified(op) in inside:
            return False
    return kind_of(dtype) in "fc"


def keeps_non_finite(
    op: str, dtypes: Sequence[DType], dtype: DType, position: int
) -> bool:
    """Whether infinity or NaN in this operand always gives one in the result."""
    source, to = kind_of(dtypes[position]), kind_of(dtype)
    if source not in "fc" or to not in "fc":
        return False
    if op == "cast":
        return source == "f" or to == "c"
    table = _KEEPING_COMPLEX if source == "c" else _KEEPING_REAL
    return position < table.get(unqualified(op), 0)


def is_safe_with(op: str, position: int, constant: np.generic) -> bool:
    """Whether this one operand rules out every error, as the 2 does in ``x / 2``."""
    kind = constant.dtype.kind
    number: float = constant.item()
    if kind in "iu":
        divides = op in ("floor_divide", "remainder", "fmod") and position == 1
        return divides and number not in (0, -1)
    if kind != "f":
        return False
    if op in ("add", "subtract"):
        return abs(number) < 16  # Even the largest float16 absorbs it.
    if op == "multiply":
        return 0 < abs(number) <= 1
    return op == "divide" and position == 1 and 1 <= abs(number) < np.inf


def harmless_operands(op: str) -> tuple[int, ...]:
    """Values for the leading operands with which ``op`` has no error."""
    # LLVM would move a choice of the divisor 1 to after the division.
    return (0,) if op == "arctanh" else (1,) if op.endswith("power") else (1, 2)


@cache
def _cast_errors(source: DType, to: DType) -> frozenset[str]:
    if to.kind in "iu":
        return frozenset({"invalid"} if kind_of(source) in "fc" else ())
    if to.kind == "b" or source.kind == "b":
        return frozenset()
    return frozenset({"over"} if _largest(source) > _largest(to) else ())


def _largest(dtype: DType) -> float:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max
    # ml_dtypes computes in float32, and rounds to bfloat16 without a word.
    return float(np.finfo(np.float32 if is_bfloat16(dtype) else dtype).max)
