"""Solved indices pick the elements of ``arange`` that NumPy picks."""

import itertools
import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tensolve import index
from tensolve.index import Access, Lookup, Network, Schedule
from tensolve.symbolic import Loop, as_expr, product, symbol

PADDING = -1
EXTENTS = st.sampled_from([2, 3, 4, 1, 5, 0, 6])
BOUNDS = st.none() | st.integers(-5, 5)
SLICES = st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, -1, 2, -2, 3]))
seeded = settings(max_examples=250, derandomize=True, database=None, deadline=None)


class Chain:
    """A random program, built at once on arrays and in a network."""

    def __init__(self, draw, steps):
        self.draw, self.net = draw, Network()
        self.sizes, self.arrays, self.tables = {}, {}, {}
        extents = draw(st.lists(EXTENTS, min_size=1, max_size=3))
        self.tensor = self.source([self.size(n) for n in extents])
        self.array = self.arrays[self.tensor]
        for _ in range(draw(st.integers(1, 4))):
            getattr(self, draw(st.sampled_from(steps)))()
            assert self.concrete(self.shape) == self.array.shape

    @property
    def shape(self):
        return self.tensor.port.shape

    def size(self, value):
        """A literal, or a symbol that has this value."""
        if self.draw(st.booleans()):
            return as_expr(value)
        size = symbol(f"n{len(self.sizes)}")
        self.sizes[size.atom] = value
        return size

    def concrete(self, shape):
        return tuple(extent.evaluate(self.sizes) for extent in shape)

    def axis(self):
        return self.draw(st.integers(0, len(self.shape) - 1))

    def source(self, shape):
        tensor = self.net.input(f"x{len(self.arrays)}", shape)
        extents = self.concrete(tensor.port.shape)
        numbers = np.arange(math.prod(extents)) + 100_000 * len(self.arrays)
        self.arrays[tensor] = numbers.reshape(extents)
        return tensor

    def apply(self, operation, array, *others):
        name = f"t{len(self.net.tensors)}"
        self.tensor = self.net.apply(name, operation, self.tensor, *others)
        self.array = array

    def transpose(self):
        axes = self.draw(st.permutations(range(len(self.shape))))
        self.apply(index.transpose(self.shape, axes), self.array.transpose(axes))

    def flip(self):
        parts = (slice(None),) * self.axis() + (slice(None, None, -1),)
        self.apply(index.strided_slice(self.shape, *parts), self.array[parts])

    def slice(self):
        parts = (slice(None),) * self.axis() + (self.draw(SLICES),)
        self.apply(index.strided_slice(self.shape, *parts), self.array[parts])

    def reshape(self):
        """Deal the extents, some cut in two, onto new axes."""
        factors = []
        for extent, n in zip(self.shape, self.array.shape, strict=True):
            cut = self.draw(st.sampled_from([k for k in (1, 2, 3) if n % k == 0]))
            factors += [extent // cut, cut]
        if self.draw(st.booleans()):
            factors = self.draw(st.permutations(factors))
        cuts = self.draw(st.lists(st.integers(0, len(factors)), max_size=3))
        edges = itertools.pairwise([0, *sorted(cuts), len(factors)])
        shape = [product(factors[a:b]) for a, b in edges]
        array = self.array.reshape(self.concrete(shape))
        self.apply(index.reshape(self.shape, shape), array)

    def broadcast(self):
        pairs = zip(self.shape, self.array.shape, strict=True)
        shape = [self.size(self.draw(EXTENTS) if n == 1 else n) for _, n in pairs]
        shape = [self.size(2)] * self.draw(st.integers(0, 1)) + shape
        array = np.broadcast_to(self.array, self.concrete(shape))
        self.apply(index.elementwise(shape, self.shape), array)

    def diagonal(self):
        if len(self.shape) == 2:
            offset = self.draw(st.integers(-3, 3))
            self.apply(index.diagonal(self.shape, offset), self.array.diagonal(offset))

    def pad(self):
        axis, widths = self.axis(), [(0, 0)] * len(self.shape)
        widths[axis] = self.draw(st.tuples(st.integers(0, 2), st.integers(0, 2)))
        array = np.pad(self.array, widths, constant_values=PADDING)
        widths[axis] = tuple(map(self.size, widths[axis]))
        self.apply(index.pad(self.shape, widths), array)

    def concatenate(self):
        axis, shape = self.axis(), list(self.shape)
        other, array = self.tensor, self.array
        if self.draw(st.booleans()):
            shape[axis] = self.size(self.draw(EXTENTS))
            other = self.source(shape)
            array = self.arrays[other]
        operation = index.concatenate([self.shape, shape], axis)
        self.apply(operation, np.concatenate([self.array, array], axis), other)

    def gather(self):
        axis, shape = self.axis(), list(self.shape)
        limit = self.array.shape[axis]
        shape[axis] = self.size(self.draw(EXTENTS) if limit else 0)
        table = self.net.input(f"rows{len(self.tables)}", shape)
        rows = np.random.default_rng(0).integers(limit or 1, size=self.concrete(shape))
        self.tables[table.name] = rows
        sources = [table.name if k == axis else k for k in range(len(shape))]
        operation = index.gather(self.shape, shape, sources)
        self.apply(operation, np.take_along_axis(self.array, rows, axis), table)

    def schedule(self):
        schedule = Schedule.over(self.shape)
        for _ in range(self.draw(st.integers(0, 2))):
            extents = list(schedule.extents)
            axis = self.draw(st.integers(0, len(extents) - 1))
            step = self.draw(st.sampled_from(["split", "merge", "transpose"]))
            if step == "split":
                width = self.draw(st.integers(2, 3))
                blocks = (extents[axis] + width - 1) // width
                extents[axis : axis + 1] = blocks, width
                schedule = schedule.pad(axis, blocks * width).reshape(*extents)
            elif step == "merge":
                extents[axis : axis + 2] = [product(extents[axis : axis + 2])]
                schedule = schedule.reshape(*extents)
            else:
                axes = self.draw(st.permutations(range(len(extents))))
                schedule = schedule.transpose(*axes)
        return schedule

    def iterations(self, loops):
        for at in np.ndindex(self.concrete(loop.extent for loop in loops)):
            yield self.sizes | dict(zip(loops, at, strict=True))

    def evaluate(self, value, at):
        lookups = (atom for atom in value.atoms if isinstance(atom, Lookup))
        for atom in sorted(lookups, key=lambda atom: len(atom.key)):
            at = {**at, atom: int(self.tables[atom.name][self.place(atom.access, at)])}
        return value.evaluate(at)

    def place(self, access, at):
        """The coordinates; None under a guard that fails, taken in order."""
        if any(self.evaluate(guard.value, at) < 0 for guard in access.guards):
            return None
        place = tuple(self.evaluate(value, at) for value in access.coordinates)
        assert all(coordinate >= 0 for coordinate in place)
        return place

    def check(self, loops, write, reads):
        """Each element is made once, from the one input element that NumPy takes."""
        made = np.zeros(self.array.shape, int)
        for at in self.iterations(loops):
            target = self.place(write, at)
            places = [(x, self.place(access, at)) for x, access in reads]
            read = {self.arrays[x][place] for x, place in places if place is not None}
            if target is None:
                assert not read
            else:
                made[target] += 1
                assert read == {self.array[target]} - {PADDING}
        assert (made == 1).all()


BIJECTIONS = ["reshape", "transpose", "flip"]
SINGLE_READS = [*BIJECTIONS, "slice", "broadcast", "diagonal", "pad", "gather"]


@seeded
@given(st.data())
def test_access_sets(data):
    chain = Chain(data.draw, [*SINGLE_READS, "concatenate", "reshape"])
    uses = chain.net.accesses(chain.tensor, chain.schedule())
    reads = [(x, use.access) for x in chain.arrays for use in uses.get(x, [])]
    (write,) = uses[chain.tensor]
    chain.check(write.loops, write.access, reads)


@seeded
@given(st.data())
def test_the_walk_finds_no_false_conflict(data):
    chain = Chain(data.draw, ["reshape", *SINGLE_READS])
    solution = chain.net.solve(chain.tensor, chain.schedule())
    (x,) = chain.arrays
    if chain.tensor is not x:
        (write,), (read,) = solution[chain.tensor], solution[x]
        chain.check(solution.loops, write, [(x, read)])


@seeded
@given(st.data())
def test_any_anchor_solves_a_chain_of_bijections(data):
    chain = Chain(data.draw, BIJECTIONS)
    solution = chain.net.solve(data.draw(st.sampled_from(chain.net.tensors)))
    (x,) = chain.arrays
    (write,), (read,) = solution[chain.tensor], solution[x]
    chain.check(solution.loops, write, [(x, read)])


def accumulate(operation, arrays, sizes):
    """Sum the products of the operands over the iterators that are opened."""

    def ranges(extents, at):
        return itertools.product(*(range(extent.evaluate(at)) for extent in extents))

    outer = [Loop(f"i{k}", n) for k, n in enumerate(operation.result.shape)]
    extents = operation.opened_extents(Access.at(*outer))
    inner = [Loop(f"r{k}", n) for k, n in enumerate(extents)]
    reads = operation.reads(Access.at(*outer), *(loop.expr for loop in inner))
    result = np.zeros([n.evaluate(sizes) for n in operation.result.shape], int)
    for place in np.ndindex(result.shape):
        at = sizes | dict(zip(outer, place, strict=True))
        for steps in ranges(extents, at):
            at |= zip(inner, steps, strict=True)
            result[place] += math.prod(
                array[tuple(value.evaluate(at) for value in read.coordinates)]
                for array, read in zip(arrays, reads, strict=True)
            )
    return result


def operand(labels, extents):
    shape = [extents[label] for label in labels]
    return np.arange(1, 1 + math.prod(shape)).reshape(shape)


LABELLED = st.fixed_dictionaries(dict.fromkeys("abc", EXTENTS))
few = settings(seeded, max_examples=60)


@few
@given(
    LABELLED, st.lists(st.text("abc", max_size=3), min_size=1, max_size=2), st.data()
)
def test_contractions(extents, labels, data):
    present = data.draw(st.permutations(sorted(set("".join(labels)))))
    kept = "".join(present[: data.draw(st.integers(0, 3))])
    arrays = [operand(names, extents) for names in labels]
    operation = index.contract([list(map(symbol, x)) for x in labels], labels, kept)
    sizes = {symbol(label).atom: n for label, n in extents.items()}
    expected = np.einsum(f"{','.join(labels)}->{kept}", *arrays)
    assert np.array_equal(accumulate(operation, arrays, sizes), expected)


@few
@given(
    LABELLED, st.sets(st.integers(0, 2), min_size=1), st.booleans(), st.integers(1, 4)
)
def test_reductions(extents, axes, keepdims, chunks):
    array, shape, axes = operand("abc", extents), list(map(symbol, "abc")), tuple(axes)
    sizes = {symbol(label).atom: n for label, n in {**extents, "d": chunks}.items()}
    whole = accumulate(index.reduce(shape, axes, keepdims), [array], sizes)
    assert np.array_equal(whole, array.sum(axes, keepdims=keepdims))
    cut = symbol("d"), shape[min(axes)] // symbol("d") + 1
    parts = accumulate(index.chunked_reduce(shape, axes, *cut), [array], sizes)
    assert np.array_equal(parts.sum(0), array.sum(axes))
