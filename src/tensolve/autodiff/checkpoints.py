"""Trading a long tape for a second run of the loop.

The loop saves its state about every ``sqrt(count)`` steps. The backward pass runs one
such segment again at a time, and so needs only that segment's tape.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tensolve.autodiff.foreign import CALL, PULL_BACK
from tensolve.autodiff.forward import Forward
from tensolve.autodiff.residuals import Residuals
from tensolve.autodiff.tapes import Carrying
from tensolve.autodiff.values import Value
from tensolve.autodiff.windows import Step, chain_to
from tensolve.autodiff.writer import FLOAT64, INT64, Writer
from tensolve.graph.effects import binds, owners, reads
from tensolve.graph.nodes import (
    DRAW,
    EVALUATE,
    BindSize,
    Call,
    Check,
    Control,
    Graph,
    Input,
    Node,
    Output,
    Repeat,
    Unused,
    Update,
)
from tensolve.graph.traverse import operands, transform, walk
from tensolve.symbolic import Atom, Condition, Expr, Symbol, minimum, product, total

LARGE_TAPE = 1 << 27
"""In bytes."""

_RUN_ONCE = DRAW, CALL, PULL_BACK


def are_worthwhile(w: Writer, loop: Repeat, residuals: Residuals) -> bool:
    count, sizes = loop.count, w.sizes
    body = Graph(tuple(residuals.nodes), loop.bodies[0].outputs)
    if count is None or loop.is_conditional or sizes.depends_on_data(count):
        return False
    if any(isinstance(x, Call) and x.function in _RUN_ONCE for x in walk(body)):
        return False
    carried = [x.node for x in body.outputs]
    if any(sizes.depends_on_data(n) for x in carried for n in w.shape(x)):
        return False
    step, state = _bytes(w, residuals.stored), _bytes(w, _state(loop, body))
    (count,) = sizes.resolve_all((count,))
    if step == 0 or not sizes.decide(Condition.at_least(count * step, LARGE_TAPE)):
        return False
    return 2 * sizes.value(state) < sizes.value(step) * math.sqrt(sizes.value(count))


def _bytes(w: Writer, nodes: Iterable[Node]) -> Expr:
    """Those that are known before the call."""
    each = (product(w.shape(x)) * x.dtype.itemsize for x in nodes)
    return total(size for size in each if not w.sizes.depends_on_data(size))


def _state(loop: Repeat, body: Graph) -> list[Input]:
    """The carried arrays that a step reads. One that only gathers results is not."""
    owner, read = owners(body), set[Node]()
    for node in body.nodes:
        if isinstance(node, Update):
            read |= reads([node.value])
            read |= reads([node.target]) - {node.base, *chain_to(node.target)}
        elif not isinstance(node, Step):
            read |= reads(operands(node))
    sources = {owner.get(x, x) for x in read}
    for number, result in enumerate(body.outputs):
        source = owner.get(result.node, result.node)
        if isinstance(source, Input) and source.index != number:
            sources.add(source)
    inputs = (x for x in body.nodes if isinstance(x, Input))
    return [x for x in inputs if x.index < len(loop.consumed) and x in sources]


class Checkpoints:
    """Amends a loop, whose body has these ``nodes``, to save them."""

    def __init__(
        self, w: Writer, loop: Repeat, outer: Forward, nodes: Sequence[Node]
    ) -> None:
        assert loop.count is not None
        body = Graph(tuple(nodes), loop.bodies[0].outputs)
        self._count, state = loop.count, _state(loop, body)
        # A copy, from before its inputs are numbered anew.
        self._loop = replace(loop, bodies=(_Renaming(w, {}).graph(body),))
        rest = [x for x in nodes if x not in state]
        carrying = Carrying(w, loop, outer, [*state, *rest])
        before, saving, test = carrying.before, w.another(), w.another()
        steps = Value(before, before.size(loop.count))
        length = steps.cast(FLOAT64).map("sqrt").cast(INT64) + 1
        self._length = before.bind(length.node, 1)
        self.segments = before.bind(
            (steps + length - 1).map("floor_divide", length).node
        )
        shapes = [(self.segments, *w.shape(x)) for x in state]
        heads = [
            carrying.enter(before.blank(shape, x.dtype), shape)
            for x, shape in zip(state, shapes, strict=True)
        ]
        step = Value(test, test.size(loop.counter.expr))
        is_due = step.map("remainder", self._length).equals(0)
        row, skipping = (
            test.bind(step.map("floor_divide", self._length).node),
            w.another(),
        )
        saved, kept = [], []
        for number, (x, shape) in enumerate(zip(state, shapes, strict=True)):
            target = saving.block(saving.head(number, shape, x.dtype), x.shape, [row])
            saved.append(saving.update(target, x))
            kept.append(skipping.head(number, shape, x.dtype))
        self._saved: dict[int, Node] = {}
        if state:
            branch = test.branch(
                is_due.node, heads, [(saving, saved), (skipping, kept)]
            )
            for x, head, y in zip(
                state, heads, test.results(branch, heads), strict=True
            ):
                self._saved[x.index] = carrying.leave(head, y, head.shape)
            carrying.body.insert_after(state[-1], test.nodes)
        carrying.finish()

    def run_again(self, w: Writer, segment: Expr) -> tuple[Repeat, list[Node]]:
        """A loop over one segment's steps, and its results."""
        loop, counter, first = self._loop, w.symbol(), segment * self._length
        consumed = [
            w.fresh(w.block(self._saved[k], w.shape(x), [segment]))
            if k in self._saved
            else w.blank(w.shape(x), x.dtype)
            for k, x in enumerate(loop.consumed)
        ]
        body = _Renaming(w, {loop.counter: first + counter.expr}).graph(loop.bodies[0])
        count = minimum(self._length, self._count - first)
        parts = tuple(consumed), loop.captured, (body,), (), counter, count, False
        again = w.append(Repeat, (), loop.dtype, *parts)
        return again, w.results(again, consumed)


class _Renaming:
    """Copies a body, with symbols of its own and with no output or warnings."""

    def __init__(self, w: Writer, sizes: dict[Atom, Expr]) -> None:
        self._w, self._sizes = w, sizes

    def _renamed(self, symbol: Symbol) -> Symbol:
        new = self._w.symbol(symbol.low)
        self._sizes[symbol] = new.expr
        return new

    def graph(self, graph: Graph) -> Graph:
        made: dict[Node, Node] = {}
        for node in graph.nodes:
            is_output = isinstance(node, Check) and node.function == EVALUATE
            if not (is_output or isinstance(node, Unused)):
                made[node] = self._node(node, made)
        outputs = tuple(Output(made[x.node], x.order) for x in graph.outputs)
        return Graph(tuple(made.values()), outputs)

    def _node(self, node: Node, made: dict[Node, Node]) -> Node:
        symbols = tuple(map(self._renamed, binds(node)))
        shell = replace(node, bodies=()) if isinstance(node, Control) else node
        new = replace(transform(shell, made, self._sizes), site=None)
        if isinstance(new, BindSize):
            (new.symbol,) = symbols
        elif isinstance(new, Call):
            new.binds = symbols
        elif isinstance(new, Control) and isinstance(node, Control):
            if isinstance(new, Repeat):
                new.counter = self._renamed(new.counter)
            new.bodies, new.by_reference = tuple(map(self.graph, node.bodies)), ()
        return new
