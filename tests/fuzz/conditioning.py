"""Solves and inverses, judged by how far a last bit of each array moves NumPy.

No wider type serves, since ``np.linalg`` has none. Whether a computed matrix is found
singular depends on its rounding, so there the program as written has the last word.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from tensolve import jit
from tests.fuzz.outcomes import run
from tests.oracle import assert_same_outcome

_ROUNDINGS = 1000
_TIMES_NUMPYS = 16
_TRIALS = 4

AS_WRITTEN = "NumPy's answer hangs on rounding, and ours is that of the written order"
BARELY_SINGULAR = "a last bit decides whether NumPy finds a matrix singular"


def check(case, call, actual, expected):
    """The excuses that a run needs."""
    try:
        _assert_alike(case, call, actual, expected)
    except AssertionError as failure:
        written = run(jit(case.function(), reorder=False), case, call)
        try:
            _assert_alike(case, call, actual, written)
        except AssertionError:
            raises = actual.outcome.error is not None
            if raises != (expected.outcome.error is not None) and any(
                (x is None) == raises for x in _nudged_results(case, call)
            ):
                return {BARELY_SINGULAR}
            raise failure from None
        return {AS_WRITTEN}
    return set()


def _assert_alike(case, call, actual, expected):
    assert_same_outcome(actual.outcome, expected.outcome)
    spreads = None
    for at, pair in enumerate(zip(actual.arrays, expected.arrays, strict=True)):
        ours, theirs = pair
        if np.array_equal(ours, theirs, equal_nan=True):
            continue
        error, largest = _distance(ours, theirs), _scale(case, theirs)
        if error > _ROUNDINGS * np.finfo(theirs.dtype).eps * largest:
            spreads = spreads or _spreads(case, call, expected.arrays)
            # With no right digit, it is a reciprocal of rounding, of any size.
            is_noise = spreads[at] >= largest / 2 and np.isfinite(error)
            is_noise |= not ours.ndim and _has_no_determinant(case, call, at)
            assert is_noise or error <= _TIMES_NUMPYS * spreads[at], (
                f"inaccurate\nin result {at}: off by {error:.3g}, where NumPy moves by"
                f" {spreads[at]:.3g}, beside {largest:.3g}"
            )
    is_finite = all(np.isfinite(x).all() for x in expected.arrays)
    if is_finite and not expected.warned:
        assert not actual.warned, f"false warnings\n{actual.warned}"


def _has_no_determinant(case, call, at):
    """Whether that result is the sign or logarithm of one that rounding decides."""
    returned = case.body.rpartition("return ")[2].split(", ")[at].strip()
    line = rf"({returned} = np.linalg.slogdet\(.*\))\[[01]\]"
    body, count = re.subn(line, r"\1[1]", case.body)
    logarithms = replace(case, body=body)
    results = run(logarithms.function(), case, call).arrays
    return count > 0 and _spreads(logarithms, call, results)[at] > 1


def _scale(case, result):
    """A determinant goes through a sum of logarithms, and rounds as that does."""
    largest = _distance(0, result, over_finite=True)
    if result.ndim or not largest:
        return largest
    if "slogdet(" in case.body:
        return max(largest, 1)
    return largest * (max(abs(np.log(largest)), 1) if "det(" in case.body else 1)


def _spreads(case, call, results):
    spreads = [0.0] * len(results)
    for moved in filter(None, _nudged_results(case, call)):
        for at, other in enumerate(moved):
            spreads[at] = max(spreads[at], _distance(other, results[at]))
    return spreads


def _nudged_results(case, call):
    """A tuple for each trial, or None if it met a singular matrix."""
    random = np.random.default_rng(0)
    for _ in range(_TRIALS):
        values = [_nudged(x, random) for x in case.arguments(call)[0]]
        try:
            with np.errstate(all="ignore"):
                moved = _with_nudged_lines(case, random)(*values)
        except np.linalg.LinAlgError:
            yield None
        else:
            yield moved if type(moved) is tuple else (moved,)


def _with_nudged_lines(case, random):
    """NumPy's own error is as large as a last bit of each line's result makes it."""
    body = re.sub(r"(?m)^(\s*t\d+) = (.*)$", r"\1 = nudged(\2)", case.body)
    function = replace(case, body=body).function()
    function.__globals__["nudged"] = partial(_nudged, random=random)
    return function


def _nudged(value, random):
    if not isinstance(value, np.ndarray):
        return value
    steps = random.integers(-1, 2, value.shape).astype(value.real.dtype)
    with np.errstate(all="ignore"):
        return value * (1 + steps * np.finfo(value.dtype).eps)


def _distance(values, others, over_finite=False):
    """Infinite if only one of them is finite somewhere."""
    is_finite = np.isfinite(others)
    if not over_finite and not np.array_equal(np.isfinite(values), is_finite):
        return np.inf
    with np.errstate(all="ignore"):
        return float(np.abs(values - others).max(where=is_finite, initial=0))
