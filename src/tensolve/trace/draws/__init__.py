"""Draws from NumPy's random generators, with NumPy's stream.

Each is a ``DRAW`` call of a real method, on the generator itself. Where the CPU can
make that call without Python, it says how, and a check comes first in place of NumPy's.
"""
