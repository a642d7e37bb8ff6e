"""Library calls that select, search, count, slide or transform, as compiled work.

The trace keeps NumPy's calls, so derivatives and the evaluator know only those. Here
each becomes ordinary nodes, which fuse with their neighbours, around at most a call
that the CPU has a routine for. A rare case, such as a table out of order, sets a flag
that has NumPy's function redo the work, and raise or warn as it does.
"""

from typing import TypeGuard

from tensolve.graph.nodes import Call, Graph, Node, Update
from tensolve.graph.traverse import walk

WITH_NUMBERS = "tensolve.trace.rules.library:with_numbers"

FAMILIES = {
    "sorting": ("sort", "argsort", "partition", "argpartition", "lexsort"),
    "quantiles": tuple(
        nan + name
        for nan in ("", "nan")
        for name in ("median", "quantile", "percentile")
    ),
    "searching": ("searchsorted", "digitize", "interp", "isin"),
    "tallies": ("bincount", "unique"),
    "histograms": ("histogram", "histogram2d"),
    "sliding": ("convolve", "correlate"),
}
"""The module that has each function's expansion, under the function's name."""

_MODULES = {f"numpy:{x}": module for module, names in FAMILIES.items() for x in names}
_MODULES["tensolve.graph.selection:histogramdd"] = "histograms"
_MODULES |= {
    f"scipy.ndimage._filters:{name}_filter": "filters"
    for name in ("median", "minimum", "maximum", "uniform")
}
_MODULES |= {
    f"{package}:{kind}fft{rank}": "transforms"
    for package in ("numpy.fft", "scipy.fft._basic")
    for kind in ("", "i", "r", "ir")
    for rank in ("", "2", "n")
}


def called(call: Call) -> str:
    return str(call.arguments[0]) if call.function == WITH_NUMBERS else call.function


def family_of(node: Node) -> str | None:
    return _MODULES.get(called(node)) if isinstance(node, Call) else None


def is_exact_scatter(node: Node) -> TypeGuard[Update]:
    """Whether it is a ``ufunc.at`` of a vector of integers, in whatever order."""
    if not isinstance(node, Update) or node.combine not in (
        "add",
        "maximum",
        "minimum",
    ):
        return False
    return node.dtype.kind in "iu" and len(node.value.shape) == 1


def has_selections(graph: Graph) -> bool:
    return any(family_of(node) or is_exact_scatter(node) for node in walk(graph))
