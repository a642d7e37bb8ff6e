"""Every loop of every operation, special operands for it, and the errors in each."""

import contextlib
import operator
from dataclasses import astuple, dataclass
from functools import reduce

import numpy as np

from tensolve.codegen import elementwise
from tensolve.codegen.ir import U8
from tensolve.graph.dtypes import is_bfloat16
from tests.codegen.elementwise.harness import UFUNCS, Loop, combinations, edges

DIVIDE, OVER, INVALID = 1, 2, 8
BITS = {"divide": DIVIDE, "over": OVER, "invalid": INVALID}
"""As NumPy passes them to the function of ``np.seterrcall``."""

CODES = "?bBhHiIqQefdFD"
OPERATORS = {
    "scalar add": operator.add,
    "scalar subtract": operator.sub,
    "scalar multiply": operator.mul,
    "scalar negative": operator.neg,
    "scalar absolute": operator.abs,
}
OPS = [op for op in UFUNCS if op in elementwise.OPERATIONS]


@dataclass(frozen=True)
class Watched(Loop):
    """A loop that gives the ``BITS`` of its errors."""

    stored = np.dtype(np.uint8)

    def emit(self, operands):
        result = super().emit(operands)
        errors = elementwise.float_errors(
            self.op, self.dtypes, self.to, operands, result
        )
        none = result[0].function.constant(U8.times(result[0].type.lanes), 0)
        bits = [where.select(BITS[name], none) for name, where in errors.items()]
        return (reduce(operator.or_, bits, none),)


def watched(loop):
    return Watched(*astuple(loop))


def loops_of(op, codes=CODES):
    if op == "cast":
        return [Loop(op, f"{a}->{b}") for a in codes for b in codes]
    ufunc = UFUNCS[op.removeprefix("scalar ")]
    spellings = (t.replace("l", "q").replace("L", "Q") for t in ufunc.types)
    allowed = set("bBhHiIqQ" if op in OPERATORS else codes) | set("->")
    loops = [Loop(op, t) for t in dict.fromkeys(spellings) if set(t) <= allowed]
    return [x for x in loops if elementwise.supports(ufunc.__name__, x.dtypes)]


def special_values(dtype, arity=1):
    if dtype.kind == "c":
        info = np.finfo(dtype)
        sizes = [0, 1, info.max, np.inf, *([] if arity > 1 else [info.tiny, 0.5, 1000])]
        parts = [*sizes, *(-x for x in sizes[arity > 1 :]), np.nan]
        parts = [0, 1, np.nan] if arity > 2 else parts
        return np.array([complex(x, y) for x in parts for y in parts], dtype)
    if is_bfloat16(dtype):
        return np.append(edges("f"), [3e38, -3e38, 1e-40]).astype(dtype)
    values = edges(dtype)
    if dtype.kind == "f" and arity == 1:
        limits = [177.5, 300, 65519, 65520, 2**31, 2**31 + 0.5, 2**31 + 1, 2**32]
        limits = np.array([*limits, 2.0**63, 2.0**64, 1e39]).astype(dtype)
        return np.concatenate([values, limits, -limits])
    return values[:: 3 if arity > 2 else 1]


def special_operands(loop):
    arity = len(loop.dtypes)
    columns = [special_values(dtype, arity) for dtype in loop.dtypes]
    if loop.second is not None:
        columns[1] = np.array([loop.second], loop.dtypes[1])
    return combinations(*columns)


def numpy_errors(loop, inputs, length=1):
    """The ``BITS`` for each element, from a call on an array of its copies."""
    found = np.zeros(len(inputs[0]), np.uint8)

    def note(_, bits):
        found[at] |= bits & (DIVIDE | OVER | INVALID)

    rows = zip(*(x.repeat(length).reshape(-1, length) for x in inputs), strict=True)
    with np.errstate(all="call", call=note):
        for at, row in enumerate(rows):  # noqa: B007
            if loop.op == "cast":
                row[0].astype(loop.to)
            elif loop.op in OPERATORS:
                OPERATORS[loop.op](*(x[0] for x in row))
            else:
                # Integers have no negative powers.
                with contextlib.suppress(ValueError):
                    UFUNCS[loop.op](*row)
    return found
