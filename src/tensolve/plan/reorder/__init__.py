"""Products in the cheapest order for the sizes of each call.

``regions`` finds the parts of a graph that are linear algebra, and ``terms`` reads
each as networks of factors. ``candidates`` poses each region to a ``Dispatcher`` of
``tensolve.order``, which ``choices`` asks at each size. ``build`` writes the winner's
nodes, and ``checks`` the calls that redo it as written if its ``estimate``,
``variance`` and ``probe`` do not clear it.
"""

from tensolve.plan.reorder.orders import Orders, Variant

__all__ = ["Orders", "Variant"]
