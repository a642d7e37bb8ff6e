"""The same jobs in SciPy's BLAS and LAPACK.

An expert knows what a formula's author knows: which arguments are symmetric, positive
definite or triangular.
"""
