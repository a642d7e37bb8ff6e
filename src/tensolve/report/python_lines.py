"""The lines that Python runs, in a function that is otherwise compiled."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from tensolve.graph.guards import Computed, Refusal, Trace
from tensolve.graph.nodes import EVALUATE, Check, Node
from tensolve.graph.traverse import walk
from tensolve.report.facts import PythonFacts
from tensolve.trace import History, trace
from tensolve.trace.control.output import call_from
from tensolve.trace.syntax import regions, source
from tensolve.trace.syntax.building import compile_like, with_code
from tensolve.trace.syntax.jumps import Block, blocks_of, jumps_from
from tensolve.trace.syntax.names import assigned, own_nodes, parameters

_MOST_LINES = 40
_UNKNOWN = "import numpy as _numpy_; {}_numpy_.ones((1, 1))"
"""It stands for what a skipped statement gives, since most operations take it."""


def is_output(node: Node, verdict: Trace) -> bool:
    if not (isinstance(node, Check) and node.function == EVALUATE):
        return False
    deferred = verdict.deferred[node.arguments[0]]
    return isinstance(deferred, Computed) and deferred.function is call_from


def outputs(verdict: Trace) -> Iterator[PythonFacts]:
    for node in walk(verdict.graph):
        if is_output(node, verdict):
            yield PythonFacts(str(node.location), "it writes output")


def survey(
    function: Callable[..., Any],
    first: Refusal,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Iterator[PythonFacts]:
    """A report may run nothing, so it finds each obstacle by skipping those before."""
    if type(function) is MethodType:
        args, function = (function.__self__, *args), function.__func__
    verdict: Trace | Refusal | None = first
    for _ in range(_MOST_LINES):
        if not (isinstance(verdict, Refusal) and verdict.is_local):
            break
        yield PythonFacts(str(verdict.location), verdict.cause)
        if not verdict.lines or not (rest := _without(function, verdict.lines[0])):
            return
        function = rest
        verdict = trace(function, args, kwargs, History())
    if isinstance(verdict, Trace):
        yield from outputs(verdict)


def _without(function: Any, line: int) -> FunctionType | None:
    code = function.__code__
    definition = copy.deepcopy(source.definition(code))
    if definition is None or not isinstance(tree := definition.tree, ast.FunctionDef):
        return None
    if not (skipped := regions.statements_on(tree, line)):
        return None
    earlier = (x for x in own_nodes(tree.body) if getattr(x, "lineno", line) < line)
    bound = assigned(x for x in earlier if isinstance(x, ast.Name)) | {
        *parameters(tree)
    }

    def skipping(block: Block) -> Iterator[ast.stmt]:
        for node in block:
            for inner in blocks_of(node):
                inner[:] = [*skipping(inner)]
            if node not in skipped:
                yield node
                continue
            names = "".join(f"{x} = " for x in sorted(assigned([node]) - bound))
            made = ast.parse(_UNKNOWN.format(names))
            yield from ast.increment_lineno(made, line - 1).body
            if isinstance(node, ast.For | ast.While | ast.With | ast.If | ast.Try):
                yield from () if any(jumps_from(node.body)) else node.body

    tree.body = [*skipping(tree.body)]
    return with_code(function, compile_like(code, definition, registers=True))
