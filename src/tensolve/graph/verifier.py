"""The rules that every graph obeys, after tracing and after each pass."""

from collections.abc import Iterator
from typing import assert_never

import numpy as np

from tensolve.graph.effects import (
    binds,
    homes,
    is_mutable,
    is_stale,
    owners,
    reads,
    result_order,
    writes,
)
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Concatenate,
    Constant,
    Contract,
    Control,
    Factorise,
    Fresh,
    Gather,
    Graph,
    If,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
    Size,
    Update,
    View,
)
from tensolve.graph.printer import format_node, names
from tensolve.graph.traverse import operands, symbols
from tensolve.symbolic import Comparison, Expr, compare, product, total

Claims = Iterator[tuple[bool, str]]
"""Each is whether a rule is obeyed, and the rule."""


class InvalidGraph(Exception):
    """A pass broke one of the rules."""


def verify(graph: Graph, owned: int | None = None) -> None:
    """For a body, ``owned`` says how many of its inputs are consumed."""
    name = names(graph)
    defined: set[Node] = set()
    consumed: set[Node] = set()
    unbound = {symbol for node in graph.nodes for symbol in binds(node)}
    for node in graph.nodes:
        if node in defined or not defined.issuperset(operands(node)):
            raise InvalidGraph(f"{name[node]}: a node stands once, after its operands")
        for obeyed, rule in _claims(node):
            if not obeyed:
                raise InvalidGraph(f"{rule}:\n  {format_node(node, name)}")
        for stale in consumed & reads(operands(node)):
            line = format_node(node, name)
            raise InvalidGraph(f"{name[stale]} is read after its update:\n  {line}")
        unbound.difference_update(binds(node))
        if unbound and not unbound.isdisjoint(symbols(node)):
            raise InvalidGraph(f"{name[node]}: a size is bound before it is used")
        if isinstance(node, Control):
            for body in node.bodies:
                verify(body, len(node.consumed))
        defined.add(node)
        consumed.update(writes(node))
    for obeyed, rule in _output_claims(graph, consumed, owned):
        if not obeyed:
            raise InvalidGraph(rule)


def _output_claims(graph: Graph, consumed: set[Node], owned: int | None) -> Claims:
    def is_borrowed(node: Node) -> bool:
        return isinstance(node, Input) and node.index >= (owned or 0)

    owner, nodes = owners(graph), [output.node for output in graph.outputs]
    if owned is not None:
        yield not any(map(is_borrowed, consumed)), "a body only reads its captures"
    yield set(nodes) <= set(graph.nodes), "outputs are nodes of the graph"
    yield len(set(nodes)) == len(nodes), "no two outputs share a node"
    for output in graph.outputs:
        node, order = output.node, output.order
        yield sorted(order) == list(range(len(node.shape))), "an order has each axis"
        yield not is_stale([node], consumed), "no output is overwritten"
        yield not is_borrowed(owner.get(node, node)), "no output is an input"
        # Planning sees to the orders of a body, once it knows those of its inputs.
        if isinstance(node, Result) and node not in owner and owned is None:
            yield order == result_order(node), "a result keeps order"


def _claims(node: Node) -> Claims:
    rank = len(node.shape)
    if isinstance(node, View | Reshape | Gather | Scan | Fresh):
        yield node.dtype == node.operand.dtype, "the operand has the node's dtype"
    if isinstance(node, Concatenate | Contract):
        same = all(operand.dtype == node.dtype for operand in node.operands)
        yield same, "operands have the node's dtype"
    match node:
        case Input():
            yield len(node.strides) == rank, "each axis has a stride"
        case Constant():
            yield len(node.bits) == node.dtype.itemsize, "a constant is one element"
        case Size():
            yield rank == 0 and node.dtype == np.int64, "a size is an int64 scalar"
        case Iota():
            yield rank == 1 and node.dtype == np.int64, "an iota is an int64 vector"
        case Map():
            same = all(operand.shape == node.shape for operand in node.operands)
            yield same, "operands have the node's shape"
            yield _is_loop(node), "the dtypes are those of one of the op's loops"
        case View():
            axes = range(len(node.operand.shape))
            yield len(node.starts) == len(axes), "each operand axis has a start"
            yield len(node.moves) == rank, "each axis has its moves"
            moved = (axis for moves in node.moves for axis, _ in moves)
            yield all(axis in axes for axis in moved), "moves are along operand axes"
        case Reshape():
            sizes = compare(product(node.shape), product(node.operand.shape))
            yield sizes is not Comparison.DIFFERENT, "a reshape keeps the size"
        case Gather():
            yield from _gather_claims(node)
        case Concatenate():
            axis = node.axis
            length = total(operand.shape[axis] for operand in node.operands)
            yield length == node.shape[axis], "the parts add up"
            for x in node.operands:
                stretched = (*x.shape[:axis], length, *x.shape[axis + 1 :])
                yield stretched == node.shape, "the other axes agree"
        case Reduce():
            yield list(node.axes) == sorted(set(node.axes)), "axes are sorted"
            kept = (n for a, n in enumerate(node.operand.shape) if a not in node.axes)
            yield tuple(kept) == node.shape, "the other axes remain"
            if node.op in ("argmax", "argmin"):
                yield len(node.axes) == 1, "a position is along one axis"
                yield node.dtype == np.int64, "a position is an int64"
            else:
                yield node.dtype == node.operand.dtype, "a fold keeps the dtype"
        case Scan() | Fresh():
            yield node.shape == node.operand.shape, "the operand has the node's shape"
        case Contract():
            yield from _contract_claims(node)
        case Update():
            base, target, value = node.base, node.target, node.value
            yield is_mutable(base), "the base owns memory"
            yield node.shape == base.shape, "an update has its base's shape"
            yield value.shape == target.shape, "the value has the target's shape"
            given = node.dtype if node.combine else value.dtype
            yield node.dtype == base.dtype == given, "an update keeps the dtype"
        case Call() | Check():
            amended = (x.call if isinstance(x, Result) else x for x in writes(node))
            is_fresh = all(isinstance(x, Fresh | Factorise | Check) for x in amended)
            yield is_fresh, "what is amended is fresh"
            has_flag = isinstance(node, Call) or _is_scalar(node.when, np.bool_)
            yield has_flag, "a check has a flag"
        case BindSize():
            is_size = isinstance(node.value, Expr) or _is_scalar(node.value, np.int64)
            yield is_size, "a size is an int64 scalar"
        case Control():
            yield from _control_claims(node)
        case Result(call=Control() as control):
            given_back = control.bodies[0].outputs[node.index].node
            yield _are_alike(node, given_back), "a result is as its bodies give it"
        case Result():
            declared = writes(node.call) or getattr(node.call, "returns", ())
            forms = [(x.shape, x.dtype) for x in declared][node.index :][:1]
            yield forms == [(node.shape, node.dtype)], "a result is as declared"
        case _:
            assert_never(node)


def _control_claims(node: Control) -> Claims:
    yield all(map(is_mutable, node.consumed)), "what is consumed owns memory"
    yield len(set(node.consumed)) == len(node.consumed), "an array is consumed once"
    yield not is_stale(node.captured, {*node.consumed}), "no capture is consumed"
    for x in (x for body in node.bodies for x in body.nodes if isinstance(x, Input)):
        yield _are_alike(x, node.arguments[x.index]), "an input is as its argument"
    gives = [[output.node for output in body.outputs] for body in node.bodies]
    if isinstance(node, If):
        yield _is_scalar(node.condition, np.bool_), "a branch has a flag"
    if isinstance(node, Repeat):
        gives.append(list(node.consumed))
        flags = node.consumed[: node.is_conditional]
        yield all(_is_scalar(x, np.bool_) for x in flags), "a loop goes on by a flag"
    yield len(set(map(len, gives))) == 1, "bodies give as many results"
    for first, *others in zip(*gives, strict=True):
        yield all(_are_alike(first, x) for x in others), "bodies give results alike"
    for index, home in enumerate(homes(node)):
        orders = {body.outputs[index].order for body in node.bodies}
        yield home is not None or len(orders) == 1, "a result has one order"


def _are_alike(left: Node, right: Node) -> bool:
    """Their extents may be sizes that different scopes bind."""
    return (left.dtype, len(left.shape)) == (right.dtype, len(right.shape))


def _is_scalar(node: Node, dtype: type) -> bool:
    return node.shape == () and node.dtype == dtype


def _is_loop(node: Map) -> bool:
    dtypes = tuple(operand.dtype for operand in node.operands)
    if node.op == "where":
        return dtypes == (np.dtype(bool), node.dtype, node.dtype)
    if node.op in ("copy", "clip"):
        return all(dtype == node.dtype for dtype in dtypes)
    ufunc = getattr(np, node.op, None)
    if not isinstance(ufunc, np.ufunc):
        return True
    return ufunc.resolve_dtypes((*dtypes, None)) == (*dtypes, node.dtype)


def _gather_claims(node: Gather) -> Claims:
    yield len(node.coordinates) == len(node.operand.shape), "each axis is given"
    for extent, given in zip(node.operand.shape, node.coordinates, strict=True):
        if isinstance(given, int):
            yield node.shape[given] == extent, "a kept axis keeps its extent"
        else:
            fits = given.shape == node.shape and given.dtype == np.int64
            yield fits, "coordinates are int64, in the node's shape"


def _contract_claims(node: Contract) -> Claims:
    yield len(node.operands) == len(node.labels) >= 2, "there are two or more factors"
    extents: dict[int, Expr] = {}
    for operand, labels in zip(node.operands, node.labels, strict=True):
        yield len(set(labels)) == len(operand.shape), "each axis has its own label"
        for label, extent in zip(labels, operand.shape, strict=True):
            yield extents.setdefault(label, extent) == extent, "a label has one extent"
    shape = tuple(extents.get(label) for label in node.result_labels)
    yield shape == node.shape, "the result's labels give its shape"
