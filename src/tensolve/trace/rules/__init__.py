"""NumPy, spelt in graph nodes: one file for each family of functions.

A rule takes the trace's ``Recorder`` and then NumPy's own arguments::

    @rule(np.ptp)
    def ptp(t: Recorder, a: Any, axis: Any = None) -> Array:
        return apply(t, np.subtract, amax(t, a, axis), amin(t, a, axis))

Name methods and attributes as ``Method("sum")`` and ``Property("T")``. A new family
is one more name below. Rules call one another as ordinary functions.

**Arguments** are what the user passed, with these in place of what may change:

- ``Array`` for an array or NumPy scalar. Its ``shape`` holds ``Expr`` extents, of
  which 0 and 1 are always literal, so ``extent == 1`` needs no guard. Only
  an extent that depends on data may hide either: ask ``t.sizes`` where that matters;
- ``Expr`` for a Python int, ``EagerValue`` for a float or complex, and ``GraphNumber``
  for a Python number that came out of an array.

Pass each through a function of ``operands`` (``as_array``, ``as_shape``, ``as_axis``,
``as_flag``...) before use. Ask about sizes through ``t.sizes``, which guards its
answers, and do Python's arithmetic through ``arithmetic``.

**Results** are the same kinds of value, in tuples and lists. Build arrays with

- ``apply(t, ufunc, ...)`` and other rules, which promote and broadcast;
- ``x.rearrange(...)`` and ``x.view(window)`` for views. One that the user returns is
  made again by NumPy from the same call, so it shares memory as it should;
- ``Array.of(t, node, order)`` for new memory, from ``t.map``, ``t.add`` and the like,
  or ``Array.result`` where NumPy gives a scalar if no axis is left;
- ``library.call(...)`` for work left to NumPy, and ``t.check(...)`` for an error that
  depends on data.

**Errors.** Where NumPy raises, raise any ``ValueError``, ``TypeError`` or
``IndexError``. The call is then tried on dummy arrays: if NumPy raises too, the user
gets NumPy's exception, and otherwise a refusal. So leave out of the signature any
argument that the rule does not handle exactly. NumPy also tries what a rule accepts,
on small arrays, so only sizes and values are the rule's to check, and not types.
Raise ``Unsupported`` to give a cause and advice of your own.
"""

from importlib import import_module
from typing import Any

from tensolve.trace.rules.registry import Effect, Rule, optional_rule, registered_rule

__all__ = ["FAMILIES", "Effect", "Rule", "find_rule"]

FAMILIES = (
    *("ufuncs", "python", "operators", "queries", "indexing", "reductions"),
    *("elementwise", "averages", "creation", "joining", "linalg", "norms", "triangles"),
    *("views", "picking", "tiling", "grids", "pointwise", "differences", "vectors"),
    *("statistics", "nans", "assembling", "sorting", "fourier", "signals", "editing"),
    *("counting", "memory", "shorthands"),
)
"""The most used come first: each is imported only if those before it lack a rule."""


def find_rule(function: Any) -> Rule | None:
    if isinstance(function, Effect):
        return function.rule()
    if found := optional_rule(function) or registered_rule(function):
        return found
    for family in FAMILIES:
        import_module(f"{__name__}.{family}")
        if found := registered_rule(function):
            return found
    return None
