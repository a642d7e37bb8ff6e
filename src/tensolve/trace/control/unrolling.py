"""Whether a loop becomes a node, or is written out step by step.

A short loop of a constant count is written out, so that its steps fuse. So is one that
cannot be a node, such as a loop over a list of layers. Either discovery starts the
trace again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tensolve.graph.nodes import Contract, Graph, HostOp, Node, Repeat, Update
from tensolve.graph.traverse import walk
from tensolve.symbolic import Expr
from tensolve.trace.aborts import (
    Aborted,
    Foreign,
    NewKeys,
    Ragged,
    Retrace,
    TooLong,
    Unsupported,
)
from tensolve.trace.lifting.context import Context

_MOST_STEPS = 64
_MOST_NODES = 1000
_MOST_FORCED_NODES = 8000
_NODES_OF_A_KERNEL = 30
"""Outside any loop, each write and each check ends a kernel."""
_NODES_OF_A_PRODUCT = 8


class Unrolling:
    def __init__(self, session: Context) -> None:
        self._session, self._carried = session, session.carried
        self._around: list[Hashable] = []

    def rolls(self, site: Hashable, count: Expr | None) -> bool:
        if self._is_forced(site):
            return False
        steps = None if count is None else self._session.t.sizes.resolve(count).constant
        return steps is None or steps > _MOST_STEPS or site in self._carried.rolled

    def peels(self, site: Hashable) -> bool:
        return (*self._around, site) in self._carried.peeled

    @contextmanager
    def rolling(self, site: Hashable) -> Iterator[None]:
        """If the loop does not compile as a node, the next attempt unrolls it."""
        session, carried = self._session, self._carried
        carried.has_rolled = True
        self._around.append(site)
        try:
            yield
        except Aborted:
            why = session.abort_reason
            if isinstance(why, NewKeys) and (*self._around,) not in carried.peeled:
                # Those inside it then find their keys there, after its first step.
                carried.peeled = {x for x in carried.peeled if site not in x[:-1]}
                carried.peeled.add((*self._around,))
                session.abort_reason = Retrace()
            elif isinstance(why, Ragged) and carried.has_ragged_lists is None:
                carried.has_ragged_lists, session.abort_reason = True, Retrace()
            elif isinstance(why, Unsupported) and not isinstance(why, Foreign):
                why.location = why.location or session.t.location
                carried.first_refusal = carried.first_refusal or why
                # Those inside it may have failed only for want of its index.
                inner = [x for x, around in carried.unrolled.items() if site in around]
                carried.unrolled = {
                    x: y for x, y in carried.unrolled.items() if x not in inner
                }
                carried.unrolled[site] = tuple(self._around[:-1])
                session.abort_reason = Retrace()
            raise
        finally:
            self._around.pop()

    def steps(self, site: Hashable, count: int, items: Iterable[Any]) -> Iterator[Any]:
        """The items, unless their steps make too long a graph."""
        t, is_forced = self._session.t, self._is_forced(site)
        weight, seen, size = self._weight(not is_forced), len(t.nodes), 0.0
        for done, item in enumerate(items, 1):
            yield item
            if done == count:
                continue
            size += sum(map(weight, walk(Graph(tuple(t.nodes[seen:]), ()))))
            seen = len(t.nodes)
            if not is_forced and size * count > _MOST_NODES * done:
                self._carried.rolled.add(site)
                self._session.abort(Retrace())
            # Python can run the statement to blame, and the first call stays quick.
            why = self._carried.first_refusal
            if why and size * count > _MOST_FORCED_NODES * max(done, 2):
                self._session.abort(TooLong(why.cause))

    def note_change(self, site: Hashable) -> None:
        """The next attempt makes arrays of the loop's lists first, and rolls it."""
        if site not in self._carried.changing:
            self._carried.changing.add(site)
            self._carried.rolled.add(site)
            self._session.abort(Retrace())

    def _is_forced(self, site: Hashable) -> bool:
        return self._carried.unrolls_all or site in self._carried.unrolled

    def _weight(self, may_roll: bool) -> Callable[[Node], int]:
        is_outermost = not self._session.t.depth

        def weight(node: Node) -> int:
            if isinstance(node, Contract) and is_outermost and may_roll:
                return _NODES_OF_A_PRODUCT
            if isinstance(node, Repeat):
                return _MOST_NODES if may_roll else _NODES_OF_A_KERNEL
            return (
                _NODES_OF_A_KERNEL
                if is_outermost and isinstance(node, Update | HostOp)
                else 1
            )

        return weight
