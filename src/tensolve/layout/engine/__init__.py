"""A finite-domain constraint solver with costs. It knows nothing of GPUs.

``problem`` is the interface. ``network`` merges equal variables and splits the rest
into components, ``search`` satisfies one with the help of ``consistency``,
``optimize`` makes it cheapest, and ``conflict`` explains a failure. ``effort``
limits the work.
"""

from tensolve.layout.engine.effort import Effort, SearchLimitError
from tensolve.layout.engine.model import Domain, Requirement, Variable
from tensolve.layout.engine.problem import Problem, Solution, Unsatisfiable

__all__ = [
    "Domain",
    "Effort",
    "Problem",
    "Requirement",
    "SearchLimitError",
    "Solution",
    "Unsatisfiable",
    "Variable",
]
