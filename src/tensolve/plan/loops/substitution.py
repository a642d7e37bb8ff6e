"""Blocked substitution, for steps like ``x[i] = (b[i] - a[i, :i] @ x[:i]) / a[i, i]``.

That is a triangular solve, and a row of a Cholesky or LU factor. For a panel of steps,
the terms that are known before its first are one matrix-vector product. Each step adds
only the few newer ones, as scalar code.
"""

from dataclasses import replace
from typing import NamedTuple

from tensolve.graph.effects import binds, may_raise, owners
from tensolve.graph.nodes import (
    Contract,
    Fresh,
    Graph,
    Input,
    Map,
    Moves,
    Node,
    Reduce,
    Repeat,
    Result,
    View,
)
from tensolve.graph.safe_points import unstoppable
from tensolve.graph.traverse import operands, prune, substitute, symbols
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.kinds import Blocks, Panel
from tensolve.plan.loops.building import Body, Header, Step, updates_in_place
from tensolve.plan.loops.stopping import between_blocks
from tensolve.plan.loops.touches import Touches, uses
from tensolve.plan.loops.verdicts import meetings
from tensolve.symbolic import ONE, Condition, Expr, Symbol, maximum, minimum

FEWEST_STEPS = 48
NARROWEST, _WIDEST = 16, 64
"""The product of a wide panel can be shared among threads."""
_PANELS = 32


class _Factor(NamedTuple):
    """A view on the argument in a ``slot``, whose start ``drifts`` with each step."""

    view: View
    slot: int
    drifts: Moves


class _Dot(NamedTuple):
    """It gains a term with each step, at its end or else ``at_front``."""

    total: Node
    product: Node
    factors: list[_Factor]
    at_front: bool

    @property
    def length(self) -> Expr:
        return self.factors[0].view.shape[0]


def in_panels(original: Repeat, assumptions: Assumptions) -> Repeat | None:
    loop = unstoppable(original)
    if loop.count is None or not updates_in_place(loop) or may_raise(loop):
        return None
    found = (_as_dot(node, loop) for node in loop.bodies[0].nodes)
    dot = next(filter(None, found), None)
    if dot is None or not _old_terms_stay(dot, loop, aside := assumptions.aside()):
        return None
    steps = loop.count.substitute(assumptions.guesses)
    if not all(
        map(
            assumptions.holds,
            (Condition.at_least(steps, FEWEST_STEPS), *aside.conditions),
        )
    ):
        return None
    count, where = loop.count, loop.location
    width = maximum(minimum(count // _PANELS, _WIDEST), NARROWEST)

    def one_panel(body: Body, number: Expr) -> None:
        first = body.bind(number * width)
        height = body.bind(minimum(width, count - first))
        sums = _old_sums(dot, loop.counter, body, first, height)
        counter = Symbol(f"{loop.counter.name}_in_panel")
        step = substitute(
            _with_new_terms(dot, loop, sums, counter),
            {},
            {loop.counter: first + counter.expr},
        )
        parts = loop.consumed, (), (step,), loop.by_reference, counter, height, False
        body.append(Panel((), loop.dtype, *parts, location=where), sums)

    panels = Header(Blocks, (count + width - 1) // width, where)
    return between_blocks(Body(loop).loop(panels, one_panel), original)


def _as_dot(total: Node, loop: Repeat) -> _Dot | None:
    """One of its factors must be a fixed part of an array that the loop writes."""
    (body,), product = loop.bodies, total
    if total.shape or total.dtype.char not in "fd":
        return None
    if isinstance(total, Reduce) and total.op == "add":
        product = total.operand
        if not (isinstance(product, Map) and product.op == "multiply"):
            return None
    elif not (isinstance(total, Contract) and total.labels[:1] == total.labels[1:]):
        return None
    views = [x for x in operands(product) if isinstance(x, View) and len(x.shape) == 1]
    if len(views) != 2 or views[0].shape[0].slope(loop.counter) != 1:
        return None
    inner, owner = {x for node in body.nodes for x in binds(node)}, owners(body)
    if (product is not total and uses(body)[product] > 1) or any(
        inner & symbols(x) for x in views
    ):
        return None
    for at_front in (False, True):
        factors = []
        for view in views:
            array = owner.get(view.operand, view.operand)
            drifts = _drifts(view, loop.counter, at_front)
            if isinstance(array, Input) and drifts is not None:
                factors.append(_Factor(view, array.index, drifts))
        written = (x for x in factors if x.slot < len(loop.consumed))
        if len(factors) == 2 and any(not x.drifts for x in written):
            is_matrix = any(x.drifts for x in factors)
            return _Dot(total, product, factors, at_front) if is_matrix else None
    return None


def _drifts(view: View, counter: Symbol, at_front: bool) -> Moves | None:
    """How the element for one and the same term moves, if by constants."""
    along, drifts = dict(view.moves[0]), []
    for axis, start in enumerate(view.starts):
        slope, step = start.slope(counter), along.get(axis)
        if slope is None or any(x.constant is None for x in (slope, *along.values())):
            return None
        drifts.append((axis, slope + step if at_front and step is not None else slope))
    return tuple((axis, slope) for axis, slope in drifts if slope != 0)


def _panel(factor: _Factor, array: Node, height: Expr) -> View:
    """The terms that a step has, for it and the next ones."""
    view = factor.view
    shape, moves = (height, *view.shape), (factor.drifts, *view.moves)
    return replace(view, shape=shape, operand=array, moves=moves)


def _old_terms_stay(dot: _Dot, loop: Repeat, assumptions: Assumptions) -> bool:
    """Whether no step writes what that reads for it or an earlier step."""
    assert loop.count is not None
    (body,), left = loop.bodies, loop.count - loop.counter.expr
    inputs = {x.index: x for x in body.nodes if isinstance(x, Input)}
    views = tuple(_panel(x, inputs[x.slot], left) for x in dot.factors)
    probe = Map(views[0].shape, dot.total.dtype, "multiply", views)
    nodes = dict.fromkeys((*inputs.values(), *views, probe, *body.nodes))
    probed = replace(loop, bodies=(replace(body, nodes=tuple(nodes)),))
    return not any(
        first.node is probe
        and meeting.is_possible(Condition.at_least(meeting.gaps[0], 0))
        for first, _, meeting in meetings(Touches(probed), [probed], assumptions)
    )


def _old_sums(
    dot: _Dot, counter: Symbol, body: Body, first: Expr, height: Expr
) -> Node:
    panels = [_panel(x, body.arrays[x.slot], height) for x in dot.factors]
    if isinstance(dot.total, Contract):
        views = tuple(
            x if x.moves[0] else replace(x, shape=x.shape[1:], moves=x.moves[1:])
            for x in panels
        )
        labels = tuple((0, 1)[-len(x.shape) :] for x in views)
        made: list[Node] = [*views]
        made.append(
            replace(
                dot.total,
                shape=(height,),
                operands=views,
                labels=labels,
                result_labels=(0,),
            )
        )
    else:
        assert isinstance(dot.product, Map) and isinstance(dot.total, Reduce)
        terms = replace(dot.product, shape=panels[0].shape, operands=tuple(panels))
        made = [
            *panels,
            terms,
            replace(dot.total, shape=(height,), operand=terms, axes=(1,)),
        ]
    body.nodes += substitute(
        Graph(tuple(made), ()), {x: x for x in body.arrays}, {counter: first}
    ).nodes
    return body.nodes[-1]


def _with_new_terms(dot: _Dot, loop: Repeat, sums: Node, done: Symbol) -> Graph:
    """The step, after so many in its panel. The old sums are one more argument."""
    (body,), dtype, where = loop.bodies, dot.total.dtype, dot.total.location
    given, term = (
        Input(sums.shape, dtype, len(loop.arguments), (ONE,)),
        Symbol(f"{done.name}_term"),
    )
    # The newest goes last, since the step before has only just made it.
    later = done.expr - term.expr
    place = later - 1 if dot.at_front else dot.length - later
    old = View((), dtype, given, (done.expr,), ())
    arrays = (x.view.operand for x in dot.factors)
    step = Step((start := Fresh((), dtype, old), *arrays))
    before, *inputs = step.inputs
    factors = []
    for (view, _, _), array in zip(dot.factors, inputs, strict=True):
        along = dict(view.moves[0])
        at = (x + place * along.get(axis, 0) for axis, x in enumerate(view.starts))
        factors.append(step.load(array, tuple(at), dtype))
    sites = dot.product.site, dot.total.site
    new = step.add(
        Map((), dtype, "multiply", tuple(factors), location=where, site=sites[0])
    )
    after = step.add(
        Map((), dtype, "add", (before, new), location=where, site=sites[1])
    )
    terms = step.loop(Header(Blocks, done.expr, where, term), after)
    total = Result((), dtype, terms, 0, location=where)
    cut = body.nodes.index(dot.total)
    nodes = given, *body.nodes[:cut], old, start, terms, total, *body.nodes[cut:]
    return prune(substitute(Graph(nodes, body.outputs), {dot.total: total}))
