"""The user's source, and the steps that each of its lines landed in."""

from __future__ import annotations

import inspect
import linecache
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from tensolve.graph import guards as g
from tensolve.graph.nodes import (
    Constant,
    Graph,
    Input,
    Location,
    Node,
    Reshape,
    Size,
    View,
    viewed,
)
from tensolve.graph.traverse import walk
from tensolve.kernel.nodes import Kernel
from tensolve.report.compiled import Compiled, Step
from tensolve.report.facts import Listing, SourceLine


def line_of(node: Node) -> str | None:
    return None if node.location is None else str(node.location)


class Lines:
    """``of`` has each step's lines, and ``traced`` all that made array operations.

    A view costs nothing, so it counts only on a line that does nothing else. A loop
    or a branch has all the lines inside it.
    """

    def __init__(self, graph: Graph, compiled: Compiled) -> None:
        computing = set(places_of(x for x in walk(graph) if not _is_view(x)))
        self.traced = set(places_of(walk(graph)))
        self.of: dict[Step, list[Location]] = {}
        for step in (step for each in compiled.tree() for step in each.steps):
            nodes = (
                step.nodes if isinstance(step, Kernel) else [*walk(Graph((step,), ()))]
            )
            places = set(places_of(x for x in nodes if not _is_view(x)))
            places = places | set(places_of(nodes)) - computing
            self.of[step] = sorted(places, key=lambda at: (at.file, at.line))


@dataclass
class Landing:
    """What became of a line."""

    kernels: list[int] = field(default_factory=list)
    library_calls: list[str] = field(default_factory=list)
    loops: list[int] = field(default_factory=list)
    is_scalar: bool = False


def listings(
    function: Callable[..., Any],
    guards: Sequence[g.Guard],
    traced: Iterable[Location],
    landings: Mapping[Location, Landing],
) -> Iterator[Listing]:
    """Each function that has a traced line, whole; the decorated one comes first."""
    left: dict[str, set[int]] = defaultdict(set)
    for place in (traced := set(traced)):
        left[place.file].add(place.line)

    def listing(name: str, file: str, numbers: Sequence[int]) -> Listing:
        left[file] -= set(numbers)
        texts = "\n".join(linecache.getline(file, n).rstrip() for n in numbers)
        shown = textwrap.dedent(texts.expandtabs(4)).split("\n")
        places = (Location(file, number) for number in numbers)
        lines = [
            SourceLine(
                str(at),
                at.line,
                text,
                at in traced,
                **vars(landings.get(at) or Landing()),
            )
            for at, text in zip(places, shown, strict=True)
        ]
        return Listing(name, file, lines)

    for code in _codes(function, guards):
        numbers = _span(code)
        if left[code.co_filename].intersection(numbers):
            yield listing(code.co_qualname, code.co_filename, numbers)
    for file, rest in list(left.items()):
        if rest:
            yield listing("", file, sorted(rest))


def _codes(function: Callable[..., Any], guards: Sequence[g.Guard]) -> list[CodeType]:
    """The code of the function, and of every other that its trace went through."""
    found = [getattr(function, "__code__", None)]
    found += [guard.expected for guard in guards if isinstance(guard, g.Is)]
    return list(dict.fromkeys(x for x in found if type(x) is CodeType))


def _span(code: CodeType) -> range:
    try:
        texts, first = inspect.getsourcelines(code)
    except OSError:  # Typed at a prompt, or given to exec.
        return range(0)
    starts = (at for at, x in enumerate(texts) if x.split()[:1] in (["def"], ["async"]))
    decorators = next(starts, 0) if texts[0].lstrip().startswith("@") else 0
    return range(first + decorators, first + len(texts))


def _is_view(node: Node) -> bool:
    return isinstance(node, View | Reshape)


def places_of(nodes: Iterable[Node]) -> Iterator[Location]:
    """Numbers and their broadcasts are shared between lines, so they tell nothing."""
    for node in nodes:
        is_number = _is_view(node) and not viewed(node).shape
        if node.location and not (
            is_number or isinstance(node, Input | Constant | Size)
        ):
            yield node.location
