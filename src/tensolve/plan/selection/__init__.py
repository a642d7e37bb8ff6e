"""Library calls that select, search, count or slide, respelt as compiled work.

The trace keeps NumPy's calls, so derivatives and the evaluator know only those. Here
each becomes ordinary nodes, which fuse with their neighbours, around at most a call
that the CPU has a routine for. A rare case, such as a table out of order, sets a flag
that has NumPy's function redo the work, and raise or warn as it does.
"""

from tensolve.graph.nodes import Call, Graph, Node
from tensolve.graph.traverse import walk

WITH_NUMBERS = "tensolve.trace.rules.library:with_numbers"

FAMILIES = {
    "sorting": ("sort", "argsort", "partition", "argpartition"),
    "quantiles": tuple(
        nan + name
        for nan in ("", "nan")
        for name in ("median", "quantile", "percentile")
    ),
    "searching": ("searchsorted", "digitize", "interp", "isin"),
    "counting": ("bincount", "histogram", "histogram2d"),
    "sliding": ("convolve", "correlate"),
}
"""The module that has each function's expansion, under the function's name."""

_MODULES = {f"numpy:{x}": module for module, names in FAMILIES.items() for x in names}
_MODULES["scipy.ndimage._filters:median_filter"] = "filters"


def called(call: Call) -> str:
    return str(call.arguments[0]) if call.function == WITH_NUMBERS else call.function


def family_of(node: Node) -> str | None:
    return _MODULES.get(called(node)) if isinstance(node, Call) else None


def has_selections(graph: Graph) -> bool:
    return any(map(family_of, walk(graph)))
