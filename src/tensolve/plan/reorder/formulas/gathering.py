"""The formulas of a graph: nodes that open each other, or factorise the same matrix."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tensolve.graph.nodes import Graph, Map, Node
from tensolve.order.algebra.operators import (
    Dense,
    Diagonal,
    Inverse,
    Operator,
    Product,
    Sum,
    entries_of,
    is_definite,
    terms_of,
    unscaled,
)
from tensolve.plan.reorder.formulas.reading import Reader, Reading, have_common_factor
from tensolve.plan.reorder.regions import Region


@dataclass(eq=False)
class Formula(Region):
    readings: dict[Node, Reading] = field(default_factory=dict)
    """Of its roots."""
    nodes: list[Node] = field(default_factory=list)
    """All of them, in the order of the graph."""


def gather(graph: Graph) -> list[Formula]:
    """Those for which the algebra knows more than an order of the products."""
    reader, claims = Reader(graph), Counter[Node]()
    leaders: dict[Hashable, Hashable] = {}
    members: dict[Node, Reading | None] = {}

    def leader(key: Hashable) -> Hashable:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = key = leaders[above]
        return key

    for node in reversed(graph.nodes):
        reading = reader.readings.get(node)
        links: list[Hashable] = [*reader.opened.get(node, ())]
        if claims[node] == reader.uses[node] > 0:
            members[node] = None
        elif reading and _is_root(node, reading):
            members[node] = reading
            links += _factorised(reading)
        else:
            continue
        claims.update(reader.opened.get(node, ()))
        for link in links:
            leaders[leader(link)] = leader(node)
    formulas: dict[Hashable, Formula] = {}
    for node, reading in reversed(members.items()):
        formula = formulas.setdefault(leader(node), Formula([]))
        formula.nodes.append(node)
        if reading is None:
            formula.inner.add(node)
        else:
            formula.roots.append(node)
            formula.readings[node] = reading
    return [x for x in formulas.values() if any(map(_may_gain, x.readings.values()))]


def _is_root(node: Node, reading: Reading) -> bool:
    """A last difference stays as written. It may well cancel, and would be doubted."""
    if isinstance(node, Map) and node.op == "subtract":
        return have_common_factor(terms_of(reading.operator))
    return reading.has_product


def _factorised(reading: Reading) -> Iterator[Operator]:
    matrices = [x.matrix for x in reading.operator.walk() if isinstance(x, Inverse)]
    if reading.goal not in ("matrix", "diagonal"):
        matrices.append(unscaled(reading.operator))
    for matrix in matrices:
        yield from (matrix, matrix.T)


def _may_gain(reading: Reading) -> bool:
    return reading.has_solver or any(map(_has_structure, reading.operator.walk()))


def _has_structure(operator: Operator) -> bool:
    match operator:
        case Dense() | Diagonal():
            return False
        case Sum(terms=terms):
            return have_common_factor(terms)
        case Product(factors=factors):
            sums = [x for x in factors if isinstance(x, Sum)]
            is_shifted = any(entries_of(term) for x in sums for term in x.terms)
            is_weighted = len(factors) > 2 and is_definite(operator)
            has_triangle = len(factors) > 1 and any(
                isinstance(x, Dense) and x.step.triangle for x in factors
            )
            return len(sums) > 1 or is_shifted or is_weighted or has_triangle
    return True
