"""What a graph means, in slow and simple NumPy."""

import itertools
import operator
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Protocol, assert_never

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tensolve.graph import python_numbers
from tensolve.graph.effects import is_mutable, writes
from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Concatenate,
    Constant,
    Contract,
    Control,
    DType,
    Fresh,
    Gather,
    Graph,
    HostOp,
    If,
    Input,
    Iota,
    Map,
    Node,
    Order,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
    Size,
    Update,
    View,
    rank_of,
    spreads_nan,
    unqualified,
)
from tensolve.graph.warnings import noting_errors
from tensolve.symbolic import Atom, Expr, Symbol

Array = NDArray[Any]


_ON_SCALARS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": operator.abs,
}


class Witness(Protocol):
    """Gathers what a call has to warn of."""

    def note(self, site: int, errors: set[str]) -> None: ...

    def call(self, site: int | None, function: Callable[[], Any]) -> Any:
        """Make a library call."""


def evaluate(
    graph: Graph,
    inputs: Sequence[Any] | Mapping[int, Any],
    sizes: Mapping[Symbol, int],
    witness: Witness | None = None,
) -> list[Array]:
    """The graph's outputs. Updates of ``inputs`` happen in place."""
    evaluation = Evaluation(inputs, sizes, witness)
    for node in graph.nodes:
        evaluation.run(node)
    return [_dense(evaluation.values[out.node], out.order) for out in graph.outputs]


class Evaluation:
    def __init__(
        self,
        inputs: Sequence[Any] | Mapping[int, Any],
        sizes: Mapping[Symbol, int],
        witness: Witness | None = None,
    ) -> None:
        self.inputs, self.witness = inputs, witness
        self.sizes: dict[Atom, int] = dict(sizes.items())
        self.values: dict[Node, Any] = {}

    def run(self, node: Node) -> None:
        with noting_errors() as errors:
            value = self.compute(node)
        if not isinstance(node, HostOp):
            if self.witness and node.site is not None:
                self.witness.note(node.site, errors)
            value = np.asarray(value)
            declared = self._ints(node.shape), node.dtype
            if (value.shape, value.dtype) != declared:
                found = value.shape, value.dtype
                raise AssertionError(f"{type(node).__name__} {declared} gave {found}")
        self.values[node] = value

    def _ints(self, exprs: Sequence[Expr]) -> tuple[int, ...]:
        return tuple(expr.evaluate(self.sizes) for expr in exprs)

    def compute(self, node: Node) -> Any:
        values, shape = self.values, self._ints(node.shape)
        match node:
            case Input():
                return self.inputs[node.index]
            case Constant():
                return np.full(shape, node.value)
            case Size():
                size = node.value.evaluate(self.sizes)
                # One that fits where it is used may be computed elsewhere too.
                return np.int64((size + 2**63) % 2**64 - 2**63 if node.fits else size)
            case Iota():
                return np.arange(shape[0], dtype=np.int64)
            case Map():
                return _map(node, [values[operand] for operand in node.operands])
            case View() | Reshape() | Gather():
                return self._select(node, values[node.operand])
            case Concatenate():
                return np.concatenate([values[x] for x in node.operands], node.axis)
            case Reduce(op="argmax" | "argmin"):
                places = getattr(np, node.op)(values[node.operand], *node.axes)
                return places.astype(node.dtype)
            case Reduce():
                fold = getattr(np, node.op).reduce
                return fold(values[node.operand], node.axes, node.dtype)
            case Scan():
                fold = getattr(np, node.op).accumulate
                return fold(values[node.operand], node.axis, node.dtype)
            case Contract():
                return _contract(node, [values[x] for x in node.operands])
            case Fresh():
                return values[node.operand].copy()
            case Update():
                return self._update(node)
            case Call() | Check():
                return self._call(node)
            case BindSize(symbol=symbol):
                size, low = int(self._argument(node.value)), symbol.low
                self.sizes[symbol] = size if low is None else max(size, low)
            case Control():
                return self._control(node)
            case Result():
                return values[node.call][node.index]
            case _:
                assert_never(node)

    def _select(self, node: View | Reshape | Gather, operand: Array) -> Array:
        shape = self._ints(node.shape)
        if 0 in shape:
            return np.empty(shape, operand.dtype)
        if isinstance(node, Reshape):
            return operand.reshape(shape)
        if isinstance(node, View):
            return self._window(node, operand)
        grid = np.indices(shape, sparse=True)
        index = (
            grid[c] if isinstance(c, int) else self.values[c] for c in node.coordinates
        )
        return np.broadcast_to(operand[tuple(index)], shape)

    def _window(self, node: View, operand: Array) -> Array:
        shape, starts = self._ints(node.shape), self._ints(node.starts)
        lowest, highest, strides = list(starts), list(starts), []
        for extent, moves in zip(shape, node.moves, strict=True):
            steps = [(axis, step.evaluate(self.sizes)) for axis, step in moves]
            strides.append(sum(operand.strides[axis] * step for axis, step in steps))
            for axis, step in steps:
                (highest if step > 0 else lowest)[axis] += step * (extent - 1)
        for low, high, extent in zip(lowest, highest, operand.shape, strict=True):
            if low < 0 or high >= extent:
                raise AssertionError(f"a view spans {low}..{high} of {extent} elements")
        corner: Any = (*(slice(start, None) for start in starts), ...)
        return as_strided(operand[corner], shape, strides)

    def _update(self, node: Update) -> Array:
        """Send each element's number through the target, and write to those."""
        base: Array = self.values[node.base]
        chain, link = [], node.target
        while isinstance(link, View | Reshape | Gather):
            chain.append(link)
            link = link.operand
        numbers = np.arange(base.size).reshape(base.shape)
        for step in reversed(chain):
            numbers = self._select(step, numbers)
        flat = base.flatten()
        if node.combine:
            getattr(np, node.combine).at(flat, numbers, self.values[node.value])
        else:
            flat[numbers.ravel()] = self.values[node.value].ravel()
        base[...] = flat.reshape(base.shape)
        return base

    def _control(self, node: Control) -> list[Array]:
        state = [self.values[x] for x in node.consumed]
        captured = [self.values[x] for x in node.captured]

        if isinstance(node, If):
            arm = int(not self.values[node.condition])
            return self.run_body(node, arm, state + captured, self.sizes)
        if not isinstance(node, Repeat):
            return self.run_body(node, 0, state + captured, self.sizes)
        count = None if node.count is None else max(node.count.evaluate(self.sizes), 0)
        for step in itertools.islice(itertools.count(), count):
            if node.is_conditional and not state[0]:
                break
            sizes = {**self.sizes, node.counter: step}
            state = self.run_body(node, 0, state + captured, sizes)
        return state

    def run_body(
        self, control: Control, number: int, inputs: list[Array], sizes: dict[Any, int]
    ) -> list[Array]:
        body, inner = control.bodies[number], type(self)(inputs, sizes, self.witness)
        for node in body.nodes:
            inner.run(node)
        # Only memory that the body owns is sure to be no other array's.
        results = (output.node for output in body.outputs)
        return [
            inner.values[x] if is_mutable(x) else inner.values[x].copy()
            for x in results
        ]

    def _argument(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._argument, value))
        if isinstance(value, Expr):
            return value.evaluate(self.sizes)
        return self.values[value] if isinstance(value, Node) else value

    def _call(self, call: Call | Check) -> list[Array]:
        amended = [self.values[array] for array in writes(call)]
        if isinstance(call, Check):
            if self.values[call.when]:
                pkgutil.resolve_name(call.function)(*self._argument(call.arguments))
            return amended
        arguments, keywords = self._argument((call.arguments, call.keywords))
        function = pkgutil.resolve_name(call.function)
        bound = partial(function, *arguments, **dict(keywords))
        returned = self.witness.call(call.site, bound) if self.witness else bound()
        if amended:
            return amended
        parts = returned if isinstance(returned, tuple) else (returned,)
        arrays = []
        for declared, part in zip(call.returns, parts, strict=False):
            arrays.append(np.array(part, declared.dtype))
            for extent, found in zip(declared.shape, arrays[-1].shape, strict=True):
                if extent.atom is not None:
                    self.sizes.setdefault(extent.atom, found)
        return arrays


def _map(node: Map, operands: list[Array]) -> Any:
    op, dtypes = unqualified(node.op), [x.dtype for x in operands]
    if op == "ranked":
        ordered = np.sort(operands, axis=0)
        is_nan = np.isnan(ordered[-1]) & spreads_nan(node.op)
        return np.where(is_nan, ordered[-1], ordered[rank_of(node.op)])
    may_wrap = op in _ON_SCALARS and not possible_errors(op, dtypes, node.dtype)
    if may_wrap and node.site is not None:  # Only scalars tell of that.
        return _ON_SCALARS[op](*(x[()] for x in operands))
    return apply(op, operands, node.dtype)


def apply(op: str, operands: Sequence[Array], dtype: DType) -> Any:
    """What the ``op`` of a ``Map`` gives."""
    op = unqualified(op)
    match op:
        case "cast" | "copy":
            return operands[0].astype(dtype)
        case "power":
            # NumPy takes shortcuts for an exponent that is one number repeated.
            pairs = (np.stack([operand] * 2, axis=-1) for operand in operands)
            return np.power(*pairs)[..., 0]
        case "reinterpret":
            return operands[0].copy().view(dtype)
        case "wrap":
            return operands[0] + (operands[0] < 0) * operands[1]
        case "real" | "imag":
            return getattr(operands[0], op).copy()
        case "complex":
            joined = operands[0].astype(dtype)
            joined.imag = operands[1]
            return joined
    if op in python_numbers.OPERATIONS:
        return python_numbers.apply(op, operands, dtype)
    module = np if hasattr(np, op) else pkgutil.resolve_name("scipy.special")
    return getattr(module, op)(*operands)


def _contract(node: Contract, operands: list[Array]) -> Any:
    terms: list[Any] = []
    for operand, labels in zip(operands, node.labels, strict=True):
        terms += [operand, list(labels)]
    optimize = node.dtype.kind in "fc" and all(operand.size for operand in operands)
    with np.errstate(all="ignore"):
        result = np.einsum(*terms, list(node.result_labels), optimize=optimize)
    if node.site is not None and not np.isfinite(result).all():
        _multiply_and_add(node, operands)
    return result


def _multiply_and_add(node: Contract, operands: list[Array]) -> None:
    """For the errors, of which ``einsum`` tells nothing, and BLAS what it likes."""
    every = sorted(set().union(*node.labels))
    factors = (
        np.expand_dims(
            np.einsum(x, list(labels), sorted(labels)),
            [axis for axis, label in enumerate(every) if label not in labels],
        )
        for x, labels in zip(operands, node.labels, strict=True)
    )
    summed = (a for a, label in enumerate(every) if label not in node.result_labels)
    reduce(np.multiply, factors).sum(tuple(summed))


def _dense(array: Array, order: Order) -> Array:
    return array.transpose(order).copy().transpose(np.argsort(order))
