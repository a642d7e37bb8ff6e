"""NumPy's integers, the stated limits, and text that is no order or no command."""

import random

import numpy as np
import pytest

from tensolve.cli import main
from tensolve.order import (
    Bracket,
    Chain,
    Dispatcher,
    Matrix,
    Network,
    Product,
    TooComplex,
    action,
    bracketings,
    dominance,
    flatten,
    left_to_right,
    parse,
    undominated,
)

EXTENTS = [100, 3, 120, 5, 110]


def cheapest(n, count):
    network = Network([(n(k), n(k + 1)) for k in range(count)], [n(0), n(count)])
    return network.cheapest({n(k): n(EXTENTS[k % 5]) for k in range(count + 1)})


WITH_INTS = [
    lambda n: Chain.of(map(n, EXTENTS), [n(1)], n(8)).survivors(),
    lambda n: Chain(tuple(map(n, EXTENTS)), frozenset([n(1)]), n(8)).best(),
    lambda n: Chain.of("abc").at(dict(zip("abc", map(n, EXTENTS), strict=False))),
    lambda n: Chain.of(EXTENTS[:3], [1]).cost(Bracket(n(0), n(1))),
    lambda n: Dispatcher(Chain.of("abab")).choose({"a": n(120), "b": n(9)}),
    lambda n: Dispatcher(Chain.of("abab"), limit=n(0)).choose({"a": n(9), "b": n(120)}),
    lambda n: (bracketings(n(4)), left_to_right(n(4))),
    lambda n: undominated("ab", lambda x: n(ord(x))),
    lambda n: (
        flatten(Product(Matrix("a", n(99), n(9)), Matrix("b", n(9), n(99)))).chain
    ),
    lambda n: cheapest(n, 4),
    lambda n: cheapest(n, 9),
]


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.uint64])
@pytest.mark.parametrize("make", WITH_INTS)
def test_numpys_integers_serve_as_ints(make, kind):
    assert repr(make(kind)) == repr(make(int))


@pytest.mark.parametrize(
    "work",
    [
        lambda: bracketings(13),
        lambda: Chain.of([5] * 40).survivors(),
        lambda: action(Chain.of([5] * 40), left_to_right(39)),
        lambda: Dispatcher(Chain.of([5] * 40), limit=100),
        lambda: Chain.of([5] * 1000).best(),
        lambda: Network([[0]] * 13, []).survivors(lambda step: 1),
    ],
)
def test_work_past_a_limit_is_refused(work):
    with pytest.raises(TooComplex, match=r"12 |256"):
        work()


def test_comparisons_are_counted(monkeypatch):
    monkeypatch.setattr(dominance, "MOST_COMPARISONS", 100)
    with pytest.raises(TooComplex, match="100 comparisons"):
        Chain.of("abcdefg").survivors()


def test_a_deep_order_reads_back():
    order = left_to_right(5000)
    assert {parse(str(order))} == {order}


def test_any_text_is_an_order_or_is_refused():
    rng, accepted = random.Random(0), 0
    words = [*"(([[))]]  0123-,.\0\u0663\u00b2", "(0 1)", "[2 3]", "9" * 5000]
    for _ in range(5000):
        text = "".join(rng.choices(words, k=rng.randint(0, 6)))
        try:
            order = parse(text)
        except ValueError as error:
            assert "is not an order" in str(error) and len(str(error)) < 200
        else:
            accepted += 1
            assert parse(str(order)) == order
    assert accepted > 50


def test_any_command_line_gives_orders_or_a_message(capsys):
    rng, statuses = random.Random(0), set()
    usual = ["0", "1", "7", "300", "n", "m", "\u00e9", "9" * 100]
    odd = ["", "-1", "1.5", "2*n", "\u0663", "\0", "\udc80", "9" * 4290, "0,1", "--"]
    odd += ["--json", "--lanes", "--lanes", "--transposed", "--transposed"]
    for _ in range(400):
        words = rng.choices(usual, k=rng.randint(0, 5))
        words += rng.choices(odd + usual[:3], k=rng.randint(0, 3))
        status = main(["order", *words])
        out, error = capsys.readouterr()
        assert (status, bool(out), bool(error)) in [(0, True, False), (2, False, True)]
        statuses.add(status)
    assert statuses == {0, 2}
