"""How NumPy would lay an array out. Strides count elements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from tensolve.graph.nodes import Order, Shape
from tensolve.graph.strides import dense_strides
from tensolve.symbolic import ONE, ZERO, Condition, Expr, is_nonnegative
from tensolve.trace.aborts import UnknownSize
from tensolve.trace.sizes import Sizes

Strides = tuple[Expr, ...]


def c_order(rank: int) -> Order:
    return tuple(range(rank))


def f_order(rank: int) -> Order:
    return tuple(reversed(range(rank)))


def allocated(shape: Shape, order: Order | None) -> Strides:
    """The strides of a new array. With no elements, they are all 0."""
    return (ZERO,) * len(shape) if 0 in shape else dense_strides(shape, order)


def is_dense(sizes: Sizes, shape: Shape, strides: Strides, order: Order) -> bool:
    if 0 in shape:
        return True
    is_doubtful = False
    for axis, expected in enumerate(dense_strides(shape, order)):
        if shape[axis] == 1 or strides[axis] == expected:
            continue
        fits = sizes.decide(Condition.equal(strides[axis], expected), may_guard=False)
        if fits is False and not may_be_one(sizes, shape[axis]):
            return False
        is_doubtful |= not fits
    if is_doubtful:
        raise UnknownSize
    return True


def may_be_one(sizes: Sizes, extent: Expr) -> bool:
    """If the data make it so, NumPy pays no heed to the axis's stride."""
    return sizes.depends_on_data(extent) and not sizes.proves(
        Condition.at_least(extent, 2)
    )


def iteration_order(sizes: Sizes, shape: Shape, operands: Sequence[Strides]) -> Order:
    """The order in which a ufunc walks its operands, and so lays out its result.

    An axis moves inwards past another only if all operands that move along both
    agree, so C order wins a dispute.
    """
    with _as_if_long(sizes, [(shape, strides) for strides in operands]):
        return _iteration_order(sizes, shape, operands)


def _iteration_order(sizes: Sizes, shape: Shape, operands: Sequence[Strides]) -> Order:
    inside_out = list(reversed(range(len(shape))))
    for position in range(1, len(shape)):
        axis, place = inside_out[position], position
        if shape[axis] == 1:
            continue
        for earlier in reversed(range(position)):
            other = inside_out[earlier]
            if shape[other] == 1:
                continue
            moving = [s for s in operands if _moves(sizes, s[axis], s[other])]
            if not moving:
                continue
            if not all(is_shorter(sizes, s[axis], s[other]) for s in moving):
                break
            place = earlier
        inside_out.insert(place, inside_out.pop(position))
    return tuple(reversed(inside_out))


def is_order_stable(sizes: Sizes, shape: Shape, operands: Sequence[Strides]) -> bool:
    """Whether ``iteration_order`` holds if the data leave an axis one element."""
    for extent in {n for n in shape if may_be_one(sizes, n)}:
        thin = tuple(ONE if n == extent else n for n in shape)
        long, short = (
            [axis for axis in iteration_order(sizes, each, operands) if thin[axis] != 1]
            for each in (shape, thin)
        )
        if long != short:
            return False
    return True


def _moves(sizes: Sizes, *strides: Expr) -> bool:
    """Whether none of these strides is 0."""
    return 0 not in strides and all(is_shorter(sizes, ZERO, s) for s in strides)


def joined_order(sizes: Sizes, parts: Sequence[tuple[Shape, Strides]]) -> Order:
    """The order of a concatenation. An axis moves outwards if all parts agree."""
    with _as_if_long(sizes, parts):
        return _joined_order(sizes, parts)


def _joined_order(sizes: Sizes, parts: Sequence[tuple[Shape, Strides]]) -> Order:
    order = list(range(len(parts[0][0])))
    for position in range(1, len(order)):
        axis, place = order[position], position
        for earlier in reversed(range(position)):
            other = order[earlier]
            moving = [s for shape, s in parts if shape[axis] != 1 and shape[other] != 1]
            if not all(is_shorter(sizes, s[other], s[axis]) for s in moving):
                break
            place = earlier if moving else place
        order.insert(place, order.pop(position))
    return tuple(order)


def kept_order(sizes: Sizes, shape: Shape, strides: Strides) -> Order:
    """The order of a copy made with ``order="K"``: longest stride first."""
    if 0 in shape or len(shape) < 2:
        return c_order(len(shape))
    with _as_if_long(sizes, [(shape, strides)]):
        return _kept_order(sizes, shape, strides)


def _kept_order(sizes: Sizes, shape: Shape, strides: Strides) -> Order:
    ranked: list[int] = []
    for axis in (axis for axis, extent in enumerate(shape) if extent != 1):
        place = len(ranked)
        while place and is_shorter(sizes, strides[ranked[place - 1]], strides[axis]):
            place -= 1
        ranked.insert(place, axis)
    return tuple(a if n == 1 else ranked.pop(0) for a, n in enumerate(shape))


def is_shorter(sizes: Sizes, left: Expr, right: Expr) -> bool:
    return not sizes.at_least(_magnitude(sizes, left), _magnitude(sizes, right))


def _magnitude(sizes: Sizes, stride: Expr) -> Expr:
    return stride if sizes.at_least(stride, 0) else -stride


@contextmanager
def _as_if_long(
    sizes: Sizes, arrays: Sequence[tuple[Shape, Strides]]
) -> Iterator[None]:
    """Order means nothing along an axis of 0 or 1 elements, so assume more."""
    unknown = [x for _, strides in arrays for x in strides if sizes.depends_on_data(x)]
    with sizes.scope() if unknown else nullcontext():
        for extent in (n for shape, _ in arrays for n in shape) if unknown else ():
            if not sizes.proves(Condition.below(extent, 2)):
                sizes.assume(Condition.at_least(extent, 2))
        for stride in filter(is_nonnegative, unknown):
            sizes.assume(Condition.at_least(stride, 1))
        yield


def reshaped(sizes: Sizes, old: Shape, strides: Strides, new: Shape) -> Strides | None:
    """The strides of a row-major reshape, or None where NumPy has to copy."""
    with suppress(UnknownSize):
        if is_dense(sizes, old, strides, c_order(len(old))):
            return allocated(new, None)
    sources = [(n, stride) for n, stride in zip(old, strides, strict=True) if n != 1]
    if len(sources) == 1 and any(map(sizes.depends_on_data, new)):
        return tuple(sources[0][1] * stride for stride in dense_strides(new))
    targets = [axis for axis, extent in enumerate(new) if extent != 1]
    result = [ZERO] * len(new)
    while sources:
        # Take runs of axes, innermost first, that hold equally many elements.
        taken, step = sources.pop()
        given = ONE
        while not sizes.equal(taken, given):
            if sizes.at_least(taken, given):
                axis = targets.pop()
                result[axis] = step * given
                given *= new[axis]
            else:
                extent, stride = sources.pop()
                if not sizes.equal(stride, step * taken):
                    if may_be_one(sizes, extent) or may_be_one(sizes, taken):
                        raise UnknownSize
                    return None
                taken *= extent
    return tuple(result)
