"""Index equations: which element of each array does one loop iteration touch?

Operations declare equations, and one walk solves them. ``Operation.reads`` takes
an access one step back; a ``Network`` solves whole programs, either to one index
for each operand or to a set of accesses for each tensor; ``decide`` turns such a
set into a fusion decision, and ``Network.propagate`` those into groups.
"""

from tensolve.index.access import Access, Lookup, Stretch, stretch
from tensolve.index.decisions import (
    Action,
    Decision,
    Use,
    decide,
    iterations,
    overwrite_hazard,
    typical,
)
from tensolve.index.equations import Equation, Variable
from tensolve.index.groups import Group, Tensor
from tensolve.index.limits import cost, peak
from tensolve.index.network import Network, Solution, Stage
from tensolve.index.operations import (
    Operation,
    Port,
    chunked_reduce,
    concatenate,
    contract,
    diagonal,
    elementwise,
    gather,
    pad,
    reduce,
    reshape,
    strided_slice,
    transpose,
    window,
)
from tensolve.index.position import Position
from tensolve.index.propagation import Message, Opening, Policy
from tensolve.index.schedule import Schedule
from tensolve.index.walk import Conflict, check, solve, try_solve
from tensolve.symbolic import TooComplex

__all__ = [
    "Access",
    "Action",
    "Conflict",
    "Decision",
    "Equation",
    "Group",
    "Lookup",
    "Message",
    "Network",
    "Opening",
    "Operation",
    "Policy",
    "Port",
    "Position",
    "Schedule",
    "Solution",
    "Stage",
    "Stretch",
    "Tensor",
    "TooComplex",
    "Use",
    "Variable",
    "check",
    "chunked_reduce",
    "concatenate",
    "contract",
    "cost",
    "decide",
    "diagonal",
    "elementwise",
    "gather",
    "iterations",
    "overwrite_hazard",
    "pad",
    "peak",
    "reduce",
    "reshape",
    "solve",
    "stretch",
    "strided_slice",
    "transpose",
    "try_solve",
    "typical",
    "window",
]
