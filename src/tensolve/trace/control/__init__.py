"""Loops and branches as nodes of the graph.

Rewritten code (see ``syntax``) calls ``hooks``, which run each body in a scope of its
own. ``places`` finds the variables that a body can change. Their values on all paths
are joined in a ``form``, which says what a loop or a branch must carry, and ``bodies``
closes the scopes into a node. A variable whose type depends on the path is a ``union``,
and a list whose length does is a ``stack``.
"""
