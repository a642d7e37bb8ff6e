"""The comparison of a script's compiled calls with plain Python's."""

import sys
from collections import Counter

import numpy as np

import tensolve
from tests.control_oracle import telling_assertions_apart
from tests.fuzz.control.excuses import accident_in, beyond_regrouping
from tests.fuzz.control.scripts import Nest
from tests.fuzz.judge import describe_values, describe_warnings, note_refusal
from tests.fuzz.outcomes import run, unequal
from tests.oracle import assert_same_outcome, skip_orders, skip_unknown_orders

BAILED_OUT = "bailed out to Python"


def check(script):
    """Raise at any difference from Python; otherwise count how the calls went."""
    plain, tally = script.function(), Counter()
    compiled = tensolve.jit(plain, strict=True)
    for number, call in enumerate(script.calls):
        try:
            with script.machine():
                tally.update(_check_call(script, call, compiled, plain))
        except tensolve.NotCompiledError as refusal:
            tally[note_refusal(refusal)] += 1
            if "compiled" not in tally:
                break
        except AssertionError as failure:
            excuse = accident_in(script, call)
            if not excuse:
                failure.add_note(f"in call {number}")
                raise
            tally[f"excused: {excuse}"] += 1
    return tally


def _check_call(script, call, compiled, plain):
    ours, theirs = map(telling_assertions_apart, (compiled, plain))
    wanted = {x: run(theirs, script, call, x) for x in {"always", *script.filters}}
    for number, action in enumerate(script.filters):
        actual = run(ours, script, call, action, at_end=number % 2 == 0)
        if _a_part_has_unknown_orders(compiled):
            skip_orders(actual.outcome, wanted[action].outcome)
        try:
            _compare(script, call, actual, wanted[action])
        except AssertionError as failure:
            failure.add_note(f"in run {number}, under the filter {action!r}")
            raise
    if wanted["always"].outcome.error:
        return ["raised"]
    ending = BAILED_OUT if _runs_plain(script, call, compiled) else "compiled"
    return [ending, *["warned"] * bool(wanted["always"].warned)]


def _a_part_has_unknown_orders(compiled):
    """Of a function that is cut, no trace says which result has that order."""
    parts = getattr(getattr(compiled, "_dispatcher", None), "_parts", ())
    return any(getattr(x, "unknown_orders", ()) for y in parts for x in y.verdicts)


def _compare(script, call, actual, expected):
    values, _ = script.arguments(call)
    skip_unknown_orders(script.function(), values, actual.outcome, expected.outcome)
    assert_same_outcome(actual.outcome, expected.outcome)
    ours, theirs = ([x.shape for x in each.arrays] for each in (actual, expected))
    assert ours == theirs, f"shapes {ours} for {theirs}"
    wrong = list(map(unequal, actual.arrays, expected.arrays))
    if isinstance(script, Nest):
        wrong = list(map(beyond_regrouping, wrong, actual.arrays, expected.arrays))
    assert not any(map(np.any, wrong)), describe_values(actual, expected, wrong)
    # A loop warns once a call for each operation, where NumPy warns once a step.
    ours, theirs = set(actual.warned), set(expected.warned)
    assert ours == _in_our_words(theirs, ours), describe_warnings(ours, theirs)


def _in_our_words(theirs, ours):
    """A number that is now Python's and now NumPy's warns in NumPy's words."""
    worded = {x: x._replace(text=x.text.replace(" in ", " in scalar ")) for x in theirs}
    return {y if x not in ours and y in ours else x for x, y in worded.items()}


def _runs_plain(script, call, compiled):
    entered, (values, _) = set(), script.arguments(call)
    with np.errstate(all="ignore"):
        compiled(*script.arguments(call)[0])
        sys.setprofile(lambda frame, event, argument: entered.add(frame.f_code))
        try:
            compiled(*values)
        finally:
            sys.setprofile(None)
    return compiled.__wrapped__.__code__ in entered
