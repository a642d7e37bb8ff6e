"""Drawing cases: a program, then calls that suit it."""

import itertools
import math
import random
import re
from contextlib import suppress
from dataclasses import replace

from tests.fuzz import chains, formulas, functions, hazards, products, scalars, sums  # noqa: F401
from tests.fuzz.cases import Array, Case, Derived, Same
from tests.fuzz.control import drawing, nests, stencils
from tests.fuzz.draft import SIZES, Draft, Misfit, estimate, extent, measure
from tests.fuzz.fills import ILL_CONDITIONED
from tests.fuzz.statements import FAMILIES

_WHOLE = ("maps", "views", "reductions", "products", "lookups", "updates", "functions")
_DTYPES = "f4 f8 f2 c8 c16 i8 i4 i2 i1 u1 u4 u8 ?".split()  # noqa: SIM905
_SMALL = (2, 3, 4, 5, 7, 8)
_TINY = (*_SMALL, 1, 0)
_MODEST = (9, 10, 12, 13, 15, 16, 17, 24, 25, 31, 32, 33, 47, 65)
_LARGE = (129, 193, 200, 217, 257, 301, 530)
_HUGE = (1030, 5003, 7001, 70001)
_ANY_SIZES = [
    (_MODEST,),
    (_TINY,),
    (_TINY, _MODEST),
    (_TINY, _MODEST, _MODEST),
    (_MODEST, _LARGE),
    (_MODEST, _LARGE, _LARGE),
    (_MODEST, _LARGE, _LARGE, _TINY),
    (_MODEST, _HUGE, _MODEST, _TINY),
]
_LATER_SIZES = [(_MODEST,), (_SMALL, _MODEST), (_MODEST, _LARGE), (_MODEST, _HUGE)]
_MOST_ELEMENTS = 300_000
_MOST_ITERATIONS = 10_000_000
_ERRSTATES = [
    *[()] * 10,
    (("all", "ignore"),),
    (("divide", "ignore"),),
    (("invalid", "ignore"),),
    (("over", "ignore"), ("divide", "ignore")),
    (("invalid", "raise"),),
    (("under", "warn"),),
]
_FILTERS = [
    *[("always", "always", "error")] * 3,
    ("error", "always", "error"),
    ("ignore", "always"),
]


def cases(key, kinds=None):
    """Pairs of a kind and a case of it, without end. A key always gives the same."""
    shares = [kind for kind in kinds or KINDS for _ in range(KINDS[kind][1])]
    for number in itertools.count():
        source = random.Random(f"{key}/{number}")
        kind, case = source.choice(shares), None
        while case is None:
            with suppress(Misfit):
                case = KINDS[kind][0](Draft(source))
        yield kind, case


def _whole(p):
    """Whole numbers, whose sums are exact in any order."""
    _write(p, _some_families(p))
    fills = ["", "wild"] if p.one_in(5) else [""]
    return _case(p, _calls(p, fills))


def _warning(p):
    families = ["hazards", "hazards", "hazards", "maps", p.pick(_WHOLE), p.pick(_WHOLE)]
    _write(p, families, lengths=(1, 2, 2, 3, 3, 4, 5))
    p.lines = [hazards.within_errstate(p, line) for line in p.lines]
    fills = p.pick([["", "zeros"], ["wild", "positive"], ["extreme", "positive"]])
    case = _case(p, _calls(p, fills, [(_TINY, _MODEST), (_MODEST,), (_MODEST, _LARGE)]))
    return replace(case, filters=p.pick(_FILTERS), errstate=p.pick(_ERRSTATES))


def _accuracy(p):
    """Sizes that are far apart make another order of products worth taking."""
    _write(p, ["sums"], [p.one_of("f4 | f4 | f8")], (2, 3, 3, 4, 4, 5))
    pools = [(_MODEST, _LARGE, _LARGE), (_SMALL, _LARGE, _LARGE), (_MODEST, _HUGE)]
    fills = [p.pick(ILL_CONDITIONED) for _ in range(3)]
    first = _call(p, sizes := _sizes(p, p.pick(pools), {}), fills)
    later = (_call(p, sizes, ILL_CONDITIONED) for _ in range(3))
    calls = [first, *(_laid_out_like(first, call) for call in later)]
    return replace(_case(p, calls), measure="accuracy")


def _large(p):
    """Past the sizes at which the planner begins to save memory."""
    families = [p.pick(_WHOLE), "lookups", "updates", "maps"]
    _write(p, families, [p.one_of("u1 | u1 | i2 | f4 | f4 | f8")], (1, 2, 3, 4, 6, 8))
    sizes = dict.fromkeys(SIZES, 9)
    for size in (p.pick(SIZES) for _ in range(400)):
        larger = sizes | {size: sizes[size] * 5 // 4}
        if _fit(p, larger, 10 * _MOST_ELEMENTS, 30 * _MOST_ITERATIONS):
            sizes = larger
    case = _case(p, [_call(p, sizes, [""])])
    if "@" in case.body and not p.dtypes[0].startswith("f"):
        return None  # NumPy's own product of such integer matrices takes minutes.
    return replace(case, measure="memory", filters=("always",))


def _twins(p):
    """A program twice, on two sets of arrays, so that its kernels are reused.

    Either copy's results may be dropped, which leaves only its writes and warnings.
    """
    case = p.pick([_whole, _warning, _warning])(p)
    specs = [x for call in case.calls for x in call]
    if any(isinstance(x, Same) or getattr(x, "over", ()) for x in specs):
        return None
    names = "|".join([r"t\d+", *case.names])
    words = re.compile(rf"('[^']*')|(?<![.\w])({names})\b")
    *lines, result = case.lines
    *again, second, parameters = (
        words.sub(lambda found: found[1] or f"{found[2]}_", text)
        for text in (*case.lines, case.parameters)
    )
    end = p.pick([result, second, f"{result}, {second.removeprefix('return ')}"])
    return replace(
        case,
        parameters=", ".join(filter(None, (case.parameters, parameters))),
        body="\n".join([*lines, *again, end]),
        calls=[call * 2 for call in case.calls],
    )


KINDS = {
    "whole": (_whole, 30),
    "warnings": (_warning, 31),
    "twins": (_twins, 8),
    "accuracy": (_accuracy, 10),
    "scalars": (scalars.case, 15),
    "chains": (chains.case, 4),
    "formulas": (formulas.case, 8),
    "large": (_large, 2),
    "control": (drawing.case, 50),
    "nests": (nests.case, 20),
    "stencils": (stencils.case, 8),
    "outside": (drawing.outside_case, 20),
}
"""How each is drawn, and its share."""


def _some_families(p):
    """A few families at a time reach their corners sooner than all of them at once."""
    families = ["maps", *(p.pick(_WHOLE) for _ in range(p.pick((1, 2, 4))))]
    theme = p.one_of("products | products | reductions | | ")
    return families + [theme] * len(families) if theme else families


def _write(p, families, dtypes=None, lengths=(2, 2, 3, 3, 4, 4, 4, 5, 5, 6, 7, 10)):
    floats = [p.one_of("f4 | f8")]
    mixed = [p.pick(_DTYPES) for _ in range(p.pick((1, 2, 3)))]
    if families[-1] == "products" and not p.one_in(4):
        mixed = floats
    p.dtypes = dtypes or p.pick([floats, floats, floats + mixed[:1], mixed])
    constants = p.pick([(), (), (), (), (), (3,), (1,), (2, 4), (6,)])
    p.extents = [extent(n) for n in (*SIZES[: p.pick((3, 2, 3, 4, 1))] * 2, *constants)]
    length = p.pick(lengths)
    for _ in range(3 * length):
        if len(p.lines) < length:
            with suppress(Misfit):
                p.pick(FAMILIES[p.pick(families)])(p)
    if not p.lines:
        raise Misfit


def _names(p):
    text = " ".join([*p.lines, *(x.derived for x in p.parameters.values())])
    return [name for name in p.parameters if re.search(rf"\b{name}\b(?!['-])", text)]


def _case(p, calls):
    return Case(", ".join(_names(p)), p.finish(), list(calls))


def _calls(p, fills, first_sizes=_ANY_SIZES, later_sizes=_LATER_SIZES):
    """Compiling is what takes the time, so most calls reuse the first one's code."""
    sizes = _sizes(p, p.pick(first_sizes), {})
    yield (first := _call(p, sizes, fills))
    constants = {size: n for size, n in sizes.items() if n <= 8}
    for _ in range(2):
        call = _call(p, _sizes(p, p.pick(later_sizes), constants), fills)
        yield _laid_out_like(first, call)
    if p.one_in(6):
        yield _call(p, _sizes(p, p.pick(first_sizes), {}), fills)


def _sizes(p, pools, constants):
    sizes = {size: p.pick(p.pick(pools)) for size in SIZES} | constants
    for _ in range(60):
        if _fit(p, sizes, _MOST_ELEMENTS, _MOST_ITERATIONS):
            return sizes
        size = p.pick([size for size in SIZES if sizes[size] > 9] or SIZES)
        sizes[size] = sizes[size] * 2 // 5
    raise Misfit


def _fit(p, sizes, elements, iterations):
    def largest(shapes):
        counts = (math.prod(estimate(n, sizes) for n in shape) for shape in {*shapes})
        return max(counts, default=0)

    return largest(p.shapes) < elements and largest(map(tuple, p.loops)) < iterations


def _call(p, sizes, fills):
    call, text = [], " ".join(p.lines)
    # Where NaN appears among infinities is an accident of NumPy's own algorithm here.
    if "einsum" in text or "c8" in text or any(x[0] == "c" for x in p.dtypes):
        fills = [fill for fill in fills if fill not in ("wild", "extreme")]
    strided = p.one_in(2)
    for parameter in map(p.parameters.get, _names(p)):
        if parameter.derived:
            call.append(Derived(parameter.derived))
        elif parameter.shape is None:
            number = p.pick((2, 1, 0, -1, 3))
            call.append(float(number) if parameter.dtype == "float" else number)
        else:
            shape = tuple(measure(formula, sizes) for formula in parameter.shape)
            within = measure(parameter.within, sizes)
            within += within and p.one_in(20)
            array = Array(parameter.dtype, shape, within=within, fill=p.pick(fills))
            call.append(_strided(p, array) if strided and p.one_in(2) else array)
    return _overlapped(p, call) if p.one_in(12) else call


def _strided(p, array):
    axes = range(len(array.shape))
    match p.pick(range(5)):
        case 0:
            return replace(array, order=tuple(reversed(axes)))
        case 1:
            return replace(array, order=p.shuffled(axes))
        case 2:
            return replace(array, gap=p.pick((1, 3, 16)))
    steps = tuple(p.pick((1, 1, 1, 2, -1, -1, 3, -2, 0)) for _ in axes)
    return replace(array, steps=steps, order=p.pick([(), p.shuffled(axes)]))


def _overlapped(p, call):
    arrays = [(at, x) for at, x in enumerate(call) if isinstance(x, Array)]
    pairs = [
        (first, second)
        for first, x in arrays
        for second, y in arrays
        if first < second and (x.dtype, x.within) == (y.dtype, y.within)
    ]
    if pairs:
        first, second = p.pick(pairs)
        if call[first].shape == call[second].shape and p.one_in(2):
            call[second] = Same(first)
        else:
            offset = p.pick((0, 1, 2, call[first].end - 1, call[first].end))
            call[second] = replace(call[second], over=(first, offset))
    return call


def _laid_out_like(model, call):
    """With the same kind of strides, a call runs what was compiled for another."""
    return [
        replace(x, order=y.order, steps=y.steps, gap=y.gap)
        if isinstance(x, Array) and isinstance(y, Array)
        else x
        for x, y in zip(call, model, strict=True)
    ]
