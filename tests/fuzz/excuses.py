"""Differences that are accidents of order or processor, shown from NumPy's values."""

import math
import re
from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

import numpy as np

from tests.fuzz.outcomes import run, unequal
from tests.fuzz.rivals import (
    in_other_orders,
    with_either_zero,
    with_single_updates,
    with_standard_powers,
)

_SUMS = re.compile(
    r"@|sum\(|dot\(|\b(inner|trace|(nan)?mean|var|std|norm|convolve|matrix_power)\("
)
_RIVALS = 32

ROUNDED = "a sum outgrows its float, so its order shows"
OVERFLOWS = "the order of a sum decides whether its terms overflow"
EITHER_ZERO = "an extreme element or a complex product has either of 0.0 and -0.0"
OTHER_ORDER = "NumPy warns so with the same terms in another order"
HIDDEN_BY_NAN = "the order of a sum decides whether a NaN hides inf - inf"
PADDING = "BLAS calls a product invalid that has no new NaN"
INDEXED_LOOP = "one of NumPy's loops for maximum.at calls NaN invalid, and one does not"
CLEARED = "NumPy's maximum.at clears the flags of each cast but the last"
INFINITE_POWER = "NumPy warns of an infinite exponent on some processors only"


def for_values(case, call, actual, wrong):
    if any(step.rounds for step in _steps(case, call)):
        return ROUNDED
    for rival in _rivals(case, call):
        others = map(unequal, actual.arrays, rival.arrays)
        wrong = [x & y for x, y in zip(wrong, others, strict=True)]
        if not any(map(np.any, wrong)):
            return EITHER_ZERO
    return None


def for_warnings(case, call, actual, expected):
    ours, theirs = Counter(actual.warned), Counter(expected.warned)
    steps, is_whole = list(_steps(case, call)), case.measure != "accuracy"
    finite = ([np.isfinite(x) for x in y.arrays] for y in (actual, expected))
    shows = not all(map(np.array_equal, *finite))

    def excuse(warned):
        if warned.line is None or "encountered" not in warned.text:
            return None
        *earlier, step = steps[: warned.line + 1]
        is_invalid = warned.text.startswith("invalid")
        has_inf, has_nan = step.meets(np.isinf), step.meets(np.isnan)
        # A sum that is already infinite or NaN takes any further term in silence.
        if step.overflows and (is_invalid or shows or has_inf or has_nan):
            return OVERFLOWS
        # Terms that overflow both ways meet as inf - inf, unless they are fused.
        beside = warned._replace(text=warned.text.replace("invalid value", "overflow"))
        if is_invalid and step.sums and beside in theirs:
            return OVERFLOWS
        if any(x.overflows for x in earlier):
            return OVERFLOWS
        if is_whole and any(x.rounds for x in earlier):
            return ROUNDED
        if is_invalid and step.sums and has_inf and (has_nan or warned in ours):
            return HIDDEN_BY_NAN
        if is_invalid and warned not in ours and step.is_padded(warned.text):
            return PADDING
        if is_invalid and has_nan and warned not in ours and "maximum" in warned.text:
            return INDEXED_LOOP
        is_extreme = "imum.at(" in case.lines[warned.line]
        if is_extreme and warned not in theirs and _warns_last(case, call, warned):
            return CLEARED
        if has_inf and warned.text.endswith("power"):
            standard = run(with_standard_powers(case), case, call)
            if standard.warned.count(warned) == ours[warned]:
                return INFINITE_POWER
        if not is_whole and ours[warned] in _counts_in_other_orders(case, call, warned):
            return OTHER_ORDER
        if not is_whole and shows and _overflows_in_other_orders(case, call, expected):
            return OTHER_ORDER
        if any(x.warned == actual.warned for x in _rivals(case, call)):
            return EITHER_ZERO
        return None

    found = set(map(excuse, (ours - theirs) + (theirs - ours)))
    return None if None in found else min(found, default=None)


def _warns_last(case, call, warned):
    return warned in run(with_single_updates(case), case, call).warned


def _counts_in_other_orders(case, call, warned):
    for function, values in in_other_orders(case, call):
        yield run(function, case, values).warned.count(warned)


def _overflows_in_other_orders(case, call, expected):
    """A residual of rounding, where NumPy's own order happens to leave none, can."""

    def finite(arrays):
        return sum(np.count_nonzero(np.isfinite(x)) for x in arrays)

    others = (run(f, case, values) for f, values in in_other_orders(case, call))
    return any(finite(x.arrays) < finite(expected.arrays) for x in others)


@dataclass
class _Step:
    """One line, with the values that it names, before it runs and after."""

    sums: bool
    rounds: bool
    overflows: bool
    before: list
    after: list

    def meets(self, test):
        return any(test(x).any() for x in self.before)

    def is_padded(self, text):
        """Lanes past the end of a matrix multiply its infinities by 0."""
        by_blas = text.endswith(("matmul", "dot", "vecdot"))
        no_nan = not any(np.isnan(x).any() for x in self.after)
        return by_blas and self.meets(np.isinf) and no_nan


def _steps(case, call):
    names = dict(zip(case.names, case.arguments(call)[0], strict=True))

    def named(line):
        words = {*re.findall(r"\w+", line)} & names.keys() - {"_"}
        return {
            x: np.array(names[x])
            for x in words
            if np.asarray(names[x]).dtype.kind in "fc"
        }

    for line in case.lines:
        line = line.replace("return ", "_ = ")
        sums, before = bool(_SUMS.search(line)), named(line)
        bounds = {x: _magnitude(names[x]) for x in names} if sums else {}
        _execute(line, names)
        # A remainder would hide the size of what it is taken from. So would `nanmean`,
        # which unlike `mean` adds float16 in float16.
        _execute(re.sub(r" % \d+", "", line).replace("nanmean", "nansum"), bounds)
        after = named(line)
        # Below 2 / eps, every order of summing whole numbers gives the same answer.
        sizes = [
            (np.finfo(after[x].dtype), _largest(after[x], bounds[x]))
            for x in (after.keys() & bounds.keys() if sums else ())
        ]
        rounds = any(size > 2 / limits.eps for limits, size in sizes)
        overflows = any(size > limits.max for limits, size in sizes)
        # A later operation in the line, such as a reciprocal, may hide the sum's size.
        overflows |= ".sum()" in line and any(
            _magnitude(x).sum() > np.finfo(x.dtype).max for x in before.values()
        )
        read = [*before.values(), *(after.values() if line.startswith("for") else ())]
        yield _Step(sums, rounds, overflows, read, [*after.values()])


def _execute(line, names):
    with np.errstate(all="ignore"), suppress(Exception):
        exec(line, {"np": np, "math": math}, names)


def _largest(value, bound):
    return max(np.max(x, initial=0) for x in (_magnitude(value), np.abs(bound)))


def _magnitude(value):
    if isinstance(value, int) or np.asarray(value).dtype == bool:
        return copy(value)
    sizes = np.abs(np.asarray(value).astype(np.clongdouble))
    return np.where(np.isfinite(sizes), np.maximum(sizes, 1), 1)


def _rivals(case, call):
    if rival := with_either_zero(case):
        yield from (run(rival, case, call) for _ in range(_RIVALS))
