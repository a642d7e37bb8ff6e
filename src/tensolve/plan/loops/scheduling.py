"""Which loops of independent steps a CPU shares among threads, or takes in vectors."""

from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tensolve.graph.effects import callers_inputs, is_callers, owners
from tensolve.graph.nodes import (
    LIST_POSITIONS,
    Call,
    Contract,
    Control,
    Graph,
    Input,
    Map,
    Node,
    Repeat,
    Update,
    viewed,
)
from tensolve.graph.safe_points import unstoppable
from tensolve.graph.traverse import operands, transform, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.small import runs_directly
from tensolve.plan.costs import operation_cost
from tensolve.plan.kinds import Abreast, Across, AsWritten, Chunks
from tensolve.plan.loops.building import stores_only_to_arrays
from tensolve.plan.loops.fission import splits
from tensolve.plan.loops.interior import interior
from tensolve.plan.loops.lanes import can_test_lanes, lanes_for
from tensolve.plan.loops.stopping import after_sharing, between_blocks
from tensolve.plan.loops.verdicts import judge
from tensolve.symbolic import ONE, ZERO, Condition, Expr, as_expr, product, total

FEWEST_STEPS, FEWEST_STEPS_IN_LANES = 4, 8
LEAST_WORK = 50_000
"""In simple operations. With less, a loop would not repay the time to compile it so."""

_UNKNOWN_EXTENT = 256
"""For one that the data decide. The runtime measures what the steps really cost."""


_Test = Callable[[Repeat, Assumptions], bool]


class _Place(NamedTuple):
    """Where a loop lies, and about how many ``times`` it runs."""

    times: Expr
    is_final: bool = True
    """If not, it is in a body that gets a plan of its own, which may change it."""
    bars_threads: bool = False
    bars_lanes: bool = False
    seen: Set[int] | None = None
    """The body's inputs that may be the caller's, unless they say so themselves."""


def schedule(
    graph: Graph, assumptions: Assumptions, vector_bytes: int, within: Control | None
) -> Graph:
    times = as_expr(1 if within is None else _UNKNOWN_EXTENT)
    return _Scheduler(assumptions, vector_bytes).graph(graph, _Place(times))


class _Scheduler:
    def __init__(self, assumptions: Assumptions, vector_bytes: int) -> None:
        self._assumptions, self._vector_bytes = assumptions, vector_bytes
        self._extents: dict[Expr | None, Expr] = {}
        """The steps of a loop that is split count as one block."""

    def graph(self, graph: Graph, place: _Place) -> Graph:
        made, owner = dict[Node, Node](), owners(graph)

        def is_seen(array: Node) -> bool:
            root = owner.get(array, array)
            if isinstance(root, Input) and place.seen is not None:
                return root.index in place.seen
            return is_callers(root)

        for node in graph.nodes:
            made[node] = new = transform(node, made)
            if isinstance(new, Control) and isinstance(node, Control):
                inside = place._replace(seen=callers_inputs(node, is_seen))
                made[node] = self._control(new, inside)
        outputs = tuple(replace(x, node=made[x.node]) for x in graph.outputs)
        return Graph(tuple(made.values()), outputs)

    def _control(self, control: Control, place: _Place) -> Control:
        if (
            isinstance(control, Repeat)
            and (bare := unstoppable(control)) is not control
        ):
            changed = self._control(bare, place)
            assert isinstance(changed, Repeat)
            if changed.threads == "shared":
                return after_sharing(changed, control)
            if changed.lanes > 1:
                return changed
            if changed.counter != control.counter:
                return between_blocks(changed, control)
        is_direct = place.is_final and runs_directly(control)
        if isinstance(control, Repeat) and control.threads == "never":
            place = place._replace(bars_threads=True)
        if isinstance(control, AsWritten):  # It hardly ever runs.
            place = place._replace(bars_threads=True, bars_lanes=True)
        if isinstance(control, Repeat):
            if place.bars_threads:
                control = replace(control, threads="never")
            elif place.is_final and self._gains_from_threads(control):
                control = replace(control, threads="shared")
            if is_direct and not place.bars_lanes:
                control = self._in_lanes(control, place)
                if control.lanes == 1 and control.threads != "shared":
                    control = self._split(control, place) or control
            place = place._replace(
                times=place.times * self._guess(control.count),
                bars_threads=control.threads is not None,
                bars_lanes=place.bars_lanes or control.lanes > 1,
            )
        if not (is_direct or place.bars_threads):
            return control
        inside = place._replace(is_final=is_direct)
        bodies = tuple(self.graph(body, inside) for body in control.bodies)
        return replace(control, bodies=bodies)

    def _split(self, loop: Repeat, place: _Place) -> Repeat | None:
        """With its carried variables set apart, if the rest then runs faster."""
        ways = splits(loop, bool(place.seen))
        blocks = next((x for x in ways if self._gains_from_split(loop, x, place)), None)
        return blocks and replace(blocks, threads=loop.threads)

    def _gains_from_split(self, loop: Repeat, blocks: Repeat, place: _Place) -> bool:
        work = next(x for x in blocks.bodies[0].nodes if type(x) is Repeat)
        if blocks.count is not None and blocks.count.constant is None:
            self._extents[blocks.count] = ONE
        self._extents[work.count] = self._guess(loop.count)
        if not place.bars_threads and self._gains_from_threads(work):
            return True
        # The work has other slots, so it counts all as seen if any is.
        seen = {*range(len(work.consumed))} if place.seen else set()
        return self._in_lanes(work, place._replace(seen=seen)).lanes > 1

    def _gains_from_threads(self, loop: Repeat) -> bool:
        return isinstance(loop, Chunks) or (
            type(loop) in (Repeat, Across, Abreast)
            and stores_only_to_arrays(loop)
            and not any(map(_needs_python, walk(loop.bodies[0])))
            and self._is_long(loop, FEWEST_STEPS, ONE, _is_independent)
        )

    def _in_lanes(self, loop: Repeat, place: _Place) -> Repeat:
        if type(loop) is Repeat and stores_only_to_arrays(loop):
            usual = interior(loop).loop
            lanes = lanes_for(usual, self._vector_bytes, place.seen or set())
            is_long = partial(self._is_long, usual, FEWEST_STEPS_IN_LANES, place.times)
            if lanes > 1 and is_long(_is_independent):
                return replace(loop, lanes=lanes, lanes_may_meet=False)
            if lanes > 1 and is_long(lambda x, _: can_test_lanes(x)):
                return replace(loop, lanes=lanes, lanes_may_meet=True)
        return replace(loop, lanes=1)

    def _is_long(self, loop: Repeat, steps: int, times: Expr, is_safe: _Test) -> bool:
        """And safe. One that is not must leave no conditions on its sizes."""
        tests = (
            Condition.at_least(self._guess(loop.count), steps),
            Condition.at_least(self._work(loop) * times, LEAST_WORK),
        )
        if any(test.decide() is False for test in tests):
            return False
        if isinstance(loop, Across | Abreast):
            return all(map(self._assumptions.holds, tests))
        aside = self._assumptions.aside()
        return is_safe(loop, aside) and all(
            map(self._assumptions.holds, (*tests, *aside.conditions))
        )

    def _guess(self, extent: Expr | None) -> Expr:
        if extent in self._extents:
            return self._extents[extent]
        if extent is not None:
            extent = extent.substitute(self._assumptions.guesses)
            if self._assumptions.knows(extent):
                return extent
        return as_expr(_UNKNOWN_EXTENT)

    def _work(self, node: Node) -> Expr:
        if isinstance(node, Control):
            once = total(self._work(x) for body in node.bodies for x in body.nodes)
            return once * self._guess(node.count) if isinstance(node, Repeat) else once
        if isinstance(node, Input) or viewed(node) is not node:
            return ZERO
        shape, cost = (node.value if isinstance(node, Update) else node).shape, 1
        if isinstance(node, Map):
            cost = operation_cost(node.op, node.operands[0].dtype)
        elif isinstance(node, Contract):
            shape = max((x.shape for x in operands(node)), key=len)
        return product(map(self._guess, shape)) * cost


def _needs_python(node: Node) -> bool:
    """The plan of a body mostly does without the list of what a mask selects."""
    return type(node) is Call and node.function != LIST_POSITIONS


def _is_independent(loop: Repeat, assumptions: Assumptions) -> bool:
    return judge(loop, assumptions).is_independent
