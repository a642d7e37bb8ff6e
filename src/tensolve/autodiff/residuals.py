"""Which values of a body its backward pass stores, and which it computes again.

A value is computed again if that is cheap and needs nothing stored that is as large.
So what is read of an array is stored, and not the array; and an n by n intermediate
comes back from its vectors.
"""

from collections.abc import Mapping, Sequence, Set
from typing import Protocol

from tensolve.autodiff.expansions import is_cheap, rank, unshare
from tensolve.autodiff.writer import Writer, output
from tensolve.graph.builder import Scope
from tensolve.graph.effects import binds
from tensolve.graph.nodes import (
    Graph,
    Input,
    Node,
    Shape,
)
from tensolve.graph.traverse import operands, prune, symbols
from tensolve.symbolic import Atom, Expr, Symbol


class Tape(Protocol):
    """How the backward body gets what the forward body stored."""

    def known_sizes(self) -> dict[Atom, Expr]: ...
    def read_size(self, w: Writer, symbol: Symbol) -> Node: ...
    def read(self, w: Writer, node: Node, shape: Shape) -> Node: ...


class Residuals:
    """What a backward ``trial`` needs of a body, which has these ``nodes``.

    ``outside`` has the argument of each captured input.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        outside: Mapping[Input, Node],
        stable: Set[Node],
        trial: Writer,
        outputs: Sequence[Node],
    ) -> None:
        self.nodes, self._w, self._outputs = nodes, trial, outputs
        self._outside: dict[Node, Node] = dict(outside.items())
        self._trial = prune(
            Graph(tuple(trial.nodes), tuple(map(output, outputs)))
        ).nodes
        needed = set(Scope(list(self._trial), {}).captures())
        kept = self._choose(needed, stable)
        self._recomputed: list[Node] = []
        for node in reversed(nodes):
            if node in needed and node not in kept and node not in outside:
                self._recomputed.append(node)
                needed.update(operands(node))
        self._recomputed.reverse()
        self.stored = [x for x in nodes if x in kept and x not in outside]
        used = set[Symbol]().union(
            *map(symbols, (*self._trial, *self._recomputed)),
            *(extent.atoms for x in self.stored for extent in x.shape),
        )
        self.bound = [symbol for node in nodes for symbol in binds(node)]
        self.sizes = [symbol for symbol in self.bound if symbol in used]

    def _choose(self, needed: Set[Node], stable: Set[Node]) -> set[Node]:
        kept: set[Node] = set()
        costs: dict[Node, set[Node]] = {}
        for node in self.nodes:
            costs[node] = set() if node in stable else {node}
            if is_cheap(self._w, node):
                below = set[Node]().union(*(costs[x] for x in operands(node))) - kept
                if all(rank(self._w, x) < rank(self._w, node) for x in below):
                    costs[node] = below
            if node in needed:
                kept |= costs[node]
        return kept

    def restore(self, w: Writer, tape: Tape) -> list[Node]:
        """Write the backward body, and give its outputs."""
        sizes, made = tape.known_sizes(), dict(self._outside)
        for symbol in self.sizes:
            sizes[symbol] = w.bind(tape.read_size(w, symbol), symbol.low)
        for node in self.stored:
            shape = tuple(extent.substitute(sizes) for extent in w.shape(node))
            made[node] = tape.read(w, node, shape)
        shared = w.another()
        shared.replay((*self._recomputed, *self._trial), made, sizes)
        for node in self._recomputed:  # The forward pass has given its warnings.
            made[node].site = None
        final = unshare(w, (), shared.nodes)
        return [final[made[x]] for x in self._outputs]
