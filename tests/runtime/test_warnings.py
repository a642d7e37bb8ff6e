"""Floating-point warnings through every kind of kernel, with NumPy as the judge."""

import copy
import warnings

import numpy as np
import pytest

import tensolve

HUGE = 1e308
COUNTS = np.arange(37.0)


def noise(*shape, scale=1.0, dtype=float):
    return (np.random.default_rng(0).uniform(0.5, 1, shape) * scale).astype(dtype)


def poked(array, **values):
    """A copy with special values at its ``first``, ``middle`` or ``last`` element."""
    array = array.copy()
    places = {"first": 0, "middle": array.size // 2, "last": -1}
    for place, value in values.items():
        array.flat[places[place]] = value
    return array


def heard(function, args, action="always"):
    """The warnings, the exception and the arguments afterwards."""
    args, error = copy.deepcopy(args), None
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter(action)
        try:
            function(*args)
        except (RuntimeWarning, IndexError, np.linalg.LinAlgError) as raised:
            error = repr(raised)
    return seen, error, args


def assert_warns_alike(function, *args, action="always", **settings):
    jitted = tensolve.jit(function, strict=True, **settings)
    expected, error, after = heard(function, args, action)
    for _ in range(2):
        seen, our_error, ours = heard(jitted, args, action)
        assert [(x.category, str(x.message)) for x in seen] == [
            (x.category, str(x.message)) for x in expected
        ]
        for given, wanted in zip(seen, expected, strict=True):
            assert given.filename == __file__
            assert wanted.filename != __file__ or given.lineno == wanted.lineno
        assert our_error == error
        for left, right in zip(ours, after, strict=True):
            np.testing.assert_allclose(left, right, rtol=1e-6)
    return expected or error


def diffuse(u, rate):
    u[1:-1, 1:-1] += rate * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )


def grow(u, rate):
    for _ in range(12):
        u *= rate * rate
        u[0] -= u[1]


def scale_twice(x, y):
    x += 1
    x /= y
    x -= 2


def write_then_multiply(a, b):
    a[0] = 1
    return a @ b


def attend(q, k):
    return np.exp(q @ k.T) @ k


def partly_quiet(x):
    with np.errstate(divide="ignore"):
        ratio = np.log(x - 1)
    return ratio / x


@np.errstate(invalid="ignore")
def quiet_root(x):
    return np.sqrt(x - 5) / (x - 9)


def look_up(x, table):
    scaled = 1 / x
    return scaled + table[x.astype(int)]


def write_then_look_up(x, table):
    x /= x
    return table[np.arange(len(x))]


WARNING = {
    "one of each": (lambda x: np.log(x - 1) / x * HUGE * 99, COUNTS),
    "repeated": (lambda x: 1 / x + 1 / x, COUNTS),
    "absorbed": (lambda x: 1 / (1 + np.exp(x * 99)), COUNTS),
    "compared": (lambda x: 1 / x > 0, COUNTS),
    "an unchosen arm": (lambda x: np.where(x > 0, 1 / x, 0), COUNTS),
    "a scalar arm": (lambda x: np.where(x[0] > 0, 1 / x[0], 0), COUNTS),
    "to the power 0": (lambda x: (1 / x) ** 0, COUNTS),
    "sliced away": (lambda x: np.log(x)[1:], COUNTS),
    "a corner": (lambda m: np.diff(1 / m)[1:], poked(noise(9, 11), first=0)),
    "masked away": (lambda x: np.log(x)[x > 0], COUNTS),
    "not gathered": (lambda x: np.log(x)[np.arange(1, 9)], COUNTS),
    "never used": (lambda x: (1 / x, x + 1)[1], COUNTS),
    "constants": (lambda x: x + np.ones(len(x)) / 0, COUNTS),
    "folded by LLVM": (lambda x: x + 1 / (np.ones(len(x)) - 1), COUNTS),
    "padding": (lambda x: 1 / np.pad(x + 1, 1), COUNTS),
    "a Python number": (lambda x, p: x * np.sqrt(p), COUNTS, -1.0),
    "integers": (lambda k: k // k + k % 0, np.arange(37)),
    "an integer scalar": (lambda k: k.sum() * 2**62, np.arange(37)),
    "casts": (lambda x: ((x * HUGE).astype("f"), (x * 1e30).astype(int)), noise(37)),
    "float16": (lambda x: x * x, noise(37, scale=999, dtype="e")),
    "complex": (lambda z: z * z, noise(37, scale=1e200) * 1j),
    "a sum": (lambda x: x.sum(), noise(37, scale=HUGE)),
    "a shared sum": (lambda x: x.sum(), noise(300_000, scale=1e304)),
    "columns": (lambda m: m.sum(0), noise(900, 700, scale=1e306)),
    "short rows": (lambda m: m.sum(1), noise(99, 3, scale=1.7 * HUGE)),
    "one row of two": (
        lambda m: m.sum(1),
        np.stack(
            [
                poked(noise(50), first=np.nan),
                poked(noise(50), first=np.inf, last=-np.inf),
            ]
        ),
    ),
    "a product of all": (lambda x: x.prod(), noise(37, scale=1e30)),
    "a scan": (lambda x: x.cumsum(), noise(37, scale=HUGE)),
    "a matrix product": (lambda m: m @ m, noise(50, 50, scale=1e200)),
    "a symmetric product": (lambda m: m.T @ m, noise(300, 20, scale=1e200)),
    "a matrix by a vector": (lambda m: m @ m[0], noise(50, 50, scale=1e200)),
    "between products": (attend, noise(300, 20, scale=99), noise(200, 20)),
    "a library call": (lambda m: 1 / np.linalg.det(m * 1e200)[None] / 0, np.eye(9)),
    "a stencil in place": (diffuse, poked(noise(301, 201), middle=HUGE), 0.1),
    "a time loop": (grow, noise(37), 1e20),
    "between writes": (scale_twice, noise(37), COUNTS),
    "after a write": (write_then_multiply, *noise(2, 50, 50, scale=1e200)),
    "errstate inside": (partly_quiet, COUNTS),
    "errstate around": (quiet_root, COUNTS),
    "before an exception": (look_up, COUNTS, noise(9)),
    "between a write and an exception": (write_then_look_up, COUNTS, noise(9)),
}

SILENT = {
    "idle lanes": (lambda x: np.log(x) / x + np.exp(-x - x.min()), -noise(37) + 999),
    "pieces": (lambda x: np.concatenate([1 / x, np.log(x), x]), noise(37)),
    "rolled": (lambda x: np.roll(x, 1) / np.roll(x**-1.5, 2), noise(37)),
    "where=": (lambda x: np.divide(1, x, out=x * 0, where=x > 0), COUNTS),
    "under a mask": (lambda x: 1 / x[x > 0], COUNTS),
    "a scan's start": (lambda x: x.cumprod(), poked(noise(37), first=np.inf)),
    "missing data": (lambda m: np.sqrt(m * m).sum(1), poked(noise(9, 37), last=np.nan)),
    "infinite data": (lambda m: (m + m).sum(1), poked(noise(9, 700), first=np.inf)),
    "NaN in a factor": (write_then_multiply, *poked(noise(2, 50, 50), last=np.nan)),
    "NaN in place": (diffuse, poked(noise(40, 40), middle=np.nan), 0.1),
}


@pytest.mark.parametrize("name", WARNING)
def test_the_warnings_are_numpys(name):
    assert assert_warns_alike(*WARNING[name])


@pytest.mark.parametrize("name", WARNING)
def test_as_errors_they_leave_numpys_writes(name):
    assert assert_warns_alike(*WARNING[name], action="error")


@pytest.mark.parametrize("name", SILENT)
def test_no_false_warning(name):
    assert not assert_warns_alike(*SILENT[name])


@pytest.mark.parametrize(
    "name",
    [
        *("one of each", "sliced away", "integers", "short rows", "a scan"),
        *("a matrix product", "between writes", "before an exception"),
    ],
)
@pytest.mark.parametrize("action", ["always", "error"])
def test_on_a_gpu(name, action):
    assert assert_warns_alike(*WARNING[name], action=action, device="cuda-sim")


@pytest.mark.parametrize("name", ["idle lanes", "pieces", "rolled", "where="])
def test_an_ordinary_call_needs_no_second_program(name, caplog):
    function, *args = SILENT[name]
    with caplog.at_level("INFO", "tensolve"):
        tensolve.jit(function)(*args)
    assert "needs a program" not in caplog.text


@pytest.mark.parametrize(
    "quietly",
    [
        lambda: np.errstate(all="ignore"),
        lambda: warnings.catch_warnings(action="ignore"),
    ],
)
def test_nor_does_a_call_that_nobody_listens_to(quietly, caplog):
    with quietly(), caplog.at_level("INFO", "tensolve"):
        assert tensolve.jit(lambda x: 1 / x)(COUNTS)[0] == np.inf
    assert "needs a program" not in caplog.text


def test_every_call_warns_however_the_two_programs_take_turns():
    invert, dirty = tensolve.jit(lambda x: 1 / x), [0, 1, 70, 200]
    for call in range(201):
        seen, _, _ = heard(invert, [COUNTS + (call not in dirty)])
        assert len(seen) == (call in dirty)


def test_both_programs_give_the_same_bits():
    def normalise(m):
        weights = np.exp(m @ m.T / 99)
        return weights / weights.sum(1, keepdims=True), weights.sum()

    jitted, clean = tensolve.jit(normalise), noise(300, 40)
    before = jitted(clean)
    assert heard(jitted, [clean * 1e9])[0]
    for first, second in zip(before, jitted(clean), strict=True):
        assert first.tobytes() == second.tobytes()


def test_by_default_a_line_warns_once():
    invert = tensolve.jit(lambda x: 1 / x)
    with warnings.catch_warnings(record=True, action="default") as seen:
        for _ in range(3):
            invert(COUNTS)
    assert len(seen) == 1


def test_the_callers_errstate_selects_the_errors():
    with np.errstate(divide="ignore"):
        (warning,) = assert_warns_alike(lambda x: np.log(x - 1), COUNTS)
    assert "invalid" in str(warning.message)


def test_underflow_warns_on_request():
    with np.errstate(under="warn"):
        assert assert_warns_alike(lambda x: np.exp(-x * 99), COUNTS)


def test_a_filter_may_turn_into_an_error_between_calls():
    jitted, args = tensolve.jit(scale_twice), [noise(37), COUNTS]
    assert heard(jitted, args)[0]
    _, error, (ours, _) = heard(jitted, args, "error")
    assert error
    np.testing.assert_array_equal(ours, heard(scale_twice, args, "error")[2][0])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: np.logaddexp(x, 1) * 2, "f2"),
        (lambda x: np.logaddexp2(1, x) * 2, "f8"),
        (lambda x: np.spacing(x), "f2"),
        (lambda x: x < 1, "c16"),
        (lambda x: np.exp(x + 1j), "c8"),
    ],
)
def test_nan_is_invalid_where_the_installed_numpy_says_so(function, dtype):
    assert_warns_alike(function, poked(noise(37, dtype=dtype), middle=np.nan))
    assert not assert_warns_alike(function, noise(37, dtype=dtype))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, s: (6 / np.full(x.shape, s)[x > 0.7]).sum(),
        lambda x, s: np.log(np.full((x > 0.7).sum(), s)).prod() + x,
        lambda x, s: np.append(1 / np.full((x > 0.7).sum(), s), x) * 2,
        lambda x, s: (1 / (x[:, None] * np.full((x > 0.7).sum(), s))).sum(1),
    ],
)
def test_an_invariant_operation_on_no_elements_is_silent(function):
    assert not assert_warns_alike(function, noise(37) / 2, 0.0)
    assert assert_warns_alike(function, noise(37), 0.0)


def test_what_is_broadcast_to_no_elements_still_warns():
    def function(x, s):
        return (np.ones((x > 2).sum())[:, None] * (x / s)).sum(1)

    assert assert_warns_alike(function, noise(37), 0.0)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (37,)])
@pytest.mark.parametrize(
    "function",
    [
        lambda m, x: np.rint(6 / m),
        lambda m, x: 1 / np.where(m, 2.0, 0.0) + 1,
        lambda m, x: 1 / np.where(m, x, 0.0) + 1,
        lambda m, x: (x < 2) * HUGE * 4,
        lambda m, x: np.sqrt(m - 1.0),
        lambda m, x: np.where(m, 1.0, 1e300).astype("f4"),
        lambda m, x: 1 / np.append(np.ones_like(x), np.zeros_like(x)),
    ],
)
def test_an_operation_on_a_choice_of_constants(function, shape):
    assert assert_warns_alike(function, np.zeros(shape, bool), np.ones(shape))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.full(37, 1e5, "i4").astype("f2"),
        lambda x: x + np.ones(37, int) // np.zeros(37, int),
        lambda x: x + np.log(np.zeros(37)) * np.exp(np.full(37, 1e4, "f4")),
        lambda x: x + np.full(37, 1e300).astype("i4") + np.ones(37, "c8") / 0,
        lambda x: x + np.full(37, np.inf) * np.zeros(37) + np.zeros(37) ** -1,
        lambda x: x + np.zeros(37) / np.zeros(37) + np.ones(37) % np.zeros(37),
        lambda x: x + np.full(37, 6e4, "f2") * 2 + np.full(37, 1e300).astype("f4"),
    ],
)
def test_an_operation_on_constants(function):
    assert assert_warns_alike(function, noise(37))


@pytest.mark.parametrize("key", [np.array([0, 2, 2]), COUNTS[:4] > 0, 1, slice(3)])
def test_at_is_named_as_numpy_names_it(key):
    def scatter(x, value):
        np.add.at(x, key, value)

    x = np.full(4, 3e38, "f4")
    for array, value in ((x, x[0]), (x, np.float64(3e38)), (np.stack([x] * 4), x[0])):
        assert assert_warns_alike(scatter, array, value)


def fused_past_a_loop(x, y, count):
    logs, total = np.log(y), 0.0
    for i in range(count):
        total += x[i]
    return logs + total


def fused_past_a_check_after_a_loop(x, y, count):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return np.log(y) + x[np.arange(3) * count].sum() + total


def fused_past_a_check_after_a_write(x, y, count):
    x += 1
    return np.log(y) + x[np.arange(3) * count].sum()


def fused_past_an_inner_loop(x, y, count):
    for step in range(count):
        logs, total = np.log(y + step), 0.0
        for i in range(count):
            total += x[i]
        x = logs + total
    return x


def summed_past_a_loop(x, y, count):
    logs, total = np.log(y).sum(), 0.0
    for i in range(count):
        total += x[i]
    return logs, (y * total).sum()


@pytest.mark.parametrize(
    "function",
    [
        fused_past_a_loop,
        fused_past_a_check_after_a_loop,
        fused_past_a_check_after_a_write,
        fused_past_an_inner_loop,
        summed_past_a_loop,
    ],
)
def test_a_warning_comes_before_an_exception_that_fusion_would_pass(function):
    said = assert_warns_alike(function, noise(5000), poked(noise(5000), last=0), 6000)
    assert [str(x.message) for x in said] == ["divide by zero encountered in log"]


def logs_and_raises(x, history):
    history.append(1.0)
    if x[0] * x[0] > 0:
        history.append(2.0)
        raise IndexError(len(history))


@pytest.mark.parametrize("action", ["always", "error"])
def test_a_store_happens_once_though_a_warning_precedes_a_raise(action):
    assert assert_warns_alike(logs_and_raises, np.full(3, HUGE), [], action=action)


def test_complex_scalars_are_ordered_in_silence():
    assert not assert_warns_alike(
        lambda z: z[0] * 2 > 1, np.full(3, complex(np.nan, 1))
    )


def test_the_norm_of_small_halves_does_not_underflow():
    halves = np.full(768, 1e-4, np.float16)
    assert not assert_warns_alike(lambda x: x / np.linalg.norm(x), halves)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: ((a * a).sum(1), np.einsum("ij,kj->ik", a, b)),
        lambda a, b: ((a * b).sum(1), (a[:, None] * b).sum(-1)),
        lambda a, b: (a * a).sum(1) - 2 * np.einsum("ij,j->i", a, b[0]),
    ],
)
@pytest.mark.parametrize("scales", [(1e200, 1), (1e154, 1e-9), (1e200, 1e200)])
def test_sums_that_must_round_alike_still_warn(function, scales):
    assert_warns_alike(function, *(noise(30, 30, scale=x) for x in scales))
