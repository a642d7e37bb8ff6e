"""The graph that one task runs: a box of a node, from windows of stored arrays.

Each node is computed once, over the hull of the boxes that its consumers need. So
several steps of a stencil share one task, and one halo.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence, Set
from typing import NamedTuple

from tensolve.graph.nodes import Fresh, Graph, Input, Node, Output, Result
from tensolve.graph.traverse import operands, symbols
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.blocks import Box, within
from tensolve.runtime.cluster.windows import Window, Windows, shape_of
from tensolve.symbolic import Atom, Condition, Symbol, product


class Block(NamedTuple):
    """For any chunk that meets the ``conditions``. Its inputs are the ``reads``."""

    graph: Graph
    symbols: tuple[Symbol, ...]
    reads: tuple[tuple[Node, Box], ...]
    conditions: tuple[Condition, ...]


def block_of(
    root: Callable[[Windows], Window],
    nodes: Sequence[Node],
    stored: Container[Node],
    sizes: Mapping[Symbol, int],
    positions: Set[Symbol],
) -> Block:
    """``nodes`` has all that the root needs, back to the ``stored``, in program order.

    The ``positions`` are those of the ``sizes`` that say where a chunk begins.
    """
    assumptions = Assumptions(sizes)
    windows = Windows(assumptions)
    hulls = _Hulls(windows, Windows(assumptions.aside()), sizes, positions)
    last = root(windows)
    hulls.add(last.needs)
    plans: list[tuple[Node, Box, Window | None]] = []
    for node in reversed(nodes):
        for box in hulls.of(node):
            window = None if node in stored else windows.of(node, box)
            plans.append((node, box, window))
            hulls.add(window.needs if window else ())

    made: dict[tuple[Node, Box], Node] = {}
    reads: list[tuple[Node, Box]] = []

    def part(node: Node, box: Box) -> Node:
        if (node, box) not in made:
            hull = hulls.around[node, box]
            made[node, box] = within(made[node, hull], hull, box)
        return made[node, box]

    def compute(window: Window) -> Node:
        return window.make(*(part(*need) for need in window.needs))

    for node, box, window in reversed(plans):
        if window is None:
            made[node, box] = Input(shape_of(box), node.dtype, len(reads), ())
            reads.append((node, box))
        else:
            made[node, box] = compute(window)
    graph = _graph_of(compute(last), list(made.values()))
    used = sorted(set[Symbol]().union(*map(symbols, graph.nodes)))
    return Block(graph, tuple(used), tuple(reads), assumptions.conditions)


class _Hulls:
    """The boxes in which each node is needed, with neighbours joined."""

    def __init__(
        self,
        windows: Windows,
        trial: Windows,
        sizes: Mapping[Symbol, int],
        positions: Set[Symbol],
    ) -> None:
        self._windows, self._trial, self._positions = windows, trial, positions
        self._sizes = dict[Atom, int](sizes.items())
        self._needed: dict[Node, dict[Box, None]] = defaultdict(dict)
        self.around: dict[tuple[Node, Box], Box] = {}

    def add(self, needs: Sequence[tuple[Node, Box]]) -> None:
        for node, box in needs:
            self._needed[node][box] = None

    def of(self, node: Node) -> list[Box]:
        """Ask once, when all of its consumers have been added."""
        groups: dict[Box, list[Box]] = {}
        for box in sorted(self._needed[node], key=self._volume, reverse=True):
            hull, members = box, [box]
            if near := [x for x in groups if self._are_near(x, box)]:
                hull = self._windows.hull(near[0], box)
                members += groups.pop(near[0])
            groups.setdefault(hull, []).extend(members)
        for hull, members in groups.items():
            self.around.update(((node, box), hull) for box in members)
        return list(groups)

    def _are_near(self, first: Box, second: Box) -> bool:
        """In this chunk and, since they move together, in the others too."""
        gaps = (a.start - b.start for a, b in zip(first, second, strict=True))
        if any(not self._positions.isdisjoint(gap.atoms) for gap in gaps):
            return False
        volumes = self._volume(first), self._volume(second)
        joined = self._volume(self._trial.hull(first, second))
        return all(volumes) and joined <= sum(volumes)

    def _volume(self, box: Box) -> int:
        return product(shape_of(box)).evaluate(self._sizes)


def _graph_of(result: Node, made: Sequence[Node]) -> Graph:
    """Each node that was made comes after the helpers that were made with it."""
    if isinstance(result, Input | Result):
        result = Fresh(result.shape, result.dtype, result)
    nodes: dict[Node, None] = {}

    def keep(node: Node) -> None:
        if node not in nodes:
            for operand in operands(node):
                keep(operand)
            nodes[node] = None

    for node in (*made, result):
        keep(node)
    return Graph(tuple(nodes), (Output(result, tuple(range(len(result.shape)))),))
