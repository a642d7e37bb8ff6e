"""docs/numpy.md lists the functions that have rules, and the limits that hold."""

import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from tensolve.graph.nodes import Call
from tensolve.trace import History, history, recorder, trace
from tensolve.trace.eager import Method, Property
from tensolve.trace.lifting import lifter, numeric
from tensolve.trace.rules import find_rule, indexing
from tensolve.trace.rules.registry import RULES
from tests.trace.expressions import ROWS
from tests.trace.test_functions import FORMS, arguments, function_of, parse

HERE = Path(__file__).parent
MANUAL = (HERE.parents[1] / "docs/numpy.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", MANUAL, re.MULTILINE))
SUBSCRIPTED = {"mgrid", "ogrid", "r_", "c_", "s_", "index_exp"}


def listed(section):
    rows = re.findall(r"^\| [\w ]+ \| (`.*)", SECTIONS[section], re.MULTILINE)
    return re.findall(r"`([\w.]+)`", " ".join(rows))


COMPILED, LIBRARY = listed("What compiles"), listed("Library calls")


def test_the_lists_hold_every_function_with_a_rule_and_no_other():
    assert find_rule(print) is None  # Looking in vain loads every family.
    ruled = {
        function
        for function in RULES
        if str(getattr(function, "__module__", "")).startswith("numpy")
        and getattr(function, "__name__", "") != "__getitem__"
        and function not in np.sctypeDict.values()
    }
    names = {*COMPILED, *LIBRARY} - SUBSCRIPTED - {"fromfunction"}
    assert {attrgetter(name)(np) for name in names} == ruled
    members = SECTIONS["What compiles"].partition("Array methods:")[2]
    assert set(re.findall(r"`\.(\w+)`", members)) == {
        function.name for function in RULES if isinstance(function, Method | Property)
    }


def test_every_listed_function_is_tested():
    texts = (
        HERE / name for name in ("test_rules.py", "test_lifting.py", "test_memory.py")
    )
    text = " ".join([*ROWS, *(path.read_text() for path in texts)])
    used = set(re.findall(r"np\.([\w.]+)", text.replace("la.", "np.linalg.")))
    assert {*COMPILED, *LIBRARY} <= used


def library_calls(expression):
    verdict = trace(
        function_of([expression]), arguments("f8", *FORMS[2]), {}, History()
    )
    nodes = verdict.graph.nodes if verdict else ()
    return [x.function for x in nodes if isinstance(x, Call)]


@pytest.mark.parametrize("row", ROWS)
def test_only_library_functions_call_numpy(row):
    expressions, _ = parse(row)
    words = "|".join(name.rpartition(".")[2] for name in LIBRARY)
    stated = r"ix_.*>|x\[k >|z\[k >|repeat\(.*[\[]|norm\(.*(2|nuc)|matrix_power.*-2"
    stated += r"|x\[k\[:, 0\] >|round\(fl|reduceat"
    for expression in expressions:
        if not re.search(rf"\.({words})\(|{stated}", expression):
            assert not library_calls(expression), expression


def test_the_limits_are_the_real_ones():
    stated = re.findall(r"\| ([\d,]+) \|", SECTIONS["Limits of a trace"])
    assert [int(number.replace(",", "")) for number in stated] == [
        recorder.MAX_SCALAR_OPERATIONS,
        *(recorder.MAX_OPERATIONS, recorder.MAX_NODES, numeric.MAX_ITERATIONS),
        *(indexing.MAX_KEYS, lifter.MAX_ITEMS, history.MAX_PINNED_VALUES),
    ]
