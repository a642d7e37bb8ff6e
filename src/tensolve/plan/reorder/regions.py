"""The parts of a graph whose orders must be chosen together.

A *root* is a contraction whose value is needed as it stands. Below it lie *inner*
nodes, which only the region reads and which a new order may never compute. Most of
them dissolve freely. The *optional* ones may be cheaper to keep: a product with
several consumers, a sum, an inverse.

No write takes away an inner node's operands before its roots have read them.
"""

from collections import Counter
from dataclasses import dataclass, field

from tensolve.graph.dtypes import is_half
from tensolve.graph.effects import deadline, may_raise, overwritten
from tensolve.graph.nodes import (
    Contract,
    Graph,
    Node,
)
from tensolve.graph.traverse import operands
from tensolve.plan.reorder.equal_sums import InOrder
from tensolve.plan.reorder.patterns import (
    diagonal_matrix,
    followed,
    has_no_written_order,
    inverted,
    is_contraction,
    is_inversion,
    is_outer,
    is_rounded_product,
    is_sum,
    linear_operands,
    varying,
)

# These keep the pass linear in the size of the graph.
MAX_OPTIONAL = 4
MAX_ROOTS = 1024
MAX_TREE = 512


@dataclass(eq=False)
class Region:
    roots: list[Node]
    inner: set[Node] = field(default_factory=set)
    optional: list[Node] = field(default_factory=list)


class Survey:
    """The ``regions`` of a graph, and the facts needed to read them."""

    def __init__(self, graph: Graph) -> None:
        self.position = {node: at for at, node in enumerate(graph.nodes)}
        self._ends = overwritten(graph)
        self.region_of: dict[Node, Region] = {}
        """The region of each root."""
        self.shared: set[Node] = set()
        """The optional nodes that have several consumers."""
        self._checks: dict[Node, int] = {}
        self._uses = Counter(output.node for output in graph.outputs)
        self._trees: dict[Node, int] = {}
        """The nodes that a consumer would gain by opening, and the size of each."""
        self._products: set[Node] = set()
        self._count_effects(graph)
        for node in graph.nodes:
            self._classify(node)
        self._gather(graph)
        self.regions = list(dict.fromkeys(reversed(self.region_of.values())))

    def can_wait(self, node: Node, root: Node) -> bool:
        """Whether the node's operands are still intact at the root."""
        return self.position[root] < deadline(operands(node), self._ends)

    def _count_effects(self, graph: Graph) -> None:
        checks = 0
        for node in graph.nodes:
            self._uses.update(operands(node))
            self._checks[node] = checks
            # Inversions all raise alike.
            checks += may_raise(node) and not is_inversion(node)

    def _classify(self, node: Node) -> None:
        parts = linear_operands(node)
        if is_sum(node):
            # Splitting keeps the error bound only if at most one term is exact.
            exact = [part for part in parts if part not in self._products]
            if len(exact) > 1:
                return
            if not exact:
                self._products.add(node)
        elif is_rounded_product(node) or any(x in self._products for x in parts):
            self._products.add(node)

        # A vector is kept: everything below it is then one cheap operand above.
        if len(varying(node)) < 2 or isinstance(node, InOrder):
            return
        if has_no_written_order(node):
            return
        if (
            isinstance(node, Contract)
            or any(part in self._trees for part in parts)
            or is_outer(node)
            or inverted(node)
            or diagonal_matrix(node)
        ):
            size = 1 + sum(self._trees.get(part, 0) for part in parts)
            if size <= MAX_TREE:
                self._trees[node] = size

    def _gather(self, graph: Graph) -> None:
        """From the last node back, let each root claim what lies below it."""
        claimed: Counter[Node] = Counter()
        readers: dict[Node, list[Node]] = {}
        """A root for each way in which the regions reach a node."""
        addends: set[Node] = set()
        for node in reversed(graph.nodes):
            roots = readers.pop(node, [])
            is_private = roots and claimed[node] == self._uses[node]
            if is_private and self._absorb(node, roots, node in addends):
                if followed(node) is None and len(roots) > 1:
                    self.shared.add(node)
                    roots = roots[:1]
            elif self._is_root(node):
                self.region_of[node] = Region([node])
                roots = [node]
                if has_no_written_order(node):
                    continue
            else:
                continue
            for part in linear_operands(node):
                if part in self._trees:
                    claimed[part] += 1
                    readers.setdefault(part, []).extend(roots)
                    if is_sum(node):
                        addends.add(part)

    def _is_root(self, node: Node) -> bool:
        if not is_contraction(node) or is_half(node.dtype) or isinstance(node, InOrder):
            return False
        if isinstance(node, Contract):
            held = Counter(
                x for labels in (*node.labels, node.result_labels) for x in labels
            )
            if len(node.operands) > 2 or 1 in held.values():
                return True
        return any(part in self._trees for part in linear_operands(node))

    def _absorb(self, node: Node, readers: list[Node], is_addend: bool) -> bool:
        """Make the node inner, and its readers one region, if that is allowed."""
        regions = list(dict.fromkeys(self.region_of[root] for root in readers))
        roots = [root for region in regions for root in region.roots]
        roots.sort(key=self.position.__getitem__)
        optional = [x for region in regions for x in region.optional]
        if diagonal_matrix(node):
            return False  # It costs nothing to read, so any region may.
        # An inverse is computed by its call, which must also raise in its turn.
        last, source = roots[-1], operands(node)[0] if inverted(node) else node
        if not self.can_wait(source, last):
            return False
        if inverted(node) and self._checks[source] != self._checks[last]:
            return False
        if followed(node) is None and (
            len(readers) > 1 or inverted(node) or (is_sum(node) and not is_addend)
        ):
            optional.append(node)
        if len(roots) > MAX_ROOTS or len(optional) > MAX_OPTIONAL:
            return False

        merged = regions[0]
        merged.roots = roots
        merged.optional = optional
        merged.inner.add(node)
        for region in regions[1:]:
            merged.inner |= region.inner
        self.region_of.update(dict.fromkeys(roots, merged))
        return True
