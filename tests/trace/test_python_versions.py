"""What varies with Python's version: bytecode, syntax, shared ints and builtins."""

import importlib.util
import math
import sys
import textwrap
import warnings
from typing import NamedTuple

import numpy as np
import pytest

from tensolve import NotCompiledError, NotCompiledWarning, jit
from tensolve.runtime import abi
from tensolve.trace.lifting.bytecode import scan

pytestmark = pytest.mark.filterwarnings("error")

X = np.array([0.5, -1.0, 2.0, 4.0])


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason="a later Python's")


class Pair(NamedTuple):
    values: np.ndarray
    scale: float = 2.0


def stores_a_test(x, weights=None):
    is_plain = weights is None
    return x / len(x) if is_plain else x


def swallows(x):
    try:
        scale = {}["scale"]
    except:  # noqa: E722
        scale = 2
    return x * scale / len(x)


EVERY_SIZE = {
    "all": lambda x: x / len(x) if all(a.ndim == 1 for a in (x,)) else x,
    "any": lambda x: x / len(x) if any(a.ndim == 1 for a in (x,)) else x,
    "tuple": lambda x: np.concatenate(tuple(x * k for k in range(3))) / len(x),
    "list": lambda x: np.stack(list(x * k for k in range(3))) / len(x),  # noqa: C400
    "set": lambda x: x * len(set(k % 2 for k in range(3))) / len(x),  # noqa: C401
    "is None": stores_a_test,
    "is True": lambda x, average=True: x / len(x) if average is True else x,
    "named tuple": lambda x: Pair(x + 1).values * Pair(x).scale,
    "bare except": swallows,
}


@pytest.mark.parametrize("name", EVERY_SIZE)
def test_one_trace_serves_every_size(name):
    function = EVERY_SIZE[name]
    compiled = jit(function, strict=True)
    for size in range(20, 32):
        x = np.arange(float(size))
        np.testing.assert_allclose(compiled(x), function(x))
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize("size", [256, 257, 1024, 1025])
def test_the_shared_ints_are_this_pythons(size):
    def function(x, y):
        return x + y if len(x) is len(y) else x - y

    x, y = np.ones(size), np.ones(size)
    np.testing.assert_array_equal(jit(function, strict=True)(x, y), function(x, y))


@pytest.mark.parametrize(
    ("body", "has_loop", "has_while"),
    [
        ("with a: f()\nreturn f()[f()], f(), f(), f()", False, False),
        ("try: f()\nexcept E: pass\nreturn f()[f()], f(), f()", False, False),
        ("for x in a:\n with a: f()\n f(f(), f(), f())", True, False),
        ("for x in a:\n" + " f()\n" * 100, True, False),
        ("while a: f()", True, True),
        ("while True:\n try: return f()\n except E: pass", True, True),
        ("for x in a:\n with a:\n  while f(): pass", True, True),
    ],
    ids=range(7),
)
def test_leaving_a_handler_is_no_loop(body, has_loop, has_while):
    found = scan(compile("def g():\n" + textwrap.indent(body, " "), "", "exec"))
    assert (found.has_loop, found.has_while) == (has_loop, has_while)


def sums_in_a_branch(x, weights):
    if x[0] > 0:
        return x * (sum(w for w in weights) == 1)
    return x


SUMS = {
    "argument": lambda x, weights: x * (sum(weights) == 1),
    "constant": lambda x, weights: x * sum([1e100, 1.0, -1e100]),
    "start": lambda x, weights: x * sum([1.0, -1e100], start=1e100 * weights[0] * 10),
    "complex": lambda x, weights: x * (sum(w * 1j for w in weights) == 1j),
    "arrays": lambda x, weights: sum(x * k for k in range(4)),
    "lists": lambda x, weights: np.stack(sum(([x], [-x], [x]), [])),  # noqa: RUF017
    "rewritten": sums_in_a_branch,
}


@pytest.mark.parametrize("name", SUMS)
def test_sum_rounds_as_this_pythons_does(name):
    compiled = jit(SUMS[name], strict=True)
    for weights in ([0.1] * 10, [0.2] * 10):
        np.testing.assert_array_equal(compiled(X, weights), SUMS[name](X, weights))


@pytest.mark.parametrize("name", ["isnormal", "issubnormal", "signbit", "fmax", "fma"])
def test_newer_math_functions_are_right_or_run_plain(name):
    if (function := getattr(math, name, None)) is None:
        pytest.skip("a later Python's")
    count = {"fmax": 2, "fma": 3}.get(name, 1)

    def call(x):
        return function(*x[:count])

    warnings.simplefilter("ignore", NotCompiledWarning)
    compiled = jit(call)
    for x in (X, -X, X * 1e-310):
        assert compiled(x) == call(x)


SOURCES = {
    "type parameters": (
        (3, 12),
        """
        def f[T](x: T) -> T:
            def twice[U](y: U) -> U:
                return y * 2 if y.sum() > 0 else y
            while x.max() < 50:
                x = twice(abs(x))
            return x
        """,
    ),
    "annotations that name a variable": (
        (3, 14),
        """
        def f(x):
            def halve(y: kind) -> missing:
                return y / 2
            kind = float
            while x.max() > 1:
                x = halve(x)
            return x
        """,
    ),
    "except without parentheses": (
        (3, 14),
        """
        def f(x):
            try:
                scale = {}["scale"]
            except KeyError, IndexError:
                scale = 3
            return x * scale if x[0] > 0 else x
        """,
    ),
    "lazy import": (
        (3, 15),
        """
        lazy import numpy as np
        lazy from numpy import tanh
        lazy import no_such_module
        def f(x):
            return tanh(np.exp(x)) if x[0] > 0 else x
        """,
    ),
    "unpacking in a comprehension": (
        (3, 15),
        """
        import numpy as np
        def f(x):
            if x[0] > 0:
                x = x * sum(*(v, 2 * v) for v in x) * max(*[v] for v in x)
            return np.stack([*(x * k, x + k) for k in range(2)])
        """,
    ),
}


@pytest.mark.parametrize(
    "source",
    [pytest.param(text, marks=since(*v), id=k) for k, (v, text) in SOURCES.items()],
)
def test_newer_syntax_compiles(source, tmp_path):
    (path := tmp_path / "newer.py").write_text(textwrap.dedent(source))
    specification = importlib.util.spec_from_file_location("newer", path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    compiled = jit(module.f, strict=True)
    for x in (X, -X):
        np.testing.assert_allclose(compiled(x), module.f(x))
    assert compiled.cache_info().traces == 1


def test_a_python_that_was_never_tested_runs_plain(monkeypatch):
    monkeypatch.setattr(abi, "NEWEST_PYTHON", (3, sys.version_info.minor - 1))
    with pytest.warns(NotCompiledWarning, match="tested only up to Python 3"):
        assert jit(np.negative)(X)[1] == 1
    with pytest.raises(NotCompiledError):
        jit(np.negative, strict=True)(X)
