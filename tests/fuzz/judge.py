"""The comparison of a case's compiled calls with NumPy's."""

import re
import tracemalloc
from collections import Counter

import numpy as np

import tensolve
from tensolve.plan.costs import SPARE_PACKED_BYTES
from tensolve.runtime.entry import runtime
from tests.fuzz import accuracy, conditioning, excuses
from tests.fuzz.outcomes import run, unequal
from tests.oracle import assert_same_outcome, skip_unknown_orders

_MEMORY_FACTOR = 1.5
_MEMORY_CONSTANT = 16 << 20
_PRODUCTS = re.compile("@|dot|einsum|inner|matrix_power")


def check(case):
    """Raise at any difference from NumPy; otherwise count how the calls went."""
    plain, tally = case.function(), Counter()
    compiled = tensolve.jit(case.function(), strict=True)
    for number, call in enumerate(case.calls):
        try:
            tally.update(_check_call(case, call, compiled, plain))
        except tensolve.NotCompiledError as refusal:
            tally[note_refusal(refusal)] += 1
        except AssertionError as failure:
            failure.add_note(f"in call {number}")
            raise
    return tally


def note_refusal(refusal):
    if "a fault in tensolve" in str(refusal):
        raise refusal
    return "refused: " + str(refusal).split(", ", 1)[-1].split(". ")[0]


def _check_call(case, call, compiled, plain):
    wanted = {x: run(plain, case, call, x) for x in {"always", *case.filters}}
    notes = {"compiled" if wanted["always"].outcome.error is None else "raised"}
    notes |= {"warned"} if wanted["always"].warned else set()
    for number, action in enumerate(case.filters):
        at_end = number % 2 == 0 and not _is_read_past(case, call)
        actual = run(compiled, case, call, action, at_end)
        try:
            notes |= _compare(case, call, actual, wanted[action])
        except AssertionError as failure:
            if action == "error":
                # Where the warnings may differ, so may the place at which they stop it.
                heard = run(compiled, case, call)
                if heard.warned != wanted["always"].warned:
                    notes |= _compare(case, call, heard, wanted["always"])
                    continue
            failure.add_note(f"in run {number}, under the filter {action!r}")
            raise
    if case.measure == "memory" and "compiled" in notes:
        ours, theirs = (_peak(case, call, x) for x in (compiled, plain))
        limit = _MEMORY_FACTOR * theirs + _MEMORY_CONSTANT
        limit += SPARE_PACKED_BYTES if _PRODUCTS.search(case.body) else 0
        assert ours <= limit, f"peak memory: {ours >> 20} MiB against {theirs >> 20}"
    return notes


def _is_read_past(case, call):
    """NumPy's einsum, which a trace tries on dummies, can read an empty operand."""
    return "einsum" in case.body and any(0 in getattr(x, "shape", ()) for x in call)


def _compare(case, call, actual, expected):
    """The excuses that it takes for the two to agree."""
    values, _ = case.arguments(call)
    skip_unknown_orders(case.function(), values, actual.outcome, expected.outcome)
    if case.measure == "condition":
        needed = conditioning.check(case, call, actual, expected)
        return {f"excused: {excuse}" for excuse in needed}
    assert_same_outcome(actual.outcome, expected.outcome)
    ours, theirs = ([x.shape for x in each.arrays] for each in (actual, expected))
    assert ours == theirs, f"shapes {ours} for {theirs}"
    needed = set()
    if case.measure == "accuracy":
        needed |= accuracy.check(case, call, actual, expected)
    else:
        wrong = list(map(unequal, actual.arrays, expected.arrays))
        if any(map(np.any, wrong)):
            excuse = excuses.for_values(case, call, actual, wrong)
            assert excuse, describe_values(actual, expected, wrong)
            needed.add(excuse)
    if actual.warned != expected.warned:
        excuse = excuses.for_warnings(case, call, actual, expected)
        assert excuse, describe_warnings(actual.warned, expected.warned)
        needed.add(excuse)
    return {f"excused: {excuse}" for excuse in needed}


def describe_values(actual, expected, wrong):
    at = next(at for at, places in enumerate(wrong) if np.any(places))
    ours, theirs = actual.arrays[at][wrong[at]], expected.arrays[at][wrong[at]]
    what = "zeros' signs" if np.array_equal(ours, theirs) else "values"
    places = f"array {at}, at {ours.size} of {wrong[at].size}"
    return f"{what} differ\nin {places}: {ours[:4]} for {theirs[:4]}"


def describe_warnings(ours, theirs):
    what = (
        "lost" if {*theirs} - {*ours} else "false" if {*ours} - {*theirs} else "other"
    )
    return (
        f"{what} warnings\nours:  {[*map(tuple, ours)]}\nNumPy: {[*map(tuple, theirs)]}"
    )


def _peak(case, call, function):
    values, _ = case.arguments(call)
    runtime().free_spares()
    tracemalloc.start()
    try:
        with np.errstate(all="ignore"):
            function(*values)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
