"""Factorisations that outlive one solve, which ``numpy.linalg`` does not offer."""
