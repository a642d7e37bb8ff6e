"""A container that one path changes, while another path puts a new one in its place."""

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
