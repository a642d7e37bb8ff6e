"""Long chains give exact indices or a clear refusal, and NumPy's integers are ints."""

import numpy as np
import pytest

from tensolve import index
from tensolve.index import Access, TooComplex
from tensolve.symbolic import Loop, Symbol, loop, maximum, symbol


def riffled(rows, columns, steps):
    net, size = index.Network(), rows * columns
    x = first = net.input("x", (size,))
    for _ in range(steps):
        x = net.apply("a", index.reshape((size,), (rows, columns)), x)
        x = net.apply("b", index.transpose((rows, columns), (1, 0)), x)
        x = net.apply("c", index.reshape((columns, rows), (size,)), x)
    return net, first, x


@pytest.mark.parametrize(("rows", "columns"), [(2, 26), (30, 1000), (1000, 2)])
@pytest.mark.parametrize("symbolic", [False, True])
def test_seventy_riffles_give_the_exact_place(rows, columns, symbolic):
    net, first, last = riffled(rows, symbol("n") if symbolic else columns, 70)
    expected = np.arange(rows * columns)
    for _ in range(70):
        expected = expected.reshape(rows, columns).T.ravel()
    (use,) = net.accesses(last)[first]
    (place,), (i,) = use.access.coordinates, use.loops
    for at in np.array([1, 17, rows * columns - 2]):
        values = {i: at, Symbol("n"): np.int64(columns)}
        assert place.evaluate(values) == place.substitute(values) == expected[at]
    assert len(str(use.access)) < 10_000
    assert len(net.groups()) == 1


def test_a_chain_past_the_depth_limit_is_refused():
    net, _, last = riffled(2, 26, 300)
    with pytest.raises(TooComplex, match="256 levels"):
        net.accesses(last)


def test_accesses_that_double_are_refused_until_a_tensor_is_stored():
    net = index.Network()
    chain = [net.input("x", (4096,))]
    for k in range(40):
        halves = [
            net.apply("h", index.strided_slice((4096,), slice(at, None, 2)), chain[-1])
            for at in (0, 1)
        ]
        chain.append(net.apply(f"c{k}", index.concatenate([(2048,)] * 2, 0), *halves))
    with pytest.raises(TooComplex, match="`stored`"):
        net.accesses(chain[-1])
    assert len(net.accesses(chain[-1], stored=[chain[-3]])[chain[-3]]) == 4


def test_the_peak_bounds_every_operand():
    net, first, last = riffled(3, symbol("n"), 4)
    (use,) = net.accesses(last)[first]
    (place,), (i,) = use.access.coordinates, use.loops
    parts = [place, *(x for atom in place.atoms for x in atom.operands)]
    for n in range(1, 8):
        points = [{i: at, Symbol("n"): n} for at in range(3 * n)]
        largest = max(abs(x.evaluate(point)) for x in parts for point in points)
        assert largest <= index.peak([place], lambda _: n)  # noqa: B023


def first_read(operation):
    loops = [Loop(f"i{k}", n) for k, n in enumerate(operation.result.shape)]
    return operation.result.shape, operation.reads(Access.at(*loops))


WITH_INTS = [
    lambda n: symbol("n", n(3)) - n(100),
    lambda n: maximum(n(100), n(3)),
    lambda n: (loop("i", n(100)) * n(100) + n(7)) // n(50),
    lambda n: (symbol("n") * 10**20).evaluate({Symbol("n"): n(100)}),
    lambda n: first_read(index.pad([n(100)], [(n(100), n(100))])),
    lambda n: first_read(index.diagonal([n(100), n(100)], n(3))),
    lambda n: first_read(index.reshape([n(100), n(100)], [n(80), n(125)])),
    lambda n: first_read(index.transpose([n(100), n(9)], [n(1), n(0)])),
    lambda n: first_read(index.concatenate([[n(100)], [n(100)]], n(0))),
    lambda n: first_read(index.strided_slice([1000], slice(n(3), n(120), n(7)))),
    lambda n: index.Schedule.over([n(100)]).pad(n(0), n(104)).extents,
    lambda n: index.decide([n(9)], [index.Use(Access.at(n(3)), ())], 1),
]


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("make", WITH_INTS)
def test_numpys_integers_serve_as_ints(make, kind):
    assert repr(make(kind)) == repr(make(int))


@pytest.mark.parametrize(
    "make",
    [
        lambda: index.Schedule.over([5, 6]).pad(-1, 8),
        lambda: index.window([5], [5], [0], [[(1, 1)]]),
        lambda: index.gather([5], [5], [1]),
    ],
)
def test_an_axis_out_of_range_is_refused(make):
    with pytest.raises(ValueError, match=r"ax[ie]s|moves"):
        make()
