"""``longlong`` equals ``int64``, and yet each result has NumPy's scalar type."""

from functools import partial

import numpy as np
import pytest

import tensolve
from tests.oracle import Interpreted, assert_same_outcome, observe
from tests.systems import WINDOWS

EXPRESSIONS = """
x + y; y + x; x * 2; -x; x // y; divmod(x, y); x & y; x << 1; x ** 2; abs(x); x + x[0]
x.sum(); x.max(); x.cumsum(); x.prod(); x.argmax(); np.ptp(x); np.add.reduce(x)
x.sum(dtype='q'); x.sum(dtype=int); np.add(x, y, dtype=np.longlong); x @ y; x.dot(y)
x[3]; x[::2]; x[y % 3]; x[x > 4]; x.reshape(3, 4).T.ravel(); x.copy(); np.take(x, 5)
x.astype('q'); x.astype(np.int64); x.astype('ulonglong'); x.astype(int, copy=False)
np.asarray(x, np.int64); np.asarray(x + 1, 'q'); np.array([x[0], y[0]]); np.int64(x[0])
np.longlong(x[0]); np.longlong(3) + x; np.zeros(len(x), np.longlong); np.ones_like(x)
np.arange(5, dtype='q'); np.full(3, x[1]); np.where(x > 3, x, y); np.clip(x, 2, y)
np.concatenate([x, y]); np.stack([y, x]); np.sort(x); np.diff(x); np.roll(x, 2)
np.outer(x, y); np.einsum('i,i', x, y); np.pad(x, 1); np.split(x, 2); np.repeat(x, 2)
np.add(x, y, out=x); np.maximum(x, y); np.convolve(x, y); np.broadcast_to(x, (2, 12))
type(x[0]); (x + y).dtype.char; isinstance(x.sum(), np.int64); np.result_type(x, y).char
(x.astype('l') * 2, x.astype('q') * 2); (np.zeros(3, 'q'), np.zeros(3)); x.view('q')
np.negative(z := x.astype(int, copy=False), out=z); np.asarray(x, 'q').fill(7)
np.ascontiguousarray(x, 'l').fill(7); np.array(x, 'q', copy=None).fill(7)
"""


def for_this_system(text):
    """On Windows, the twins are ``intc`` and ``int32``."""
    names = {"longlong": "intc", "int64": "int32", "'q'": "'i'"} if WINDOWS else {}
    for name, other in names.items():
        text = text.replace(name, other)
    return text


CODES = str.maketrans("qQ", "iI" if WINDOWS else "qQ")
FUNCTIONS = [x for line in EXPRESSIONS.strip().split("\n") for x in line.split("; ")]


def types_in(value):
    if isinstance(value, tuple | list):
        return list(map(types_in, value))
    return value.dtype.type if isinstance(value, np.ndarray) else type(value)


def check(compiled, function, pairs):
    for codes in pairs:
        ours, theirs = (
            [np.arange(1, 13, dtype=c) for c in codes.translate(CODES)] for _ in "12"
        )
        assert_same_outcome(observe(compiled, ours), observe(function, theirs))
        assert types_in(compiled(*ours)) == types_in(function(*theirs)), codes


@pytest.mark.parametrize("text", FUNCTIONS)
def test_results_have_numpys_scalar_types(text):
    function = eval(f"lambda x, y: {for_this_system(text)}")
    check(Interpreted(function), function, ["ll", "qq", "lq", "ql"])


@pytest.mark.parametrize("device", [None, "cuda-sim"])
def test_compiled_results_have_them_too(device):
    def function(x, y):
        return x + y, y + x, x.sum(), np.sort(x), x[1:], np.zeros(3, "Q")

    compiled = tensolve.jit(function, strict=True, device=device)
    check(compiled, function, ["qq", "ll", "ql", "QQ", "LL"])


LEGACY_DRAWS = """
r.randint(9, size=4); r.randint(9); r.randint(x); r.randint(2**40, size=2)
r.permutation(12); r.permutation(x[7]); r.choice(9, 4); r.choice(9); r.choice(x, 3)
r.choice(9, 4, replace=False); r.choice(12, 4, p=x / x.sum()); r.choice(2**40, 2)
r.poisson(x); r.poisson(3.0); r.poisson(1e10, 2); r.binomial(x, 0.4); r.zipf(2, 3)
r.binomial(2**40, 0.4, 2); r.hypergeometric(x, 9, 3); r.multinomial(9, x / x.sum())
"""


@pytest.mark.parametrize("text", LEGACY_DRAWS.strip().replace("\n", "; ").split("; "))
def test_a_random_state_draws_cs_long(text):
    function = eval(f"lambda r, x: {text}")
    seen = [
        observe(partial(f, np.random.RandomState(0)), [np.arange(1, 13)])
        for f in (tensolve.jit(function), function)
    ]
    assert_same_outcome(*seen)


def test_long_double_keeps_its_type():
    x = np.ones(9, np.longdouble)
    with pytest.warns(tensolve.NotCompiledWarning):
        assert tensolve.jit(lambda x: x + x)(x).dtype.type is np.longdouble
