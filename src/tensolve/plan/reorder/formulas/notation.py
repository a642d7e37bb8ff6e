"""A formula as written and as planned, in the brackets of ``decisions``."""

from collections import Counter
from collections.abc import Callable, Mapping

from tensolve.graph.nodes import Call, Contract, Map, Node, Reduce, Result, View
from tensolve.graph.traverse import operands
from tensolve.order.algebra.steps import Op, Step, needed_by
from tensolve.plan.reorder.decisions import SIGNS, Notation
from tensolve.plan.reorder.formulas.gathering import Formula
from tensolve.plan.reorder.patterns import (
    diagonal_matrix,
    is_contraction,
    kronecker_factors,
    solver_of,
    triangular_matrix,
)

_FUNCTIONS = {
    Op.ROWS: "slice",
    Op.DIAGONAL: "diag",
    Op.REFOLD: "reshape",
    Op.ROW_DOTS: "diag",
    Op.KRONECKER: "kron",
    Op.FACTORS: "factors",
    Op.INVERT: "inv",
}


def written(formula: Formula, names: Notation) -> str:
    texts: dict[Node, str] = {}
    uses = Counter(x for node in formula.nodes for x in operands(node))
    lines = []
    for node in formula.nodes:
        text = texts[node] = _written(node, texts, names)
        is_shared = uses[node] > (node not in formula.readings)
        if is_shared and " " in text and not isinstance(node, Call):
            texts[node] = names.number(node)
            lines.append(f"{texts[node]} = {text}")
        elif node in formula.readings:
            lines.append(text)
    return "; ".join(dict.fromkeys(lines))


def _written(node: Node, texts: Mapping[Node, str], names: Notation) -> str:
    if diagonal_matrix(node) or triangular_matrix(node) or not operands(node):
        return _leaf(node, names)
    if isinstance(node, Result):
        return texts.get(node.call) or _leaf(node, names)
    parts = [names.name(x, texts) for x in operands(node)]
    if name := solver_of(node):
        return f"(solve({parts[0]}) {parts[1]})" if parts[1:] else f"{name}({parts[0]})"
    if kronecker_factors(node):
        return f"kron{parts[0]}"
    match node:
        case Map(op="negative"):
            return f"-{parts[0]}"
        case Contract() | Map() if parts[1:]:
            return f"({(SIGNS[node.op] if isinstance(node, Map) else ' ').join(parts)})"
        case Reduce():
            return f"sum({parts[0]})"
        case View() if is_contraction(node):
            return f"diag({parts[0]})"
        case View() if not {*node.operand.shape} <= {*node.shape}:
            return f"slice({parts[0]})"
    return parts[0]


def _leaf(node: Node, names: Notation) -> str:
    if triangle := triangular_matrix(node):
        is_lower, unmasked = triangle
        return f"{'tril' if is_lower else 'triu'}({names.name(unmasked, {})})"
    return names.name(node, {})


def planned(formula: Formula, steps: Mapping[Node, Step], names: Notation) -> str:
    """A step that is used twice gets a name, and so does a root that another reads."""
    every = list(needed_by(steps.values()))
    uses = Counter(x.untransposed for step in every for x in step.operands)
    uses.subtract(step.untransposed for step in every if step.op is Op.TRANSPOSE)
    uses.update(step.untransposed for step in set(steps.values()))
    leaves = {step.detail.node for step in every if step.op is Op.GIVEN}
    texts: dict[Step, str] = {}
    lines = []

    def text_of(step: Step, flipped: bool = False) -> str:
        if step.op is Op.TRANSPOSE:
            return text_of(step.T, not flipped)
        if step not in texts:
            text = _step(step, flipped, text_of, names)
            if uses[step] < 2 or not step.operands:
                return text_of(step.operands[0]) if step.op is Op.FACTORS else text
            texts[step] = names.number(step)
            lines.append(f"{texts[step]} = {text}")
        return texts[step]

    for root, step in steps.items():
        text, goal = text_of(step), formula.readings[root].goal
        if text.startswith("(") and step.untransposed.op is Op.SUM:
            text = text[1:-1]
        if goal in ("sign", "log"):
            text = f"{goal}({text})"
        lines.append(f"{names.name(root, {})} = {text}" if root in leaves else text)
    return "; ".join(lines)


def _step(
    step: Step, flipped: bool, text_of: Callable[[Step, bool], str], names: Notation
) -> str:
    """As in an order of products, a transpose shows only in the order of factors."""
    if step.op is Op.GIVEN:
        return _leaf(step.detail.node, names)
    if not step.operands:
        return "eye" if step.op is Op.IDENTITY else "ones"
    operands = step.operands
    if step.op is Op.ROW_DOTS:
        operands, flipped = (operands[0], operands[1].T), False
    first, *others = parts = [text_of(x, flipped) for x in operands]
    match step.op:
        case Op.SUM:
            signs = (" - " if is_negative else " + " for is_negative in step.detail)
            text = "".join(map(str.__add__, signs, parts))
            return f"({'-' * step.detail[0]}{text[3:]})"
        case Op.SCALE if step.detail == "divide":
            return f"({first} / {others[0]})"
        case Op.SCALE:
            return f"({others[0]} {first})"
        case Op.RECIPROCAL:
            return f"(1 / {first})"
        case Op.REGULAR:
            return first
        case Op.DETERMINANT:
            powers = zip(parts, step.detail, strict=True)
            return " ".join(
                f"det({x})" if power.exponent == 1 else f"power(det({x}))"
                for x, power in powers
            )
        case Op.SCALE_ROWS:
            parts = [f"diag({others[0]})", first]
        case Op.SOLVE:
            parts[0] = f"solve({first})"
        case Op.QUADRATIC:
            form = f"quadratic({others[0]} solve({first}))"
            return f"diag({form})" if step.columns == 1 else form
        case _ if step.op in _FUNCTIONS:
            return f"{_FUNCTIONS[step.op]}({' '.join(parts)})"
    return f"({' '.join(parts[::-1] if flipped else parts)})"
