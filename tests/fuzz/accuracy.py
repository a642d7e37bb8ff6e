"""Sums that round, judged against the same program in a wider type.

An error is allowed if it is small beside the result's largest element, or not much
more than NumPy's. So is any value where NumPy's is not finite.
"""

import re

import numpy as np

from tensolve import jit
from tests.fuzz.cases import Case
from tests.fuzz.rivals import in_other_orders

_ROUNDINGS = 1000
_TIMES_NUMPYS = 8
_WIDER = {"f": np.float64, "d": np.longdouble}

OTHER_ORDER = "NumPy errs as much with the same terms in another order"
MAGNIFIED = "later lines, as written, magnify the rounding of an accurate result"


def check(case, call, actual, expected):
    """The excuses that the results need."""
    pairs = list(zip(actual.arrays, expected.arrays, strict=True))
    unlike = (at for at, (x, y) in enumerate(pairs) if not np.array_equal(x, y))
    doubtful = [at for at in unlike if not _is_near(*pairs[at])]
    if not doubtful:
        return set()
    values, _ = case.arguments(call)
    exact, needed = _results(case.function(), map(_widened, values)), set()
    for at in doubtful:
        assert at < len(exact), "an argument has changed"
        ours, theirs = pairs[at]
        if _is_accurate(ours, theirs, exact[at]):
            continue
        error, numpys = (_error(x, exact[at], theirs) for x in pairs[at])
        others = (_numpys_error(case, *x, at) for x in in_other_orders(case, call))
        if any(error <= _TIMES_NUMPYS * other for other in others):
            needed.add(OTHER_ORDER)
            continue
        assert any(_is_near(ours, x[at]) for x in _continuations(case, call)), (
            f"inaccurate\nin result {at}: off by {error:.3g}, and NumPy by"
            f" {numpys:.3g}, beside {_largest(exact[at]):.3g}"
        )
        needed.add(MAGNIFIED)
    return needed


def _is_accurate(ours, theirs, exact):
    error, numpys = (_error(x, exact, theirs) for x in (ours, theirs))
    return error <= max(_small(exact, ours), _TIMES_NUMPYS * numpys)


def _continuations(case, call):
    """NumPy's results for the last lines, from accurate compiled ones of the first.

    A rewrite answers for its own result. One across the cut would not give these.
    """
    values, _ = case.arguments(call)
    for cut in range(1, len(case.lines) - 1):
        first, last = ("\n".join(x) for x in (case.lines[:cut], case.lines[cut:]))
        assigned = re.findall(r"^(\w+) =", first, re.MULTILINE)
        names = "".join(f"{x}, " for x in assigned if re.search(rf"\b{x}\b", last))
        start = Case(case.parameters, f"{first}\nreturn ({names})", []).function()
        ours, theirs = (_results(x, values) for x in (jit(start), start))
        if all(map(_is_accurate, ours, theirs, _results(start, map(_widened, values)))):
            end = Case(names + case.parameters, last, []).function()
            yield _results(end, [*ours, *values])


def _numpys_error(case, function, values, at):
    exact = _results(case.function(), map(_widened, values))[at]
    return _error(_results(function, values)[at], exact, exact)


def _results(function, values):
    with np.errstate(all="ignore"):
        results = function(*values)
    return list(map(np.asarray, results if type(results) is tuple else [results]))


def _widened(x):
    return x.astype(_WIDER[x.dtype.char]) if hasattr(x, "dtype") else x


def _error(values, exact, numpys):
    with np.errstate(all="ignore"):
        errors = np.abs(np.subtract(values, exact, dtype=np.longdouble))
    errors = np.where(np.isnan(errors), np.inf, errors)
    return errors.max(where=np.isfinite(numpys), initial=0)


def _largest(values):
    return np.abs(values).max(where=np.isfinite(values), initial=0)


def _small(exact, like):
    limits = np.finfo(like.dtype)
    return _ROUNDINGS * max(limits.eps * _largest(exact), limits.smallest_subnormal)


def _is_near(ours, theirs):
    return _error(ours, theirs, theirs) <= _small(theirs, theirs)
