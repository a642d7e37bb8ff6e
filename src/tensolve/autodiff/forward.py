"""The forward pass, as the backward pass has it keep values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tensolve.autodiff.values import Value
from tensolve.autodiff.windows import without_repeats
from tensolve.autodiff.writer import Writer
from tensolve.graph.effects import is_mutable, is_stale, writes
from tensolve.graph.nodes import Node, Result, View, viewed


class Forward:
    """Nodes in program order, among which others can be inserted.

    It runs once, so its effects do. Its loops and branches are amended in place, since
    the trace still refers to their results.
    """

    def __init__(self, nodes: Sequence[Node], stable: set[Node] | None = None) -> None:
        """Of a body, ``stable`` has the inputs that last until the backward pass."""
        self._nodes, self._stable = list(nodes), stable
        self._own = set(nodes)
        self.overwritten = {x for node in nodes for x in writes(node)}
        self._first: list[Node] = []
        self._before: dict[Node, list[Node]] = defaultdict(list)
        self._after: dict[Node, list[Node]] = defaultdict(list)
        self._compact: dict[Node, Node] = {}
        self._results: dict[Node, dict[int, Result]] = defaultdict(dict)
        for node in nodes:
            if isinstance(node, Result):
                self._results[node.call][node.index] = node

    def nodes(self) -> list[Node]:
        found = list(self._first)
        for node in self._nodes:
            found += (*self._before.get(node, ()), node, *self._after.get(node, ()))
        return found

    def results(self, call: Node) -> dict[int, Result]:
        return self._results[call]

    def insert_before(self, node: Node, new: Iterable[Node]) -> None:
        self._before[node] += new

    def insert_after(self, node: Node, new: Iterable[Node]) -> None:
        """They go first if the node is from outside."""
        (self._after[node] if node in self._own else self._first).extend(new)

    def is_stable(self, node: Node) -> bool:
        """Whether to keep it whole is better than to keep what is read of it."""
        if not node.shape:
            return True
        if self._stable is None:
            return not is_stale([node], self.overwritten)
        return not is_mutable(base := viewed(node)) or base in self._stable

    def value(self, w: Writer, node: Node) -> Value:
        """For a rule. A broadcast is made anew, so that only its operand is kept."""
        if not isinstance(node, View) or self.is_stable(node):
            return Value(w, node)
        compact, still = without_repeats(w, node)
        if node not in self._compact:
            self._compact[node] = compact
            self.insert_after(node, [compact])
        return Value(w, self._compact[node]).spread(w.shape(node), still)
