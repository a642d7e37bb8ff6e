"""Computing an array as written, only for its warnings, in the calls that may warn."""

from collections.abc import Callable, Container

import numpy as np

from tensolve.graph.builder import BOOL
from tensolve.graph.nodes import Check, Node, Result
from tensolve.plan.reorder.enclosure import enclose
from tensolve.plan.reorder.writer import Writer

REDO = "tensolve.runtime.redo"


def audited(
    write: Writer,
    value: Node,
    array: Node,
    bound: Node,
    is_given: Callable[[Node], bool],
    computed: Container[Node] = (),
) -> Node:
    """A fresh ``value``, after the array's warnings. ``bound`` is on its squares."""
    largest = float(np.finfo(array.dtype).max) / 2
    may_warn = write.map("logical_not", write.test("less", bound, largest * largest))
    aside = Writer()
    every = aside.reduce("logical_or", aside.map("isnan", array, dtype=BOOL))
    own = set(aside.nodes)
    forms = enclose([every], lambda x: x not in own and is_given(x), computed, {})
    arguments = value, *forms
    call = Check((), BOOL, f"{REDO}:warn", arguments, may_warn, False, True)
    return write.make(Result(value.shape, value.dtype, write.make(call), 0))
