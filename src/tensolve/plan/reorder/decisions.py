"""What was chosen for a region and why, as data and as text."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tensolve.graph.nodes import Constant, Contract, Input, Location, Map, Node, Reduce
from tensolve.order import Network
from tensolve.plan.reorder.candidates import Candidate, Problem, Rewrite
from tensolve.plan.reorder.patterns import (
    diagonal_matrix,
    followed,
    inverted,
    is_contraction,
    linear_operands,
)
from tensolve.plan.reorder.terms import Factor, Role

SIGNS = {"add": " + ", "subtract": " - ", "multiply": " "}
SIGNS |= dict.fromkeys(["divide", "true_divide"], " / ")


@dataclass(frozen=True)
class Alternative:
    """An order, its cost in picoseconds as a polynomial, and that at these sizes."""

    order: str
    cost: str
    value: int | None


@dataclass(frozen=True)
class Decision:
    location: Location | None
    written: str
    candidates: tuple[Alternative, ...]
    winner: str
    reason: str
    computed: Mapping[Hashable, str]
    """The arrays that orders mention by a number."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "location": self.location and str(self.location),
            "written": self.written,
            "candidates": [asdict(candidate) for candidate in self.candidates],
            "winner": self.winner,
            "reordered": self.winner != self.written,
            "reason": self.reason,
        }

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [f"{place}written as {self.written}; {self.reason}"]
        for candidate in self.candidates:
            mark = "*" if candidate.order == self.winner else " "
            picoseconds = candidate.value
            time = "" if picoseconds is None else f"  {picoseconds / 1e6:,.1f} us"
            lines += [f"  {mark} {candidate.order}{time}", f"      {candidate.cost}"]
        return "\n".join(lines)


class Notation:
    """Orders in brackets. Inputs are ``in0``, ``in1``..., and other arrays ``t0``..."""

    def __init__(self) -> None:
        self.computed: dict[Hashable, str] = {}

    def number(self, value: Hashable) -> str:
        return self.computed.setdefault(value, f"t{len(self.computed)}")

    def describe(self, problem: Problem, candidate: Candidate) -> str:
        rewrites = {rewrite.reading.root: rewrite for rewrite in candidate.rewrites}
        opened = {
            node for rewrite in candidate.rewrites for node in rewrite.reading.opened
        }
        texts: dict[Node, str] = {}
        lines = []
        for node in problem.nodes:
            if node in rewrites:
                texts[node] = self._rewritten(rewrites[node], texts)
            else:
                texts[node] = self._written(node, texts)
            if node in problem.region.roots:
                lines.append(texts.pop(node))
            elif node in problem.survey.shared and node not in opened:
                lines.append(f"{self.name(node, {})} = {texts.pop(node)}")
        return "; ".join(lines)

    def _written(self, node: Node, texts: Mapping[Node, str]) -> str:
        if matrix := inverted(node):
            return f"inv({self.name(matrix, {})})"
        operands = node.operands if isinstance(node, Map) else linear_operands(node)
        text, *others = (self.name(operand, texts) for operand in operands)
        for other in others:
            text = f"({text}{SIGNS[node.op] if isinstance(node, Map) else ' '}{other})"
        if isinstance(node, Map) and node.op == "negative":
            return f"-{text}"
        if is_contraction(node) and not isinstance(node, Contract):
            return f"{'sum' if isinstance(node, Reduce) else 'diag'}({text})"
        return text

    def _rewritten(self, rewrite: Rewrite, texts: Mapping[Node, str]) -> str:
        text = ""
        for term, path in zip(rewrite.reading.terms, rewrite.paths, strict=True):
            names = [self._factor(factor, texts) for factor in term.arrays]
            for at, factor in enumerate(term.arrays):
                if len(term.network.labels(1 << at)) < len(factor.axes):
                    names[at] = f"sum({names[at]})"
            scalars = [self._factor(factor, texts) for factor in term.scalars]
            text += " - " if term.negative else " + "
            text += " ".join([*scalars, Network.describe(path, names)])
        return "-" * text.startswith(" -") + text[3:]

    def _factor(self, factor: Factor, texts: Mapping[Node, str]) -> str:
        if factor.role is Role.IDENTITY:
            return "eye"
        if factor.role is Role.INVERSE:
            return texts[factor.node].replace("inv", "solve", 1)
        name = self.name(factor.node, texts)
        return f"1/{name}" if factor.role is Role.RECIPROCAL else name

    def name(self, node: Node, texts: Mapping[Node, str]) -> str:
        while node not in texts and (
            followed(node) is not None or (isinstance(node, Map) and node.op == "copy")
        ):
            (node,) = linear_operands(node)
        if node in texts:
            return texts[node]
        if isinstance(node, Input):
            return f"in{node.index}"
        if isinstance(node, Constant):
            return str(node.value)
        if diagonal := diagonal_matrix(node):
            return f"diag({self.name(diagonal[1], {})})" if diagonal[1] else "eye"
        return self.number(node)
