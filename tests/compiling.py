"""Helpers for tests of the planner and the back end."""

import numpy as np

import tensolve
from tensolve.codegen.cpu.target import host
from tensolve.kernel.verifier import verify
from tensolve.pipeline import Compiler, Options
from tensolve.trace import History, trace
from tests.oracle import assert_same_outcomes


def whole(*shape, dtype="f8"):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng([7, *shape]).integers(-4, 5, shape).astype(dtype)


def plan_of(function, *args, **options):
    traced = trace(function, args, {}, History())
    plan = Compiler(traced.graph, Options(**options), host()).plan_for(traced.sizes)
    for kernel in plan.fusion.kernels:
        verify(kernel, plan.fusion.names)
    return plan


def assert_compiles(function, calls, **options):
    """One compiled copy gives NumPy's outcome on each of ``calls()``."""
    compiled = tensolve.jit(function, strict=True)
    assert_same_outcomes(compiled, function, calls, **options)
