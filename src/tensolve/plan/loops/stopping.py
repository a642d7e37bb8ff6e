"""A safe point for a loop that stands for one whose steps had it."""

from dataclasses import replace

from tensolve.graph.effects import may_raise, writes
from tensolve.graph.nodes import Graph, Output, Repeat
from tensolve.graph.safe_points import is_safe_point
from tensolve.graph.traverse import prune, symbols
from tensolve.plan.kinds import Auxiliary
from tensolve.plan.loops.building import Body, Header, inline
from tensolve.symbolic import ONE, Expr


def between_blocks(blocks: Repeat, original: Repeat) -> Repeat:
    """Each step of ``blocks`` takes some whole steps of the original."""
    if (point := _safe_point(original)) is None:
        return blocks
    body = Body(original)
    body.run(point, {})
    (step,) = blocks.bodies
    results = inline(step, body.arrays, {}, body.nodes, {})
    outputs = tuple(
        Output(x, y.order) for x, y in zip(results, step.outputs, strict=True)
    )
    return replace(blocks, bodies=(Graph(tuple(body.nodes), outputs),))


def after_sharing(shared: Repeat, original: Repeat) -> Repeat:
    """It only writes into arrays, so the same stores are due wherever it ends."""
    if (point := _safe_point(original)) is None:
        return shared

    def once(body: Body, _: Expr) -> None:
        body.append(replace(shared, ends_early=True))
        body.run(point, {})

    return Body(original).loop(Header(Auxiliary, ONE, original.location), once)


def _safe_point(loop: Repeat) -> Graph | None:
    """The start of a step up to there, if that needs only the loop's arguments."""
    nodes = loop.bodies[0].nodes
    for end, node in enumerate(nodes, 1):
        if is_safe_point(node):
            start = prune(Graph(nodes[:end], ()))
            is_free = all(loop.counter not in symbols(x) for x in start.nodes)
            return start if is_free else None
        if writes(node) or may_raise(node):
            break
    return None
