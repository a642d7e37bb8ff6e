"""Whether arrays share memory, judged from their extents and strides alone."""

from tensolve.codegen.ir import BOOL, I64, PTR, Module, Value, Variable
from tensolve.runtime.native.idioms import (
    DATA,
    RANK,
    SHAPE,
    STRIDES,
    new_function,
    return_if,
    word,
)


def define(module: Module) -> None:
    _define_bound(module)
    _define_nests(module)


def apart(first: Value, first_item: Value, second: Value, second_item: Value) -> Value:
    """Whether one array ends before the other begins."""
    f = first.function

    def precedes(array: Value, item: Value, other: Value) -> Value:
        last = f.call("bound", I64, array, f.index(1))
        return last + item <= f.call("bound", I64, other, f.index(-1))

    return precedes(first, first_item, second) | precedes(second, second_item, first)


def nests(array: Value, item: Value) -> Value:
    """Whether each stride clears all smaller ones, so that no elements overlap."""
    return array.function.call("nests", BOOL, array, item)


def _define_bound(module: Module) -> None:
    """The address of the element furthest in a direction, which is 1 or -1."""
    f = new_function(module, "bound", PTR, I64, returns=I64)
    array, direction = f.arguments
    reach = Variable(f.index(0))
    with f.loop(0, RANK.get(array).resize(I64)) as axis:
        extent = word(SHAPE.get(array), axis)
        # An empty array ends before anything begins.
        return_if(extent.eq(0), direction * -(1 << 62))
        step = (word(STRIDES.get(array), axis) * direction).intrinsic("smax", 0)
        reach.set(reach.get() + step * (extent - 1))
    f.ret(DATA.get(array).convert("ptrtoint", I64) + reach.get() * direction)


def _define_nests(module: Module) -> None:
    f = new_function(module, "nests", PTR, I64, returns=BOOL)
    array, item = f.arguments
    rank, shape = RANK.get(array).resize(I64), SHAPE.get(array)

    def distance(axis: Value) -> Value:
        stride = word(STRIDES.get(array), axis)
        return stride.intrinsic("smax", -stride)

    clear = Variable(f.constant(BOOL, 1))
    with f.loop(0, rank) as axis:
        extent, step = word(shape, axis), distance(axis)
        return_if(extent.eq(0), f.constant(BOOL, 1))
        inside = Variable(item)
        with (
            f.loop(0, rank) as other,
            f.when(other.ne(axis) & (distance(other) <= step)),
        ):
            inside.set(inside.get() + distance(other) * (word(shape, other) - 1))
        clear.set(clear.get() & (extent.eq(1) | (step >= inside.get())))
    f.ret(clear.get())
