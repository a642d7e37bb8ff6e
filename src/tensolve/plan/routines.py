"""Choose among the routines of a math function, once for the whole program.

All uses that may have equal operands get the same one. Where a last bit can change
the answer, that is a routine which rounds once, as the C library behind Python does.

- ``rough power`` multiplies a constant exponent out, and rounds at each step.
- ``power`` corrects those roundings. If its exponent varies, it takes a logarithm.
- ``precise exp`` and ``precise log`` carry extra bits, for results that are truncated.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import Constant, DType, Fresh, Graph, Map, Node, Reshape, View
from tensolve.graph.traverse import crossings, operands, rewrite_all, walk

_SAME_IN_EVERY_ROUTINE = (-1, 0, 0.5, 1, 2)
_SCALINGS = ("multiply", "divide")
_CARRIERS = (*_SCALINGS, "negative", "absolute", "cast", "copy")
_TRUNCATIONS = (
    "floor",
    "ceil",
    "trunc",
    "truncate",
    "floor_divide",
    "remainder",
    "fmod",
)
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


def choose_routines(graph: Graph) -> Graph:
    return _choose_powers(_choose_precise(graph))


def _choose_precise(graph: Graph) -> Graph:
    """Only in float64: NumPy's own float32 routines do not round once."""
    uses = {
        x for x in walk(graph) if _is_map(x, "exp", "log") and x.dtype == np.float64
    }
    if not uses:
        return graph
    carriers = (*_CARRIERS, "add", "subtract", "exp", "where", "maximum", "minimum")
    truncated = uses & _leading_to(graph, _needs_exactness, carriers)
    ops = {node.op for node in truncated if isinstance(node, Map)}

    def rule(node: Node) -> Iterator[Node]:
        if isinstance(node, Map) and node.op in ops and node.dtype == np.float64:
            node = replace(node, op=f"precise {node.op}")
        yield node

    return rewrite_all(graph, rule) if ops else graph


def _choose_powers(graph: Graph) -> Graph:
    powers = list(filter(_is_real_power, walk(graph)))
    if not powers:
        return graph
    varying = [x for x in powers if _exponent(x) is None]
    # A constant base meets a constant exponent at one pair of operands only, for
    # which two routines that round once agree well enough.
    general = {x.dtype for x in varying if not isinstance(operands(x)[0], Constant)}
    exposed = _terms(graph) | _leading_to(graph, _magnifies, _CARRIERS)
    corrected = {_kind(x) for x in powers if x in exposed or _exponent(x) is None}

    def rule(node: Node) -> Iterator[Node]:
        exponent = _exponent(node) if _is_real_power(node) else None
        if exponent is not None and exponent not in _SAME_IN_EVERY_ROUTINE:
            assert isinstance(node, Map)
            if node.dtype in general:
                # The back end looks for a constant no deeper than the operand.
                form = node.shape, node.dtype, "positive", node.operands[1:]
                hidden = Map(*form, location=node.location)
                yield hidden
                node = replace(node, operands=(node.operands[0], hidden))
            elif corrected.isdisjoint([_kind(node), (node.dtype, None)]):
                node = replace(node, op="rough power")
        yield node

    return rewrite_all(graph, rule)


def _is_map(node: Node, *ops: str) -> bool:
    return isinstance(node, Map) and node.op in ops


def _is_real_power(node: Node) -> bool:
    return _is_map(node, "power", "float_power") and kind_of(node.dtype) == "f"


def _exponent(power: Node) -> float | None:
    exponent = operands(power)[1]
    return float(exponent.value.item()) if isinstance(exponent, Constant) else None


def _kind(power: Node) -> tuple[DType, float | None]:
    return power.dtype, _exponent(power)


def _needs_exactness(node: Node) -> bool:
    is_integer = _is_map(node, "cast") and node.dtype.kind in "iu"
    return is_integer or _is_map(node, *_TRUNCATIONS, "equal", "not_equal")


def _magnifies(node: Node) -> bool:
    """Whether an operand's last bit may decide the result."""
    return _needs_exactness(node) or _is_map(node, "subtract", *_ORDERINGS)


def _leading_to(
    graph: Graph, is_goal: Callable[[Node], bool], carriers: tuple[str, ...]
) -> set[Node]:
    """The operands of the goals, and theirs through views, bodies and these ops."""
    found: set[Node] = set()
    sources = crossings(graph)
    pending = [x for node in walk(graph) if is_goal(node) for x in operands(node)]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            if isinstance(node, View | Reshape | Fresh) or _is_map(node, *carriers):
                pending += operands(node)
            pending += sources.get(node, ())
    return found


def _terms(graph: Graph) -> set[Node]:
    """The nodes that are used as anything but a factor, which is rounded again."""
    found = {output.node for output in graph.outputs}
    found.update(*crossings(graph).values())
    for node in reversed(list(walk(graph))):
        is_view = isinstance(node, View | Reshape)
        if node in found if is_view else not _is_map(node, *_SCALINGS):
            found.update(operands(node))
    return found
