"""What a scope shares with the nodes around it, in the passes and in a trace."""

import numpy as np
import pytest

from tensolve.graph.builder import BOOL, Builder
from tensolve.graph.nodes import Check, Input, Location, Map
from tensolve.trace import History
from tensolve.trace.dynamic_sizes import dynamic_size
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.slices import Slice, span_of

F64, I64 = np.dtype("f8"), np.dtype("i8")


def recorder():
    return Recorder(History(), Location("body.py", 1))


@pytest.fixture(params=[Builder, recorder])
def builder(request):
    return request.param()


def scalar(builder, dtype=F64, index=0):
    return builder.append(Input, (), dtype, index, ())


def apply(builder, op, *operands):
    return builder.make(Map((), F64, op, operands))


def test_a_scope_sees_outer_nodes_and_hides_its_own(builder):
    x = scalar(builder)
    sine = apply(builder, "sin", x)
    with builder.scope() as body:
        assert apply(builder, "sin", x) is sine
        cosine = apply(builder, "cos", x)
        assert apply(builder, "cos", x) is cosine
    with builder.scope():
        assert apply(builder, "cos", x) is not cosine
    again = apply(builder, "cos", x)
    assert again is not cosine
    assert (builder.nodes, body.nodes) == ([x, sine, again], [cosine])


def test_a_check_in_a_scope_excuses_no_later_one(builder):
    before, inside = scalar(builder, BOOL), scalar(builder, BOOL, 1)
    builder.raise_if(before, "errors:fail")
    with builder.scope() as body:
        for flag in (before, inside, inside):
            builder.raise_if(flag, "errors:fail")
    builder.raise_if(inside, "errors:fail")
    assert [check.when for check in body.nodes] == [inside]
    assert [x.when for x in builder.nodes if isinstance(x, Check)] == [before, inside]


def test_a_scope_reports_what_it_captures(builder):
    x, y, z = (scalar(builder, index=n) for n in range(3))
    with builder.scope() as outer:
        sine = apply(builder, "sin", y)
        with builder.scope() as inner:
            late = scalar(builder, index=3)
            total = apply(builder, "add", apply(builder, "add", sine, x), late)
    assert outer.captures() == [y]
    assert inner.captures([total, z, x]) == [sine, x, late, z]
    assert builder.nodes == [x, y, z, late]


def test_an_exception_ends_a_scope(builder):
    x = scalar(builder)
    with pytest.raises(ZeroDivisionError), builder.scope():
        apply(builder, "sin", x)
        raise ZeroDivisionError
    sine = apply(builder, "sin", x)
    assert builder.nodes == [x, sine]


def test_sizes_that_a_scope_binds_are_bound_again_after_it():
    t = recorder()
    count = scalar(t, I64)
    extent = dynamic_size(t, scalar(t, I64, 1))

    def sizes():
        first, _, length = span_of(t, Slice(count, None, None), extent)
        return {dynamic_size(t, count), first, length}

    with t.scope():
        inside = sizes()
        assert sizes() == inside
    assert sizes().isdisjoint(inside)
