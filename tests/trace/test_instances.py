"""Objects that a jitted function makes, uses and returns."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pytest

import tensolve
from tests.oracle import Interpreted, assert_same_outcomes, jitted


@dataclass
class State:
    position: np.ndarray
    time: float = 0.0
    history: list = field(default_factory=list)

    @property
    def size(self):
        return np.abs(self.position).max()

    def moved(self, by):
        return type(self)(self.position + by, self.time + 1, [self.position])


@dataclass(frozen=True, slots=True)
class Fit:
    mean: np.ndarray
    scale: float = 1.0


@dataclass
class Scaled(State):
    def __post_init__(self):
        self.position = self.position / self.size


class Dual:
    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __mul__(self, other):
        slope = self.slope * other.value + self.value * other.slope
        return Dual(self.value * other.value, slope)


def changes_its_own(x):
    state = State(x)
    state.time += 2
    state.position += 1
    state.history.append(x[1:])
    return state, state.size, isinstance(state, State), hasattr(state, "other")


def changes_a_frozen_one(x):
    Fit(x).scale = 2.0


def calls():
    return [(np.arange(1.0, n),) for n in (12, 20)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: State(x * 2).moved(x).moved(1),
        lambda x: (Fit(x.mean()), Fit(scale=float(x.std()), mean=x[::2])),
        lambda x: dataclasses.replace(Fit(x, 2.0), mean=x + 1),
        lambda x: dataclasses.replace(Scaled(x, 1.0), position=x - 3),
        lambda x: (Dual(x, 1.0) * Dual(x, 1.0) * Dual(x, 1.0)).slope,
        lambda x: State(np.diag(product := np.outer(x, x)), history=[product]),
        lambda x: State(),
        lambda x: Fit(x, 1.0, 2.0),
        lambda x: dataclasses.replace(Fit(x), other=1),
        lambda x: State(x).other,
        changes_its_own,
    ],
)
@pytest.mark.parametrize("way", [Interpreted, jitted])
def test_instances_compile(function, way):
    assert_same_outcomes(way(function), function, calls)


def test_a_frozen_instance_stays_frozen():
    function = changes_a_frozen_one
    assert_same_outcomes(jitted(function, strict=False), function, calls)


def test_each_call_returns_objects_of_its_own():
    @tensolve.jit(strict=True)
    def function(x):
        dual = Dual(x, x * 2)
        return dual, dual

    (first, same), (second, _) = function(np.ones(3)), function(np.zeros(3))
    assert first is same and first is not second and type(first) is Dual
    assert vars(first).keys() == {"value", "slope"}
    assert (first.slope.sum(), second.slope.sum()) == (6, 0)


def test_a_class_needs_no_init():
    class Total:
        value = 0

        def add(self, x):
            self.value += x

    def function(x):
        total = Total()
        for item in x:
            total.add(item)
        return total.value, Total().value

    assert jitted(function)(np.arange(99.0)) == function(np.arange(99.0))
    with pytest.raises(TypeError, match="takes no arguments"):
        jitted(lambda x: Total(x))(np.ones(9))


def test_init_may_call_that_of_a_base():
    class Layer:
        def __init__(self, weights):
            super().__init__()
            self.weights = weights

        def __call__(self, x):
            return x * self.weights

    class Shifted(Layer):
        def __init__(self, weights, shift):
            super(Shifted, self).__init__(weights=weights)  # noqa: UP008
            self.shift = shift

        def __call__(self, x):
            return super().__call__(x) + self.shift

    def function(x):
        layer = Shifted(x + 1, 2)
        return sum(layer(x + k) for k in range(len(x)))

    x = np.arange(99.0)
    np.testing.assert_array_equal(jitted(function)(x), function(x))


def test_a_changed_class_is_seen(monkeypatch):
    function, x = jitted(lambda x: Dual(x, 1.0), strict=False), np.ones(3)
    assert function(x).slope == 1
    monkeypatch.setattr(Dual, "__init__", lambda self, a, b: setattr(self, "slope", 2))
    assert function(x).slope == 2
    monkeypatch.undo()
    seen = []
    watch = lambda self, name, value: seen.append(name)  # noqa: E731
    monkeypatch.setattr(Dual, "__setattr__", watch, raising=False)
    function(x)
    assert seen == ["value", "slope"]
    monkeypatch.undo()
    monkeypatch.setattr(
        Dual, "slope", property(fset=lambda _, v: seen.append(v)), False
    )
    function(x)
    assert seen[2:] == [1.0]
