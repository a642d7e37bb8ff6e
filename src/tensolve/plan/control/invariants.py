"""Which costly values no step of a loop changes, and which of them to keep."""

from collections.abc import Container
from dataclasses import dataclass

from tensolve.graph.builder import BOOL
from tensolve.graph.effects import binds, is_pure, is_repeatable
from tensolve.graph.nodes import (
    Call,
    Contract,
    Control,
    Graph,
    Input,
    Map,
    Node,
    Order,
    Reduce,
    Repeat,
    Result,
    Scan,
)
from tensolve.graph.strides import dense_strides
from tensolve.graph.traverse import operands, symbols, walk
from tensolve.index import typical
from tensolve.index.decisions import RECOMPUTE_BUDGET
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.cones import is_index_map, summarize_cones
from tensolve.plan.kinds import Once
from tensolve.plan.memory import bytes_of, input_order, is_large
from tensolve.plan.reorder.patterns import solver_of
from tensolve.symbolic import Condition, is_nonnegative, product

_COSTLY = 2 * RECOMPUTE_BUDGET
"""Operations an element, from which a kernel of its own is worth compiling."""

_FEW_ELEMENTS = 16


@dataclass(frozen=True, eq=False)  # Two calls whose results are unused look alike.
class Invariant:
    """The ``arrays`` that a value or a call gives, and their orders."""

    arrays: tuple[Node, ...]
    orders: tuple[Order, ...]

    def inputs(self, first: int) -> list[Node]:
        """A flag that is true until the arrays are computed, and the arrays."""
        pairs = enumerate(zip(self.arrays, self.orders, strict=True), first + 1)
        arrays = [
            Input(x.shape, x.dtype, at, dense_strides(x.shape, order))
            for at, (x, order) in pairs
        ]
        return [Input((), BOOL, first, ()), *arrays]


def find_invariants(
    loop: Repeat, assumptions: Assumptions
) -> dict[Node, list[Invariant]]:
    """For each value or call its own, and for a loop or a branch all inside it."""
    return _Search(loop, assumptions).found


def find_steady_solves(loop: Repeat, assumptions: Assumptions) -> set[Node]:
    """The calls of ``solve`` in which only the right-hand sides change."""
    return _Search(loop, assumptions).solves


class _Search:
    def __init__(self, loop: Repeat, assumptions: Assumptions) -> None:
        self.found: dict[Node, list[Invariant]] = {}
        self.solves: set[Node] = set()
        self._assumptions = assumptions
        inner = list(walk(loop.bodies[0]))
        self._changing = {x.counter for x in (loop, *inner) if isinstance(x, Repeat)}
        self._changing.update(*map(binds, inner))
        self._control(loop, set(loop.captured))

    def _control(self, control: Control, steady: Container[Node]) -> list[Invariant]:
        captures = enumerate(control.captured, len(control.consumed))
        numbers = {number for number, x in captures if x in steady}
        found = [x for body in control.bodies for x in self._body(body, numbers)]
        if found:
            self.found[control] = found
        return found

    def _body(self, body: Graph, numbers: Container[int]) -> list[Invariant]:
        steady: dict[Node, frozenset[Node]] = {}  # With the inputs that each reads.
        heavy: set[Node] = set()
        found: list[Invariant] = []
        for node in body.nodes:
            parts = operands(node)
            if isinstance(node, Control):
                found += () if isinstance(node, Once) else self._control(node, steady)
            elif isinstance(node, Input):
                if node.index in numbers and self._changing.isdisjoint(symbols(node)):
                    steady[node] = frozenset([node])
            elif self._is_steady(node, steady):
                steady[node] = frozenset().union(*map(steady.__getitem__, parts))
                if isinstance(node, Call):
                    results = (x for x in body.nodes if _is_result_of(x, node))
                    if not self._keep(node, tuple(results), steady[node], found):
                        del steady[node]
                elif _is_array_work(node) or not heavy.isdisjoint(parts):
                    heavy.add(node)
            elif solver_of(node) == "solve" and parts[0] in steady:
                self.solves.add(node)
        cones = summarize_cones(body) if heavy else {}
        needed = {output.node for output in body.outputs}
        for node in reversed(body.nodes if heavy else ()):
            if node in steady and node not in needed:
                continue
            pays = node in heavy and cones[node].cost > _COSTLY
            if pays and not is_index_map(node):
                self._keep(node, (node,), steady[node], found)
            if node not in steady or node not in self.found:
                needed.update(operands(node))
        return found

    def _is_steady(self, node: Node, steady: Container[Node]) -> bool:
        return (
            (is_pure(node) or isinstance(node, Result) or is_repeatable(node))
            and all(x in steady for x in operands(node))
            and self._changing.isdisjoint(symbols(node))
        )

    def _keep(
        self,
        root: Node,
        arrays: tuple[Node, ...],
        sources: frozenset[Node],
        found: list[Invariant],
    ) -> bool:
        """Unless that takes much more memory than what it is made from."""
        holds = self._assumptions.holds
        for array in arrays:
            size = bytes_of(array)
            if not all(holds(Condition.at_least(n, 0)) for n in array.shape):
                return False
            is_modest = any(is_nonnegative(bytes_of(x) - size) for x in sources)
            # Another order of the step's products may do without one that grows.
            is_avoidable = isinstance(root, Contract) and not is_modest
            if is_avoidable or (not is_modest and is_large(size, self._assumptions)):
                return False
        orders = tuple(_order(array, sources) for array in arrays)
        self.found[root] = [Invariant(arrays, orders)]
        found += self.found[root]
        return True


def _is_result_of(node: Node, call: Call) -> bool:
    return isinstance(node, Result) and node.call is call


def _is_array_work(node: Node) -> bool:
    """What is done to a few numbers is left to the back end, which has registers."""
    if not isinstance(node, Map | Reduce | Scan | Contract):
        return False
    return any(typical(product(x.shape)) > _FEW_ELEMENTS for x in operands(node))


def _order(array: Node, sources: frozenset[Node]) -> Order:
    alike = (x for x in sources if isinstance(x, Input) and x.shape == array.shape)
    return min(map(input_order, alike), default=tuple(range(len(array.shape))))
