"""What the planning passes decided, for a back end to carry out."""

from typing import NamedTuple

from tensolve.kernel.nodes import Kernel
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.plan.place import Placement
from tensolve.plan.reorder import Decision
from tensolve.plan.split_k import SplitK
from tensolve.symbolic import Condition


class Plan(NamedTuple):
    """A plan is right at all sizes, and meant for those that meet ``conditions``."""

    orders: tuple[Decision, ...]
    fusion: Fusion
    bands: tuple[Band, ...]
    split_k: dict[Kernel, SplitK]
    watched: frozenset[Kernel]
    placement: Placement
    conditions: tuple[Condition, ...]
