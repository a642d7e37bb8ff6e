"""Programs with control flow that once went wrong, as the fuzzer prints them."""

import pytest

from tests.fuzz.cases import Array
from tests.fuzz.control.judge import BAILED_OUT, check
from tests.fuzz.control.scripts import Made, Script

FINDS = {
    "an inner loop only changes which case a union holds": Script(
        """
        def f(a, b, n):
            v, pair = a.copy(), (None, 1)
            for i in range(n):
                for _ in range(len(a)):
                    b, v = v, b
                    pair = pair[1], pair[0]
            return v, pair
        """,
        [[Array("f8", (11,)), Array("i8", (11,)), n] for n in (9, 10)],
    ),
    "threads are not given the counter of an earlier loop": Script(
        """
        def f(a, c, m, n):
            for i in range(n):
                x = a[i] * 2
            for i in range(m):
                for j in range(1, m):
                    c[i, j] = c[i, 1]
        """,
        [[Array("i8", (128,)), Array("i8", (128, 128)), 128, 9]],
    ),
    "the unused part of a value is measured before its view is checked": Script(
        """
        def f(a):
            w = a > len(a) - 2
            a[w] = np.where(1, a[w] // 2, w)[:1]
            return 1 / a
        """,
        [[Array("f8", (60000,), fill="distinct")]],
    ),
    "a small product of negative zeros": Script(
        """
        def f(a, b):
            for i in range(len(a)):
                a[i] = b[:3] @ (np.zeros(3) * a[i])
        """,
        [[Array("f8", (13,)), Array("f8", (13,), fill="positive")]],
    ),
    "an unused sum in a helper": Script(
        """
        def h(n, p):
            u = 3
            for _ in range(n):
                u += p

        def f(n, p):
            h(n, p)
        """,
        [[9, 5], [1, -(2**63)]],
    ),
    "a list that only a loop of no steps would have made": Script(
        """
        def f(items, m):
            for _ in range(m):
                items = list(items)
            return items
        """,
        [[Made("list(range(9))"), -1]],
    ),
    "a check in scalar code, which alone keeps a later view inside its operand": Script(
        """
        def f(a, c, rng):
            c[: rng.integers(5), ::2] += np.outer(a[: rng.integers(5)], a.copy()[::2])
        """,
        [
            [Array("f4", (13,)), Array("f4", (13, 13)), Made(f"np.random.{x}")]
            for x in (f"default_rng({seed})" for seed in range(24))
        ],
    ),
    "two variables that may hold one view": Script(
        """
        def f(a, b, c, m):
            v = 1
            for i in range(m):
                u, v, b = v, b, c[i]
                if a[i]:
                    u = v
            return v, u
        """,
        [[Array("i8", (13,)), Array("i8", (13,)), Array("i8", (13, 13)), 9]],
    ),
    "the builtin sum of floats from data, which newer Pythons compensate": Script(
        """
        def f(a):
            big = float(a[0]) * 1e17
            terms = (float(x) * 1e17 ** (i % 2) for i, x in enumerate(a))
            return sum([big, float(a[1]), -big]), sum(terms), sum(a.tolist()[:0])
        """,
        [[Array("f8", (13,), fill=fill)] for fill in ("tenths", "wild")],
    ),
    "the first warning in time is the later one in the source": Script(
        """
        def f(a):
            total = 0.0
            for i in range(len(a)):
                total += np.log(a[i] * 0 + 5 - i) + 1 / (a[i] * 0 + i)
            return total
        """,
        [[Array("f8", (13,))]],
        ("always", "error"),
    ),
    "a small list that passes through a loop whose inner loop is gone": Script(
        """
        def f(n, m):
            r, items = [], [0]
            for i in range(m):
                for j in range(n):
                    items = []
                    r.append(1)
            return items
        """,
        [[0, 0], [0, 3]],
    ),
    "a generator reads a variable that may have no value": Script(
        """
        def f(m):
            for i in range(m, 1, -1):
                pass
            return all(i for _ in range(1))
        """,
        [[9], [-1]],
    ),
    "the closures of a comprehension share its variable": Script(
        """
        def f(a):
            late = [lambda x: x * i for i in range(3)]
            early = [lambda x, i=i: x * i for i in range(3)]
            lazy = [(i + j for j in range(2)) for i in range(3)]
            total = sum(next(each) for each in lazy)
            for x in a:
                total += sum(g(x) for g in late + early)
            return total
        """,
        [[Array("f8", (13,))]],
    ),
    "an argument that a loop appends to a list comes back as itself": Script(
        """
        def f(a, b, n):
            items = [a + 1]
            for i in range(n):
                items.append(b)
            return items
        """,
        [[Array("f8", (13,)), Array("f8", (13,)), 13]],
    ),
    "several steady calls whose results are unused": Script(
        """
        def f(a, b):
            for i in range(len(a) - 1, -1, -1):
                if a[0]:
                    for j in range(len(a) - 1, -1, -1):
                        np.sort(b + 1) * j
        """,
        [[Array("i4", (5,)), Array("i4", (5,))]],
    ),
    "an arm that is not taken narrows a number that was narrowed before": Script(
        """
        def f(a, s):
            b = a + s
            return a * s if a[0] > a[0] else b
        """,
        [[Array("f4", (13,)), 1e300]],
    ),
    "an inner loop adds keys both in the first step of the outer and in others": Script(
        """
        def h(m, p, totals):
            for i in range(m):
                totals[p % 3] = totals.get(p % 3, 0) + 1

        def f(a, n):
            totals, p = {}, 0
            for j in range(len(a)):
                h(n, p, totals)
                p += 1
            return sorted(totals.items())
        """,
        [[Array("f8", (13,)), 2]],
    ),
    "a list that is built from its end": Script(
        """
        def f(a, n):
            pairs = []
            for i in range(n):
                pairs.insert(0, (i, a * i))
            return pairs
        """,
        [[Array("f8", (13,)), n] for n in (9, 0, 1, 70)],
    ),
    "a division by the largest of a few constants, in a condition": Script(
        """
        def f(k):
            return k + 1 if 1 / np.zeros(3).max() else k[k]
        """,
        [[Array("i4", (11,), within=11)]],
    ),
}


@pytest.mark.parametrize("name", FINDS)
def test_find_matches_python(name):
    tally = check(FINDS[name])
    assert tally["compiled"] or tally[BAILED_OUT]


def test_a_row_that_two_loops_pass_on_stays_a_view():
    tally = check(
        Script(
            """
            def f(a, c, n):
                for i in range(n):
                    v = c[i]
                for i in range(n * 2):
                    v, a = a, v
                return v
            """,
            [[Array("f8", (17,)), Array("f8", (17, 17)), 9]],
        )
    )
    assert tally["compiled"] or tally["refused"]
