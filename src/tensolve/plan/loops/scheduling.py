"""Which loops of independent steps a CPU shares among its threads."""

from dataclasses import replace

from tensolve.graph.effects import homes
from tensolve.graph.nodes import (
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
from tensolve.graph.traverse import operands, transform, walk
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.control.small import runs_directly
from tensolve.plan.costs import operation_cost
from tensolve.plan.loops.building import updates_in_place
from tensolve.plan.loops.kinds import Abreast, Across, AsWritten
from tensolve.plan.loops.verdicts import judge
from tensolve.symbolic import ZERO, Condition, Expr, as_expr, product, total

FEWEST_STEPS = 4
LEAST_WORK = 50_000
"""In simple operations. With less, no call would start a thread."""

_UNKNOWN_EXTENT = 256
"""For one that the data decide. The runtime measures what the steps really cost."""


def schedule(graph: Graph, assumptions: Assumptions) -> Graph:
    """A loop in a body that gets a plan is left to that plan, which may change it."""
    return _Scheduler(assumptions).graph(graph, is_final=True, is_barred=False)


class _Scheduler:
    def __init__(self, assumptions: Assumptions) -> None:
        self._assumptions = assumptions

    def graph(self, graph: Graph, is_final: bool, is_barred: bool) -> Graph:
        made: dict[Node, Node] = {}
        for node in graph.nodes:
            new = transform(node, made)
            if isinstance(new, Control):
                new = self._control(new, is_final, is_barred)
            made[node] = new
        outputs = tuple(replace(x, node=made[x.node]) for x in graph.outputs)
        return Graph(tuple(made.values()), outputs)

    def _control(self, control: Control, is_final: bool, is_barred: bool) -> Control:
        """No threads inside a shared loop, or for one that hardly ever runs."""
        is_barred |= isinstance(control, AsWritten)
        if isinstance(control, Repeat):
            if is_barred or control.threads == "never":
                control, is_barred = replace(control, threads="never"), True
            elif is_final and self._gains_from_threads(control):
                control, is_barred = replace(control, threads="shared"), True
        is_final = is_final and runs_directly(control)
        if not (is_final or is_barred):
            return control
        bodies = tuple(self.graph(x, is_final, is_barred) for x in control.bodies)
        return replace(control, bodies=bodies)

    def _gains_from_threads(self, loop: Repeat) -> bool:
        return (
            _stores_only_to_arrays(loop)
            and not any(isinstance(x, Call) for x in walk(loop.bodies[0]))
            and self._is_long(loop, FEWEST_STEPS, LEAST_WORK)
        )

    def _is_long(self, loop: Repeat, steps: int, work: int) -> bool:
        """And independent. One that is not must leave no conditions on its sizes."""
        tests = (
            Condition.at_least(self._guess(loop.count), steps),
            Condition.at_least(self._work(loop), work),
        )
        if any(test.decide() is False for test in tests):
            return False
        if isinstance(loop, Across | Abreast):
            return all(map(self._assumptions.holds, tests))
        aside = self._assumptions.aside()
        return judge(loop, aside).is_independent and all(
            map(self._assumptions.holds, (*tests, *aside.conditions))
        )

    def _guess(self, extent: Expr | None) -> Expr:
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


def _stores_only_to_arrays(loop: Repeat) -> bool:
    """A scalar would be in a register, where other steps could not leave it."""
    return updates_in_place(loop) and all(
        loop.consumed[home or 0].shape for home in homes(loop)
    )
