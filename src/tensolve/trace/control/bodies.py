"""Tracing in a body's scope, and closing bodies into a node of the graph."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from tensolve.graph.effects import binds, is_mutable
from tensolve.graph.nodes import (
    Constant,
    Control,
    DType,
    Fresh,
    Graph,
    Input,
    Node,
    Order,
    Output,
    Result,
    Shape,
    Size,
)
from tensolve.graph.traverse import substitute
from tensolve.symbolic import Atom, Expr
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.storage import Body, Storage
from tensolve.trace.strides import allocated, c_order

Path = tuple[Hashable, ...]
"""Names one of the arrays that a loop or a branch carries."""

Take = Callable[[Path, Shape, DType, Order], Node]
"""Gives the node of such an array, on the side where it arrives."""


class Slot(NamedTuple):
    """Such an array on the side where it leaves. One that is not moved is copied."""

    node: Node
    order: Order = ()
    is_moved: bool = False
    is_reference: bool = False


Slots = dict[Path, Slot]


def new_body(t: Recorder, counter: Expr | None = None) -> Body:
    return Body(t.new_scope(), counter)


@contextmanager
def inside(t: Recorder, body: Body) -> Iterator[None]:
    """Afterwards, every storage is as it was before."""
    for storage, node in body.latest.items():
        storage.node = node
    for storage in body.staled:
        storage.is_stale = True
    t.bodies.append(body)
    t.depth += 1
    try:
        with t.scope(body.scope), t.sizes.scope():
            yield
    finally:
        t.bodies.pop()
        t.depth -= 1
        for storage, opened in body.opened.items():
            body.latest[storage], storage.node = storage.node, opened.outside
        for storage in body.staled:
            storage.is_stale = False


class Inner:
    """What the open bodies below a depth have made, and nothing there can mention."""

    def __init__(self, t: Recorder, depth: int) -> None:
        bodies = t.bodies[depth:]
        self.depth = depth
        self.nodes = {node for body in bodies for node in body.scope.nodes}
        self._symbols: set[Atom] = {x for node in self.nodes for x in binds(node)}
        self._symbols.update(*(body.counter.atoms for body in bodies if body.counter))

    def has(self, value: Expr) -> bool:
        return not self._symbols.isdisjoint(value.atoms)


def parameters(t: Recorder, made: dict[Path, Input]) -> Take:
    """The slots as inputs of the present body, which ``close`` will number."""

    def take(path: Path, shape: Shape, dtype: DType, order: Order) -> Node:
        made[path] = Input(
            shape, dtype, -1, allocated(shape, order), location=t.location
        )
        t.nodes.append(made[path])
        return made[path]

    return take


def close(
    t: Recorder,
    kind: Callable[..., Control],
    exits: Mapping[Body, Slots],
    *fields: Any,
    entries: Slots | None = None,
    heads: Mapping[Path, Input] | None = None,
) -> Take:
    """Append a control node, and give its results.

    A loop's slots come in as ``entries``, and reach its body as ``heads``. Storages
    that a body writes become slots too, and hold their results afterwards.
    """
    bodies, entries = list(exits), entries or {}
    moved = _unique(x for body in bodies for x in body.moved if x in body.opened)
    written = _unique(x for body in bodies for x in _written(body) if x not in moved)
    paths = list(exits[bodies[0]])
    outputs = [
        _outputs(t, body, [exits[body][x] for x in paths], written) for body in bodies
    ]
    consumed = [_owned(t, entries[path]) for path in paths if path in entries]
    numbers = {x: len(consumed) + k for k, x in enumerate((*written, *moved))}
    consumed += (_owned(t, Slot(t.contents(x), is_moved=True)) for x in numbers)
    for number, path in enumerate(paths if heads else ()):
        heads[path].index = number  # type: ignore[index]
    captured: dict[Node, int] = {}

    def number_of(node: Node) -> int:
        return captured.setdefault(node, len(consumed) + len(captured))

    graphs = (
        _closed(*pair, numbers, number_of) for pair in zip(bodies, outputs, strict=True)
    )
    references = (k for k, x in enumerate(paths) if exits[bodies[0]][x].is_reference)
    parts = tuple(graphs), tuple(references), *fields
    control = t.append(kind, (), BOOL, tuple(consumed), tuple(captured), *parts)
    for number, storage in enumerate(written, len(paths)):
        node = storage.node
        storage.node = t.append(Result, node.shape, node.dtype, control, number)
    for body in bodies:
        for storage in body.staled:
            t.make_stale(storage)
    if t.bodies:
        t.bodies[-1].moved += moved

    def take(path: Path, shape: Shape, dtype: DType, order: Order) -> Node:
        return t.append(Result, shape, dtype, control, paths.index(path))

    return take


def _unique(storages: Iterator[Storage]) -> list[Storage]:
    return list(dict.fromkeys(storages))


def _written(body: Body) -> Iterator[Storage]:
    return (
        x for x, opened in body.opened.items() if body.latest[x] is not opened.parameter
    )


def _owned(t: Recorder, slot: Slot) -> Node:
    node = slot.node
    if slot.is_moved and is_mutable(node):
        return node
    copy = t.append(Fresh, node.shape, node.dtype, node)
    if node.shape and not is_mutable(node):  # This is where its work will be done.
        copy.location = node.location
    return copy


def _outputs(
    t: Recorder, body: Body, slots: list[Slot], written: Sequence[Storage]
) -> tuple[Output, ...]:
    with inside(t, body):
        for storage in written:
            node = t.contents(storage)
            slots.append(Slot(node, storage.order or c_order(len(node.shape)), True))
        return tuple(Output(_owned(t, slot), slot.order) for slot in slots)


def _closed(
    body: Body,
    outputs: tuple[Output, ...],
    consumed: Mapping[Storage, int],
    number_of: Callable[[Node], int],
) -> Graph:
    """The body, with an input for each node that it takes from outside."""
    own = {opened.parameter: storage for storage, opened in body.opened.items()}
    inputs: dict[Node, Node] = {}
    for node in body.scope.captures(x.node for x in outputs):
        if isinstance(node, Input) and (storage := own.get(node)):
            number = consumed.get(storage)
            node.index = (
                number_of(body.opened[storage].outside) if number is None else number
            )
            inputs[node] = node
        elif isinstance(node, Constant | Size):
            inputs[node] = replace(node)
        else:
            strides = allocated(node.shape, c_order(len(node.shape)))
            inputs[node] = Input(node.shape, node.dtype, number_of(node), strides)
    return substitute(Graph((*inputs, *body.scope.nodes), outputs), inputs)
