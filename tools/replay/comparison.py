"""One call, made plain and under ``jit``, and each way in which the two differ."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from tensolve import CompilerFaultWarning, NotCompiledWarning, jit
from tests.oracle import TOLERANCES, Snapshot, arrays_in, skip_unknown_orders, snapshot
from tools.replay.calls import FILENAME, NAMES

KINDS = (
    *("crash", "fault", "exception", "type", "dtype", "shape", "values", "zeros"),
    *("sharing", "writes", "order", "warnings"),
)
_UNDEFINED = ("np.empty", "np.empty_like", "np.ndarray")


@dataclass
class Verdict:
    route: str
    """One of "compiled", "plain" and "raised"."""
    differences: dict[str, str] = field(default_factory=dict)
    """An example of each kind."""


@dataclass
class Outcome:
    error: Exception | None
    result: object
    arguments: object
    warned: list[warnings.WarningMessage]


def compare(call, passes_constants):
    """The second call of a jitted function takes the native entry, so both count."""
    code = compile(call.program(passes_constants), FILENAME, "exec")
    plain = _scope(code)["f"]
    jitted = jit(plain)
    expected = _observe(plain, code)
    first, second = _observe(jitted, code), _observe(jitted, code)
    notices = {each.category: str(each.message) for each in first.warned}
    if CompilerFaultWarning in notices:
        return Verdict("plain", {"fault": notices[CompilerFaultWarning]})
    route = "plain" if NotCompiledWarning in notices else "compiled"
    verdict = Verdict("raised" if first.error and expected.error else route)
    if not (jitted.cache_info().traces or first.error):
        verdict.differences["fault"] = "it ran plain, and gave no warning"
    # Whatever NumPy leaves undefined, such as the rest of `where=`, runs plain.
    has_values = route == "compiled" and call.function not in _UNDEFINED
    args = _scope(code)["args"]
    scale = _scale(call, args)
    for actual in (first, second):
        skip_unknown_orders(plain, args, actual, expected)
        for kind, text in _differences(actual, expected, scale):
            if has_values or kind not in ("values", "zeros"):
                verdict.differences.setdefault(kind, text)
    return verdict


def _scope(code):
    exec(code, scope := dict(NAMES))
    return scope


def _observe(function, code):
    args, error, result = _scope(code)["args"], None, None
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            result = function(*args)
        except Exception as raised:
            error = raised
    neighbours = list(arrays_in([args, result]))
    with warnings.catch_warnings(action="ignore"):  # Some flags warn when read.
        return Outcome(error, snapshot(result, neighbours), snapshot(args, []), warned)


def _scale(call, args):
    """The size of the terms that a call may add up; None if it is elementwise."""
    function = getattr(np, call.function.removeprefix("np."), None)
    is_elementwise = isinstance(function, np.ufunc) and not function.signature
    if is_elementwise or (
        call.function.startswith("operator") and "matmul" not in call.function
    ):
        return None
    return max(map(_largest, arrays_in(args)), default=0.0)


def _largest(array):
    with np.errstate(all="ignore"):
        sizes = np.abs(np.asarray(array, complex))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _differences(actual, expected, scale):
    errors = [repr(x.error) for x in (actual, expected)]
    if type(actual.error) is not type(expected.error) or str(actual.error) != str(
        expected.error
    ):
        yield "exception", " for ".join(errors)
        return
    yield from _of_values(actual.result, expected.result, scale)
    for kind, text in _of_values(actual.arguments, expected.arguments, scale):
        yield "zeros" if kind == "zeros" else "writes", text
    yield from _of_warnings(actual.warned, expected.warned)


def _of_warnings(actual, expected):
    actual = [each for each in actual if each.category is not NotCompiledWarning]
    ours, theirs = (
        {f"{each.category.__name__}: {each.message}" for each in warned}
        for warned in (actual, expected)
    )
    if ours != theirs:
        yield "warnings", f"lost {sorted(theirs - ours)}, added {sorted(ours - theirs)}"
    for place in {x.filename for x in actual} - {
        FILENAME,
        *(x.filename for x in expected),
    }:
        yield "warnings", f"given from {place}"


def _of_values(actual, expected, scale):
    """Both are as ``snapshot`` gives them."""
    if isinstance(actual, Snapshot) and isinstance(expected, Snapshot):
        yield from _of_arrays(actual, expected, scale)
    elif type(actual) is not type(expected):
        yield "type", f"{actual} for {expected}"
    elif isinstance(expected, tuple | list) and len(actual) == len(expected):
        for pair in zip(actual, expected, strict=True):
            yield from _of_values(*pair, scale)
    elif actual != expected:
        yield (
            "type" if isinstance(expected, type) else "values",
            f"{actual!r} for {expected!r}",
        )


def _of_arrays(actual, expected, scale):
    ours, theirs = actual.values, expected.values
    facts = {
        "type": (actual.kind, expected.kind),
        "dtype": ((ours.dtype, ours.dtype.type), (theirs.dtype, theirs.dtype.type)),
        "shape": (ours.shape, theirs.shape),
        "sharing": (actual.sharing, expected.sharing),
        "order": (actual.layout, expected.layout),
    }
    for kind, (left, right) in facts.items():
        if left != right:
            yield kind, f"{left} for {right}"
    if (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape):
        for kind, wrong in _wrong_elements(ours, theirs, scale):
            if wrong.any():
                yield (
                    kind,
                    f"{ours[wrong][:3].tolist()} for {theirs[wrong][:3].tolist()}",
                )


def _wrong_elements(ours, theirs, scale):
    if theirs.dtype.kind not in "biu" and theirs.dtype.char not in "efdFD":
        return  # Only NumPy makes these.
    if theirs.dtype.kind in "biu":
        yield "values", np.asarray(ours != theirs)
        return
    rtol = TOLERANCES[theirs.real.itemsize]
    least = 4 * float(np.finfo(theirs.dtype).smallest_subnormal)
    largest = 0.0 if scale is None else max(scale, _largest(theirs))
    with np.errstate(all="ignore"):
        ours, theirs = ours.astype(complex), theirs.astype(complex)
        bound = least + rtol * np.fmax(np.nan_to_num(abs(theirs), posinf=0), largest)
        for x, y in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
            is_close = (x == y) | (abs(x - y) <= bound) | (np.isnan(x) & np.isnan(y))
            yield "values", np.asarray(~is_close)
            yield "zeros", np.asarray((x == y) & (np.signbit(x) != np.signbit(y)))
