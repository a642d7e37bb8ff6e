"""``x[key]``, read and written.

Slices, ints and new axes make a window. Arrays of ints and masks then pick from it.
"""

import operator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from tensolve.graph.nodes import Moves, Node, Order, Shape
from tensolve.graph.strides import dense_strides
from tensolve.symbolic import ONE, ZERO, Expr, product
from tensolve.trace.aborts import TooLong
from tensolve.trace.arithmetic import as_integer, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.dynamic_sizes import Rejection
from tensolve.trace.hazards import note_copy, require_apart, require_mask_apart
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules import masks
from tensolve.trace.rules.bounds import checked_position, from_start, in_range
from tensolve.trace.rules.operands import (
    as_array,
    as_operand,
    broadcast_shapes,
    elementwise_order,
    node_as,
    result_type,
    same_shape,
    stored,
    stretch,
)
from tensolve.trace.rules.registry import UfuncMethod, rule
from tensolve.trace.rules.slices import Slice, as_slice, span_of
from tensolve.trace.rules.ufuncs import apply, operation_name
from tensolve.trace.strides import Strides
from tensolve.trace.windows import Picked, Reshaped, Window, rearranged

MAX_KEYS = 2_500
"""A loop over elements or rows is told by its many keys, long before its size."""

_WRAPPING = (
    np.add,
    np.subtract,
    np.multiply,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)
_EXTREMES = np.maximum, np.minimum, np.fmax, np.fmin
_LOGICAL = np.logical_and, np.logical_or


@dataclass(eq=False)
class _Pick:
    """An array in a key, with its first axis in the window and in the indexed array."""

    index: Array
    axis: int
    named_axis: int


@dataclass(eq=False)
class _Key:
    window: Window
    picks: list[_Pick] = field(default_factory=list)
    place: int = 0
    """Where among the remaining axes those of the picks go."""
    has_ellipsis: bool = False

    @property
    def is_basic(self) -> bool:
        """A NumPy integer counts as an int, though only the data tells its value."""
        return all(pick.index.is_scalar for pick in self.picks)

    @property
    def lone_mask(self) -> _Pick | None:
        """A mask, if it is the only array in the key."""
        is_lone = len(self.picks) == 1 and self.picks[0].index.dtype == BOOL
        return self.picks[0] if is_lone else None


@rule(operator.getitem)
def getitem(t: Recorder, x: Array, key: Any) -> Array:
    parsed = _parse(t, x, key)
    selected, order = _select(t, x.copy() if x.is_scalar else x, parsed, reads=True)
    if not selected.ndim and not parsed.has_ellipsis:
        return Array.result(t, selected.node)
    return selected if parsed.is_basic else selected.copy(order)


def sliced(t: Recorder, x: Array, axis: int, start: Any, stop: Any) -> Array:
    return getitem(t, x, (*[slice(None)] * axis, slice(start, stop)))


@rule(operator.setitem)
def setitem(t: Recorder, x: Array, key: Any, value: Any) -> None:
    parsed = _parse(t, x, key)
    if x.is_scalar or not x.writable:
        raise ValueError("assignment destination is read-only")
    from_list = not isinstance(value, Array)
    given, value = value, as_array(t, value, x.dtype)
    if from_list and parsed.is_basic and _holds_view(given, x):
        target, _ = _select(t, x, parsed)
        extents = target.shape, value.shape
        if target.ndim == value.ndim and all(map(t.sizes.equal, *extents)):
            # NumPy copies the items in turn, so each sees what those before it wrote.
            for position, item in enumerate(given):
                setitem(t, target, (position, ...), item)
            return None
    _require_key_apart(t, x, parsed)
    node = (stored if parsed.is_basic else node_as)(t, value, x.dtype)
    mask = parsed.lone_mask
    if mask is not None and not value.ndim:
        return _fill_masked(t, x.view(parsed.window), mask, node)
    target, _ = _select(t, x, parsed)
    is_element = not target.ndim and not parsed.has_ellipsis
    is_whole_mask = mask is not None and mask.index.ndim == x.ndim
    if value.ndim > target.ndim and (is_element or from_list or is_whole_mask):
        raise ValueError("the value has too many axes")
    shapes = value.shape, target.shape
    error = (check_assignment, *shapes) if parsed.is_basic else None
    node = assigned(t, node, target.shape, error)
    if parsed.is_basic:
        note_copy(t, target, value)
    return target.write(node)


def _holds_view(value: Any, x: Array) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_view(item, x) for item in value)
    return isinstance(value, Array) and value.storage is x.storage


def _require_key_apart(t: Recorder, x: Array, key: _Key) -> None:
    for pick in key.picks:
        if pick.index.dtype == BOOL:
            if pick is key.lone_mask and pick.index.ndim == x.ndim:
                require_mask_apart(t, x, pick.index)
        elif pick.index.storage is x.storage and not _copies_indices():
            require_apart(t, x.view(key.window), pick.index, "the index")


@cache
def _copies_indices() -> bool:
    """Older versions of NumPy read an index that is being written as they go."""
    probe = np.array([1, 0])
    probe[probe] = [1, 5]
    return bool(probe[0] == 5)


def check_assignment(value: tuple[int, ...], target: tuple[int, ...]) -> None:
    np.empty(target, bool)[...] = np.broadcast_to(False, value)


def assigned(
    t: Recorder, node: Node, shape: Shape, error: Rejection | None = None
) -> Node:
    """A value in the shape of its target; it may have extra axes of one element."""
    old = t.shape(node)
    extra = len(old) - len(shape)
    if extra > 0 and all(extent == 1 for extent in old[:extra]):
        axes = tuple(range(extra, len(old)))
        node = t.select(node, rearranged(len(old), old[extra:], axes))
    return stretch(t, node, shape, error)


def _fill_masked(t: Recorder, target: Array, pick: _Pick, value: Node) -> None:
    """One value for all needs no list of positions."""
    mask, shape = pick.index, target.shape
    covered = range(pick.axis, pick.axis + mask.ndim)
    axes = tuple(a - pick.axis if a in covered else None for a in range(target.ndim))
    flags = t.select(mask.node, rearranged(mask.ndim, shape, axes))
    target.write(t.map("where", target.dtype, flags, value, target.node))


@rule(UfuncMethod("at"))
def at(t: Recorder, ufunc: Any, x: Any, key: Any, value: Any, /) -> None:
    if ufunc not in (*_WRAPPING, *_EXTREMES, *_LOGICAL):
        raise TypeError(f"the ufunc is {ufunc.__name__}")
    if not isinstance(x, Array) or x.is_scalar:
        raise TypeError("the first operand is not an array")
    operand = (as_operand if _at_adapts_numbers() else as_array)(t, value)
    wide = result_type(x, operand)
    # Narrowing a value first wraps it as the result would.
    if {wide.kind, x.dtype.kind} <= set("iu") and ufunc in _WRAPPING:
        node, wide = node_as(t, operand, x.dtype), x.dtype
    elif wide.kind == x.dtype.kind or (wide.kind != "c" and x.dtype != BOOL):
        node = node_as(t, operand, wide)
    else:
        raise TypeError("the values are of a wider kind than the array")
    parsed = _parse(t, x, key)
    target, _ = _select(t, x, parsed)
    values = stretch(t, node, target.shape)
    # NumPy's quick loop for vectors warns in the name of the ufunc.
    is_uncast = wide == x.dtype and getattr(operand, "dtype", wide) == wide
    is_slice = parsed.is_basic and target.ndim > 0
    is_quick = is_uncast and x.ndim == 1 and len(node.shape) < 2 and not is_slice
    with t.warnings.operation(ufunc.__name__ if is_quick else "at"):
        if parsed.is_basic:
            apply(t, ufunc, target, Array.of(t, values), out=target, casting="unsafe")
        elif ufunc.resolve_dtypes((wide, wide, None))[-1] == wide:
            target.write(values, operation_name(ufunc))
        else:
            raise TypeError("the results have another dtype than the operands")


@cache
def _at_adapts_numbers() -> bool:
    """Versions of NumPy differ on whether a Python number takes the array's dtype."""
    probe = np.ones(1, np.float32)
    np.add.at(probe, [0], 1e-9 - 1)
    return not probe[0]


def _parse(t: Recorder, x: Array, key: Any) -> _Key:
    items = [_item(t, item) for item in (key if isinstance(key, tuple) else (key,))]
    if any(isinstance(item, Array) for item in items):
        return _lay_out(t, x, items)
    place = tuple(items)
    if not t.depth:
        _count_place(t, place)
    parsed: _Key | None = t.memo.get((_parse, place, x.shape))
    if parsed is None:
        parsed = t.memo[_parse, place, x.shape] = _lay_out(t, x, items)
    return parsed


def _count_place(t: Recorder, place: tuple[Any, ...]) -> None:
    known = t.memo.setdefault(_count_place, set())
    known.add(place)
    if len(known) > MAX_KEYS:
        raise TooLong(f"it indexes arrays at more than {MAX_KEYS:,} different places")


def _lay_out(t: Recorder, x: Array, items: list[Any]) -> _Key:
    spare = x.ndim - sum(map(_axes_taken, items))
    ellipses = sum(item is ... for item in items)
    if spare < 0 or ellipses > 1:
        raise IndexError("too many indices")
    old, axis = x.shape, 0
    starts = [ZERO] * x.ndim
    shape: list[Expr] = []
    moves: list[Moves] = []
    picks: list[_Pick] = []
    advanced: list[tuple[int, int]] = []
    for number, item in enumerate(items if ellipses else [*items, ...]):
        if isinstance(item, Expr | Node):
            item = _position(t, item, old[axis], axis)
        if isinstance(item, Expr | Array):
            advanced.append((number, len(shape)))
        if item is None:
            shape.append(ONE)
            moves.append(())
        elif isinstance(item, Slice):
            starts[axis], step, length = span_of(t, item, old[axis])
            shape.append(length)
            moves.append(((axis, step),))
            axis += 1
        elif isinstance(item, Expr):
            starts[axis] = item
            axis += 1
        else:
            taken = spare if item is ... else _axes_taken(item)
            if item is not ...:
                picks.append(_Pick(item, len(shape), axis))
                if item.dtype == BOOL:
                    same_shape(t, item.shape, old[axis : axis + taken])
            shape += old[axis : axis + taken]
            moves += (((a, ONE),) for a in range(axis, axis + taken))
            axis += taken
    adjacent = advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    window = Window.of(t.sizes.resolve_all(tuple(shape)), starts, moves)
    return _Key(window, picks, advanced[0][1] if adjacent else 0, bool(ellipses))


def _item(t: Recorder, item: Any) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        return as_slice(t, item)
    if type(item) in (int, Expr):
        return t.sizes.resolve(item)
    index = as_array(t, item)
    if isinstance(item, GraphNumber):
        index = Array.result(t, index.node)
    if index.size == 0 and not isinstance(item, Array):
        index = as_array(t, item, INT64)
    if index.dtype.kind not in ("iub" if index.ndim else "iu"):
        raise IndexError("an index is not an integer or a mask")
    if is_eager(t, index):
        return as_integer(t, index)
    return index.node if index.is_scalar and t.depth else index


def _axes_taken(item: Any) -> int:
    if isinstance(item, Array) and item.dtype == BOOL:
        return item.ndim
    return 0 if item is None or item is ... else 1


def _position(t: Recorder, index: Node | Expr, extent: Expr, axis: int) -> Expr | Array:
    """Counted from the start; or a scalar, which is checked as arrays of them are.

    Outside a loop, that keeps the index in the kernel which uses it.
    """
    if isinstance(index, Expr):
        if (position := from_start(t, index, extent, extent - 1)) is not None:
            return position
        if not t.depth:
            return Array.result(t, t.size(index))
    return checked_position(t, index, extent, axis)


def _select(
    t: Recorder, x: Array, key: _Key, reads: bool = False
) -> tuple[Array, Order | None]:
    """The elements in place, and the order that a copy of them would have."""
    view = x.view(key.window)
    if not key.picks:
        return view, None
    found = {
        pick.axis + offset: node
        for pick in key.picks
        if pick.index.dtype == BOOL
        for offset, node in enumerate(masks.coordinates(t, pick.index))
    }
    integers = [pick for pick in key.picks if pick.index.dtype != BOOL]
    shapes = (*map(t.shape, found.values()), *(pick.index.shape for pick in integers))
    block = broadcast_shapes(t, *shapes)
    picked = {*found, *(pick.axis for pick in integers)}
    rest = [axis for axis in range(view.ndim) if axis not in picked]
    extents = [view.shape[axis] for axis in rest]
    is_lone = reads and sum(pick.index.ndim > 0 for pick in key.picks) == 1
    each = product(extents) if is_lone else ZERO
    for pick in sorted(integers, key=lambda pick: pick.index.ndim > 0):
        checked = 0 not in block or not pick.index.ndim
        place = pick.index.strides, pick.named_axis, view.shape[pick.axis]
        found[pick.axis] = in_range(t, pick.index, *place, checked, each)

    places = {a: i + len(block) * (i >= key.place) for i, a in enumerate(rest)}
    shape = (*extents[: key.place], *block, *extents[key.place :])
    block_axes = range(key.place, key.place + len(block))
    axes = tuple(a - key.place if a in block_axes else None for a in range(len(shape)))
    spread = rearranged(len(block), shape, axes)
    source, axes_left = view, list(range(view.ndim))
    if (mask := key.lone_mask) is not None and mask.index.ndim > 1:
        # With the mask's axes merged, one list does for all of them.
        first, end = mask.axis, mask.axis + mask.index.ndim
        merged = (*view.shape[:first], mask.index.size, *view.shape[end:])
        source = view.through(Reshaped(merged), dense_strides(merged))
        found[first] = masks.positions(t, mask.index)
        del axes_left[first + 1 : end]
    coordinates = tuple(
        t.select(t.broadcast(found[a], block), spread) if a in found else places[a]
        for a in axes_left
    )
    outer = tuple(range(len(block)))
    if all(extent == 1 or t.sizes.depends_on_data(extent) for extent in extents):
        # Single elements, and only those, come out in the order of their indices.
        of_indices = elementwise_order(t, block, [pick.index for pick in integers])
        if product(extents) == 1:
            outer = of_indices
        elif reads and of_indices != outer:
            t.order_is_unknown = True
    inner = (places[a] for a in view.kept_order() if a in places)
    order = (*(block_axes[axis] for axis in outer), *inner)
    kept = tuple(view.strides[axis] for axis in rest)
    strides: Strides = dense_strides(shape, order) if block else kept
    return source.through(Picked(shape, coordinates), strides), order
