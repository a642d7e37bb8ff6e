"""When a loop becomes a node, and what happens with no source to rewrite."""

import linecache
import pickle
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest

from tensolve import NotCompiledError, NotCompiledWarning, jit
from tensolve.graph.nodes import Repeat
from tensolve.graph.traverse import walk
from tensolve.trace import History, trace

X = np.linspace(-1, 1, 40)

RELAX = """
def relax(x, steps):
    for _ in range(steps):
        if x.sum() > 1:
            x = x / 2
        x = x + 0.1
    return x
"""


def loops_in(function, *args):
    graph = trace(function, args, {}, History()).graph
    return sum(isinstance(node, Repeat) for node in walk(graph))


def defined(text, file):
    scope = {}
    exec(compile(text, file, "exec"), scope)
    return scope


def taps(x):
    return sum(x[k : k + 20] * k for k in range(12))


def many_steps(x):
    for _ in range(5000):
        x = np.cos(x)
    return x


def layers(x, weights, epochs):
    for _ in range(epochs):
        for k in range(len(weights)):
            x = np.tanh(x @ weights[k])
    return x


def sweeps(x):
    for _ in range(4):
        for i in range(1, len(x)):
            x[i] += x[i - 1]


@pytest.mark.parametrize(
    ("function", "others", "count"),
    [
        (taps, (), 0),
        (many_steps, (), 1),
        (sweeps, (), 2),
        (layers, ([np.eye(40, 9), np.eye(9, 40)] * 6, 3), 1),
    ],
)
def test_short_loops_and_loops_over_layers_are_written_out(function, others, count):
    assert loops_in(function, X.copy(), *others) == count


def test_one_trace_serves_any_number_of_steps():
    def decay(x, steps):
        total, k = 0, 0
        for i in range(steps):
            x = x * 0.9
            total += x[i % 7]
        while k < steps + 1:
            k += 2
        return x, total, k

    compiled = jit(decay, strict=True)
    for steps in (5, 0, 1, 2, 1000):
        for ours, theirs in zip(compiled(X, steps), decay(X, steps), strict=True):
            assert type(ours) is type(theirs)
            np.testing.assert_allclose(ours, theirs)
    assert compiled.cache_info().traces == 1


def test_with_no_source_a_loop_is_unrolled_and_a_branch_refused():
    text = RELAX.replace("x.sum() > 1", "len(x) > 1")
    assert loops_in(defined(text, "<nowhere>")["relax"], X, 20) == 0
    with pytest.raises(NotCompiledError, match="source"):
        jit(defined(RELAX, "<nowhere>")["relax"], strict=True)(X, 20)


def test_a_source_that_has_changed_is_not_used(tmp_path):
    (file := tmp_path / "model.py").write_text(RELAX)
    relax = defined(RELAX, str(file))["relax"]
    file.write_text(RELAX.replace("0.1", "0.7"))
    with warnings.catch_warnings(action="ignore", category=NotCompiledWarning):
        np.testing.assert_allclose(jit(relax)(X, 20), relax(X, 20))


def test_a_notebooks_cell_is_a_source(monkeypatch):
    cell = "import numpy as np\n" + RELAX.replace("x.sum()", "np.sum(x)")
    entry = len(cell), None, cell.splitlines(keepends=True), "<cell 1>"
    monkeypatch.setitem(linecache.cache, "<cell 1>", entry)
    # A notebook compiles each statement by itself.
    scope = defined(cell.replace("import numpy as np", ""), "<cell 1>")
    scope["np"] = np
    assert loops_in(scope["relax"], X, 20) == 1


def test_each_lambda_on_a_line_keeps_its_own_meaning():
    pair = (lambda x: 1 if x[0] > 0 else 2, lambda x: 3 if x[0] > 0 else 4)
    assert [jit(function, strict=True)(X) for function in pair] == [2, 4]


def test_a_pickled_function_takes_its_source_and_no_more(tmp_path):
    pickled, script = tmp_path / "relax.pickle", tmp_path / "script.py"
    sender = f"""
        import cloudpickle, tensolve
        PASSWORD = "not for sending"
        def outer(x, steps):
            return relax(x, steps) if x[0] < 0 else x
        with open({str(pickled)!r}, "wb") as file:
            cloudpickle.dump(tensolve.jit(outer, strict=True), file)
    """
    script.write_text(RELAX + textwrap.dedent(sender))
    subprocess.run([sys.executable, script], check=True)
    script.unlink()
    assert b"not for sending" not in pickled.read_bytes()

    expected = defined(RELAX, "<nowhere>")["relax"](X, 9)
    np.testing.assert_allclose(pickle.loads(pickled.read_bytes())(X, 9), expected)
