"""Operations joined by tensors, solved from an anchor."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, takewhile
from typing import Any

from tensolve.index import equations as eq
from tensolve.index.access import Access
from tensolve.index.decisions import Action, Decision, Use
from tensolve.index.equations import Equation, Variable
from tensolve.index.groups import Group, Tensor
from tensolve.index.operations import Extents, Operation, Port
from tensolve.index.position import Position
from tensolve.index.propagation import Message, Opening, Policy, Propagation, uses_in
from tensolve.index.schedule import LOOP_NAMES, Schedule
from tensolve.index.walk import check, firing_order, solve, try_solve
from tensolve.symbolic import Expr, Loop, TooComplex

MOST_USES = 2048
"""For one tensor, with each guard counted too. Each concatenation may double them."""


@dataclass(frozen=True)
class Stage:
    """Tensors made under ``loops``, of which ``shared`` lead the last stage's too.

    Each of the ``reductions`` is initialised outside the loops that it drops, and
    accumulates inside them.
    """

    members: tuple[Tensor, ...]
    loops: tuple[Loop, ...]
    shared: int
    reductions: tuple[Tensor, ...]


class Network:
    """A program over tensors, built in topological order.

    Values always pass from a reader back to the tensor's producer. They pass on to
    another reader only if its place follows from that operand alone, and the loops
    touch all of the operand: for a reduction, each element exactly once.
    """

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self._known: set[Tensor] = set()
        self._joins: list[Equation] = []
        self._markers: dict[Tensor, Variable] = {}
        self._all: dict[Tensor, Variable] = {}
        self._once: dict[Tensor, Variable] = {}
        self._outward: dict[Port, tuple[Variable, Variable]] = {}

    def input(self, name: str, shape: Extents) -> Tensor:
        return self.add(Tensor(name, Port(name, shape)))

    def apply(self, name: str, operation: Operation, *operands: Tensor) -> Tensor:
        """Add an operation. Only ``accesses`` and ``propagate`` let two share one."""
        expected = [port.shape for port in operation.operands]
        if expected != [operand.port.shape for operand in operands]:
            raise ValueError(f"{name} takes operands of shapes {expected}")
        return self.add(Tensor(name, operation.result, operation, operands))

    def add(self, tensor: Tensor) -> Tensor:
        if not self._known.issuperset(tensor.operands):
            raise ValueError(f"an operand of {tensor} belongs to another network")
        self.tensors.append(tensor)
        self._known.add(tensor)
        return tensor

    def _join(self) -> None:
        """Write the equations between tensors, which a backward walk does not need."""
        for tensor in self.tensors[len(self._all) :]:
            name, operation = tensor.name, tensor.operation
            if tensor.port in self._outward:
                raise ValueError(f"the operation of {name} is already in the network")
            self._all[tensor] = Variable(f"all of {tensor} is touched")
            self._once[tensor] = Variable(f"all of {tensor} is touched once")
            self._outward[tensor.port] = Variable(name), Variable(name)
            if operation is None:
                continue
            self._markers[tensor] = Variable(f"{name} is solved")
            for behind, port in tensor.ports():
                port.label(name if behind is tensor else f"{behind} in {name}")
            for port in operation.operands:
                self._outward[port] = Variable(name), Variable(name)
            for operand, port in zip(tensor.operands, operation.operands, strict=True):
                # Readers of an input are not joined to each other.
                if operand.operation is not None:
                    self._joins += self._back(tensor, operation, operand, port)
                if self._solves(tensor, operation, port):
                    self._joins += self._onward(tensor, operation, operand, port)

    def _back(
        self, reader: Tensor, operation: Operation, operand: Tensor, port: Port
    ) -> Iterator[Equation]:
        yield eq.gate([], self._copies(port, operand.port))
        if port not in operation.uneven and not operation.opened:
            for facts in (self._all, self._once):
                yield eq.gate([self._markers[reader]], {facts[reader]: facts[operand]})

    def _onward(
        self, reader: Tensor, operation: Operation, operand: Tensor, port: Port
    ) -> Iterator[Equation]:
        needed = (self._once if operation.opened else self._all)[operand]
        yield eq.gate(
            [], {needed: self._all[reader]} | self._copies(operand.port, port)
        )
        if not operation.opened:
            yield eq.gate([], {self._once[operand]: self._once[reader]})

    def _copies(self, source: Port, target: Port) -> dict[Variable, Variable]:
        return dict(zip(self._outward[source], target.variables, strict=True))

    def _solves(self, tensor: Tensor, operation: Operation, port: Port) -> bool:
        """Whether one port of an operation determines the others."""
        starts = port.starts(_iteration(port.shape)[1])
        values = try_solve(self._own(tensor, operation), starts)
        return values is not None and self._markers[tensor] in values

    def _own(
        self, tensor: Tensor, operation: Operation, masked: bool = False
    ) -> list[Equation]:
        """The equations within one operation."""
        equations = [*operation.backward, *operation.forward]
        copies: dict[Variable, Variable] = {}
        for _, port in tensor.ports():
            equations += [port.ravel(), port.unravel()]
            copies.update(zip(port.variables, self._outward[port], strict=True))
        hidden = tensor.port.variables if masked else ()
        return [*equations, eq.message(copies, self._markers[tensor], hidden)]

    def equations(self, masked: Collection[Tensor] = ()) -> list[Equation]:
        """All of them. A ``masked`` tensor's place does not reach its readers."""
        self._join()
        own = (
            self._own(t, t.operation, t in masked) for t in self.tensors if t.operation
        )
        return [*chain(*own), *self._joins]

    def _starts(self, anchor: Tensor, access: Access) -> dict[Variable, Any]:
        """The anchor's place is known to its producer and to its readers."""
        self._join()
        index, guards = self._outward[anchor.port]
        return {
            **anchor.port.starts(access),
            index: Position(access.coordinates, anchor.port.shape),
            guards: access.guards,
            self._all[anchor]: True,
            self._once[anchor]: True,
        }

    def _reached(self, known: Collection[Variable]) -> tuple[Tensor, ...]:
        return tuple(t for t, marker in self._markers.items() if marker in known)

    def solve(self, anchor: Tensor, schedule: Schedule | None = None) -> Solution:
        """One access for each port that the anchor determines; raises ``Conflict``."""
        loops, access = _iteration(anchor.port.shape, schedule)
        values = solve(self.equations(), self._starts(anchor, access))
        solved = self._reached(values)
        accesses = {p: p.access(values) for t in solved for _, p in t.ports()}
        dropped = {
            t: frozenset(loop for it in t.operation.opened for loop in values[it].loops)
            for t in solved
            if t.operation and not self._solves(t, t.operation, t.port)
        }
        return Solution(loops, solved, accesses, dropped)

    def check(self, anchor: Tensor) -> None:
        """Log and raise a ``Conflict`` if the anchor's group has one."""
        check(self.equations(), self._starts(anchor, _iteration(anchor.port.shape)[1]))

    def group(self, anchor: Tensor, masked: Collection[Tensor] = ()) -> Group:
        """By reachability alone: ``check`` says whether the values agree."""
        starts = self._starts(anchor, _iteration(anchor.port.shape)[1])
        fired = firing_order(self.equations(masked), starts)
        return _group(anchor, self._reached({v for e in fired for v in e.gives}))

    def groups(self) -> list[Group]:
        """The groups that lie inside no other.

        An operation that no single tensor determines, such as a matrix product, is
        in none.
        """
        found: list[Group] = []
        equations, known = self.equations(), set[Variable]()
        for anchor in reversed(self.tensors):
            starts = self._starts(anchor, _iteration(anchor.port.shape)[1])
            if known.issuperset(starts):
                continue  # The last walk went everywhere that this one would.
            known = {v for e in firing_order(equations, starts) for v in e.gives}
            group = _group(anchor, self._reached(known))
            known.update(starts)
            members = set(group.members)
            if members and not any(members <= set(old.members) for old in found):
                found = [old for old in found if not set(old.members) <= members]
                found.append(group)
        return found

    def accesses(
        self,
        anchor: Tensor,
        schedule: Schedule | None = None,
        stored: Collection[Tensor] = (),
    ) -> dict[Tensor, list[Use]]:
        """Every access that making the anchor needs, back to inputs and ``stored``.

        This never conflicts: a tensor's uses, in the order in which they run, are
        for ``decide`` to judge. Past ``MOST_USES`` it raises ``TooComplex``.
        """
        found = self.propagate(_Inlining(_group(anchor, (), schedule), stored))
        return {tensor: uses[::-1] for tensor, uses in found.items()}

    def propagate(self, policy: Policy) -> dict[Tensor, list[Use]]:
        """Walk back from the last tensor, forming the groups that ``policy`` wants.

        Each use that it returns has its group as its ``kernel``.
        """
        walk = Propagation(policy)
        return {x: uses for x in reversed(self.tensors) if (uses := walk.turn(x))}


class _Inlining(Policy):
    """One group computes all that its anchor needs, but for the ``stored``."""

    def __init__(self, group: Group, stored: Collection[Tensor]) -> None:
        self._group, self._stored, self._opened = group, stored, 0

    def begin(self, anchor: Tensor) -> Group:
        return self._group

    def requests(self, tensor: Tensor) -> Iterable[Message]:
        uses = uses_in(self._group) if tensor is self._group.anchor else ()
        return (Message(tensor, use) for use in uses)

    def judge(self, tensor: Tensor, uses: list[Use]) -> Decision | None:
        is_loaded = tensor in self._stored and tensor is not self._group.anchor
        if tensor.operation is None or is_loaded:
            return None
        if sum(1 + len(use.access.guards) for use in uses) > MOST_USES:
            raise TooComplex(
                f"{tensor} has more than {MOST_USES:,} accesses and guards: "
                "list it, or a tensor that reads it, in `stored`"
            )
        return Decision(Action.INLINE, "is not stored")

    def open(self, tensor: Tensor, use: Use, extents: tuple[Expr, ...]) -> Opening:
        loops = tuple(Loop(f"r{self._opened + k}", n) for k, n in enumerate(extents))
        self._opened += len(loops)
        return Opening(loops, [tuple(loop.expr for loop in loops)])

    def define(self, tensor: Tensor, use: Use, asks: list[Message]) -> list[Message]:
        return [ask for ask in asks if not ask.use.access.never_happens]


def _group(
    anchor: Tensor, members: tuple[Tensor, ...], schedule: Schedule | None = None
) -> Group:
    loops, access = _iteration(anchor.port.shape, schedule)
    return Group(anchor, members, loops, (access,))


def _iteration(
    shape: tuple[Expr, ...], schedule: Schedule | None = None
) -> tuple[tuple[Loop, ...], Access]:
    """A schedule's loops, and the element of the anchor that they make."""
    schedule = schedule or Schedule.over(shape)
    if schedule.shape != shape:
        raise ValueError(f"the schedule is over {schedule.shape}, not {shape}")
    loops = schedule.loops(LOOP_NAMES)
    iteration = (0 if loop.extent == 1 else loop for loop in loops)
    return loops, schedule.access(*iteration)


@dataclass(frozen=True)
class Solution:
    """What a walk found. Operations that it did not reach are not ``solved``.

    A tensor in ``dropped`` does not determine its operands, so it is complete only
    after the loops listed there, which feed the iterators that it drops.
    """

    loops: tuple[Loop, ...]
    solved: tuple[Tensor, ...]
    accesses: dict[Port, Access]
    dropped: dict[Tensor, frozenset[Loop]]

    def __getitem__(self, tensor: Tensor) -> list[Access]:
        """The distinct places at which the tensor is touched."""
        ports = (p for t in self.solved for behind, p in t.ports() if behind is tensor)
        return list(dict.fromkeys(self.accesses[port] for port in ports))

    @property
    def reduced(self) -> tuple[Loop, ...]:
        """The loops that feed an iterator which some operation drops."""
        dropped = frozenset().union(*self.dropped.values())
        return tuple(loop for loop in self.loops if loop in dropped)

    def stages(self) -> list[Stage]:
        """The group, cut where a value is held back and where the loops change."""
        levels: dict[Tensor, int] = {}
        for tensor in self.solved:
            waits = (
                levels[x] + (x in self.dropped) for x in tensor.operands if x in levels
            )
            levels[tensor] = max(waits, default=0)
        ordered = sorted(self.solved, key=levels.__getitem__)
        stages: list[Stage] = []
        still_open: tuple[Loop, ...] = ()
        for (_, loops), run in groupby(
            ordered, lambda t: (levels[t], self._mentioned(t))
        ):
            members = tuple(run)
            pairs = zip(loops, still_open, strict=False)
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            reductions = tuple(t for t in members if t in self.dropped)
            stages.append(Stage(members, loops, shared, reductions))
            kept = set(loops).difference(*(self.dropped[t] for t in reductions))
            still_open = tuple(takewhile(kept.__contains__, loops))
        return stages

    def _mentioned(self, tensor: Tensor) -> tuple[Loop, ...]:
        touched = [self.accesses[port] for _, port in tensor.ports()]
        return tuple(x for x in self.loops if any(x in a.loops for a in touched))
