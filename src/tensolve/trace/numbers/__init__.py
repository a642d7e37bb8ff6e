"""Python's own numbers, where only run time knows their values.

A float, a complex number or a bool is a ``GraphNumber``. An int is one of three things:

- an ``Expr`` over run-time symbols, which proofs can reason about. Inside a loop or a
  branch, where binding a symbol costs nothing, every int64 becomes one;
- a ``GraphNumber`` that holds an int64 or a uint64;
- a ``WideInteger``, an operation whose result may need more than 64 bits.

Where Python would raise, a check raises the same exception. Where the graph cannot hold
Python's result, the call bails out. No node made here gives a floating-point warning.
"""
