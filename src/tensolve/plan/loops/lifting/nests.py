"""Which loops are lifted: the outermost that can be, if that gains."""

from dataclasses import replace

from tensolve.graph.nodes import (
    Contract,
    Control,
    Gather,
    Graph,
    Input,
    Map,
    Node,
    Output,
    Repeat,
    Result,
    Update,
    viewed,
)
from tensolve.graph.pruning import prune_control
from tensolve.graph.safe_points import unstoppable
from tensolve.graph.traverse import operands, transform, walk
from tensolve.index import typical
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.moves import elide_copies
from tensolve.plan.control.small import runs_directly
from tensolve.plan.costs import operation_cost
from tensolve.plan.fuse import fuse
from tensolve.plan.loops.building import stores_only_to_arrays
from tensolve.plan.loops.interior import interior
from tensolve.plan.loops.lanes import lanes_for
from tensolve.plan.loops.lifting.choosing import Choice
from tensolve.plan.loops.lifting.refusal import Unliftable
from tensolve.plan.loops.lifting.steps import all_steps
from tensolve.plan.loops.lifting.straightening import straighten
from tensolve.plan.loops.lifting.testing import Stages, stages_of
from tensolve.plan.memory import bytes_of
from tensolve.plan.plan import Lifting
from tensolve.plan.prepare import prepare
from tensolve.symbolic import ZERO, Condition, Expr, product, total

_FEWEST_STEPS = 8
_FEWEST_ELEMENTS = 4096
"""Below this, a loop that runs once would never repay compiling its kernels."""

_FEWEST_ELEMENTS_IN_A_LOOP = 64
"""Below this, scalar code is done before a kernel has begun."""

_OUTWEIGHS_LOOKUP = 20
"""In simple operations. Vectors look elements up more slowly than scalar code."""

_SPARE_BYTES = 1 << 20


def lift(
    graph: Graph, assumptions: Assumptions, vector_bytes: int | None
) -> tuple[Graph, list[Lifting]]:
    """With no ``vector_bytes``, a loop that stays takes its steps one by one."""
    lifter = _Lifter(assumptions, vector_bytes)
    lifted = lifter.lift(graph)
    if any(x.obstacle is None for x in lifter.liftings):
        graph = elide_copies(prune_control(lifted))
    return graph, lifter.liftings


class _Lifter:
    def __init__(self, assumptions: Assumptions, vector_bytes: int | None) -> None:
        self._assumptions, self._vector_bytes = assumptions, vector_bytes
        self._lifted: dict[Repeat, Graph | Unliftable] = {}
        self.liftings: list[Lifting] = []

    def lift(self, graph: Graph, repeats: bool = False) -> Graph:
        nodes: list[Node] = []
        made: dict[Node, Node] = {}
        results: dict[Node, list[Node]] = {}
        for node in graph.nodes:
            if isinstance(node, Result) and node.call in results:
                made[node] = results[node.call][node.index]
                continue
            if isinstance(node, Repeat) and (stages := self._stages(node, repeats)):
                arguments = [made[x] for x in node.arguments]
                results[node] = Choice(node, stages).write(arguments, nodes)
                continue
            new = transform(node, made)
            if isinstance(new, Control):
                again = repeats or isinstance(new, Repeat)
                new = replace(
                    new, bodies=tuple(self.lift(x, again) for x in new.bodies)
                )
            made[node] = new
            nodes.append(new)
        outputs = tuple(Output(made[x.node], x.order) for x in graph.outputs)
        return Graph(tuple(nodes), outputs)

    def _stages(self, loop: Repeat, repeats: bool) -> Stages | None:
        try:
            lifted = self._all_steps(unstoppable(loop))
            self._require_gain(loop, lifted, repeats)
            stages = stages_of(lifted, loop.arguments, self._assumptions)
            self._require_room(loop, stages)
        except Unliftable as why:
            self.liftings.append(Lifting(loop, why.reason, why.nodes))
            return None
        inner = (x for x in walk(loop.bodies[0]) if isinstance(x, Repeat))
        self.liftings += map(Lifting, (loop, *inner))
        return stages

    def _all_steps(self, loop: Repeat) -> Graph:
        if loop not in self._lifted:
            try:
                if loop.is_conditional or loop.count is None:
                    raise Unliftable("a step decides whether there is another")
                body = straighten(loop.bodies[0], self._all_steps, self._assumptions)
                self._lifted[loop] = all_steps(loop, body, self._assumptions)
            except Unliftable as reason:
                self._lifted[loop] = reason
        if isinstance(lifted := self._lifted[loop], Unliftable):
            raise lifted
        return lifted

    def _reaches(self, size: Expr, least: int) -> bool:
        guess = size.substitute(self._assumptions.guesses)
        return self._assumptions.holds(Condition.at_least(guess, least))

    def _require_gain(self, loop: Repeat, lifted: Graph, repeats: bool) -> None:
        assert loop.count is not None
        sizes = [_elements(x) for x in lifted.nodes]
        least = _FEWEST_ELEMENTS_IN_A_LOOP if repeats else _FEWEST_ELEMENTS
        if not self._reaches(loop.count, _FEWEST_STEPS):
            raise Unliftable("it may have few steps")
        if not self._reaches(work := max(sizes, key=typical, default=ZERO), least):
            raise Unliftable("it has little work")
        gathers = [x for x in lifted.nodes if isinstance(x, Gather)]
        if gathers and any(map(self._has_even_interior, (loop, *walk(loop.bodies[0])))):
            raise Unliftable("an index wraps or is clamped at the edges")
        cost = sum(
            operation_cost(x.op, x.dtype)
            for x in lifted.nodes
            if isinstance(x, Map) and x.dtype.kind in "fc"
        )
        lookups = sum(
            any(typical(_elements(viewed(x))) == typical(work) for x in operands(y)[1:])
            for y in gathers
        )
        if self._vector_bytes is None:
            lookups = min(lookups, 1)  # The loop would then have no threads either.
        if cost < _OUTWEIGHS_LOOKUP * lookups:
            raise Unliftable("most of its work is to look up single elements")

    def _has_even_interior(self, loop: Node) -> bool:
        """Whether vectors of its steps load densely what arrays would gather."""
        if self._vector_bytes is None or not isinstance(loop, Repeat):
            return False
        loop = unstoppable(loop)
        if any(isinstance(x, Repeat) for x in walk(loop.bodies[0])):
            return False
        if not (stores_only_to_arrays(loop) and runs_directly(loop)):
            return False
        usual, *bounds = interior(loop)
        has_edges = bounds != [ZERO, loop.count]
        return has_edges and lanes_for(usual, self._vector_bytes, set()) > 1

    def _require_room(self, loop: Repeat, stages: Stages) -> None:
        """A loop may be there to save the memory that all its steps would take."""
        room = 2 * total(bytes_of(viewed(x)) for x in loop.arguments) + _SPARE_BYTES

        def fits(node: Node) -> bool:
            return self._reaches(room - bytes_of(node), 0)

        for stage in (*stages.tests, stages.work):
            if all(fits(x) for x in stage.nodes if viewed(x) is x):
                continue
            fusion = fuse(prepare(stage, "f", lambda _: None), Assumptions({}))
            if not all(map(fits, (*fusion.cuts, *fusion.memory.outputs))):
                raise Unliftable("all its steps at once would take much more memory")


def _elements(node: Node) -> Expr:
    """How many it computes, or the terms of a product."""
    if isinstance(node, Contract):
        axes = zip(node.labels, node.operands, strict=True)
        extents = {
            k: n for labels, x in axes for k, n in zip(labels, x.shape, strict=True)
        }
        return product(extents.values())
    if isinstance(node, Input) or viewed(node) is not node:
        return ZERO
    return product((node.value if isinstance(node, Update) else node).shape)
