"""The nodes of a body that need no kernel, written out element by element."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce

from tensolve.codegen import elementwise
from tensolve.codegen.cpu.control.arithmetic import opaque_if_constant
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.recurrences import find_recurrences
from tensolve.codegen.cpu.control.storage import (
    Index,
    Memory,
    Registers,
    Stored,
    assign,
    indices,
)
from tensolve.codegen.cpu.transfer import prefetch
from tensolve.codegen.elementwise import Number
from tensolve.codegen.folds import accumulator
from tensolve.codegen.ir import Variable
from tensolve.graph.float_errors import possible_errors
from tensolve.graph.nodes import (
    Blank,
    Concatenate,
    Constant,
    Contract,
    DType,
    Fresh,
    Gather,
    Graph,
    Iota,
    Map,
    Node,
    Reduce,
    Reshape,
    Scan,
    Size,
    Update,
    View,
    viewed,
)
from tensolve.graph.strides import dense_strides
from tensolve.kernel.nodes import Fold, Literal, Nest
from tensolve.plan import memory as planned
from tensolve.plan.control.small import is_small
from tensolve.plan.costs import operation_cost
from tensolve.symbolic import Expr, Loop, Symbol, as_expr, rejoin, total

Coordinates = tuple[Expr, ...]

_PACKED_BYTES = 32


class SmallValues:
    """A view is loaded where it is first used, which is after the checks on it."""

    def __init__(
        self, emitter: Emitter, graph: Graph, counter: Symbol | None, steps: int = 1
    ) -> None:
        """``counter`` is that of the body's loop. A value has a lane for each step."""
        self._steps = steps
        self._graph, self._function = graph, emitter.function
        self._sizes, self._storage = emitter.sizes, emitter.storage
        self._arithmetic = emitter.arithmetic
        self._stored: dict[Node, Stored] = {}
        self._loaded: dict[Node, Registers] = {}
        self._counter, self._rows = counter, emitter.rows
        self._prefetched: set[tuple[object, Expr]] = set()
        self._recurrences = find_recurrences(graph, counter) if counter else {}
        self._last_stored: dict[Update, list[Variable]] = {}
        for update in dict.fromkeys(self._recurrences.values()):
            self._last_stored[update] = self._storage.variables(update.dtype)

    def put(self, node: Node, array: Stored) -> None:
        self._stored[node] = array

    def get(self, node: Node) -> Stored:
        """An array that has memory of its own, or is large, stays where it is."""
        if node in self._stored:
            return self._stored[node]
        if is_small(node.shape):
            return self._registers(node)
        assert isinstance(node, View), node
        under = self.get(node.operand)
        if not isinstance(under, Memory):
            under = self._spilled(node.operand)
        start, strides = planned.window_on(node.operand, under.strides, node)
        return under._replace(start=under.start + start, strides=strides)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Code that may not run, so that nothing after it can use its loads."""
        before = len(self._loaded)
        yield
        while len(self._loaded) > before:
            self._loaded.popitem()

    def compute(self, node: Node) -> None:
        match node:
            case Map():
                self.put(node, self._map(node))
            case Size():
                evaluate = self._sizes.unchecked if node.fits else self._sizes.exact
                self.put(node, {(): (evaluate(node.value),)})
            case Blank() if not is_small(node.shape):
                strides = self._layout.strides(node)
                self.put(node, self._storage.in_slot(node.shape, node.dtype, strides))
            case Fresh():
                self.put(node, self._registers(node.operand))
            case Concatenate():
                self.put(node, self._concatenate(node))
            case Reduce():
                self.put(node, self._reduce(node))
            case Scan():
                self.put(node, self._scan(node))
            case Contract():
                self.put(node, self._contract(node))
            case Update():
                self.put(node, self._update(node))

    @cached_property
    def _layout(self) -> planned.Memory:
        return planned.Memory.of(self._graph)

    def _registers(self, node: Node) -> Registers:
        array = self._stored.get(node)
        if isinstance(array, dict):
            return array
        if node in self._recurrences and node not in self._loaded:
            self._loaded[node] = {(): self._recurrent(node)}
        if node not in self._loaded:
            self._loaded[node] = {
                at: self._element(node, tuple(map(as_expr, at)))
                for at in indices(node.shape)
            }
        return self._loaded[node]

    def _recurrent(self, node: Node) -> Number:
        """An element that the last step stored, if there was a last step."""
        assert self._counter is not None
        kept = self._last_stored[self._recurrences[node]]
        is_first = self._sizes.bound[self._counter].eq(0)
        with self._function.when(is_first, rare=True), self._sizes.scope():
            assign(kept, self._element(node, ()))
        return tuple(variable.get() for variable in kept)

    def _spilled(self, node: Node) -> Memory:
        return self._storage.in_memory(self._registers(node), node)

    def _element(self, node: Node, at: Coordinates) -> Number:
        root, at = self._locate(node, at)
        if isinstance(root, Constant):
            return elementwise.constant(self._function, root.value)
        if isinstance(root, Iota):
            return (self._sizes.wrapping(at[0]),)
        array = self._stored[root]
        if not isinstance(array, Memory):
            if all(x.constant is not None for x in at):
                return array[tuple(x.constant_term for x in at)]
            array = self._spilled(root)
        self._prefetch(array, offset := rejoin(array.offset(at)))
        return self._storage.load(array, offset)

    def _prefetch(self, memory: Memory, offset: Expr) -> None:
        """For the next rows. Hardware cannot follow so many short streams."""
        rows, counter = self._rows, self._counter
        if rows is None or counter is None or not {rows, counter} <= offset.atoms:
            return
        stream = memory.region, offset - offset.constant_term
        if stream not in self._prefetched:
            self._prefetched.add(stream)
            ahead = offset.substitute({rows: rows.expr + 1})
            prefetch(self._storage.address(memory, ahead))

    def _locate(self, node: Node, at: Coordinates) -> tuple[Node, Coordinates]:
        """An element of a view as one of the array beneath."""
        while isinstance(node, View | Reshape | Gather):
            if isinstance(node, View):
                place = list(node.starts)
                for coordinate, moves in zip(at, node.moves, strict=True):
                    for axis, step in moves:
                        place[axis] += step * coordinate
                at = tuple(place)
            elif isinstance(node, Reshape):
                at = _reshaped(node, at)
            else:
                at = tuple(self._gathered(x, at) for x in node.coordinates)
            node = node.operand
        return node, at

    def _gathered(self, coordinate: Node | int, at: Coordinates) -> Expr:
        if isinstance(coordinate, int):
            return at[coordinate]
        (value,) = self._element(coordinate, at)
        if value.is_constant:
            return as_expr(int(value.text))
        return self._sizes.coordinate(value)

    def _map(self, node: Map) -> Registers:
        operands = list(map(self._registers, node.operands))
        form = [x.dtype for x in node.operands], node.dtype, node.site
        roots = map(viewed, node.operands)
        known = [x.value if isinstance(x, Constant) else None for x in roots]
        places, results = list(operands[0]), Registers()
        lanes = self._lanes(node) if places[1:] and self._steps == 1 else 1
        if lanes == 1:
            apply = partial(self._arithmetic.apply, node.op)
            return {at: apply([x[at] for x in operands], *form, known) for at in places}
        for start in range(0, len(places), lanes):
            group = places[start : start + lanes]
            given = [_packed([x[at] for at in group]) for x in operands]
            made = self._arithmetic.apply(node.op, given, *form, known)
            for lane, at in enumerate(group):
                results[at] = tuple(part.extract(lane) for part in made)
        return results

    def _lanes(self, node: Map) -> int:
        """Only a slow operation on floats is worth packing its operands for."""
        dtype = node.operands[0].dtype
        is_slow = dtype.kind == "f" and operation_cost(node.op, dtype) > 1
        return _PACKED_BYTES // max(dtype.itemsize, 4) if is_slow else 1

    def _step(
        self, node: Node, op: str, operands: Sequence[Number], dtype: DType, to: DType
    ) -> Number:
        """One of the operations of a node that is no ``Map``."""
        dtypes = [dtype] * len(operands)
        site = node.site if possible_errors(op, dtypes, to) else None
        return self._arithmetic.apply(op, operands, dtypes, to, site)

    def _combine(self, node: Node, op: str, operands: Sequence[Number]) -> Number:
        return self._step(node, op, operands, node.dtype, node.dtype)

    def _concatenate(self, node: Concatenate) -> Registers:
        joined, axis, start = {}, node.axis, 0
        for piece in node.operands:
            for at, number in self._registers(piece).items():
                joined[*at[:axis], start + at[axis], *at[axis + 1 :]] = number
            start += piece.shape[axis].constant_term
        return dict(sorted(joined.items()))

    def _reduce(self, node: Reduce) -> Registers:
        dtype, none = node.operand.dtype, frozenset[Loop]()
        term = Literal(dtype, none, (), dtype.type(0))
        fold = Fold(node.dtype, none, (term,), node.op, Nest(()), is_rough=True)
        rows: dict[Index, list[Number]] = {at: [] for at in indices(node.shape)}
        for at, number in self._registers(node.operand).items():
            kept = (x for axis, x in enumerate(at) if axis not in node.axes)
            rows[tuple(kept)].append(opaque_if_constant(number))

        def folded(terms: list[Number]) -> Number:
            state = accumulator(
                self._function,
                fold,
                self._steps,
                1,
                lambda x: self._combine(node, node.op, x),
            )
            for position, number in enumerate(terms):
                state.add(number, self._function.index(position), None)
            return state.result(across_lanes=False)

        return {at: folded(terms) for at, terms in rows.items()}

    def _scan(self, node: Scan) -> Registers:
        running, axis = dict(self._registers(node.operand)), node.axis
        for at, number in running.items():
            if at[axis]:
                before = running[*at[:axis], at[axis] - 1, *at[axis + 1 :]]
                running[at] = self._combine(node, node.op, [before, number])
        return running

    def _contract(self, node: Contract) -> Registers:
        factors = list(
            zip(map(self._registers, node.operands), node.labels, strict=True)
        )
        summed = {
            label: range(extent.constant_term)
            for operand, labels in zip(node.operands, node.labels, strict=True)
            for label, extent in zip(labels, operand.shape, strict=True)
            if label not in node.result_labels
        }

        def chained(op: str, numbers: Sequence[Number]) -> Number:
            return reduce(lambda a, b: self._combine(node, op, [a, b]), numbers)

        def term(place: Index) -> Number:
            where = dict(zip((*node.result_labels, *summed), place, strict=True))
            picked = [x[tuple(map(where.__getitem__, labels))] for x, labels in factors]
            return chained("multiply", picked)

        zero = elementwise.constant(self._function, node.dtype.type(0))
        inner = list(itertools.product(*summed.values()))
        first = [zero] if summed else []  # As in NumPy, terms of -0.0 add up to 0.0.
        return {
            at: chained("add", first + [term(at + x) for x in inner])
            for at in indices(node.shape)
        }

    def _update(self, node: Update) -> Stored:
        value, base = self._registers(node.value), self._stored[node.base]
        if not (isinstance(base, Memory) or node.shape or node.combine):
            return {(): [base[()], *value.values()][-1]}
        if node in self._last_stored:
            assign(self._last_stored[node], value[()])
        memory = base if isinstance(base, Memory) else self._spilled(node.base)
        places = [self._locate(node.target, tuple(map(as_expr, at))) for at in value]
        for (_, at), number in zip(places, value.values(), strict=True):
            offset = rejoin(memory.offset(at))
            self._prefetch(memory, offset)
            if node.combine:
                old = self._storage.load(memory, offset)
                number = self._combined(node, node.combine, old, number)
            self._storage.store(memory, offset, number)
        return memory

    def _combined(self, node: Update, op: str, old: Number, number: Number) -> Number:
        wide, narrow = node.value.dtype, node.dtype
        old = elementwise.apply("cast", [old], [narrow], wide)
        new = self._step(node, op, [old, number], wide, wide)
        return self._step(node, "cast", [new], wide, narrow)


def _packed(numbers: Sequence[Number]) -> Number:
    """As a vector, whose spare lanes repeat the last and so raise no other flags."""
    lanes = 1 << (len(numbers) - 1).bit_length()
    vectors = [part.splat(lanes) for part in numbers[-1]]
    for lane, number in enumerate(numbers[:-1]):
        if list(map(str, number)) != list(map(str, numbers[-1])):
            vectors = [x.insert(lane, y) for x, y in zip(vectors, number, strict=True)]
    return tuple(vectors)


def _reshaped(node: Reshape, at: Coordinates) -> Coordinates:
    flat = total(x * n for x, n in zip(at, dense_strides(node.shape), strict=True))
    place = []
    for extent in node.operand.shape[:0:-1]:
        flat, coordinate = divmod(flat, extent)
        place.append(coordinate)
    return (flat, *reversed(place)) if node.operand.shape else ()
