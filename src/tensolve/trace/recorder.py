"""The graph and the guards of one trace, as they grow."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from itertools import count
from typing import Any

import numpy as np

from tensolve.errors import Answers
from tensolve.graph.builder import Builder
from tensolve.graph.dtypes import compiles
from tensolve.graph.effects import binds, is_mutable, is_pure
from tensolve.graph.guards import BindInteger, BindScalar, Computed, Guard, Source
from tensolve.graph.nodes import (
    BAIL_OUT,
    BindSize,
    Call,
    Check,
    Constant,
    Control,
    DType,
    Gather,
    Graph,
    Input,
    Location,
    Map,
    Node,
    Output,
    Reshape,
    Result,
    Returned,
    Shape,
    Size,
    Update,
    View,
)
from tensolve.graph.traverse import fields, prune, substitute, transform
from tensolve.graph.warnings import DISCARDS_IMAGINARY
from tensolve.symbolic import Expr, Symbol
from tensolve.trace.aborts import TooLong, TooManyValues, Unfit, Unsupported
from tensolve.trace.eager import EagerValue
from tensolve.trace.history import History
from tensolve.trace.sizes import Sizes
from tensolve.trace.storage import Body, Opened, Storage
from tensolve.trace.warnings import Warnings, is_small
from tensolve.trace.windows import Part, Picked, Step, Window, broadcast, compose, whole

BOOL, INT64, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)

FLOAT32 = np.dtype(np.float32)

MAX_SCALAR_OPERATIONS = 15_000
MAX_OPERATIONS = 50_000
MAX_NODES = 75_000

Routine = tuple[str, DType, float | None]
"""An operation, its operands' dtype and, for a power, any constant exponent."""

Cause = Node | tuple[str, Sequence[Any]]
"""Of an error: a check's flag, or a library call's function and arguments."""


class Recorder(Builder):
    location: Location

    def __init__(self, history: History, location: Location) -> None:
        super().__init__()
        self.history = history
        self.location = location
        self.guards: list[Guard] = []
        self.sizes = Sizes(self.guards, self.note_pin)
        self.warnings = Warnings(lambda: self.location, lambda: not self.depth)
        self.checks = 0
        """How many of the calls so far may raise at run time."""
        self.input_numbers = count()
        self.has_written_input = False
        self.streams: list[Expr] = []
        self.depth = 0
        """How many loops and branches of the graph lie around the present node."""
        self.derivatives = 0
        """How many derivatives are being taken of the present node."""
        self.bodies: list[Body] = []
        self.moved_arguments: set[int] = set()
        """By id, those that must be merged by reference: see ``control.arrays``."""
        self.deferred: list[Source] = []
        self.before_error: Callable[[Cause], None] = lambda cause: None
        """It is told of each check, and of each call that may raise."""
        self.indices: dict[Expr, Expr] = {}
        self.serials = count(1)
        self.bindings: dict[Symbol, BindSize | Call] = {}
        """What gives each run-time symbol its value, but for a loop's counter."""
        self.copies: dict[tuple[Expr, ...], Location] = {}
        """Assignments between vectors in one memory, for ``hazards`` to judge."""
        self.routines: set[Routine] = set()
        """The inexact functions of the graph, in this attempt or an earlier one."""
        self.eager_routines: set[Routine] = set()
        self.pins: dict[Hashable, Hashable] = {}
        self.answers: Answers = ()
        """What this trace takes the data to say; it begins as ``known`` does."""
        self.known: Answers = ()
        self.assumes_unlikely = False
        self.order_is_unknown = False
        """Whether the present call's results are of unknown order: see ``orders``."""
        self.has_unknown_identity = False
        """Whether NumPy may have returned an array itself where the trace copied it."""
        self.chunked: set[int] = set()
        """By id, the stand-ins for Dask arrays."""
        self.has_longlong = False
        """Whether it has met a ``longlong`` or a ``ulonglong``."""
        self._operations = self.scalar_operations = 0
        self._pins_at: Counter[Location] = Counter()

    def count_operation(self, makes_array: bool) -> None:
        """A loop over elements is hopeless, so it stops sooner than a time loop."""
        self._operations += 1
        self.scalar_operations += not makes_array
        if self.scalar_operations > MAX_SCALAR_OPERATIONS:
            raise TooLong(
                f"it makes more than {MAX_SCALAR_OPERATIONS:,} scalar operations"
            )
        if self._operations > MAX_OPERATIONS:
            raise TooLong(f"it makes more than {MAX_OPERATIONS:,} operations")

    def note_pin(self, value: Hashable) -> None:
        """The trace is about to hold for one value of a number only."""
        self._pins_at[self.location] += 1
        place = self.location, self._pins_at[self.location]
        if not self.history.may_pin(place, value):
            raise TooManyValues
        self.pins[place] = value

    def site_for(self, kind: Callable[..., Node]) -> int | None:
        """A call's site tells which warnings precede its exception."""
        return self.warnings.new_site() if kind is Call or kind is Check else None

    def keep(self, node: Node) -> None:
        super().keep(node)
        if isinstance(node, Update):
            self._listen(node)
        elif isinstance(node, BindSize | Call):
            self.bindings.update(dict.fromkeys(binds(node), node))
        if len(self.nodes) > MAX_NODES:
            raise TooLong(f"its graph has more than {MAX_NODES:,} nodes")

    def contents(self, storage: Storage) -> Node:
        """A body sees an outer storage as an input, since any step may write to it."""
        for body in self.bodies[storage.depth :]:
            if storage not in body.opened:
                outside = storage.node
                form = outside.shape, outside.dtype, -1, storage.strides
                named = Location(
                    self.location.file, self.location.line, storage.variable
                )
                storage.node = Input(*form, location=named)
                body.opened[storage] = Opened(outside, storage.node)
        return storage.node

    def make_stale(self, storage: Storage) -> None:
        if self.bodies and not storage.is_stale:
            self.bodies[-1].staled.append(storage)
        storage.is_stale = True

    def move(self, storage: Storage) -> None:
        """Its memory goes to a loop or a branch, and comes back as another storage."""
        self.make_stale(storage)
        if self.bodies:
            self.bodies[-1].moved.append(storage)

    def add(
        self, kind: Callable[..., Node], shape: Shape, dtype: DType, *parts: Any
    ) -> Node:
        """A pure node. Equal ones are shared, and an empty one is a constant."""
        shape = self.sizes.resolve_all(shape)
        if kind is not Constant and 0 in shape:
            return self.constant(0, dtype, shape)
        key = kind, shape, dtype, *parts
        node = self.shared(key, kind, shape, dtype, *parts)
        if self.is_outer(key) and self.warnings.listener(node):
            # The body must not warn of its errors unless it runs.
            node = self.memo[key] = self.append(kind, shape, dtype, *parts)
        self._listen(node)
        return node

    def _listen(self, node: Node) -> None:
        listener = self.warnings.listener(node)
        if listener and not self._warns_already(node):
            listener.sites.add(self.warnings.site_of(node))

    def _warns_already(self, node: Node) -> bool:
        """Let NumPy try an operation on constants, so that no call has to watch it."""
        if not isinstance(node, Map) or self.depth:
            return False
        constants = [x for x in node.operands if isinstance(x, Constant)]
        if (
            len(constants) < len(node.operands)
            or node.dtype.kind in "iu"  # Only an operator tells that an integer wraps.
            or any(map(self.sizes.depends_on_data, node.shape))  # It may be empty.
        ):
            return False
        with self.warnings.folding(node.op):
            getattr(np, node.op)(*(x.value for x in constants))
        return True

    def shape(self, node: Node) -> Shape:
        return self.sizes.resolve_all(node.shape)

    def constant(self, value: Any, dtype: DType, shape: Shape = ()) -> Node:
        with nullcontext() if is_small(value) else self.warnings.folding("cast"):
            bits = np.array(value, dtype).tobytes()
        return self.add(Constant, shape, dtype, bits)

    def size(self, value: Expr, fits: bool = False) -> Node:
        value = self.sizes.resolve(value)
        if value.constant is not None:
            return self.constant(value.constant, INT64)
        self.sizes.require_fit(value)
        return self.add(Size, (), INT64, value, fits and value.atom is None)

    def scalar(self, eager: EagerValue) -> Node:
        """A float, complex or NumPy scalar that each call passes in."""
        node: Node | None = eager.node or self.memo.get(eager)
        if node is None:
            source, dtype = eager.source, np.dtype(type(eager.value))
            if type(eager.value) is complex:
                source = Computed(np.complex128, (source,))
            number = next(self.input_numbers)
            self.guards.append(BindScalar(source, number, dtype))
            node = self.memo[eager] = self.append(Input, (), dtype, number, ())
        return node

    def integer(self, source: Source, value: int) -> Expr:
        """A Python int that each call passes in."""
        symbol = self.sizes.symbol(value, None)
        self.guards.append(BindInteger(source, symbol))
        return symbol.expr

    def map(
        self, op: str, dtype: DType, *operands: Node, kind: type[Map] = Map
    ) -> Node:
        """An elementwise node; operands of no axes are broadcast to the others."""
        shape = self.shape(max(operands, key=lambda node: len(node.shape)))
        stretched = tuple(self.broadcast(node, shape) for node in operands)
        return self.add(kind, shape, dtype, op, stretched)

    def cast(self, node: Node, dtype: DType) -> Node:
        if node.dtype == dtype:
            return node
        if not compiles(dtype):
            raise unsupported_dtype(dtype)
        if node.dtype.kind == "c" and dtype.kind not in "cb":
            self.warnings.always(DISCARDS_IMAGINARY)
            return self.cast(self.map("real", real_dtype(node.dtype), node), dtype)
        if 0 in self.shape(node):
            return self.constant(0, dtype, node.shape)
        if isinstance(node, Constant):
            with self.warnings.folding("cast"):
                value = node.value.astype(dtype)
            return self.constant(value, dtype, node.shape)
        with self.warnings.operation("cast"):
            return self.map("cast", dtype, node)

    def warn_where(self, flags: Node, text: str) -> Node:
        """Give a ``RuntimeWarning`` if any of the flags is set.

        A result that is made from the flags returned needs no extra kernel for this.
        """
        # A root is invalid just where its operand is negative.
        signs = self.map("negative", FLOAT32, self.cast(flags, FLOAT32))
        with self.warnings.operation("", text):
            roots = self.map("sqrt", FLOAT32, signs)
        return self.map("isnan", BOOL, roots)

    def snapshot(self, node: Node) -> Node:
        """The node's present values, whatever is written later."""
        under = node
        while isinstance(under, View | Reshape):
            under = under.operand
        if is_mutable(under) or isinstance(under, Gather):
            return self.add(Map, node.shape, node.dtype, "copy", (node,))
        return node

    def broadcast(self, node: Node, shape: Shape) -> Node:
        old = self.shape(node)
        return node if old == shape else self.select(node, broadcast(old, shape))

    def select(self, node: Node, step: Step) -> Node:
        """The elements of ``node`` that a step shows."""
        shape, dtype = self.sizes.resolve_all(step.shape), node.dtype
        if isinstance(step, Part):
            return self.map(step.op, real_dtype(dtype), node)
        if isinstance(node, Constant):
            return self.add(Constant, shape, dtype, node.bits)
        if isinstance(step, Window):
            if isinstance(node, View):
                step = compose(Window(node.shape, node.starts, node.moves), step)
                node = node.operand
            if self.shows_all(step, node.shape):
                return node
            starts = self.sizes.resolve_all(step.starts)
            return self.add(View, shape, dtype, node, starts, step.moves)
        if isinstance(step, Picked):
            return self.add(Gather, shape, dtype, node, step.coordinates)
        node = node.operand if isinstance(node, Reshape) else node
        if self.shape(node) == shape:
            return node
        return self.add(Reshape, shape, dtype, node)

    def shows_all(self, window: Window, shape: Shape) -> bool:
        resolve = self.sizes.resolve_all
        return resolve(window.shape) == resolve(shape) and window == whole(window.shape)

    def library(
        self,
        function: str,
        arguments: Sequence[Any],
        returns: Sequence[Returned],
        *,
        may_raise: bool,
        **keywords: Any,
    ) -> list[Node]:
        """Call a Python function between kernels; the nodes are its results."""
        for returned in returns:
            if not compiles(returned.dtype):
                raise unsupported_dtype(returned.dtype)
        if may_raise:
            self._expect_error((function, arguments))
        extents = (extent for returned in returns for extent in returned.shape)
        binds = self.sizes.newly_bound(extents)
        form = tuple(arguments), tuple(keywords.items()), tuple(returns), may_raise
        with self.warnings.operation("") as operation:  # NumPy's message has a name.
            call = self.append(Call, (), BOOL, function, *form, False, binds)
            operation.sites.add(self.warnings.site_of(call))
        return [
            self.append(Result, returned.shape, returned.dtype, call, index)
            for index, returned in enumerate(returns)
        ]

    def check(self, when: Node, function: Callable[..., None], *arguments: Any) -> None:
        """If a flag is set at run time, call a function that raises as NumPy does."""
        if isinstance(when, Constant) and not when.value:
            return
        self._expect_error(when, function)
        self.raise_if(when, qualified_name(function), *arguments)

    def reject(
        self, when: Node, function: Callable[..., None], *arguments: Any
    ) -> None:
        """As ``check``, for a function that raises whenever the flag is set."""
        if not isinstance(when, Constant) or when.value:
            self._expect_error(when, function)
            self.raise_if(when, qualified_name(function), *arguments, must_raise=True)

    def _expect_error(self, cause: Cause, function: Any = None) -> None:
        self.checks += 1
        if function is None or (cause, qualified_name(function)) not in self.memo:
            self.before_error(cause)

    def bail_out(self, when: Node) -> None:
        """If a flag is set at run time, undo the call and have Python make it."""
        if not isinstance(when, Constant) or when.value:
            self.raise_if(when, BAIL_OUT, must_raise=True)

    def graph(self, outputs: Sequence[Output]) -> Graph:
        """What is live, with all that the trace has learnt about sizes."""
        graph, substitution = (
            Graph(tuple(self.nodes), tuple(outputs)),
            self.sizes.substitution,
        )
        if any(isinstance(node, Control) for node in graph.nodes):
            from tensolve.graph.pruning import prune_control

            return prune_control(substitute(graph, {}, substitution))
        graph = prune(graph, keep_warnings=True)
        if not substitution:
            return graph
        apart = {output.node for output in outputs}
        final: dict[Node, Node] = {}
        shared: dict[tuple[Any, ...], Node] = {}
        merged: dict[int | None, int | None] = {}
        for node in graph.nodes:
            new = transform(node, final, substitution)
            if node not in apart and is_pure(node):
                form = type(new), new.site is None, *fields(new).values()
                new = shared.setdefault(form, new)
                merged[node.site] = new.site
            final[node] = new
        self.warnings.merge_sites(merged)
        renamed = (Output(final[output.node], output.order) for output in outputs)
        return Graph(tuple(dict.fromkeys(final.values())), tuple(renamed))


def qualified_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{function.__name__}"


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def unsupported_dtype(dtype: DType) -> Unsupported:
    if dtype.metadata is not None:
        return Unfit("a dtype has metadata", "pass a view with the bare dtype")
    return Unfit(
        f"the dtype {dtype} does not compile",
        "use a bool, integer, float or complex dtype of native byte order",
    )
