"""Writes through index arrays, shared among threads, with NumPy's answer for repeats.

An axis of the target that is also one of the array is *free*: its steps never meet.
Along the other, *indexed* axes, one of these keeps the result from depending on timing:

- All that write one element write the same value, that of the last of them.
- They combine integers by an atomic operation, whose order does not matter.
- One thread takes them in order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensolve.codegen.cuda.estimates import is_below
from tensolve.graph.nodes import (
    Blank,
    Constant,
    DType,
    Gather,
    Iota,
    Map,
    Node,
    Reshape,
    Size,
    Update,
    View,
)
from tensolve.kernel.nodes import Kernel
from tensolve.plan.anchor import is_gathered
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.reorder.writer import Writer
from tensolve.symbolic import Expr, minimum, product

ATOMICS = {
    "add": ("add", "add"),
    "subtract": ("sub", "sub"),
    **dict.fromkeys(("maximum", "fmax"), ("max", "umax")),
    **dict.fromkeys(("minimum", "fmin"), ("min", "umin")),
    **{f"bitwise_{op}": (op, op) for op in ("and", "or", "xor")},
}
"""LLVM's operations, for signed and for unsigned integers."""

_MANY = 128
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


@dataclass(eq=False, repr=False)
class SharedScatter(Update):
    """Only the last ``ordered_axes`` of its target are written in order."""

    ordered_axes: int = 0
    is_atomic: bool = False


def share_scatters(assumptions: Assumptions, node: Node) -> Iterator[Node]:
    if (
        type(node) is Update
        and isinstance(target := node.target, Gather)
        and not is_gathered(target.operand)
    ):
        node = _Scatter(node, target, assumptions).update()
    yield node


def with_shared_loops(kernel: Kernel) -> Kernel:
    """Fusion makes every loop of a scatter serial."""
    for update in (write.array for write in kernel.writes):
        if isinstance(update, SharedScatter):
            shape = update.target.shape
            shared = sum(x != 1 for x in shape[: len(shape) - update.ordered_axes])
            return replace(kernel, serial=frozenset(kernel.nest.loops[shared:]))
    return kernel


class _Scatter(Writer):
    def __init__(self, node: Update, target: Gather, assumptions: Assumptions) -> None:
        super().__init__()
        self._node, self._target, self.location = node, target, node.location
        self._assumptions = assumptions
        self._axes = tuple(range(len(target.shape)))
        self._free = [k for k in self._axes if k in target.coordinates]
        self._indexed = [k for k in self._axes if k not in self._free]
        self._count = product(target.shape[k] for k in self._indexed)

    def update(self) -> Node:
        node, target = self._node, self._target
        if node.combine is None and _varying(node.value).isdisjoint(self._indexed):
            return self._update(target, node.value)
        if node.combine in ATOMICS and _has_atomics(node.dtype, node.value.dtype):
            return self._update(target, node.value, is_atomic=True)
        if node.combine or is_below(self._count, _MANY, self._assumptions):
            return self._in_order()
        return self._update(target, self._last_values())

    def _update(
        self, target: Node, value: Node, ordered_axes: int = 0, is_atomic: bool = False
    ) -> Node:
        node = self._node
        parts = node.shape, node.dtype, target, value, node.combine
        where, site = node.location, node.site
        return SharedScatter(*parts, ordered_axes, is_atomic, location=where, site=site)

    def _in_order(self) -> Node:
        order = (*self._free, *self._indexed)
        shape = tuple(self._target.shape[k] for k in order)
        coordinates = tuple(
            order.index(x) if isinstance(x, int) else self._seen(x, order, shape)
            for x in self._target.coordinates
        )
        target = replace(self._target, shape=shape, coordinates=coordinates)
        value = self._seen(self._node.value, order, shape)
        return self._update(target, value, len(self._indexed))

    def _seen(self, node: Node, order: Sequence[int], shape: Sequence[Expr]) -> Node:
        return self.view(node, self._axes, tuple(order), tuple(shape))

    def _last_values(self) -> Node:
        """For each write, the value of the last one to the same element."""
        shape = self._target.shape
        place = self.map("cast", self._last_places(), dtype=_INT64)
        coordinates: list[Node | int] = list(self._axes)
        for axis in reversed(self._indexed[1:]):
            extent = self.view(Size((), _INT64, shape[axis]), (), self._axes, shape)
            coordinates[axis] = self.map("remainder", place, extent)
            place = self.map("floor_divide", place, extent)
        coordinates[self._indexed[0]] = place
        value = self._node.value
        return self.make(Gather(shape, value.dtype, value, tuple(coordinates)))

    def _last_places(self) -> Node:
        """Along the indexed axes, in row-major order.

        They meet in a table. Only the entries that are used are ever touched, and the
        whole of a row has one entry, unless the indices vary along it.
        """
        target, axes = self._target, self._axes
        indices = [x for x in target.coordinates if not isinstance(x, int)]
        kept = {*self._indexed}.union(*map(_varying, indices))
        shape = tuple(
            n if k in kept else minimum(n, 1) for k, n in enumerate(target.shape)
        )
        coordinates = tuple(
            x if isinstance(x, int) else self._seen(x, axes, shape)
            for x in target.coordinates
        )
        extents = tuple(
            shape[x] if isinstance(x, int) else n
            for x, n in zip(coordinates, target.operand.shape, strict=True)
        )
        dtype = _INT32 if is_below(self._count, 2**31, self._assumptions) else _INT64

        def entries(table: Node) -> Node:
            return self.make(Gather(shape, dtype, table, coordinates))

        counted = tuple(shape[k] for k in self._indexed)
        numbers = self.make(Reshape(counted, _INT64, Iota((self._count,), _INT64)))
        places = self.view(numbers, tuple(self._indexed), axes, shape)
        places = self.map("cast", places, dtype=dtype)
        zeros = Constant(extents, dtype, bytes(dtype.itemsize))
        table: Node = self.append(Blank, extents, dtype, zeros)
        cleared = entries(table), self.constant(0, places)
        table = self.append(SharedScatter, extents, dtype, *cleared)
        raised = entries(table), places, "maximum", 0, True
        table = self.append(SharedScatter, extents, dtype, *raised)
        labels = tuple(k if k in kept else None for k in axes)
        return self.view(entries(table), labels, axes, target.shape)


def _has_atomics(dtype: DType, computed: DType) -> bool:
    return dtype == computed and dtype.kind in "iu" and dtype.itemsize >= 4


def _varying(node: Node) -> set[int]:
    """The axes along which its elements may differ."""
    axes: set[int] = set()
    pending, seen = [node], {node}
    while pending:
        match part := pending.pop():
            case Map():
                pending += set(part.operands) - seen
                seen.update(part.operands)
            case View():
                axes.update(k for k, moves in enumerate(part.moves) if moves)
            case _ if not isinstance(part, Constant):
                axes.update(range(len(part.shape)))
    return {k for k in axes if node.shape[k] != 1}
