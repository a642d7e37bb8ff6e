"""``grad`` and its kin, as their users call them."""

import collections
import gc
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from scipy.spatial.distance import cdist, pdist

import tensolve
from tensolve import NotCompiledError, grad, jacobian, jit, value_and_grad
from tests.autodiff.differences import assert_near, differences, normal
from tests.compiling import plan_of

Layer = collections.namedtuple("Layer", "weights bias")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_scipy_minimises_with_it():
    both = value_and_grad(rosenbrock)
    found = scipy.optimize.minimize(both, np.zeros(10), jac=True)
    assert_near(found.x, np.ones(10), 1e-5)
    assert both.cache_info().traces == 1


def test_scalars_and_dtypes():
    cube = grad(lambda x: x**3)
    for x in 2.0, np.float64(2), np.array(2.0), np.float32(2):
        assert cube(x) == 12
        assert type(cube(x)) is np.asarray(x).dtype.type
    assert grad(grad(grad(np.sin)))(0.0) == -1
    assert grad(lambda x: 1.0)(np.ones(3, "f")).tolist() == [0, 0, 0]


def test_nested_arguments():
    def loss(x, model, *, scale):
        layer, gain = model["layers"][0], model["gain"]
        return scale * gain * np.sum(x @ layer.weights + layer.bias)

    x, layer = normal(3), Layer(normal(3, 2), normal(2))
    model = {"layers": [layer], "gain": 2.0, "unset": None}
    of_model, of_x = grad(loss, (1, 0))(x, model, scale=3.0)
    (of_layer,) = of_model["layers"]
    assert type(of_layer) is Layer and of_model["unset"] is None
    assert_near(of_layer.weights, 6 * np.outer(x, [1, 1]))
    assert_near(of_layer.bias, [6, 6])
    assert_near(of_model["gain"], 3 * np.sum(x @ layer.weights + layer.bias))
    assert_near(of_x, 6 * layer.weights.sum(1))


def test_one_array_given_twice_has_two_gradients():
    x = normal(3)
    first, second = grad(lambda a, b: np.sum(a * b**2), (0, 1))(x, x)
    assert_near(first, x**2)
    assert_near(second, 2 * x**2)
    assert not np.shares_memory(*grad(lambda a, b: np.sum(a + b), (0, 1))(x, x))


def test_has_aux():
    def loss(x):
        return x @ x, {"twice": 2 * x}

    x = normal(4)
    (value, aux), gradient = value_and_grad(loss, has_aux=True)(x)
    assert_near(value, x @ x)
    assert_near(gradient, aux["twice"])
    assert_near(*(lambda g, aux: (g, aux["twice"]))(*grad(loss, has_aux=True)(x)))


def test_effects_happen_once(capsys):
    def loss(x, counts, rng, log):
        counts += 1
        x *= 2
        log.append(1)
        print("called")
        return np.sum(x**2 * rng.random(len(x)))

    x, counts, rng, log = np.ones(3), np.zeros(2), np.random.default_rng(0), []
    twin = np.random.default_rng(0)
    assert_near(grad(loss)(x, counts, rng, log), 8 * twin.random(3))
    assert (x.tolist(), counts.tolist(), log) == ([2, 2, 2], [1, 1], [1])
    assert rng.random() == twin.random()
    assert capsys.readouterr().out == "called\n"


def test_hessians():
    x, v = normal(9), normal(9, seed=1)
    expected = scipy.optimize.rosen_hess(x)
    assert_near(jacobian(grad(jit(rosenbrock)))(x), expected, 1e-13)
    assert_near(grad(lambda x, v: grad(rosenbrock)(x) @ v)(x, v), expected @ v, 1e-13)


def test_hessian_where_the_gradient_is_zero():
    hessian = jacobian(grad(lambda x: np.sum(np.sin(x)[1:] ** 2)))(np.zeros(3))
    assert_near(hessian, np.diag([0, 2, 2]), 0)


def test_nested_derivatives_keep_their_variables_apart():
    assert grad(lambda x: x * grad(lambda y: x + y)(x))(3.0) == 1


@pytest.mark.parametrize("rows", [2, 30])
def test_jacobian_in_either_direction(rows):
    def model(p, times):
        y = np.exp(-p[0] * times) * p[1]
        for _ in range(len(times)):
            y = y + 0.01 * np.sin(y * p[2])
        return np.stack([y, y * y], axis=1)

    p, times = normal(9), np.linspace(0, 1, rows)
    assert_near(jacobian(model)(p, times), differences(model, p, times))


def test_jacobian_of_several_results_and_arguments():
    x = normal(3)
    blocks = jacobian(lambda x, s: {"a": x * s, "b": x @ x}, (0, 1))(x, 2.0)
    expected = 2 * np.eye(3), x, 2 * x, 0.0
    for found, block in zip((*blocks["a"], *blocks["b"]), expected, strict=True):
        assert_near(found, block)


def test_in_a_training_loop():
    def loss(w, x, y):
        return np.mean((np.tanh(x @ w) - y) ** 2)

    def train(w, x, y, steps):
        w = w.copy()
        for _ in range(steps):
            w -= 0.1 * tensolve.grad(loss)(w, x, y)
        return w

    args = normal(9), normal(20, 9), normal(20)
    w, slope = args[0], grad(loss)
    for _ in range(12):
        w = w - 0.1 * slope(w, *args[1:])
    assert_near(jit(train, strict=True)(*args, 12), w, 1e-12)


def test_on_a_simulated_gpu():
    def loss(x, n):
        for _ in range(n):
            x = np.sin(x) * x[::-1]
        return rosenbrock(x)

    x = normal(9)
    assert_near(grad(jit(loss, device="cuda-sim"))(x, 3), grad(loss)(x, 3), 1e-12)


def test_explain_and_pickle():
    slope, x = grad(rosenbrock), normal(9)
    assert "grad(rosenbrock)" in str(slope.explain(x))
    assert_near(pickle.loads(pickle.dumps(slope))(x), scipy.optimize.rosen_der(x))


def test_under_strict_error_handling():
    with np.errstate(all="raise"):
        assert grad(np.sin)(0.0) == 1


def test_a_users_derivative():
    bessel = tensolve.differentiable(
        scipy.special.jv,
        lambda g, y, v, x: (None, g * scipy.special.jvp(v, x)),
        like=lambda v, x: x,
    )

    def loss(x):
        return np.sum(bessel(2, x * x) * x)

    gc.collect()
    x = normal(9)
    assert_near(grad(loss)(x), differences(loss, x))
    assert_near(
        jacobian(lambda s: bessel(1, s * x))(2.0), x * scipy.special.jvp(1, 2 * x)
    )
    with pytest.raises(NotCompiledError, match="`backward` function"):
        jacobian(grad(loss))(x)


def test_a_users_derivative_of_the_wrong_shape():
    twice = tensolve.differentiable(lambda x: 2 * x, lambda g, y, x: 2.0)
    with pytest.raises(TypeError, match=r"gave the shape \(\)"):
        grad(lambda x: twice(x).sum())(np.ones(3))


def foreign(x):
    return scipy.optimize.brentq(lambda t: t - x[0], -9, 9)


def no_rule(x):
    return np.linalg.cond(np.outer(x, x) + np.eye(len(x)), 1)


def drawn(x):
    return np.random.default_rng(0).gamma(x**2).sum()


def bits(x):
    return x.view(np.int64).view(float).sum()


@pytest.mark.parametrize("function", [no_rule, drawn, bits])
def test_what_has_no_derivative_names_its_line(function):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(NotCompiledError, match=rf"interface.py:{line}, there is no"):
        grad(function)(normal(3))


@pytest.mark.filterwarnings("ignore::tensolve.NotCompiledWarning")
def test_python_in_the_middle_is_an_error():
    line = foreign.__code__.co_firstlineno + 1
    for caller in grad(foreign), grad(jit(foreign)), jit(lambda x: grad(foreign)(x)):
        with pytest.raises(NotCompiledError, match=rf"interface.py:{line}"):
            caller(normal(3))


def wraps_inside(x):
    return tensolve.differentiable(np.sin, lambda g, y, x: g * np.cos(x))(x).sum()


def test_a_users_derivative_made_inside_names_its_line():
    line = wraps_inside.__code__.co_firstlineno + 1
    with pytest.raises(NotCompiledError, match=rf"interface.py:{line}, .* outside"):
        grad(wraps_inside)(normal(3))


def test_a_foreign_call_is_told_how_to_get_a_derivative():
    for call in np.roots, scipy.stats.norm.logpdf:
        with pytest.raises(NotCompiledError, match=r"tensolve\.differentiable"):
            grad(lambda x, call=call: np.sum(call(x)))(normal(3))


@pytest.mark.parametrize("measure", [lambda x: cdist(x, x), lambda x: pdist(x)])
def test_equal_points_bring_no_nan(measure):
    points = normal(4, 2)[[0, 1, 2, 3, 0]]

    def loss(scale):
        return np.exp(-measure(points / scale)).sum()

    assert_near(grad(loss)(1.5), (loss(1.5 + 1e-6) - loss(1.5 - 1e-6)) / 2e-6, 1e-6)


def test_a_bail_out_is_an_error():
    def huge(x, n):
        count = 1
        for _ in range(n):
            count *= 3
        return x / count

    assert_near(grad(huge)(1.0, 20), 3.0**-20)
    with pytest.raises(NotCompiledError, match="needs Python"):
        grad(huge)(1.0, 50)


def test_what_the_result_does_not_use_needs_no_derivative():
    found, _ = grad(lambda x: (x @ x, no_rule(x)), has_aux=True)(np.ones(3))
    assert_near(found, [2, 2, 2])


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: grad(np.sum)(np.arange(3)), TypeError, "argument 0 has the type int"),
        (lambda: grad(np.sin)(1), TypeError, "has the type int"),
        (lambda: grad(np.sin)(1j), TypeError, "has the type complex"),
        (lambda: grad(np.sin)(np.ones(2)), TypeError, "returns a scalar"),
        (lambda: grad(np.argmax)(np.ones(2)), TypeError, "the result has the type"),
        (lambda: grad(np.sin, 1)(1.0), TypeError, "argnums=1"),
        (lambda: grad(np.sin, "x"), TypeError, "argnums must be"),
        (lambda: grad(np.sin, has_aux=True)(1.0), TypeError, "a pair"),
        (lambda: grad(lambda x: x[5])(np.ones(2)), IndexError, "out of bounds"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_a_matrix_that_the_function_never_stores_is_not_stored():
    def energy(points):
        gaps = points[:, None] - points
        return np.sum(1 / np.sqrt((gaps**2).sum(-1) + 0.1))

    plan = plan_of(grad(energy).__wrapped__, normal(500, 3))
    assert all(sum(n.constant is None for n in x.shape) < 2 for x in plan.fusion.cuts)
    assert_near(grad(energy)(normal(9, 3)), differences(energy, normal(9, 3)))


def test_sinc_curves_at_zero():
    assert np.isclose(grad(grad(lambda x: np.sinc(x)))(0.0), -(np.pi**2) / 3)
