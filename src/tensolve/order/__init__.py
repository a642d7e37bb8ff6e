"""In which order to multiply, when sizes are unknown until the call.

Costs are polynomials in the extents. Orders that another beats at every size are
dropped at once, and the survivors are compared when the sizes arrive.
"""

from tensolve.order.bracketing import (
    Bracket,
    Bracketing,
    bracketings,
    left_to_right,
    parse,
)
from tensolve.order.chain import Chain, Survivor
from tensolve.order.costs import CostModel, LaneSlots, Picoseconds
from tensolve.order.dispatch import Dispatcher, action, pick
from tensolve.order.dominance import coefficients, dominates, undominated
from tensolve.order.flatten import Matrix, Product, Semiring, Transpose, flatten
from tensolve.order.network import Network
from tensolve.order.search import Path, Step, StepCost
from tensolve.symbolic import TooComplex

__all__ = [
    "Bracket",
    "Bracketing",
    "Chain",
    "CostModel",
    "Dispatcher",
    "LaneSlots",
    "Matrix",
    "Network",
    "Path",
    "Picoseconds",
    "Product",
    "Semiring",
    "Step",
    "StepCost",
    "Survivor",
    "TooComplex",
    "Transpose",
    "action",
    "bracketings",
    "coefficients",
    "dominates",
    "flatten",
    "left_to_right",
    "parse",
    "pick",
    "undominated",
]
