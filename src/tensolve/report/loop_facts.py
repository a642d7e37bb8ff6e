"""Facts about each loop and branch: as it was traced, and what it became."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from tensolve.codegen.cuda.host import waits_for_gpu
from tensolve.graph.effects import homes
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Control, Node, Repeat, Result, Update
from tensolve.graph.traverse import walk
from tensolve.kernel.nodes import Kernel
from tensolve.plan.kinds import (
    Abreast,
    Along,
    AsWritten,
    Auxiliary,
    Once,
    Panel,
    Skewed,
    Tiled,
)
from tensolve.plan.plan import Plan
from tensolve.report.compiled import Compiled
from tensolve.report.facts import CheckFacts, LiftingFacts, LoopFacts
from tensolve.report.kernels import distinct
from tensolve.report.loops import Loops, Place, Site, Statement, sites
from tensolve.report.orders import origin
from tensolve.report.source import line_of
from tensolve.report.tally import numpy_step, our_step
from tensolve.report.variables import Scope, label, value_at, variable, variables

_ORDERS: dict[type, str] = {
    AsWritten: "fallback",
    Tiled: "tiled",
    Panel: "in panels",
    Skewed: "skewed",
    Abreast: "skewed",
    Along: "by columns",
}


def loop_facts(
    verdict: Trace, loops: Loops, checks: Sequence[CheckFacts]
) -> Iterator[LoopFacts]:
    """Of a statement's copies, the one that lies deepest in loops stands for all."""
    top, graph = loops.top, verdict.graph
    traced, planned = _copies(sites(graph.nodes, Place())), _copies(loops.sites)
    scopes = dict(Scope(graph, top.names).scopes())
    for statement, number in loops.numbers.items():
        control, _, _ = _deepest(traced[statement])
        became, place, compiled = _deepest(planned[statement])
        assert isinstance(control, Control) and isinstance(became, Control)
        inside = [x for x in loops.sites if statement in x.place.statements]
        own = [x for x in inside if x.place.statements[-1] == statement]
        word, _, index = statement.label.partition(" ")
        kind: Any = "branch" if word == "if" else word
        loop = control if isinstance(control, Repeat) else None
        count = None if loop is None else loop.count
        carries, updates = _variables(control, scopes[control])
        has_kernels = any(isinstance(x.step, Kernel) for x in inside)
        yield LoopFacts(
            number,
            kind,
            index or None,
            line_of(control),
            loops.around(place),
            len(traced[statement]),
            steps=None if count is None else top.names.say(count),
            count=None if count is None else _steps(value_at(count, verdict.sizes)),
            ends_early=loop is not None and loop.is_conditional and count is not None,
            sizes_change=loop is not None and _follows_counter(loop),
            carries=carries,
            updates=updates,
            became="around kernels" if has_kernels else "scalar code",
            order=_ORDERS.get(type(became)),
            threads=_is_shared(became, loops),
            lanes=became.lanes if isinstance(became, Repeat) else 1,
            after=_kernels_before(became, loops),
            reads=_arrays(compiled, Compiled.reads, became),
            writes=_arrays(compiled, Compiled.writes, became),
            kernels=[
                x.numbers[step] for step, _, x in own if x and isinstance(step, Kernel)
            ],
            checks=list(dict.fromkeys(x for x in checks if x.loop == number)),
            hoisted=distinct(_hoisted(x.step) for x in own if isinstance(x.step, Once)),
            waits=None if top.shared.cpu else _waits(became, place, compiled),
            step=our_step(became, compiled, top.sizes),
            numpy_step=numpy_step(control, top.sizes),
        )


def lifting_facts(plan: Plan) -> list[LiftingFacts]:
    """Once for each statement, unless its copies fared differently."""
    found = (
        LiftingFacts(
            line_of(loop),
            label(loop) or "for",
            obstacle,
            distinct(line for x in nodes if (line := line_of(x))),
        )
        for loop, obstacle, nodes in plan.liftings
    )
    return list({repr(facts): facts for facts in found}.values())


def _copies(found: Iterable[Site]) -> dict[Statement | None, list[Site]]:
    copies = defaultdict(list)
    for site in found:
        copies[site.place.statement(site.step)].append(site)
    return copies


def _deepest(copies: Sequence[Site]) -> Site:
    return max(reversed(copies), key=lambda site: len(site.place.statements))


def _is_shared(control: Control, loops: Loops) -> bool:
    """By itself, or through the loops that planning has put around it."""
    around = (x.step for x in loops.sites if isinstance(x.step, Auxiliary))
    return any(
        isinstance(x, Repeat) and x.threads == "shared"
        for x in (control, *around)
        if x is control or x.location is control.location
    )


def _kernels_before(control: Control, loops: Loops) -> int:
    earlier = takewhile(lambda site: site.step is not control, loops.sites)
    return sum(isinstance(site.step, Kernel) for site in earlier)


def _arrays(
    around: Compiled | None, find: Callable[..., list[Node]], control: Control
) -> list[str]:
    if around is None:
        return []
    return distinct(around.name(x) for x in find(around, control) if x.shape)


def _steps(count: int | None) -> int | None:
    return None if count is None else max(count, 0)


def _variables(control: Control, scope: Scope) -> tuple[list[str], list[str]]:
    """Those that it assigns, and the arrays that it writes in place."""
    kept, inside = homes(control), variables(control)
    results = (x for x in scope.graph.nodes if isinstance(x, Result))
    names = {
        x.index: name for x in results if x.call is control and (name := variable(x))
    }
    if isinstance(control, Repeat):
        names |= {k: name for k, name in inside.items() if k < len(kept)}
    assigned = (names[k] for k in sorted(names) if kept[k] is None)
    written = {k: control.consumed[k] for k in kept if k is not None}
    updated = (inside.get(k) or scope.name(x) for k, x in written.items() if x.shape)
    return distinct(assigned), distinct(updated)


def _follows_counter(loop: Repeat) -> bool:
    """Whether the size of an array or of an inner loop does."""
    inside = list(walk(loop.bodies[0]))
    sizes = [extent for node in inside for extent in node.shape]
    sizes += (x.count for x in inside if isinstance(x, Repeat) and x.count is not None)
    return any(loop.counter in size.atoms for size in sizes)


def _hoisted(once: Once) -> str:
    return origin(next(x.value for x in walk(once.bodies[0]) if isinstance(x, Update)))


def _waits(control: Control, place: Place, around: Compiled | None) -> int:
    """At most, in one step, apart from those of inner statements and hoisted values."""
    own = place.inside(control)
    return sum(
        waits_for_gpu(step, compiled.within)
        for step, where, compiled in sites([control], place, around)
        if where == own and compiled and not isinstance(step, Kernel)
    )
