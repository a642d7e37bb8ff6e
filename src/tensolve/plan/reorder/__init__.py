"""Products in the cheapest order for the sizes of each call.

``regions`` finds the parts of a graph that are linear algebra, and ``terms`` reads
each as networks of factors. ``candidates`` prices their orders through
``tensolve.order``. ``build`` writes the winner's nodes, with the ``estimate`` of its
error by which a call decides whether to redo it as written.
"""

from tensolve.plan.reorder.decisions import Alternative, Decision
from tensolve.plan.reorder.orders import Orders, Variant

__all__ = ["Alternative", "Decision", "Orders", "Variant"]
