"""Derivatives of graphs, in reverse mode.

The backward pass is made of ordinary nodes, so the solvers plan it with the rest, and
it can be differentiated in its turn. Forward mode is the reverse of a backward pass,
which is linear in its seed. So each operation has one rule.

The cotangent of a complex ``z`` is ``dL/d(z.real) - 1j * dL/d(z.imag)``. With that
sign, the rule of a holomorphic function needs no conjugate.
"""
