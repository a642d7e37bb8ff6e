"""Reordering keeps the written form's error bound, and its range."""

import numpy as np
import pytest

import tensolve
from tests.plan.reorder.harness import Reordered, normal

N, R = 200, 10
SHAPES = (N, R), (R, N), (N, R)


def chain(a, b, c):
    return a @ b @ c


def update(a, u, v, x):
    return (a + u @ v) @ x


def assert_within_bound(actual, function, arrays):
    """Float64 is exact enough to judge float32, and has room for its whole range."""
    wide = [array.astype("f8") for array in arrays]
    bound = 8 * np.finfo("f4").eps * function(*map(abs, wide))
    assert (abs(actual - function(*wide)) <= bound).all()


@pytest.mark.parametrize(
    ("dtype", "scales"),
    [
        ("f8", (1e-200, 1e200, 1e200)),
        ("f8", (1e200, 1e-200, 1e-200)),
        ("f8", (1e150, 1e-160, 1e-160)),
        ("f8", (1e100, 1e-300, 1e-30)),
        ("f8", (1e100, 1e-30, 1e-300)),
        ("f8", (1e300, 5e-324, 1e-3)),
        ("f4", (1e-30, 1e30, 1e30)),
        ("f4", (1e30, 1e-30, 1e-30)),
        ("c16", (1e200, 1e-200, 1e-200)),
    ],
)
def test_what_only_the_new_order_loses_is_redone(dtype, scales):
    arrays = [
        (x * s).astype(dtype) for x, s in zip(normal(*SHAPES), scales, strict=True)
    ]
    compiled = Reordered(chain).agrees(*arrays)
    assert (compiled.changed, compiled.redos) == (True, 1)


@pytest.mark.parametrize("function", [chain, lambda a, b, c: a @ abs(b) @ abs(c)])
def test_underflow_in_one_element_among_ordinary_ones(function):
    a, b, c = map(abs, normal(*SHAPES, dtype="f4"))
    a[0], b[0], c[:, 0] = 0, 1e-25, 1e-25
    a[0, 0] = 1e30
    compiled = Reordered(function)
    assert_within_bound(compiled(a, b, c), chain, (a, b, c))
    assert compiled.redos == 1


def test_a_scalar_that_would_restore_the_range():
    a, b, c = normal(*SHAPES)
    compiled = Reordered(lambda a, b, c, s: s * (a @ b) @ c)
    assert compiled.agrees(a, b * 1e-200, c * 1e-200, 1e300).redos == 1


def test_underflow_in_a_solve():
    a, b, v = normal((N, N), (N, N), (N,))
    compiled = Reordered(lambda a, b, v: a @ np.linalg.inv(b) @ v)
    assert compiled.agrees(a * 1e200, b * 1e200, v * 1e-200).redos == 1


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize(
    "function",
    [
        chain,
        lambda a, b, c: np.eye(len(a)) @ a,
        lambda a, b, c: np.diag(b[0]) @ a,
        lambda a, b, c: (a @ b).sum(axis=1),
        lambda a, b, c: np.einsum("ij,ij", np.eye(len(a)), a @ b),
    ],
)
def test_infinities_and_nans_land_where_they_do_as_written(function, value):
    a, b, c = normal(*SHAPES)
    a[3, 4] = value
    Reordered(function).agrees(a, b, c)


def test_a_redone_call_writes_its_arguments_once():
    def function(a, b, c):
        c += a @ b @ c

    a, b, c = normal(*SHAPES)
    assert Reordered(function).agrees(a * 1e-200, b * 1e200, c * 1e200).redos == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ordinary_data_with_scattered_zeros_never_reaches_python(dtype):
    a, b, c = normal(*SHAPES, dtype=dtype)
    b[:, :30], c[::3], a[5] = 0, 0, 0
    for function in (chain, lambda a, b, c: a @ np.maximum(b, 0) @ np.maximum(c, 0)):
        compiled = Reordered(function).agrees(a, b, c)
        assert (compiled.changed, compiled.looks) == (True, 0)


def test_true_zeros_in_an_intermediate_are_not_redone():
    a, b, c = normal(*SHAPES)
    b[:3], c[:, :2] = 0, 0
    compiled = Reordered(chain).agrees(a * 1e9, b, c)
    assert (compiled.changed, compiled.redos) == (True, 0)


def test_a_subnormal_input_that_rounds_to_zero_in_one_element():
    a, b, v = map(abs, normal((N, N), (N, N), (N,), dtype="f4"))
    a[0], b[0], v[:] = 0, 1e-45, 1e-3
    a[0, 0] = 1e35
    compiled = Reordered(chain)
    assert_within_bound(compiled(a, b, v), chain, (a, b, v))
    assert compiled.redos == 1


def test_harmless_underflow_is_not_redone():
    a, b, c = normal(*SHAPES)
    b[0] *= 1e-320
    assert Reordered(chain).agrees(a, b, c).redos == 0


def test_a_gaussian_kernel_is_not_redone():
    def function(a, x, v):
        return a @ np.exp(-((x[:, None] - x) ** 2)) @ v

    a, v = normal((N, N), (N,))
    compiled = Reordered(function).agrees(a, np.linspace(0, 100, N), v)
    assert (compiled.changed, compiled.redos) == (True, 0)


@pytest.mark.parametrize("seed", range(2))
def test_badly_scaled_and_ill_conditioned_inputs(seed):
    rng = np.random.default_rng(seed)

    def scaled(*shape):
        rows, columns = (10 ** rng.uniform(-5, 5, extent) for extent in shape)
        return (rng.standard_normal(shape) * np.outer(rows, columns)).astype("f4")

    u, v, x = (scaled(*shape) for shape in SHAPES)
    v[1] = v[0] * np.float32(1 + 1e-6)
    u[:, 1] = -u[:, 0]
    for function, arrays in [(chain, (u, v, x)), (update, (-(u @ v), u, v, x))]:
        compiled = tensolve.jit(function, strict=True)
        assert compiled.explain(*arrays).to_dict()["orders"][0]["reordered"]
        assert_within_bound(compiled(*arrays), function, arrays)


def test_a_residual_norm_near_zero():
    def residual(a, u, v):
        r = a - u @ v
        return np.sqrt((r * r).sum())

    u, v = normal(*SHAPES[:2])
    noise = 1e-11 * normal((N, N))[0]
    found = tensolve.jit(residual, strict=True)(u @ v + noise, u, v)
    assert found == pytest.approx(np.linalg.norm(noise), rel=1e-4)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, y: (x * y).sum(), [(5_000_000,)] * 2),
        (lambda x, y: (x[:, None] * y).sum(axis=2), [(9, 500_000)] * 2),
        (lambda x, y: (x @ y.T).sum(), [(500_000, 9), (10, 9)]),
    ],
)
def test_a_long_float32_sum_is_as_accurate_as_numpys(function, shapes):
    rng = np.random.default_rng(0)
    x, y = (rng.random(shape, "f4") for shape in shapes)
    exact = function(x.astype("f8"), y.astype("f8"))
    error = abs(tensolve.jit(function, strict=True)(x, y) / exact - 1).max()
    assert error <= max(abs(function(x, y) / exact - 1).max(), 2 * np.finfo("f4").eps)
