"""How each call builds what the function returned, from the graph's outputs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensolve.graph.effects import result_order
from tensolve.graph.guards import Computed, Fixed, Item, Packed, Produced, Source
from tensolve.graph.nodes import (
    Call,
    Contract,
    Fresh,
    Map,
    Node,
    Order,
    Output,
    Result,
    Update,
)
from tensolve.symbolic import Expr, product
from tensolve.trace.aborts import Unfit, Unsupported
from tensolve.trace.arithmetic import integer_source
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.devices import holder
from tensolve.trace.eager import EagerValue
from tensolve.trace.lifting.containers import DictTracer, ListTracer, RecordTracer
from tensolve.trace.lifting.instances import InstanceTracer, rebuild
from tensolve.trace.lifting.lifter import CONSTANT_TYPES
from tensolve.trace.lifting.numeric import ArrayTracer, NumericTracer
from tensolve.trace.lifting.session import Session
from tensolve.trace.lifting.tracer import Composite, real_type
from tensolve.trace.longlong import may_be_longlong, retyped
from tensolve.trace.memmap import unknown_type
from tensolve.trace.orders import require_no_aliases
from tensolve.trace.storage import Storage
from tensolve.trace.windows import Window

_LIFTED = ListTracer, DictTracer
_SOLVERS = "numpy.linalg:inv", "numpy.linalg:solve", "numpy.linalg:pinv"
_LINEAR = "add", "subtract", "negative", "multiply", "divide"
_ORDERINGS = "numpy:sort", "numpy:argsort", "numpy:partition", "numpy:argpartition"


class Results:
    def __init__(
        self,
        session: Session,
        copies: bool = False,
        outputs: list[Output] | None = None,
    ) -> None:
        """With ``copies``, an argument is read from the graph, as it may be written."""
        self.outputs, self._copies = [] if outputs is None else outputs, copies
        self.unknown_orders: tuple[int, ...] = ()
        self._t, self._listed = session.t, session.listed
        self._lifted = session.lifter.sources
        self._built: dict[int, tuple[Any, Source]] = {}
        self._produced: set[Node] = set()
        self._blanked: dict[Storage, Node] = {}
        """What stands for an array of which the caller sees only a slice."""
        self._sharers: Counter[Storage] = Counter()
        self._identified = Computed(dict, ())

    def expect(self, values: tuple[Any, ...]) -> None:
        """Call this first, with all that the caller will see."""
        arrays = [x for x in arrays_in(values) if not x.is_scalar]
        require_no_aliases(arrays)
        self.unknown_orders = tuple(
            place for place, x in enumerate(arrays) if not x.storage.is_order_known
        )
        self._sharers.update(array.storage for array in set(arrays))

    def source(self, value: Any) -> Source:
        """One object returned twice is one object in every call."""
        if isinstance(value, NumericTracer):
            value = value._traced_
        known = self._lifted.get(id(value)) or self._built.get(id(value))
        if known is None:
            known = self._built[id(value)] = value, self._build(value)
        return known[1]

    def _build(self, value: Any) -> Source:
        kind = type(value)
        if kind is Array:
            return self._array(value)
        if kind is EagerValue:
            eager: EagerValue = value
            return eager.source
        if kind is Expr:
            value = self._t.sizes.resolve(value)
            if not self._t.sizes.depends_on_data(value):
                return integer_source(self._t, value)
            return self._build(GraphNumber(self._t.size(value), int))
        if kind is GraphNumber:
            return Computed(value.kind, (self._produce(value.node, ()),))
        if kind in CONSTANT_TYPES or isinstance(value, np.generic | np.dtype | type):
            return Fixed(value)
        if id(value) in self._listed and not self._copies:
            raise shared_record(value)
        if isinstance(value, Composite):
            return value._result_(self)
        if real_type(value) in (tuple, list):
            return Packed(real_type(value), tuple(map(self.source, value)))
        if kind is dict:
            return Computed(dict, (self.source(list(value.items())),))
        if kind is defaultdict and hasattr(value.default_factory, "makes"):
            parts = Fixed(value.default_factory.makes), self.source(dict(value))
            return Computed(defaultdict, parts)
        if kind is RecordTracer:
            return Computed(real_type(value), tuple(map(self.source, value)))
        if kind is InstanceTracer:
            form = Fixed(real_type(value)), Fixed(tuple(value._own_))
            return Computed(rebuild, (*form, *map(self.source, value._own_.values())))
        if kind is slice:
            bounds = value.start, value.stop, value.step
            return Computed(slice, tuple(map(self.source, bounds)))
        raise Unsupported(
            f"it returns a `{real_type(value).__name__}`",
            "return arrays and numbers, in tuples, lists, dicts or dataclasses",
        )

    def known_arrays(self, storage: Storage, origins: Iterable[Array]) -> Source:
        """A dict of the arrays that a merged one may be, by their identities."""
        seen = {
            x for x in storage.aliases if x.argument is not None or x in self._sharers
        }
        if seen and storage.may_be_view:
            raise Unsupported(
                "it returns an array that is a view of another on some paths only",
                "return a copy of it",
            )
        return self._by_identity(seen, origins)

    def _by_identity(self, seen: set[Storage], origins: Iterable[Array]) -> Source:
        listed = sorted(origins, key=lambda x: x.serial)
        visible = [x for x in listed if x.storage in seen or (seen and x.is_view)]
        serials = Fixed(tuple(x.serial for x in visible))
        return Computed(_noted, (self._identified, serials, *map(self.source, visible)))

    def _array(self, array: Array) -> Source:
        """A view is made for real, by the call that made it in the trace."""
        if self._t.chunked and array.storage.argument in (None, *self._t.chunked):
            return self._lazy(array)
        if array.origin is None or self._is_lone_part(array):
            return self._root(array)
        if self._is_lone_block(array):
            self._blanked[array.storage] = self._among_zeros(array)
        ancestors = [array.origin.parent]
        while (above := ancestors[-1].origin) and id(above.parent) not in self._built:
            ancestors.append(above.parent)
        for ancestor in reversed(ancestors):
            self.source(ancestor)
        made = array.origin.call.source(self.source)
        made = made if array.origin.item is None else Item(made, array.origin.item)
        return self._as_itself(array, made)

    def _as_itself(self, array: Array, made: Source) -> Source:
        """What a loop or a branch has carried may be an object that is known."""
        if array.identity is None or self._copies:
            return made
        if array.storage.is_merged:
            known = self.known_arrays(array.storage, array.identity.origins)
        else:
            known = self._by_identity({array.storage}, array.identity.origins)
        identity = Computed(int, (self._produce(array.identity.node, ()),))
        return Computed(_first, (known, identity, made))

    def _lazy(self, array: Array) -> Source:
        """Dask arrays have no views, orders or flags."""
        if array.eager is not None:
            return array.eager.source
        produced = self._produce(array.node, tuple(range(len(array.shape))))
        return Item(produced, ()) if array.is_scalar else produced

    def _is_lone_part(self, array: Array) -> bool:
        """The caller sees only a diagonal, or part of a sort: the rest is not made."""
        windows = [step for step in array.steps if isinstance(step, Window)]
        is_diagonal = any(len(moves) > 1 for w in windows for moves in w.moves)
        is_alone = array.storage.order is not None and self._sharers[array.storage] == 1
        return is_alone and (is_diagonal or _is_slice_of_sort(array))

    def _is_lone_block(self, array: Array) -> bool:
        """The caller sees a slice of a product or an inverse, well short of all."""
        storage, whole = array.storage, array.storage.node
        is_alone = storage.order is not None and self._sharers[storage] == 1
        if not is_alone or self._copies or len(whole.shape) != 2:
            return False
        is_slice = all(isinstance(x, Window) for x in array.steps)
        if not is_slice or 0 in array.shape or _repeats_elements(array):
            return False
        is_cut = array.ndim < 2 or any(
            all((n - part).constant is None for part in array.shape)
            for n in self._t.shape(whole)
        )
        return is_cut and whole.dtype.kind in "fc" and _is_product(whole)

    def _among_zeros(self, array: Array) -> Node:
        """The rest is not computed, and yet the slice has NumPy's strides."""
        t, part = self._t, array.node
        shape = t.shape(array.storage.node)
        zeros = t.constant(0, array.dtype, shape)
        whole: Node = t.append(Fresh, shape, array.dtype, zeros)
        target = reduce(t.select, array.steps, whole)
        return t.append(Update, shape, array.dtype, target, part)

    def _root(self, array: Array) -> Source:
        order = array.storage.order
        if (
            order is None
            and array.eager is not None
            and (array.is_scalar or not self._copies)
        ):
            return array.eager.source
        if array.is_mapped and not self._copies:
            raise unknown_type()
        if order is not None and array.origin is None and _repeats_elements(array):
            # No array was at hand to make this view of, as for a broadcast number.
            whole = self._produce(self._t.contents(array.storage), order)
            layout = map(self.source, (array.shape, array.strides, array.writable))
            return Computed(_strided, (whole, *layout))
        if order is None or array.is_view:
            order = array.kept_order()
        is_shared = array.is_view or array.storage.is_reference
        node = self._t.snapshot(array.node) if is_shared else array.node
        if not array.steps:
            node = self._blanked.get(array.storage, node)
        produced = self._produce(node, order)
        if self._t.has_longlong and may_be_longlong(array.dtype):
            produced = Computed(retyped, (produced, Fixed(array.dtype)))
        if array.is_scalar:
            return Item(produced, ())
        if not array.writable:
            produced = Computed(_read_only, (produced,))
        return self._as_itself(array, produced)

    def _produce(self, node: Node, order: Order) -> Source:
        reordered = isinstance(node, Result) and result_order(node) not in (order, None)
        if reordered or node in self._produced:
            node = self._t.append(Fresh, node.shape, node.dtype, node)
        self._produced.add(node)
        self.outputs.append(Output(node, order))
        return Produced(len(self.outputs) - 1)


def arrays_in(value: Any) -> Iterator[Array]:
    return (x._traced_ for x in parts_in(value) if isinstance(x, ArrayTracer))


def parts_in(value: Any) -> Iterator[Any]:
    """The value, and all that it holds if the function made it."""
    yield value
    parts: Iterable[Any] = ()
    if type(value) is InstanceTracer:
        parts = value._own_.values()
    elif isinstance(value, Composite):
        parts = value._parts_()
    elif isinstance(value, tuple | list | dict) and type(value) not in _LIFTED:
        parts = value.values() if isinstance(value, dict) else value
    for part in parts:
        yield from parts_in(part)


def shared_record(value: Any) -> Unfit:
    return Unfit(
        f"a `{real_type(value).__name__}` is both in a list that grows in a loop, and "
        "kept elsewhere",
        "append a new one, or a tuple",
    )


def _is_slice_of_sort(array: Array) -> bool:
    match array.storage.node, array.steps:
        case Result(call=Call(function=name)) as whole, (Window(shape, _, moves),):
            long = [move for move, n in zip(moves, shape, strict=True) if n != 1]
            is_slice = all(long) and len({move[0][0] for move in long}) == len(long)
            is_part = array.size != product(array.t.shape(whole))
            return name in _ORDERINGS and is_slice and is_part
    return False


def _is_product(node: Node, depth: int = 3) -> bool:
    """Or a solution, or a short sum or a multiple of either."""
    if isinstance(node, Map) and node.op in _LINEAR and depth:
        return any(_is_product(x, depth - 1) for x in node.operands)
    if isinstance(node, Result) and isinstance(node.call, Call):
        return node.call.function in _SOLVERS
    return isinstance(node, Contract)


def _repeats_elements(array: Array) -> bool:
    """Whether it broadcasts its storage, or shows sliding windows of it."""
    match array.steps:
        case (Window(shape, starts, moves),) if all(x == 0 for x in starts):
            long = [move for move, n in zip(moves, shape, strict=True) if n != 1]
            return () in long or len(set(long)) < len(long)
    return False


@holder
def _noted(known: dict[int, Any], serials: tuple[int, ...], *arrays: Any) -> Any:
    known.update(zip(serials, arrays, strict=True))
    return known


@holder
def _first(known: dict[int, Any], identity: int, array: Any) -> Any:
    return known.setdefault(identity, array)


def _strided(array: Any, shape: Any, strides: Any, writable: bool) -> Any:
    steps = [stride * array.itemsize for stride in strides]
    return as_strided(array, shape, steps, writeable=writable)


def _read_only(array: Any) -> Any:
    array.flags.writeable = False
    return array
