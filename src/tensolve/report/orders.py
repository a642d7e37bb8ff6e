"""The order solver's decisions in the user's names, and each order as a tree."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator

from tensolve.graph.nodes import Control, Map, Node, Reduce, Result
from tensolve.plan.reorder.decisions import Decision
from tensolve.report.facts import Candidate, OrderFacts, Tree
from tensolve.report.names import Names, function_name

_TOKEN = re.compile(r"\([^() ]+j\)| [-+/=] |[a-z]+\(|[()]|-(?![\d.])|[^() ]+")
_POWER = re.compile(r"\b(n\d+)(?:\*\1\b)+")


def orders(decisions: tuple[Decision, ...], names: Names) -> Iterator[OrderFacts]:
    for decision in decisions:
        for word in decision.computed.values():
            names.call(word, names.unused(word))
        mentioned = {x for each in decision.candidates for x in _operands(each.order)}
        yield OrderFacts(
            str(decision.location) if decision.location else None,
            names.say(decision.written),
            names.say(decision.winner),
            decision.winner != decision.written,
            decision.reason,
            [
                Candidate(
                    names.say(each.order),
                    names.say(_POWER.sub(_power, each.cost)),
                    each.value,
                    as_trees(each.order, names),
                )
                for each in decision.candidates
            ],
            {
                names.say(word): origin(node)
                for node, word in decision.computed.items()
                if word in mentioned and isinstance(node, Node)
            },
        )


def as_trees(order: str, names: Names) -> list[Tree]:
    """One for each shared part, and for each result."""
    return [_Reader(part, names).tree() for part in order.split("; ")]


def _power(repeated: re.Match[str]) -> str:
    return f"{repeated[1]}**{repeated[0].count('*') + 1}"


def _operands(order: str) -> set[str]:
    """The numbered arrays that an order uses and does not define."""
    return set(re.findall(r"t\d+", order)) - set(re.findall(r"(t\d+) =", order))


def origin(node: Node) -> str:
    if isinstance(node, Result) and not isinstance(node.call, Control):
        maker = function_name(node.call.function)
    elif isinstance(node, Map | Reduce):
        maker = node.op
    else:
        maker = type(node).__name__.lower().replace("contract", "product")
    return f"the {maker}" + (f" on line {node.location.line}" if node.location else "")


class _Reader:
    """Reads the bracket notation, in which a space multiplies."""

    def __init__(self, order: str, names: Names) -> None:
        self._tokens, self._names = deque(_TOKEN.findall(order)), names

    def tree(self) -> Tree:
        left = self._product()
        while self._tokens and self._tokens[0] != ")":
            sign = self._tokens.popleft().strip()
            if sign == "=":
                return Tree(f"{left.label} =", [self.tree()])
            left = Tree(sign, [left, self._product()])
        return left

    def _product(self) -> Tree:
        factors = [self._factor()]
        while self._tokens and self._tokens[0][0] not in " )":
            factors.append(self._factor())
        return Tree("\N{MULTIPLICATION SIGN}", factors) if factors[1:] else factors[0]

    def _factor(self) -> Tree:
        token = self._tokens.popleft()
        if token in ("-", "1/"):
            return Tree(token, [self._factor()])
        if not token.endswith("("):
            return Tree(self._names.say(token))
        inner = self.tree()
        self._tokens.popleft()
        return inner if token == "(" else Tree(self._names.say(token[:-1]), [inner])
