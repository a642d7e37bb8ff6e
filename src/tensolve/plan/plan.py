"""What the planning passes decided, for a back end to carry out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from tensolve.graph.nodes import Control, Node, Repeat
from tensolve.kernel.nodes import Kernel
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.plan.place import Placement
from tensolve.plan.split_k import SplitK
from tensolve.symbolic import Condition

if TYPE_CHECKING:
    from tensolve.plan.reorder.decisions import Decision


class Lifting(NamedTuple):
    """The loop became an axis, unless there is an ``obstacle`` in ``nodes``."""

    loop: Repeat
    obstacle: str | None = None
    nodes: tuple[Node, ...] = ()


class Plan(NamedTuple):
    """A plan is right at all sizes, and meant for those that meet ``conditions``.

    Those include the conditions of its ``bodies``, which have none of their own. A loop
    or a branch is ``watched`` if all that runs inside it is.
    """

    orders: tuple[Decision, ...]
    fusion: Fusion
    bands: tuple[Band, ...]
    split_k: dict[Kernel, SplitK]
    watched: frozenset[Kernel | Control]
    placement: Placement
    conditions: tuple[Condition, ...]
    bodies: Mapping[Control, tuple[Plan, ...]]
    liftings: tuple[Lifting, ...] = ()
