"""Nothing that is passed to a call outlives it."""

import collections
import dataclasses
import enum
import functools
import gc
import types
import weakref

import numpy as np
import pytest

import tensolve
from tests.oracle import jitted

X = np.arange(20.0)


class Key:
    def __init__(self, w):
        self.w = w


class SlottedKey:
    __slots__ = ("w",)
    __init__ = Key.__init__


def holding(w):
    class Holder:
        data = w

        def __init__(self):
            self.ready = True

        def apply(self, x):
            return x * w

    return Holder


def derived(w):
    class Derived(holding(w)):
        def apply(self, x):
            return super().apply(x) + 1

    return Derived()


def executed(w, source="def f(x): return x * w"):
    scope = {"w": w}
    exec(source, scope)
    return scope["f"]


def module(w):
    made = types.ModuleType("made")
    made.w = w
    return made


def record(w):
    kind = collections.namedtuple("Record", "x")
    kind.data = w
    return kind(X)


def frozen(w):
    namespace = {"data": w}
    return dataclasses.make_dataclass("F", ["x"], frozen=True, namespace=namespace)(X)


def member(w, base=enum.Enum):
    kind = base("Mode", ["A"])
    kind.A.w = w
    return kind.A


def call(f):
    return f(X)


ACYCLIC = {
    "closure": (call, lambda w: lambda x: x * w),
    "default": (call, lambda w: lambda x, w=w: x * w),
    "partial": (call, lambda w: functools.partial(np.multiply, w)),
    "wraps": (call, lambda w: functools.wraps(call)(lambda x: x * w)),
    "errstate": (call, lambda w: np.errstate(all="ignore")(lambda x: x * w)),
    "key": (lambda d: [k.w * v for k, v in d.items()], lambda w: {Key(w): 2.0}),
    "slotted key": (lambda d: [k.w * d[k] for k in d], lambda w: {SlottedKey(w): 2.0}),
    "function key": (lambda d: [f(X) for f in d], lambda w: {(lambda x: x * w): 1}),
    "set member": (lambda k: len({k}) * k.w, Key),
    "module": (lambda m: m.w * 2, module),
}
CYCLIC = {
    "jitted": (call, lambda w: tensolve.jit(lambda x: x * w)),
    "executed": (call, executed),
    "executed lambda": (call, lambda w: executed(w, "f = lambda x: x * w")),
    "class": (lambda c: c.data * 2, holding),
    "instance": (lambda m: m.apply(X), lambda w: holding(w)()),
    "method": (call, lambda w: holding(w)().apply),
    "super": (lambda m: m.apply(X), derived),
    "made": (lambda c: c().apply(X), holding),
    "tested": (lambda c: X * isinstance(X, c), holding),
    "record": (lambda r: r._replace(x=r.x * 2)[0], record),
    "new record": (lambda r: r._replace(x=r.x * 2), record),
    "replaced": (lambda r: dataclasses.replace(r, x=r.x * 2).x, frozen),
    "enum": (lambda m: m.w * 2, member),
}
PLAIN = {
    "int enum": (lambda m: m.w * 2, lambda w: member(w, enum.IntEnum)),
    "subclass": (np.negative, lambda w: X.view(type("A", (np.ndarray,), {"w": w}))),
    "refused": (lambda m: (print(end=""), m.apply(X)), lambda w: holding(w)()),
    "frompyfunc": (lambda f: f(1.0), lambda w: np.frompyfunc(lambda x: x * w, 1, 1)),
    "metadata": (lambda d: d.itemsize, lambda w: np.dtype(float, metadata={"w": w})),
}
CASES = ACYCLIC | CYCLIC | PLAIN


def use(compiled, name, scale):
    function, make = CASES[name]
    w = X * scale
    argument = make(w)
    for _ in range(2):
        np.testing.assert_equal(compiled(argument), function(argument))
    return weakref.ref(w)


@pytest.mark.parametrize("name", CASES)
def test_an_argument_is_freed_and_its_successor_is_not_mistaken_for_it(name):
    compiled = jitted(CASES[name][0], strict=name not in PLAIN)
    gc.disable()
    try:
        for scale in (2, 3):
            watch = use(compiled, name, scale)
            if name not in ACYCLIC:
                gc.collect(0)
            assert watch() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["closure", "default", "partial"])
def test_fresh_functions_share_a_trace(name):
    compiled = tensolve.jit(call, strict=True)
    for scale in range(4):
        use(compiled, name, scale)
    assert compiled.cache_info().traces == 1


def test_a_dead_class_is_not_none():
    compiled = tensolve.jit(lambda c: X * (c is None), strict=True)
    compiled(holding(X))
    gc.collect()
    np.testing.assert_array_equal(compiled(None), X)


@pytest.mark.parametrize("device", [None, "cuda-sim"])
def test_explain_sees_through_weak_guards_and_keeps_nothing(device):
    compiled = tensolve.jit(lambda m: m.apply(X), strict=True, device=device)
    model = holding(X * 2)()
    watch = weakref.ref(model.data)
    compiled(model), compiled(model)
    assert "Holder" in compiled.explain(model).to_dict()["guards"]["unchanged"]
    assert compiled.cache_info().traces == 1
    del model
    gc.collect()
    assert watch() is None
