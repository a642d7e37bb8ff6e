"""Equal operations on equal values give equal bits, whatever holds the values."""

import cmath
import math

import numpy as np
import pytest

import tensolve

RNG = np.random.default_rng(0)
REALS = RNG.uniform(0.1, 0.9, 37)

FUNCTIONS = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh"
NAMES = {name: name for name in FUNCTIONS.split()} | {
    f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "tanh")
}
EXPONENTS = [3, 4, 7, -2, -3, 1.5, -1.5, 2.5, -0.5, 1 / 3, 2.7]


def compiled(source, **options):
    scope = {"np": np, "math": math, "cmath": cmath}
    return tensolve.jit(eval(source, scope), strict=True, **options)


def assert_equal_everywhere(function, values):
    """``function(x, p)`` gives equal rows where ``x`` is full of ``p``."""
    for value in values:
        first, *others = function(np.full(19, value), float(value))
        for number, row in enumerate(others, 1):
            assert (row == first).all(), f"form {number} at {value!r}"


def rows(*forms):
    return f"lambda x, p: [x * 0 + y for y in ({', '.join(forms)})]"


@pytest.mark.parametrize("name", NAMES)
def test_a_function_of_arguments(name):
    ours, theirs = f"np.{name}", f"math.{NAMES[name]}"
    forms = [f"{theirs}(p)", f"{ours}(x)", f"{ours}(p)", f"{theirs}(x[3])"]
    forms += [f"float({ours}(p))", f"-({theirs}(p) * -2) / 2"]
    assert_equal_everywhere(compiled(rows(*forms)), REALS)


@pytest.mark.parametrize("dtype", "efdFD")
@pytest.mark.parametrize("name", ["exp", "log", "tanh"])
def test_a_function_of_constants(name, dtype):
    kind, values = np.dtype(dtype).type, REALS[:8] + 0.3j * (dtype in "FD")
    values = (values if dtype in "FD" else values.real).astype(dtype)
    forms = [f"np.{name}(np.{kind.__name__}({v!r}))" for v in values.tolist()]
    if dtype in "dD":
        module = "math" if dtype == "d" else "cmath"
        forms += [f"{module}.{name}({v!r})" for v in values.tolist()]
    function = compiled(f"lambda x: (np.array([{', '.join(forms)}]), np.{name}(x))")
    constants, expected = function(values)
    assert (constants.reshape(-1, len(values)) == expected).all()


@pytest.mark.parametrize("y", EXPONENTS)
def test_a_power_of_arguments(y):
    forms = [f"p ** {y}", f"x ** {y}", f"x[1] ** {y}", f"math.pow(p, {y})"]
    assert_equal_everywhere(compiled(rows(*forms)), REALS * 20)


@pytest.mark.parametrize("dtype", "efd")
@pytest.mark.parametrize("y", [3, -1.5, 2, 0.5, -1, 1])
def test_an_exponent_that_is_data(y, dtype):
    function = compiled(f"lambda x, y: (2 * x ** {y}, 2 * x ** y, 2 * x ** y[0])")
    x = RNG.uniform(0.5, 20, 5001).astype(dtype)
    first, *others = function(x, np.full_like(x, y))
    assert (np.array(others) == first).all()


@pytest.mark.parametrize("y", EXPONENTS)
def test_a_power_is_the_one_that_python_folds(y):
    x = RNG.uniform(0.1, 30, 3000)
    difference = compiled(f"lambda x, folded: 3 * x ** {y} - 3 * folded")
    folded = np.array([value**y for value in x.tolist()])
    assert np.count_nonzero(difference(x, folded)) <= 15


@pytest.mark.parametrize("form", ["{} ** 3", "{} ** 2.7", "np.log({})", "np.sin({})"])
def test_on_the_simulated_gpu(form):
    forms = [form.format(x) for x in ("x", "p", "x[2]", "np.float64(p)")]
    assert_equal_everywhere(compiled(rows(*forms), device="cuda-sim"), REALS[:6])


def test_a_product_of_complex_constants():
    z = (REALS[:12] + 1j * REALS[-12:]).tolist()
    products = ", ".join(f"np.multiply({w!r}, 0.3 + 0.7j)" for w in z)
    function = compiled(f"lambda z: np.array([{products}]) - z * (0.3 + 0.7j)")
    assert not function(np.array(z)).any()


def test_a_size_is_a_number_like_any_other():
    function = compiled("lambda x: np.log(x) - math.log(len(x))")
    assert not any(function(np.full(n, float(n))).any() for n in range(2, 200))


def test_python_keeps_its_own_value():
    function = compiled("lambda x, p: (np.exp(x), math.exp(p), int(math.log(p, 10)))")
    for p in REALS.tolist():
        assert function(REALS, p)[1:] == (math.exp(p), int(math.log(p, 10)))


def test_a_function_that_no_array_needs_is_pythons():
    function = compiled("lambda x, p: x * math.exp(p) * np.tanh(0.3)")
    for p in REALS.tolist():
        assert (function(REALS, p) == REALS * math.exp(p) * np.tanh(0.3)).all()


@pytest.mark.parametrize(
    "source",
    [
        "(np.log(x) / np.log({base})).astype(int)",
        "np.floor(np.log(x) / math.log({base})) + 1",
        "np.ceil(np.log(1 / x) * (1 / math.log({base})))",
        "np.log(x) // np.log(x[1])",
    ],
)
@pytest.mark.parametrize("base", [2, 3, 5, 10])
def test_truncated_logarithms_of_powers(source, base):
    source = "lambda x: " + source.format(base=base)
    x = np.array([base**k for k in range(19)])
    np.testing.assert_array_equal(compiled(source)(x), eval(source)(x))


def test_truncated_roots_of_powers():
    function = compiled("lambda x, k: (x ** (1 / k)).astype(int)")
    for k in (2, 3, 4, 5):
        x = np.arange(1.0, 100) ** k
        assert function(x, k).tolist() == [int(v ** (1 / k)) for v in x.tolist()]
