"""What a graph shows of its run-time symbols, wherever they have a value."""

from collections.abc import Iterator

from tensolve.graph.effects import binds, may_raise
from tensolve.graph.nodes import (
    LIST_POSITIONS,
    BindSize,
    Call,
    Check,
    Control,
    Graph,
    Node,
    Repeat,
    Size,
    View,
)
from tensolve.graph.traverse import operands, symbols
from tensolve.symbolic import Atom, Condition, Expr, Symbol, maximum, product
from tensolve.symbolic.facts import Facts


class Ranges:
    def __init__(self, graph: Graph) -> None:
        self._facts: dict[Atom, list[Condition]] = {}
        """By symbol, in the order of binding."""
        self.guesses: dict[Atom, Expr] = {}
        """What some symbols are halfway through their loops, in the other symbols."""
        self._read(graph)
        self._ages = {symbol: age for age, symbol in enumerate(self._facts)}

    def facts_about(self, value: Expr) -> Facts:
        """Only those of its own symbols, since another's loop may take no step."""
        found, waiting = set[Atom](), list(value.atoms)
        while waiting:
            if (atom := waiting.pop()) in self._facts and atom not in found:
                found.add(atom)
                waiting += (x for fact in self._facts[atom] for x in fact.value.atoms)
        facts = Facts(lambda symbol: self._ages.get(symbol, -1))
        for symbol in sorted(found, key=self._ages.__getitem__):
            for fact in self._facts[symbol]:
                facts.assume(fact)
        return facts

    def _read(self, graph: Graph) -> None:
        # A view may fit only thanks to a check, and so says nothing of earlier uses.
        unchecked, used = set[Atom](), set[Atom]()
        for node in graph.nodes:
            if unchecked and not isinstance(node, Size | Check):
                given = operands(node) if isinstance(node, BindSize) else ()
                used.update(*map(symbols, (node, *given)))
            if may_raise(node) or isinstance(node, Control):
                unchecked -= used
            for symbol in (node.counter,) if isinstance(node, Repeat) else binds(node):
                # A symbol that is bound in two places may mean two things.
                is_new = symbol not in self._facts
                self._facts[symbol] = list(_definition(node, symbol)) if is_new else []
                unchecked.update(binds(node) if is_new else ())
            if isinstance(node, Repeat) and node.count is not None:
                self.guesses[node.counter] = node.count.substitute(self.guesses) // 2
            elif isinstance(node, BindSize) and isinstance(node.value, Expr):
                self.guesses[node.symbol] = node.value.substitute(self.guesses)
            if isinstance(node, Control):
                for body in node.bodies:
                    self._read(body)
            elif isinstance(node, View):
                for fact in _fitting(node):
                    for atom in fact.value.atoms & unchecked:
                        self._facts[atom].append(fact)


def _definition(node: Node, symbol: Symbol) -> Iterator[Condition]:
    match node:
        case Repeat(count=Expr() as count):
            yield Condition.below(symbol.expr, count)
        case BindSize(value=Expr() as value) | BindSize(value=Size(value=value)):
            raised = value if symbol.low is None else maximum(value, symbol.low)
            yield Condition.equal(symbol.expr, raised)
        case Call(function=function, arguments=(mask,)) if function == LIST_POSITIONS:
            yield Condition.at_least(product(mask.shape), symbol.expr)


def _fitting(view: View) -> Iterator[Condition]:
    """A slice is no longer than its array."""
    for extent, moves in zip(view.shape, view.moves, strict=True):
        for axis, step in moves:
            if step.constant:
                yield Condition.at_least(view.operand.shape[axis], extent)
