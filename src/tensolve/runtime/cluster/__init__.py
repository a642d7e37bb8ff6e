"""Calls on Dask arrays: a graph becomes compiled tasks, which Dask schedules.

``calls`` joins a trace to the dispatcher, and ``lowering`` walks its graph. It gives
each node ``chunks``, and decides which nodes become Dask arrays. ``stages`` makes
such an array, with a task for each chunk. ``blocks`` writes the graph that one task
computes, from the ``windows`` of other arrays that it needs. ``tasks`` is what the
workers run.
"""
