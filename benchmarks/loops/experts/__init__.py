"""The programs rewritten for Numba, in modules and functions of the same names."""

from functools import partial

from numba import njit

kernel = partial(njit, error_model="numpy")
