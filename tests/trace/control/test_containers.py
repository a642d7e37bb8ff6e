"""A container that one path changes, while another path puts a new one in its place."""

from textwrap import dedent

import pytest

from tests.fuzz.cases import Array
from tests.fuzz.control.judge import check
from tests.fuzz.control.scripts import Script

CONTAINERS = {
    "list": ("[a[0], 2.0]", "{}[0] += 1.5", "{}[0]"),
    "growing list": ("[a[0], 2.0]", "{}.append(a[2])", "sum({})"),
    "dict": ("{'k': a[0]}", "{}['k'] += 1.5", "{}['k']"),
    "dict of a new type": ("{'k': 1}", "{}['k'] = a[1]", "{}['k']"),
    "nested": ("({'k': a[0]}, 1)", "{}[0]['k'] += 1.5", "{}[0]['k']"),
    "arrays": ("{'k': a * 2}", "{0}['k'] = {0}['k'] + 1", "{}['k'].sum()"),
}
PATHS = {
    "else": "if a[1] > 0:\n    x = NEW\nelse:\n    CHANGE(x)",
    "nested": "if a[1] > 0:\n    if a[2] > 0:\n        x = NEW\nelse:\n    CHANGE(x)",
    "taken": "if a[1] > 0:\n    CHANGE(y)\n    x = y\nelse:\n    x = NEW",
    "loop": "for _ in range(n):\n    CHANGE(y)\n    x = y",
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_change_is_kept(container, path):
    new, change, read = CONTAINERS[container]
    text = f"x, y = NEW, NEW\n{PATHS[path]}\nreturn {read.format('x')}"
    for name in "xy":
        text = text.replace(f"CHANGE({name})", change.format(name))
    body = text.replace("NEW", new).replace("\n", "\n    ")
    calls = [[Array("f8", (size,)), n] for size in (5, 6, 7, 8) for n in (0, 9)]
    tally = check(Script(f"def f(a, n):\n    {body}\n", calls))
    assert tally["compiled"] or "list" not in container


WALKS = {
    "search": """
        for u in q:
            s += 1
            if a[u] > 0 and u < 5:
                q.append(u + 2)
    """,
    "write": """
        for u in q:
            q[k[0] % 2] = 7
            s += u
    """,
    "reversed": """
        for u in reversed(q):
            q[k[0] % 2] = 7
            s += u
    """,
    "enumerate": """
        for i, u in enumerate(q):
            q[k[i] % 2] = 7
            s += u
    """,
    "zip": """
        for u, v in zip(q, (3, 4)):
            q[k[0] % 2] = v
            s += u
    """,
    "grown before": """
        q[k[0] % 2] = 1
        for u in q:
            s += 1
            if a[s] > 0 and s < 5:
                q.append(u)
    """,
    "shrinks": """
        q += [2, 3]
        for u in q:
            s += u
            if a[u] > 0:
                q.pop()
    """,
    "comprehension": """
        s = [q.append(1) if a[u] > 0 and len(q) < 5 else u for u in q]
    """,
    "iterator": """
        for u in iter(q):
            q[k[0] % 2] = 7
            s += u
    """,
    "taken over": """
        r = [5]
        for u in q:
            s += 1
            if a[s] > 0:
                r = q
        q = r
    """,
    "deque": """
        q = collections.deque(q)
        while q:
            u = q.popleft()
            s += 1
            if a[u] > 0 and u < 5:
                q.append(u + 2)
        q = list(q)
    """,
    "in a deque": """
        d = collections.deque(q)
        for u in d:
            s += 1
            if a[u] > 0:
                d.append(u)
    """,
    "dict": """
        d = {0: 1, 1: 2}
        for u in d:
            if a[u] > 0:
                d[1] += 1
            s += d[u]
    """,
}
PLAIN = "iterator", "taken over", "in a deque"


@pytest.mark.parametrize("walk", WALKS)
def test_a_list_changes_in_a_loop_over_it(walk):
    text = f"import collections\nq, s = [0, 1], 0\n{dedent(WALKS[walk])}\nreturn q, s"
    body = text.replace("\n", "\n    ")
    calls = [
        [Array("f8", (size,), fill=fill), Array("i8", (size,), within=size)]
        for size in (9, 10)
        for fill in ("positive", "tenths")
    ]
    tally = check(Script(f"def f(a, k):\n    {body}\n", calls))
    assert tally["compiled"] or walk in PLAIN, tally
