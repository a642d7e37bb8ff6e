"""Having a loop or a branch give back the values that its backward pass needs."""

from collections.abc import Callable, Sequence
from functools import partial

from tensolve.autodiff.forward import Forward
from tensolve.autodiff.residuals import Residuals
from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import INT64, Writer, output
from tensolve.graph.nodes import DType, Graph, If, Input, Node, Repeat, Result, Shape
from tensolve.symbolic import ZERO, Atom, Expr, Symbol, as_expr, maximum, product

_FIRST_CAPACITY = as_expr(16)


class Carrying:
    """Gives a loop more arrays to carry. They are its last results."""

    def __init__(
        self, w: Writer, loop: Repeat, outer: Forward, nodes: Sequence[Node]
    ) -> None:
        self._loop, self._outer, self.body = loop, outer, Forward(nodes)
        self._captures = [
            x for x in nodes if isinstance(x, Input) and x.index >= len(loop.consumed)
        ]
        self.before, self.after = w.another(), w.another()
        self.start, self.end = w.another(), w.another()
        """Nodes for the two ends of the body."""
        self._entries: list[Node] = []
        self._exits: dict[int, Node] = {}

    def enter(self, first: Node, shape: Shape) -> Input:
        """The input for an array that begins as ``first``."""
        number = len(self._loop.consumed) + len(self._entries)
        self._entries.append(first)
        return self.start.head(number, shape, first.dtype)

    def leave(self, head: Input, value: Node, shape: Shape) -> Node:
        """The result, given what a step leaves."""
        self._exits[head.index] = value
        return self.after.append(Result, shape, value.dtype, self._loop, head.index)

    def enter_size(self, first: Expr) -> tuple[Input, Expr]:
        head = self.enter(self.before.fresh(self.before.size(first)), ())
        return head, self.start.bind(self.start.copy(head))

    def leave_size(self, head: Input, value: Expr) -> Expr:
        result = self.leave(head, self.end.fresh(self.end.size(value)), ())
        return self.after.bind(self.after.copy(result))

    def finish(self) -> None:
        loop = self._loop
        for x in self._captures:
            x.index += len(self._entries)
        exits = (output(node) for _, node in sorted(self._exits.items()))
        nodes = *self.start.nodes, *self.body.nodes(), *self.end.nodes
        loop.bodies = (Graph(nodes, (*loop.bodies[0].outputs, *exits)),)
        loop.consumed += tuple(self._entries)
        self._outer.insert_before(loop, self.before.nodes)
        self._outer.insert_after(loop, self.after.nodes)


class _Stacks:
    """Arrays of one capacity along their first axis, which a loop fills.

    With no ``capacity`` they grow, and each step must ``reserve`` before it writes.
    """

    def __init__(
        self,
        loop: Carrying,
        rows: Sequence[tuple[Shape, DType]],
        capacity: Expr | None,
    ) -> None:
        self._loop, self._rows, self._counted = loop, [row for row, _ in rows], None
        first = self._capacity = _FIRST_CAPACITY if capacity is None else capacity
        if capacity is None:
            self._counted, self._capacity = loop.enter_size(first)
        self._heads = [
            loop.enter(loop.before.blank((first, *row), dtype), (self._capacity, *row))
            for row, dtype in rows
        ]
        self.arrays: list[Node] = list(self._heads)

    def reserve(self, w: Writer, needed: Expr) -> None:
        if self._counted is None:
            return
        old = Value(w, w.size(self._capacity))
        is_full = old < needed
        capacity = w.bind(is_full.choose(2 * needed, old).node)
        grow, keep = w.another(), w.another()
        grown, kept = [], []
        for k, (x, row) in enumerate(zip(self.arrays, self._rows, strict=True)):
            larger = grow.blank((capacity, *row), x.dtype)
            contents = grow.head(k, x.shape, x.dtype)
            grown.append(grow.update(grow.block(larger, x.shape), contents))
            kept.append(keep.head(k, x.shape, x.dtype))
        branch = w.branch(is_full.node, self.arrays, [(grow, grown), (keep, kept)])
        self.arrays, self._capacity = w.results(branch, grown), capacity

    def write(self, w: Writer, number: int, at: Expr, value: Node) -> None:
        target = w.block(self.arrays[number], value.shape, [at])
        self.arrays[number] = w.update(target, value)

    def finish(self) -> list[Node]:
        loop, capacity = self._loop, self._capacity
        if self._counted is not None:
            capacity = loop.leave_size(self._counted, capacity)
        return [
            loop.leave(head, x, (capacity, *row))
            for head, x, row in zip(self._heads, self.arrays, self._rows, strict=True)
        ]


class LoopTape:
    """A row for each step. A value whose shape changes is packed in a vector."""

    def __init__(
        self, w: Writer, loop: Repeat, outer: Forward, residuals: Residuals
    ) -> None:
        self._w, self._loop, self.counter = w, loop, w.symbol()
        self._carrying = carrying = Carrying(w, loop, outer, residuals.nodes)
        self._packed: dict[Node, tuple[Node, Node]] = {}
        inner = {loop.counter, *residuals.bound}
        self._sizes = {x: carrying.end.size(x.expr) for x in residuals.sizes}
        at_end = list(self._sizes.values())
        regular = []
        for node in residuals.stored:
            if all(inner.isdisjoint(extent.atoms) for extent in w.shape(node)):
                regular.append(node)
            else:
                at_end.append(self._pack(node))
        if loop.is_conditional or loop.count is None:
            head, _ = carrying.enter_size(ZERO)
            capacity, self.steps = (
                None,
                carrying.leave_size(head, loop.counter.expr + 1),
            )
        else:
            capacity = self.steps = _clamped(w, loop.count, is_extent=False)
        self._tapes = self._stack(regular, at_end, capacity)
        carrying.finish()

    def _stack(
        self, regular: list[Node], at_end: list[Node], capacity: Expr | None
    ) -> dict[Node, Node]:
        carrying, step, values = (
            self._carrying,
            self._loop.counter.expr,
            regular + at_end,
        )
        if not values:
            return {}
        rows = [
            (tuple(_clamped(self._w, n) for n in self._w.shape(x)), x.dtype)
            for x in values
        ]
        stacks = _Stacks(carrying, rows, capacity)
        stacks.reserve(carrying.start, step + 1)
        for number, node in enumerate(values):
            write = partial(stacks.write, number=number, at=step, value=node)
            if number < len(regular):
                self._write_after(node, write)
            else:
                write(carrying.end)
        return dict(zip(values, stacks.finish(), strict=True))

    def _write_after(self, node: Node, write: Callable[[Writer], None]) -> None:
        """At once, since its memory may be overwritten later in the step."""
        w = self._w.another()
        w.location = node.location or w.location
        write(w)
        self._carrying.body.insert_after(node, w.nodes)

    def _pack(self, node: Node) -> Node:
        """Gives the place where this step's elements begin."""
        carrying = self._carrying
        head, start = carrying.enter_size(ZERO)
        stack, end = (
            _Stacks(carrying, [((), node.dtype)], None),
            start + product(node.shape),
        )

        def write(w: Writer) -> None:
            stack.reserve(w, end)
            stack.write(w, 0, start, Value(w, node).ravel().node)

        self._write_after(node, write)
        carrying.leave_size(head, end)
        self._packed[node] = stack.finish()[0], carrying.end.size(start)
        return self._packed[node][1]

    @property
    def _step(self) -> Expr:
        return self.steps - 1 - self.counter.expr

    def known_sizes(self) -> dict[Atom, Expr]:
        return {self._loop.counter: self._step}

    def read_size(self, w: Writer, symbol: Symbol) -> Node:
        return w.copy(self.read(w, self._sizes[symbol], ()))

    def read(self, w: Writer, node: Node, shape: Shape) -> Node:
        if node not in self._packed:
            return w.block(self._tapes[node], shape, [self._step])
        vector, place = self._packed[node]
        start = w.bind(w.copy(self.read(w, place, ())))
        return Value(w, w.block(vector, (product(shape),), [start])).reshape(shape).node


def _clamped(w: Writer, size: Expr, is_extent: bool = True) -> Expr:
    """An extent in a body need not be a valid one where that body never runs."""
    is_valid = is_extent and not w.sizes.depends_on_data(size)
    return size if is_valid else maximum(*w.sizes.resolve_all((size, ZERO)))


class BranchTape:
    """More results, for each of which the other arm gives a blank."""

    def __init__(
        self, w: Writer, branch: If, outer: Forward, arms: Sequence[Residuals]
    ) -> None:
        self._branch, self._after = branch, w.another()
        self._ends = [w.another() for _ in arms]
        self._outputs = [list(body.outputs) for body in branch.bodies]
        self._sizes: dict[Symbol, Node] = {}
        self._values: dict[Node, Node] = {}
        bodies = [Forward(residuals.nodes) for residuals in arms]
        for arm, residuals in enumerate(arms):
            for symbol in residuals.sizes:
                self._sizes[symbol] = self._give_size(arm, symbol.expr)
            for node in residuals.stored:
                saving = w.another()
                self._values[node] = self._give_array(arm, saving.fresh(node))
                bodies[arm].insert_after(node, saving.nodes)
        branch.bodies = tuple(
            Graph((*body.nodes(), *end.nodes), tuple(outputs))
            for body, end, outputs in zip(
                bodies, self._ends, self._outputs, strict=True
            )
        )
        outer.insert_after(branch, self._after.nodes)

    def _give(self, arm: int, node: Node, dummy: Node, shape: Shape) -> Node:
        self._outputs[arm].append(output(node))
        self._outputs[1 - arm].append(output(dummy))
        number = len(self._outputs[arm]) - 1
        return self._after.append(Result, shape, node.dtype, self._branch, number)

    def _give_size(self, arm: int, size: Expr) -> Node:
        own, other = self._ends[arm], self._ends[1 - arm]
        given = own.fresh(own.size(size)), other.fresh(other.constant(0, INT64))
        return self._after.copy(self._give(arm, *given, ()))

    def _give_array(self, arm: int, node: Node) -> Node:
        w, shape, least = self._after, [], []
        for extent in w.shape(node):
            varies = w.sizes.depends_on_data(extent)
            shape.append(w.bind(self._give_size(arm, extent)) if varies else extent)
            least.append(ZERO if varies else extent)
        other = self._ends[1 - arm]
        dummy = other.fresh(other.constant(0, node.dtype)) if not shape else None
        dummy = dummy or other.blank(tuple(least), node.dtype)
        return self._give(arm, node, dummy, tuple(shape))

    def known_sizes(self) -> dict[Atom, Expr]:
        return {}

    def read_size(self, w: Writer, symbol: Symbol) -> Node:
        return self._sizes[symbol]

    def read(self, w: Writer, node: Node, shape: Shape) -> Node:
        kept = self._values[node]
        return kept if kept.shape == shape else w.block(kept, shape)
