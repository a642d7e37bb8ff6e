"""Passes that make loops and branches quicker. A graph is right without any of them.

``moves`` hands arrays on without copying them, and ``hoisting`` computes once what
every step would compute again. For the CPU, ``small`` and ``outline`` keep the work on
a few numbers out of kernels.
"""
