"""The conditions of floating-point errors hold where NumPy warns."""

import numpy as np
import pytest

from tensolve.graph.float_errors import (
    keeps_non_finite,
    objects_to_nan,
    possible_errors,
    shows_in_result,
)
from tests.codegen.elementwise.conditions import (
    BITS,
    CODES,
    OPERATORS,
    OPS,
    loops_of,
    numpy_errors,
    special_operands,
    watched,
)
from tests.codegen.elementwise.harness import Compiled, Loop, assert_none

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


def accidents(loop, inputs):
    """Where NumPy's answer depends on its version, the processor or the C library."""
    if loop.op in ("add", "subtract", "cast", "exp") or loop.dtypes[0].kind in "biu":
        return False
    if loop.to.kind == "b" and objects_to_nan(loop.op, loop.dtypes[0]):
        return False
    if loop.dtypes[0].kind == "c":
        return complex_accidents(loop, inputs)
    return loop.op in ("power", "float_power") and np.isinf(inputs[1])


def complex_accidents(loop, inputs):
    parts = np.array([part for z in inputs for part in (z.real, z.imag)])
    # C leaves the flag of a NaN open, and a fused product hides a second infinity.
    unordered = np.isnan(parts[: -2 if loop.op in ("divide", "reciprocal") else None])
    huge = abs(parts) >= 1000
    found = unordered.any(axis=0) | (huge.sum(axis=0) > 1)
    if loop.op in ("power", "float_power"):
        return found | huge[-1]
    return found | (loop.op == "reciprocal" and inputs[0] == 0)


def check(loops):
    can_fail = [x for x in loops if possible_errors(x.op, x.dtypes, x.to)]
    keeping = [x for x in loops if keeps_non_finite(x.op, x.dtypes, x.to, 0)]
    compiled = Compiled([*{*can_fail, *keeping}, *map(watched, can_fail)])
    for loop in loops:
        signature, inputs = (loop.op, loop.dtypes, loop.to), special_operands(loop)
        short, long = (numpy_errors(loop, inputs, length) for length in (1, 64))
        errors = compiled(watched(loop), *inputs) if loop in can_fail else short * 0
        wrong = (errors != short) & (errors != long)
        assert_none(np.where(accidents(loop, inputs), 0, wrong), errors, long, inputs)
        seen = {name for name, bit in BITS.items() if (errors & bit).any()}
        assert seen == possible_errors(*signature), loop
        if loop in can_fail and shows_in_result(*signature):
            assert not np.isfinite(compiled(loop, *inputs)[errors != 0]).any(), loop
        for position, x in enumerate(inputs):
            if keeps_non_finite(*signature, position):
                kept = compiled(loop, *inputs)[~np.isfinite(x)]
                assert not np.isfinite(kept).any(), loop


@pytest.mark.parametrize("op", [*OPS, *OPERATORS])
def test_operations(op):
    check(loops_of(op))


@pytest.mark.parametrize("source", CODES)
def test_casts(source):
    check([Loop("cast", f"{source}->{to}") for to in CODES])


def test_bfloat16():
    binary = ["add", "multiply", "divide", "power", "fmod", "hypot", "logaddexp"]
    unary = ["sqrt", "exp", "log", "sin", "tan", "reciprocal", "square"]
    casts = ["d->E", "f->E", "q->E", "E->e", "E->f", "E->i", "e->E"]
    check(
        [Loop(op, "EE->E") for op in binary]
        + [Loop(op, "E->E") for op in unary]
        + [Loop("cast", types) for types in casts]
    )
