"""Access sets, and the groups that they lead to, by one backward walk.

A reader sends each operand a message: where it reads, and in which group. By a
tensor's turn all its readers have done so, and that set of uses decides its fate. One
that is stored anchors a new group, unless a group that exists can write it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from tensolve.index.access import Access
from tensolve.index.decisions import Action, Decision, Use
from tensolve.index.groups import Group, Tensor
from tensolve.index.operations import Operation
from tensolve.symbolic import Expr, Loop, is_nonnegative


class Message(NamedTuple):
    """A request for one element of a tensor."""

    tensor: Tensor
    use: Use


class Opening(NamedTuple):
    """The loops that an operation opens, and its iterators in each unrolled round."""

    loops: tuple[Loop, ...] = ()
    rounds: Sequence[tuple[Expr, ...]] = ((),)


class Policy(Protocol):
    """The costs and obstacles of a back end. By default it stores nothing."""

    def requests(self, tensor: Tensor) -> Iterable[Message]:
        """What is asked for at the tensor's turn, though no reader needs it."""

    def rank(self, uses: list[Use]) -> list[Use]:
        """The uses in the order in which to compute them."""
        return uses

    def judge(self, tensor: Tensor, uses: list[Use]) -> Decision | None:
        """What the costs ask for, or None if the tensor is not to be computed."""

    def obstacle(self, tensor: Tensor, use: Use) -> str | None:
        """Why the use's group cannot compute the tensor, if it cannot."""
        return None

    def open(self, tensor: Tensor, use: Use, extents: tuple[Expr, ...]) -> Opening:
        """How to run over the extents that the tensor's operation opens."""

    def define(self, tensor: Tensor, use: Use, asks: list[Message]) -> list[Message]:
        """Take note of an element and what it reads. Returns the messages to send."""

    def tile(self, tensor: Tensor, uses: list[Use], decision: Decision) -> None:
        """Take note that the first use fills a tile, which the others read."""
        return

    def cut(self, tensor: Tensor, reason: str) -> bool:
        """Take note that the tensor is stored. Whether it has elements to write."""
        return False

    def neighbours(self, tensor: Tensor, uses: list[Use]) -> Iterable[Group]:
        """The groups that would gain by making the tensor too, best first."""
        return ()

    def beside(self, tensor: Tensor, group: Group) -> list[Use]:
        """The uses that make all of the tensor in a neighbour's loops, if any do."""
        return uses_in(group) if group.anchor.port.shape == tensor.port.shape else []

    def covers(self, tensor: Tensor, use: Use) -> bool:
        """Whether the use's loops reach each element of the tensor exactly once."""
        return use.access.is_one_to_one(use.scope, tensor.port.shape)

    def may_write(self, tensor: Tensor, use: Use, in_passing: bool) -> bool:
        """Whether the group of another anchor may store the tensor."""
        return False

    def begin(self, anchor: Tensor) -> Group:
        """A new group, with no members yet."""

    def write(self, tensor: Tensor, use: Use) -> None:
        """Take note that the use's group stores this element."""
        return


@lru_cache(maxsize=1 << 12)
def reads(operation: Operation, access: Access, *opened: Expr) -> tuple[Access, ...]:
    """Tensors that share an operation also share its solutions."""
    return operation.reads(access, *opened)


def group_of(use: Use) -> Group:
    assert isinstance(use.kernel, Group)
    return use.kernel


def uses_in(group: Group) -> list[Use]:
    """The uses by which a group makes all of a tensor that has its anchor's shape."""
    return [Use(place, group.loops, group) for place in group.places]


class Propagation:
    """Take each tensor's ``turn`` after those of all its readers."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._uses: dict[Tensor, dict[object, Use]] = defaultdict(dict)

    def turn(self, tensor: Tensor) -> list[Use]:
        self._send(self._policy.requests(tensor))
        uses = self._policy.rank([*self._uses.pop(tensor, {}).values()])
        if (decision := self._policy.judge(tensor, uses)) is None:
            return uses
        if decision.action is Action.STORE:
            self._store(tensor, uses, decision.reason)
            return uses
        is_tiled = decision.action is Action.TILE
        computed = uses[:1] if is_tiled else uses
        for use in computed:
            if obstacle := self._policy.obstacle(tensor, use):
                self._store(tensor, uses, obstacle)
                return uses
        for use in computed:
            self._compute(tensor, use)
        if is_tiled:
            self._policy.tile(tensor, uses, decision)
        return uses

    def _send(self, messages: Iterable[Message]) -> None:
        for tensor, use in messages:
            self._uses[tensor].setdefault((use.kernel, use.access), use)

    def _compute(self, tensor: Tensor, use: Use) -> None:
        """Make the tensor a member of the use's group, and ask for what it reads."""
        group, asks = group_of(use), []
        if group.members[:1] != (tensor,):
            group.members = (tensor, *group.members)
        if (operation := tensor.operation) is not None:
            extents = operation.opened_extents(use.access)
            opening = self._policy.open(tensor, use, extents) if extents else Opening()
            loops = use.scope + opening.loops if opening.loops else use.loops
            for opened in opening.rounds:
                places = reads(operation, use.access, *opened)
                for operand, place in zip(tensor.operands, places, strict=True):
                    asks.append(Message(operand, Use(place, loops, group)))
        self._send(self._policy.define(tensor, use, asks))

    def _store(self, tensor: Tensor, uses: list[Use], reason: str) -> None:
        if not self._policy.cut(tensor, reason):
            return
        found = self._passing(tensor, uses) or self._sibling(tensor, uses)
        for use in found or uses_in(self._policy.begin(tensor)):
            self._compute(tensor, use)
            self._policy.write(tensor, use)

    def _passing(self, tensor: Tensor, uses: list[Use]) -> list[Use]:
        """The use by which the first group to read the tensor passes over all of it."""
        if not uses or any(use.kernel is uses[0].kernel for use in uses[1:]):
            return []
        use = uses[0]
        skipped = (loop for loop in group_of(use).loops if loop not in use.scope)
        if not all(is_nonnegative(loop.extent - 1) for loop in skipped):
            return []
        whole = self._policy.covers(tensor, use)
        return [use] if whole and self._policy.may_write(tensor, use, True) else []

    def _sibling(self, tensor: Tensor, uses: list[Use]) -> list[Use]:
        """The uses by which a neighbouring group can make it as well."""
        for group in self._policy.neighbours(tensor, uses):
            found = self._policy.beside(tensor, group)
            if found and all(self._policy.may_write(tensor, x, False) for x in found):
                return found
        return []
