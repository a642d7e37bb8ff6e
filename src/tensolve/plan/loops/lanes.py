"""Whether a vector of a loop's independent steps can run in registers, and gains.

Its inner loops and branches then run under a mask. Its stores wait until all else is
done, so that scalar code can take the same steps again if one of them has an error.
They need not wait for an array that is only overwritten, and lost with an exception.
"""

from collections.abc import Iterator, Sequence, Set
from itertools import combinations, product

from tensolve import symbolic
from tensolve.graph.effects import homes
from tensolve.graph.nodes import (
    BindSize,
    Call,
    Check,
    Constant,
    Control,
    Gather,
    Graph,
    HostOp,
    Input,
    Iota,
    Map,
    Node,
    Repeat,
    Reshape,
    Result,
    Size,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import operands, symbols, walk
from tensolve.plan.control.small import is_small
from tensolve.plan.costs import operation_cost
from tensolve.plan.loops.touches import Touches
from tensolve.plan.memory import window_on
from tensolve.symbolic import Comparison, Expr, Loop, Minimum, Symbol, compare

_NARROWEST_VECTOR = 32
"""In bytes. Narrower processors have no masked loads."""

_MOST_LANES = 16

_LOOKUP_COST, _STEADY_LOOKUP_COST = 12, 4
"""The arithmetic that repays a scattered access, and one that no inner step moves."""

_SHORT_STEP, _LONGEST_STEP = 60, 1500
"""In simple operations. A short step needs two vectors to hide its latency."""


def lanes_for(loop: Repeat, vector_bytes: int, seen: Set[int]) -> int:
    """1 if it must stay scalar. It runs directly, and only stores to arrays.

    The slots that are ``seen`` may be the caller's.
    """
    if vector_bytes < _NARROWEST_VECTOR:
        return 1
    survey = _Survey(loop)
    if not survey.fits or survey.cost > _LONGEST_STEP or survey.gain <= 0:
        return 1
    touches = Touches(loop)
    early = stored_early(loop, touches)
    if not (early.isdisjoint(seen) and all(map(touches.only_overwrites, early))):
        return 1
    if _reads_what_it_wrote(touches):
        return 1
    return vector_bytes // 8 * (2 if survey.cost < _SHORT_STEP else 1)


def stored_early(loop: Repeat, touches: Touches) -> set[int]:
    """The slots whose stores cannot wait, since an inner loop makes them."""
    inner = (x for x in walk(loop.bodies[0]) if isinstance(x, Repeat))
    repeated = {node for x in inner for node in walk(x.bodies[0])}
    return {x.slot for x in touches.found if x.is_write and x.node in repeated}


def can_test_lanes(loop: Repeat) -> bool:
    """Whether a vector can tell from its addresses that its steps may go together.

    It can for an element that all steps read, as ``d[i, k]`` beside ``d[i, j]``, and
    for one at a steady distance from the write, as ``v[j + 1]`` or ``v[j - w]``.
    """
    if any(isinstance(x, Repeat | Gather) for x in walk(loop.bodies[0])):
        return False
    survey, touches = _Survey(loop), Touches(loop)
    counter = touches.loops[loop.counter]
    written = {x.slot for x in touches.found if x.is_write}
    found = [x for x in touches.found if x.slot in written]
    for write, other in product((x for x in found if x.is_write), found):
        places = [x.access.coordinates for x in (write, other)]
        ours, theirs = ([x.slope(counter) for x in at] for at in places)
        if write.slot != other.slot:
            continue
        if any(survey.varying.intersection(x.atoms) for at in places for x in at):
            return False
        if None in ours or all(x == 0 for x in ours):
            return False
        if ours == theirs:
            if _is_recurrence(places[0], places[1], counter) and not other.is_write:
                return False
        elif other.is_write or any(x != 0 for x in theirs):
            return False
    return True


def _is_recurrence(write: Sequence[Expr], read: Sequence[Expr], counter: Loop) -> bool:
    """Whether the read always meets the write of a step just before."""
    return any(
        all(
            x.substitute({counter: counter.expr - gap}) == y
            for x, y in zip(write, read, strict=True)
        )
        for gap in range(1, _MOST_LANES)
    )


class _Survey:
    def __init__(self, loop: Repeat) -> None:
        self.fits, self.cost, self.gain = True, 0, 0.0
        self._counter, self._share = loop.counter, 1.0
        """Of the steps, those in which scalar code would run the present body."""
        self._is_nest = any(isinstance(x, Repeat) for x in walk(loop.bodies[0]))
        self.varying: set[Node | Symbol] = {loop.counter}
        """What differs from lane to lane. This only serves to estimate."""
        self._stored: set[Node] = set()
        """The arrays in memory. All others are in registers."""
        stored = {k for k, x in enumerate(loop.arguments) if x.shape}
        self._body(loop.bodies[0], stored, set(), frozenset())

    def _body(
        self, body: Graph, stored: set[int], varying: set[int], inner: frozenset[Symbol]
    ) -> None:
        """``inner`` has the counters of the loops that lie between."""
        for node in body.nodes:
            if isinstance(node, Input):
                is_stored, varies = node.index in stored, node.index in varying
            else:
                is_stored, varies = self._is_stored(node), self._varies(node)
            if is_stored:
                self._stored.add(node)
            elif varies:
                self.varying.add(node.symbol if isinstance(node, BindSize) else node)
            self.fits &= self._suits(node)
            if isinstance(node, Control):
                self._control(node, inner)
            else:
                self._count(node, inner)

    def _control(self, node: Control, inner: frozenset[Symbol]) -> None:
        stored = {k for k, x in enumerate(node.arguments) if x in self._stored}
        varying = {k for k, x in enumerate(node.arguments) if x in self.varying}
        self.fits &= stored.intersection(range(len(node.consumed))) <= {*homes(node)}
        if isinstance(node, Repeat):
            varying.update(range(len(node.consumed)))
            inner |= {node.counter}
        self._share /= len(node.bodies)
        for body in node.bodies:
            self._body(body, stored, varying, inner)
        self._share *= len(node.bodies)

    def _is_stored(self, node: Node) -> bool:
        if isinstance(node, Result) and isinstance(node.call, Control):
            home = homes(node.call)[node.index]
            return home is not None and node.call.consumed[home] in self._stored
        is_window = isinstance(node, View) and not is_small(node.shape)
        if isinstance(node, Update):
            return node.base in self._stored
        return is_window and viewed(node) in self._stored

    def _varies(self, node: Node) -> bool:
        if isinstance(node, Control):
            return True
        return not self.varying.isdisjoint((*operands(node), *symbols(node)))

    def _suits(self, node: Node) -> bool:
        if isinstance(node, Call) or (isinstance(node, Check) and node.amends):
            return False
        if isinstance(node, Update):
            return node.combine is None
        if not (node in self._stored or isinstance(node, HostOp)):
            is_lazy = isinstance(node, Constant | Iota | View | Reshape)
            if not (is_lazy or is_small(node.shape)):
                return False
        if isinstance(node, View | Reshape | Gather):
            root = viewed(node)
            is_indexable = root in self._stored or isinstance(root, Constant | Iota)
            return is_indexable or not (isinstance(node, Gather) or symbols(node))
        return True

    def _count(self, node: Node, inner: frozenset[Symbol]) -> None:
        size, cost = symbolic.product(node.shape).constant or 0, 0
        if isinstance(node, Map):
            cost = size * operation_cost(node.op, node.operands[0].dtype)
        self.cost += cost
        if node not in self.varying or (self._is_nest and not inner):
            return
        self.fits &= _has_vector_form(node)
        self.gain += cost * self._share
        is_access = isinstance(node, View | Gather) and viewed(node) in self._stored
        if is_access and not self._is_dense(node):
            moving = symbols(node) & {*inner, *self.varying}
            is_steady = inner and moving == {self._counter}
            self.gain -= size * (_STEADY_LOOKUP_COST if is_steady else _LOOKUP_COST)

    def _is_dense(self, node: Node) -> bool:
        """Whether neighbouring steps touch neighbouring elements."""
        if not isinstance(node, View):
            return False
        array = node.operand
        while isinstance(array, Update):
            array = array.base
        moving = self.varying & symbols(node)
        if not isinstance(array, Input) or moving != {self._counter}:
            return False
        start, _ = window_on(node.operand, array.strides, node)
        slope = start.slope(self._counter)
        return slope is not None and slope.constant in (1, -1)


def _has_vector_form(node: Node) -> bool:
    """Integers are divided one by one, in idle lanes too."""
    if isinstance(node, Size):
        return all(map(_is_power_of_two, _divisors(node.value)))
    if not isinstance(node, Map) or node.operands[0].dtype.kind not in "iu":
        return True
    known = [x.value for x in map(viewed, node.operands) if isinstance(x, Constant)]
    if node.op == "multiply_overflows":
        return bool(known)
    if node.op in ("floor_divide", "remainder"):
        return len(known) == 1 and known[0].item().bit_count() == 1
    return operation_cost(node.op, node.operands[0].dtype) <= 1


def _divisors(value: Expr) -> Iterator[Expr]:
    divided = (x for x in value.atoms if x.operands and not isinstance(x, Minimum))
    return (x.operands[1] for x in divided)


def _is_power_of_two(value: Expr) -> bool:
    return (value.constant or 0).bit_count() == 1


def _reads_what_it_wrote(touches: Touches) -> bool:
    for first, later in combinations(touches.found, 2):
        reads = later.fold or not later.is_write
        if first.is_write and reads and first.slot == later.slot:
            places = first.access.coordinates, later.access.coordinates
            if Comparison.DIFFERENT not in map(compare, *places):
                return True
    return False
