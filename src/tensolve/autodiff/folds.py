"""The rules of reductions, scans and contractions."""

from collections.abc import Sequence

from tensolve.autodiff.elementwise import formula
from tensolve.autodiff.values import Value, contract, extents_of
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import Contract, Reduce, Scan
from tensolve.symbolic import ONE, product

EXTREMA = frozenset({"maximum", "minimum", "fmax", "fmin"})
SYMMETRIC = frozenset({"logaddexp", "logaddexp2", "hypot"})
"""The slope along an operand needs only that operand and the result."""

_FEW_SUMS = 128


def of_reduce(node: Reduce, g: Value, y: Value, x: Value) -> Value:
    def spread(value: Value) -> Value:
        return value.spread(x.shape, node.axes)

    if node.op == "add":
        return spread(g)
    if node.op in EXTREMA:
        wins = x.equals(spread(y))
        return wins.choose(spread(g / wins.cast(x.dtype).sum(node.axes)), 0)
    if node.op in SYMMETRIC:
        return formula(node.op, 0)(spread(g), spread(y), x, x)
    if node.op == "multiply":
        return spread(g) * _product_of_others(x, node.axes)
    raise NoDerivative(f"`np.{node.op}.reduce`")


def _product_of_others(x: Value, axes: Sequence[int]) -> Value:
    """With no division, so that it is exact at zeros."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    order, last = [*kept, *axes], len(kept)
    moved = x.transpose(order)
    rows = moved.reshape((*moved.shape[:last], product(moved.shape[last:])))
    before = rows.scan("multiply", last).shifted(last, 1)
    after = rows.flip(last).scan("multiply", last).shifted(last, 1).flip(last)
    others = (before * after).reshape(moved.shape)
    return others.transpose([order.index(axis) for axis in range(x.ndim)])


def of_scan(node: Scan, g: Value, y: Value, x: Value) -> Value:
    axis = node.axis
    if node.op == "add":
        return g.flip(axis).scan("add", axis).flip(axis)
    # Each result is `op` of the one before and an element, so cotangents flow back.
    w, order = g.w, [axis, *(a for a in range(x.ndim) if a != axis)]
    g, y, x = (value.transpose(order) for value in (g, y, x))
    counter, body, row = w.symbol(), w.another(), x.shape[1:]
    at = x.shape[0] - 1 - counter.expr
    totals = body.head(0, x.shape, x.dtype)
    here, there = (body.block(totals, row, [step]) for step in (at, at - ONE))
    rows = (body.block(v.node, row, [k]) for v, k in [(y, at), (y, at - 1), (x, at)])
    given = [Value(body, each) for each in (body.copy(here), *rows)]
    earlier = Value(body, there) + formula(node.op, 0)(*given)
    own = formula(node.op, 1)(*given)
    passed = body.update(there, earlier.node)
    done = body.update(body.block(passed, row, [at]), own.node)
    (result,) = w.repeat(counter, x.shape[0] - 1, [w.fresh(g.node)], body, [done])
    return Value(w, result).transpose([order.index(a) for a in range(x.ndim)])


def of_contract(
    node: Contract, g: Value, factors: Sequence[Value], position: int, is_masked: bool
) -> Value:
    """If ``g`` ``is_masked``, what only its zeros multiply may be NaN or infinite."""
    others = [k for k in range(len(factors)) if k != position]
    given = [factors[k] for k in others]
    labels = [node.labels[k] for k in others]
    if is_masked:
        pairs = zip(given, labels, strict=True)
        given = [_finite_if_unused(x, own, g, node.result_labels) for x, own in pairs]
    labels.insert(0, node.result_labels)
    own, present = node.labels[position], set().union(*labels)
    kept = tuple(label for label in own if label in present)
    summed = _contracted([g, *given], labels, kept, node.in_loops)
    absent = (axis for axis, label in enumerate(own) if label not in present)
    return summed.spread(factors[position].shape, absent)


def _contracted(
    factors: list[Value],
    labels: list[tuple[int, ...]],
    kept: tuple[int, ...],
    in_loops: bool,
) -> Value:
    """A small filter's gradient is a sum that fits in registers, with no tiles."""
    extents = extents_of(factors, labels)
    summed = [label for label in extents if label not in kept]
    size = product(extents[label] for label in kept).constant
    if size is None or size > _FEW_SUMS or len(summed) < 2 or len(factors) > 2:
        return contract(factors, labels, kept, in_loops)
    inner = sorted(kept, key=lambda label: label in labels[0])
    order = summed + inner
    shape = tuple(extents[label] for label in order)
    left, right = (
        x.view(shape, [own.index(label) if label in own else None for label in order])
        for x, own in zip(factors, labels, strict=True)
    )
    # Stored, or else its user's loops would take the place of these.
    sums = Value(left.w, left.w.fresh((left * right).sum(range(len(summed))).node))
    return sums.transpose([inner.index(label) for label in kept])


def _finite_if_unused(
    x: Value, labels: tuple[int, ...], g: Value, result: tuple[int, ...]
) -> Value:
    shared = [label for label in result if label in labels]
    others = (axis for axis, label in enumerate(result) if label not in labels)
    is_unused = g.equals(0).reduce("logical_and", others)
    axes = [shared.index(label) if label in shared else None for label in labels]
    return (is_unused.view(x.shape, axes) & ~x.map("isfinite")).choose(0, x)
