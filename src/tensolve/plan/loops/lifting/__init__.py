"""Loops whose steps are independent, or only reduce, become an axis of arrays.

``straightening`` makes a body one run of nodes, with its inner loops already lifted
and its branches turned to choices by ``masking``. In ``steps``, ``triangles`` gives its
slices one length, ``batching`` gives each value that changes a leading axis, and
``folds`` makes reductions of what the steps accumulate. ``testing`` writes the tests by
which ``choosing`` picks, in each call, the result or the loop as written. ``nests``
decides which loops gain.
"""
