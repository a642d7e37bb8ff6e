"""The pass itself: once for each trace, then once for each set of winning orders."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tensolve.graph.nodes import Contract, Graph, Node
from tensolve.graph.traverse import prune
from tensolve.plan.reorder.diagonals import keep_diagonals
from tensolve.plan.reorder.equal_sums import align_sums
from tensolve.plan.reorder.formulas import formulas_in
from tensolve.plan.reorder.regions import Region, Survey
from tensolve.symbolic import Atom, Condition, Expr, Symbol

if TYPE_CHECKING:
    from tensolve.plan.reorder.decisions import Decision


class Variant(NamedTuple):
    """A graph, and conditions on the sizes under which its orders win."""

    graph: Graph
    conditions: tuple[Condition, ...]
    decisions: tuple[Decision, ...]


class Orders:
    """The candidate orders of a graph. Most have one, and never import the solver.

    ``fixed`` picks regions that are to stay as they are written.
    """

    def __init__(
        self,
        graph: Graph,
        enabled: bool,
        vector_bytes: int,
        fixed: Callable[[Graph, list[Region]], list[Region]] | None = None,
    ) -> None:
        graph = align_sums(keep_diagonals(graph) if enabled else graph)
        survey = Survey(graph) if enabled else None
        formulas = formulas_in(graph) if enabled else []
        if survey and fixed and (survey.regions or formulas):
            kept = fixed(graph, [*survey.regions, *formulas])
            survey.regions = [x for x in survey.regions if x not in kept]
            formulas = [x for x in formulas if x not in kept]
        self._written, self._choices = prune(graph), None
        has_choice = formulas or (survey and survey.regions)
        if has_choice or any(map(_needs_brackets, graph.nodes)):
            from tensolve.plan.reorder.choices import Choices

            self._choices = Choices(graph, survey, formulas, vector_bytes)

    def choose(
        self, sizes: Mapping[Symbol, int], guesses: Mapping[Atom, Expr] | None = None
    ) -> Variant:
        """A size that changes during the call counts as its guess, if it has one."""
        if self._choices is None:
            return Variant(self._written, (), ())
        return Variant(*self._choices.choose(sizes, guesses or {}))

    def regret(
        self, planned: Mapping[Symbol, int], sizes: Mapping[Symbol, int]
    ) -> float:
        if self._choices is None:
            return 1
        return self._choices.regret(dict(planned.items()), dict(sizes.items()))


def _needs_brackets(node: Node) -> bool:
    return isinstance(node, Contract) and len(node.operands) > 2
