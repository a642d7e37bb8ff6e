"""Traced arrays: which memory each one shows, and how NumPy would stride it.

A storage holds the node of its latest contents. An array applies its steps to that
node whenever it is used, so a write through one view shows in all the others.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from tensolve.graph.effects import is_mutable
from tensolve.graph.nodes import DType, Fresh, Node, Order, Shape, Update
from tensolve.symbolic import Expr, product
from tensolve.trace.aborts import Retrace, Unfit, UnknownOrder, UnknownSize, Unsupported
from tensolve.trace.eager import Call, EagerValue
from tensolve.trace.merging import with_reshape
from tensolve.trace.recorder import Recorder, real_dtype
from tensolve.trace.storage import Storage
from tensolve.trace.strides import (
    Strides,
    allocated,
    c_order,
    is_dense,
    kept_order,
)
from tensolve.trace.windows import (
    Part,
    Reshaped,
    Step,
    Window,
    broadcast,
    compose,
    rearranged,
)


class Identity(NamedTuple):
    """Which object an array is, as a number, and the outermost ones that it may be."""

    node: Node
    origins: frozenset[Array]


@dataclass(eq=False)
class Origin:
    """The NumPy call that made a view of ``parent``, to repeat if it is returned."""

    parent: Array
    call: Call
    item: int | None


def long_axes(shape: Shape) -> list[int]:
    """The axes whose strides NumPy heeds."""
    return [axis for axis, extent in enumerate(shape) if extent != 1]


class Array:
    """An ``ndarray``, or a NumPy scalar if ``is_scalar``."""

    def __init__(
        self,
        t: Recorder,
        storage: Storage,
        shape: Shape,
        strides: Strides,
        steps: tuple[Step, ...] = (),
    ) -> None:
        self.t = t
        self.storage = storage
        self.steps = steps
        self.dtype: DType = storage.node.dtype
        if any(isinstance(step, Part) for step in steps):
            self.dtype = real_dtype(self.dtype)
        self.ndim = len(shape)
        self._shape = shape
        self._version = 0
        self._strides = strides
        self.is_scalar = False
        self.is_view = False
        self.is_mapped = False
        """Whether NumPy might make it an ``np.memmap``."""
        self.writable = True
        self.origin: Origin | None = None
        self.eager: EagerValue | None = None
        """The real thing: an input, or a scalar that no array's data has touched."""
        self.owner: Array | None = None
        """The input that this is, or is a view of."""
        self.is_written = False
        self.tracer: Any = None
        self.depth, self.serial = t.depth, next(t.serials)
        self.identity: Identity | None = None
        """That of one which a loop or a branch has merged."""

    @staticmethod
    def of(t: Recorder, node: Node, order: Order | None = None) -> Array:
        """A new array that holds the node's values, by default in C order."""
        shape = t.shape(node)
        order = c_order(len(shape)) if order is None else order
        return Array(
            t, Storage(t.snapshot(node), order, t.depth), shape, allocated(shape, order)
        )

    @staticmethod
    def result(t: Recorder, node: Node, order: Order | None = None) -> Array:
        """As ``of``, but a scalar if there are no axes, as ufuncs return."""
        array = Array.of(t, node, order)
        array.is_scalar = array.ndim == 0
        return array

    @property
    def shape(self) -> Shape:
        sizes = self.t.sizes
        if self._version != sizes.version:
            self._shape, self._version = sizes.resolve_all(self._shape), sizes.version
        return self._shape

    @property
    def strides(self) -> Strides:
        """To read those of an unknown order makes the call's results unknown too."""
        if not self.storage.is_order_known and len(long_axes(self.shape)) > 1:
            self.t.order_is_unknown = True
        return self.t.sizes.resolve_all(self._strides)

    @property
    def has_unknown_order(self) -> bool:
        """Whether NumPy's array may be contiguous where this is not, or the reverse."""
        return not self.storage.is_order_known and self.size not in (0, 1)

    @property
    def size(self) -> Expr:
        return product(self.shape)

    @property
    def node(self) -> Node:
        """The present contents."""
        if self.storage.is_stale:
            raise _stale(self.storage)
        node = self.storage.node if self.is_scalar else self.t.contents(self.storage)
        for step in self.steps:
            node = self.t.select(node, step)
        return node

    def kept_order(self) -> Order:
        try:
            return kept_order(self.t.sizes, self.shape, self.strides)
        except UnknownSize:
            self.t.order_is_unknown = True
            return c_order(self.ndim)

    def is_dense(self, order: Order) -> bool:
        self.t.order_is_unknown |= self.has_unknown_order
        return is_dense(self.t.sizes, self.shape, self.strides, order)

    def copy(self, order: Order | None = None) -> Array:
        return Array.of(self.t, self.node, order)

    def walked_as(self, dtype: DType) -> Array:
        """As an operand of a ufunc, which casts it and yet follows its strides."""
        cast = Storage(self.t.cast(self.node, dtype), self.kept_order(), self.t.depth)
        operand = Array(self.t, cast, self.shape, self.strides)
        operand.is_view = True
        return operand

    def through(self, step: Step, strides: Strides) -> Array:
        """A view. One of a scalar is a copy, as scalars never change."""
        if self.is_scalar:
            return Array.result(self.t, self.t.select(self.node, step))
        if isinstance(step, Reshaped):
            step = Reshaped(step.shape, strides)
            *steps, last = with_reshape(self.t.sizes, self.steps, step)
        else:
            *steps, last = (*self.steps, step)
        if isinstance(last, Window) and steps and isinstance(steps[-1], Window):
            last = compose(steps[-1], last)
            steps.pop()
        under = steps[-1].shape if steps else self.storage.node.shape
        if not (isinstance(last, Window) and self.t.shows_all(last, under)):
            steps.append(last)
        view = Array(self.t, self.storage, step.shape, strides, tuple(steps))
        view.is_view, view.writable, view.owner = True, self.writable, self.owner
        return view

    def view(self, window: Window) -> Array:
        strides = self.t.sizes.resolve_all(self._strides)
        return self.through(window, window.strides(strides))

    def rearrange(self, *axes: int | None) -> Array:
        """A view along these axes. None adds one; an omitted axis stays at 0."""
        old = self.shape
        shape = tuple(product(()) if axis is None else old[axis] for axis in axes)
        return self.view(rearranged(self.ndim, shape, axes))

    def strides_in(self, shape: Shape) -> Strides:
        """The strides once broadcast to ``shape``."""
        return broadcast(self.shape, shape).strides(self.strides)

    def write(self, value: Node, combine: str | None = None) -> None:
        """Overwrite this array with a node of its shape and dtype."""
        t, storage = self.t, self.storage
        if self.is_scalar or not self.writable:
            raise ValueError("assignment destination is read-only")
        if storage.may_be_read_only:
            raise UnknownOrder("whether the array can be written")
        for alias in storage.aliases:
            _require_reach(t, storage, alias)
            t.make_stale(alias)
        t.has_written_input |= storage.argument is not None or storage.is_reference
        if self.owner is not None:
            self.owner.is_written = True
        if 0 in self.shape:
            return
        if self.dtype != storage.node.dtype:
            return self._write_part(value, combine)
        base, is_own = (
            t.contents(storage),
            storage.order is not None and not storage.is_reference,
        )
        if is_own and not self.steps and combine is None:
            storage.node = t.snapshot(value)
            return
        if not is_mutable(base):
            storage.node = t.append(Fresh, base.shape, base.dtype, base)
        target = self.node
        if target is not value or combine is not None:
            fields = target, value, combine
            storage.node = t.append(Update, base.shape, base.dtype, *fields)

    def _write_part(self, value: Node, combine: str | None) -> None:
        """Write whole complex elements, each keeping its other half."""
        if combine is not None:
            raise TypeError("it accumulates into half of a complex array")
        (part,) = (step for step in self.steps if isinstance(step, Part))
        steps = tuple(step for step in self.steps if step is not part)
        both = Array(self.t, self.storage, self.shape, self.strides, steps)
        halves = (
            value if op == part.op else self.t.map(op, self.dtype, both.node)
            for op in ("real", "imag")
        )
        both.write(self.t.map("complex", both.dtype, *halves))

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced array has no truth value")


def _require_reach(t: Recorder, written: Storage, alias: Storage) -> None:
    """A write to a merged array must land in the argument, if it is one."""
    if alias.argument is None or not written.is_merged:
        return
    if alias.argument not in t.moved_arguments:
        t.moved_arguments.add(alias.argument)
        raise Retrace
    if not written.is_reference:
        raise _stale(written)


def _stale(storage: Storage) -> Unsupported:
    if not any(x.is_merged for x in (storage, *storage.aliases)):
        return UnknownOrder("whether an earlier write shows in this array")
    return Unfit(
        "it writes to an array through one name and uses it through another, and "
        "only the data tell whether they are the same array",
        "copy the array where it gets its second name",
    )


@dataclass(eq=False)
class GraphNumber:
    """A Python number taken from an array's data, as by ``float(x.sum())``."""

    node: Node
    kind: type

    def __bool__(self) -> NoReturn:
        raise TypeError("a number from an array has no truth value")
