"""Elements that one step of a loop stores and the next one loads, as ``y[i - 1]`` is.

Going through memory would add its latency to every step, so they stay in registers.
"""

from collections.abc import Iterable

from tensolve.graph.effects import binds
from tensolve.graph.nodes import Graph, Input, Node, Update, View
from tensolve.symbolic import Atom, Comparison, Expr, Symbol, compare

_Place = tuple[Expr, ...]


def find_recurrences(body: Graph, counter: Symbol) -> dict[Node, Update]:
    """For each such load, the store."""
    changing = {symbol for node in body.nodes for symbol in binds(node)}
    found: dict[Node, Update] = {}
    for index, output in enumerate(body.outputs):
        stores, array = dict[Update, _Place](), output.node
        while isinstance(array, Update) and (place := _element(array.target)):
            stores[array], array = place, array.base
        if not (stores and isinstance(array, Input) and array.index == index):
            continue
        if any(changing & x.atoms for place in stores.values() for x in place):
            continue
        for load in body.nodes:
            if isinstance(load, View) and load.operand is array and not load.shape:
                step: dict[Atom, Expr] = {counter: counter.expr + 1}
                following = tuple(x.substitute(step) for x in load.starts)
                if store := _last_to_write(following, stores.items()):
                    found[load] = store
    return found


def _element(target: Node) -> _Place:
    """Nothing, unless it is one element of an array in memory."""
    match target:
        case View(shape=(), operand=Input() | Update()):
            return target.starts
    return ()


def _last_to_write(
    element: _Place, latest_first: Iterable[tuple[Update, _Place]]
) -> Update | None:
    for store, place in latest_first:
        if place == element:
            return None if store.combine else store
        if Comparison.DIFFERENT not in map(compare, place, element):
            break
    return None
