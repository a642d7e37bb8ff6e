"""Drawing a script: a few themes, a program of them, and calls that suit it."""

import math
from dataclasses import replace

from tests.fuzz.cases import Array, Same
from tests.fuzz.control.grammar import OUTSIDE, THEMES
from tests.fuzz.control.scripts import Made, Script
from tests.fuzz.control.writer import write
from tests.fuzz.draft import Misfit

_LENGTHS = [*[(9, 10, 11, 13, 17)] * 5, (3,), (4,), (5, 6)]
"""An extent that stays small is a constant, and its arrays may live in registers."""

_ODD_LENGTHS = (0, 1, 1, 2, 3, 37, 70, 301)
_INTS = (2, 3, 5, -4, 1, 0, 100, -1, 2**31, 2**62, -(2**63))
_FLOATS = (0.5, 2.0, -1.5, 3.0, 0.1, 0.0, -0.0, 1e300, math.inf, math.nan)
_FILTERS = [*[Script.filters] * 5, ("always", "error"), ("ignore", "always")]


_OBJECTS = {
    "history": Made("[]"),
    "kept": Made("deque()"),
    "file": Made("StringIO()"),
}
_GENERATORS = """default_rng(1) | default_rng(2) | default_rng(3)
    | Generator(np.random.MT19937(4)) | Generator(np.random.Philox(5))"""


def case(p):
    return _script(p, _some(p, THEMES, (1, 2, 2, 3, 3, 4, 6)))


def outside_case(p):
    return _script(p, _some(p, OUTSIDE, (1, 1, 2)) | _some(p, THEMES, (0, 1, 2, 3)))


def _some(p, themes, counts):
    """A few themes at a time reach their corners sooner than all of them at once."""
    return dict(p.pick([*themes.items()]) for _ in range(p.pick(counts)))


def _script(p, themes):
    script = Script(write(p, themes.values(), p.pick((3, 4, 5, 6, 7, 8, 10, 14))), [])
    names = [x.arg for x in script.tree().body[-1].args.args]
    dtype = p.one_of("f8 | f8 | f8 | f8 | i8 | i8 | f4 | i4 | i1 | u1")
    other = p.one_of("f8 | f4 | i8 | u1 | ?") if "mixing" in themes else dtype
    layout = _layout(p, dtype, other)
    # Compiling is what takes the time, so most calls can reuse the first one's code.
    lengths = p.pick(_LENGTHS)
    calls = [_call(p, layout, p.pick(lengths), usual=n < 2) for n in range(5)]
    if p.one_in(3):
        calls.append(_call(p, layout, p.pick(_ODD_LENGTHS), usual=False))
    if p.one_in(8):
        calls.append(_unmatched(p, calls[0], names))
    if themes.keys() & OUTSIDE.keys():
        calls = [call | _objects(p, call["a"], names) for call in calls]
    calls = [[call[name] for name in names] for call in calls]
    script = replace(script, calls=calls, filters=p.pick(_FILTERS))
    # A call that raises ends in plain Python, and tests little else.
    if script.rehearse()[0] and not p.one_in(20):
        raise Misfit
    return script


def _layout(p, dtype, other):
    def vector(dtype):
        return Array(dtype, (), steps=p.pick([*[()] * 8, (2,), (-1,)]))

    matrix = Array(dtype, (), order=p.pick([(), (), (), (1, 0)]))
    places = Array(p.one_of("i8 | i8 | i4"), ())
    return {"a": vector(dtype), "b": vector(other), "c": matrix, "k": places}


def _call(p, layout, length, usual):
    fills = ["", "", "positive", "distinct"]
    fills += [] if usual else ["zeros", "wild", "extreme", "tenths"]
    call = {
        name: replace(layout[name], shape=(length,) * axes, fill=p.pick(fills))
        for name, axes in (("a", 1), ("b", 1), ("c", 2))
    }
    call["k"] = replace(layout["k"], shape=(length,), within=length)
    most = min(length, 20)
    counts = [most, most - 1, min(most, 9)]
    counts += [] if usual else [0, 1, 2, 3, -1, most + 1]
    ints, floats = (x[:4] if usual else x for x in (_INTS, _FLOATS))
    numbers = p.pick(counts), p.pick(counts), p.pick(ints), p.pick(floats)
    return call | dict(zip("nmps", numbers, strict=True))


def _objects(p, a, names):
    """Now and then two names lead to one object, or an object to an argument."""

    def field():
        fresh = f"(np.arange({a.shape[0]}) % 4).astype('{a.dtype}')"
        return "earlier[0]" if "a" in names[:1] and p.one_in(10) else fresh

    objects = {x: Made(f"State({field()})") for x in ("one", "other")}
    if "one" in names and p.one_in(6):
        objects["other"] = Made(f"earlier[{names.index('one')}]")
    totals = Made(f"dict(count=0, row={field()})")
    rng = Made(f"np.random.{p.one_of(_GENERATORS)}")
    return _OBJECTS | objects | {"totals": totals, "rng": rng}


def _unmatched(p, call, names):
    """The second vector is of another length, or shares the first one's memory."""
    a, b = call["a"], call["b"]
    options = [replace(b, shape=(b.shape[0] + change,)) for change in (-1, 2)]
    if "a" in names and a.dtype == b.dtype:
        options += [Same(0), replace(b, over=(0, p.pick((0, 1, 3))))]
    return call | {"b": p.pick(options)}
