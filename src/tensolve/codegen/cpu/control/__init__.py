"""A loop or a branch, with all that is nested in it, as one routine.

Small values are computed in registers, in program order. For large ones the routine
does what a script does: it takes memory and launches kernels.
"""
