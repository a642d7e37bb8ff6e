"""The kernel IR: loop nests over scalar values.

A kernel is a DAG of immutable values, compared by identity, whose roots are its
writes. ``interpreter`` says what each value means, and ``verifier`` checks these
invariants:

- Every loop belongs to one nest, or to the depth of the product. Its extent depends
  only on sizes and on the loops around it, and may be 0 or less.
- A value lists all the loops that it depends on, through operands or indices, and
  those loops lie one inside another. It is computed once for each of their iterations.
- Only a ``Fold`` or a ``Product`` carries a value out of a loop, and only a ``Running``
  carries one to the next iteration. A scan's loop is ``serial``, and so are the loops
  of a write that combines.
- Casts are explicit: a load, a store, a choice or a sum keeps its operand's dtype.
- An index that comes from data is a ``Lookup``, whose value is among the operands.
- A tile is written before it is read, within one iteration of its ``shared`` loops.
- A kernel with a product has only that one, and no fold or scan.

Two more depend on sizes and data. An access is in bounds where its guards hold, and
nothing undefined is stored: the interpreter checks both. Planning also sees to it that
no iteration of a loop that is not serial reads or writes what another writes, so those
loops may be interchanged, vectorised and shared among threads.
"""
