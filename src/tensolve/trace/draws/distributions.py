"""The methods that draw from a distribution, and what each parameter may be."""

import math
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import Constant, DType, Node, Shape
from tensolve.symbolic import product
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.draws.stream import Native, Stream
from tensolve.trace.numbers.flags import Flag, as_flag, every, negation, predicate
from tensolve.trace.numbers.symbols import integer_from
from tensolve.trace.recorder import BOOL, FLOAT32, FLOAT64, INT64, Recorder
from tensolve.trace.rules.operands import (
    as_array,
    as_dtype,
    as_shape,
    broadcast_shapes,
    same_shape,
    stretch,
)
from tensolve.trace.rules.ufuncs import any_true
from tensolve.trace.strides import c_order
from tensolve.trace.windows import Reshaped


class Parameter(NamedTuple):
    """NumPy surely takes any value from ``low`` to ``high``. -0.0 is below 0."""

    name: str
    default: float | None = None
    low: float = -math.inf
    high: float = math.inf
    dtype: DType = FLOAT64


def _positive(*names: str) -> list[Parameter]:
    return [Parameter(name, None, 1e-300) for name in names]


_LOCATION, _SCALE = Parameter("loc", 0.0), Parameter("scale", 1.0, 0)
_SHAPE, _NONCENTRALITY = Parameter("shape", None, 0), Parameter("nonc", None, 0)
_MOST_EVENTS = 1e18 if np.dtype(np.long) == INT64 else 2e9
CHANCE = Parameter("p", None, 0, 1)
TRIALS = Parameter("n", None, 0, int(_MOST_EVENTS), INT64)

_REAL: dict[str, list[Parameter]] = {
    **{
        name: [_LOCATION, _SCALE]
        for name in ("normal", "laplace", "logistic", "gumbel")
    },
    **{name: [_SCALE] for name in ("exponential", "rayleigh")},
    **{name: _positive("a") for name in ("pareto", "power")},
    **{name: _positive("df") for name in ("chisquare", "standard_t")},
    "uniform": [Parameter("low", 0.0), Parameter("high", 1.0)],
    "lognormal": [Parameter("mean", 0.0), Parameter("sigma", 1.0, 0)],
    "gamma": [_SHAPE, _SCALE],
    "standard_gamma": [_SHAPE],
    "standard_cauchy": [],
    "beta": _positive("a", "b"),
    "f": _positive("dfnum", "dfden"),
    "wald": _positive("mean", "scale"),
    "weibull": [Parameter("a", None, 0)],
    "vonmises": [Parameter("mu"), Parameter("kappa", None, 0)],
    "noncentral_chisquare": [*_positive("df"), _NONCENTRALITY],
    "noncentral_f": [*_positive("dfnum", "dfden"), _NONCENTRALITY],
    "triangular": [Parameter(name) for name in ("left", "mode", "right")],
}
_WHOLE: dict[str, list[Parameter]] = {
    "poisson": [Parameter("lam", 1.0, 0, _MOST_EVENTS)],
    "binomial": [TRIALS, CHANCE],
    "geometric": [Parameter("p", None, 1e-300, 1)],
    "zipf": [Parameter("a", None, 1.000001)],
    "logseries": [Parameter("p", None, 0, 0.999999)],
    "negative_binomial": [Parameter("n"), CHANCE],
    "hypergeometric": [TRIALS._replace(name=x) for x in ("ngood", "nbad", "nsample")],
}
DISTRIBUTIONS = _REAL | _WHOLE

_LEFT_TO_NUMPY = ("triangular", "negative_binomial", "hypergeometric")
"""Their parameters constrain one another."""
_SAME_IN_LEGACY = ("laplace", "logistic", "gumbel", "poisson")
_FROM_GAMMA = ("standard_gamma", "gamma", "chisquare")
_SCALED = {
    "normal": "standard_normal",
    "lognormal": "standard_normal",
    "exponential": "standard_exponential",
    "uniform": "random",
}
_LOCATED = ("laplace", "logistic", "gumbel", "rayleigh", "gamma")
"""For a derivative, these too are drawn in their standard forms and then scaled."""
_LEGACY = "legacy", "log", "exp", "pow"
SHARES_BINOMIAL = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"
"""Later, only ``Generator`` has a corrected test of acceptance."""


def as_result(t: Recorder, node: Node, size: Any) -> Any:
    """With no ``size``, one number is Python's own."""
    if node.shape or size is not None:
        return Array.of(t, node)
    if node.dtype.kind == "f":
        return GraphNumber(t.cast(node, FLOAT64), float)
    return integer_from(t, node)


def as_size(t: Recorder, size: Any) -> Shape | None:
    return None if size is None else as_shape(t, size)


def standard(
    t: Recorder,
    stream: Stream,
    name: str,
    size: Any = None,
    dtype: Any = FLOAT64,
    *,
    out: Any = None,
) -> Any:
    """``random``, ``standard_normal`` and ``standard_exponential``."""
    shape, kind = as_size(t, size), as_dtype(dtype)
    if kind not in (FLOAT32, FLOAT64):
        raise TypeError("the dtype is not float32 or float64")
    if out is None:
        return as_result(t, standard_node(stream, name, shape, kind), size)
    if not isinstance(out, Array) or out.dtype != kind:
        raise TypeError("`out` is not an array of the dtype")
    if out.is_scalar or not out.writable or not out.is_dense(c_order(out.ndim)):
        raise ValueError("`out` is not writable and in C order")
    same_shape(t, out.shape, out.shape if shape is None else shape)
    out.write(standard_node(stream, name, out.shape, kind))
    return out


def standard_node(stream: Stream, name: str, shape: Shape | None, dtype: DType) -> Node:
    if name == "random":
        native = stream.native("uniform")
    elif stream.is_legacy:
        native = stream.native(*_LEGACY)
    elif dtype == FLOAT32:
        native = stream.native("routine", f"random_{name}_f")
    else:
        native = stream.native("ziggurat", f"random_{name}")
    options = {"dtype": dtype.name} if dtype == FLOAT32 else {}
    node: Node = stream.draw(
        name, native, (), shape or (), dtype, size=shape, **options
    )
    return node


def distribution(
    t: Recorder, stream: Stream, name: str, /, *args: Any, **kwargs: Any
) -> Any:
    parameters = DISTRIBUTIONS[name]
    *given, size = _bind(parameters, args, kwargs)
    nodes = [
        as_parameter(t, x, p.dtype) for x, p in zip(given, parameters, strict=True)
    ]
    wanted = as_size(t, size)
    shape = broadcast_shapes(t, *map(t.shape, nodes), wanted or ())
    shape = shape if wanted is None else same_shape(t, wanted, shape)
    is_scaled = name in _SCALED
    if name == "lognormal":  # A `Generator` is followed to the bit, by its own `exp`.
        is_scaled = stream.is_legacy or bool(t.derivatives)
    native = () if is_scaled else _native(stream, name)
    is_split = name in _LOCATED and bool(t.derivatives)
    if is_scaled or native or is_split:
        tests = (is_within(t, *pair) for pair in zip(nodes, parameters, strict=True))
        is_valid = (
            _has_range(t, stream, *nodes) if name == "uniform" else every(t, *tests)
        )
        stream.check(negation(t, is_valid), name, nodes)
    if is_scaled:
        drawn = standard_node(stream, _SCALED[name], shape, FLOAT64)
        return as_result(t, _scaled(t, name, drawn, nodes), size)
    scales: list[Node] = []
    if native and stream.is_legacy and name in _FROM_GAMMA:
        name, (nodes, scales) = "standard_gamma", _as_gamma(t, name, nodes)
    elif is_split:
        kept = nodes[:1] if name == "gamma" else []
        units = [t.constant(x.default, FLOAT64) for x in parameters[len(kept) :]]
        nodes, scales, wanted = kept + units, nodes[len(kept) :], shape or wanted
    dtype = INT64 if name in _WHOLE else FLOAT64
    if native and any(node.shape for node in nodes):
        flat = Reshaped((product(shape),))
        nodes = [t.select(t.broadcast(x, shape), flat) if x.shape else x for x in nodes]
        drawn = stream.draw(name, native, nodes, flat.shape, dtype)
        drawn = t.select(drawn, Reshaped(shape))
    else:
        drawn = stream.draw(name, native, nodes, shape, dtype, size=wanted)
    if name in _WHOLE:
        drawn = t.cast(drawn, stream.integer)
    return as_result(t, _scaled(t, name, drawn, scales) if scales else drawn, size)


def _bind(parameters: list[Parameter], args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The parameters' values, and then ``size``."""
    defaults = {x.name: x.default for x in parameters} | {"size": None}
    positional = dict(zip(defaults, args, strict=False))
    if len(args) > len(defaults) or kwargs.keys() - (defaults.keys() - positional):
        raise TypeError("it has other arguments than its parameters and `size`")
    return list((defaults | positional | kwargs).values())


def as_parameter(t: Recorder, value: Any, dtype: DType) -> Node:
    x = as_array(t, value)
    if not np.can_cast(x.dtype, dtype):
        raise TypeError(f"a parameter of {x.dtype} does not convert to {dtype}")
    return t.snapshot(t.cast(x.node, dtype))


def _native(stream: Stream, name: str) -> Native:
    if name in _LEFT_TO_NUMPY:
        return ()
    if name == "binomial" and (SHARES_BINOMIAL or not stream.is_legacy):
        return stream.native(name, "random_binomial")
    if stream.is_legacy and name not in _SAME_IN_LEGACY:
        return stream.native(*_LEGACY) if name in (*_FROM_GAMMA, "beta") else ()
    return stream.native("routine", f"random_{name}")


def _as_gamma(
    t: Recorder, name: str, nodes: list[Node]
) -> tuple[list[Node], list[Node]]:
    """The shape and any scale with which a ``RandomState`` draws from that family."""
    if name == "chisquare":
        half, two = (t.constant(x, FLOAT64) for x in (0.5, 2))
        return [t.map("multiply", FLOAT64, nodes[0], half)], [two]
    return nodes[:1], nodes[1:]


def _all(t: Recorder, op: str, node: Node, *limits: float) -> Flag:
    flags = predicate(t, op, node, *(t.constant(x, node.dtype) for x in limits))
    if isinstance(flags, bool) or not node.shape:
        return flags
    return negation(t, as_flag(any_true(t, t.map("logical_not", BOOL, flags.node))))


def is_within(t: Recorder, node: Node, parameter: Parameter) -> Flag:
    _, _, low, high, dtype = parameter
    tests = [_all(t, "greater_equal", node, low)] if low > -math.inf else []
    tests += [_all(t, "less_equal", node, high)] if high < math.inf else []
    if low == 0 and dtype == FLOAT64:
        signs = predicate(t, "signbit", node)
        is_signed = (
            signs if isinstance(signs, bool) else as_flag(any_true(t, signs.node))
        )
        tests.append(negation(t, is_signed))
    return every(t, *tests)


def _has_range(t: Recorder, stream: Stream, low: Node, high: Node) -> Flag:
    largest = float(np.finfo(float).max)
    limits = Parameter("", None, -largest if stream.is_legacy else 0, largest)
    return is_within(t, _difference(t, high, low), limits)


def _difference(t: Recorder, high: Node, low: Node) -> Node:
    shape = broadcast_shapes(t, t.shape(high), t.shape(low))
    if isinstance(high, Constant) and isinstance(low, Constant):
        return t.constant(high.value.item() - low.value.item(), FLOAT64, shape)
    return t.map("subtract", FLOAT64, *(stretch(t, x, shape) for x in (high, low)))


def _scaled(t: Recorder, name: str, drawn: Node, nodes: list[Node]) -> Node:
    """By NumPy's own formulas, which then fuse with what uses them."""
    *start, scale = nodes
    if name == "uniform":
        scale = _difference(t, scale, *start)
    for op, node in zip(("multiply", "add"), (scale, *start), strict=False):
        drawn = t.map(op, FLOAT64, drawn, t.broadcast(node, t.shape(drawn)))
    return t.map("exp", FLOAT64, drawn) if name == "lognormal" else drawn
