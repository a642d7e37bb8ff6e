"""The statements that programs are made of, by family.

Each keeps whole numbers whole, so that results are exact in any order of summing.
Those that round compute in float64, return float32, and feed nothing further.
"""

from collections import defaultdict

import numpy as np

from tests.fuzz.draft import ONE, Misfit

FAMILIES = defaultdict(list)
REAL = "biuf"


def family(name, weight=1):
    def register(statement):
        FAMILIES[name] += [statement] * weight
        return statement

    return register


def mask_of(p, x):
    if x.dtype == bool:
        return x
    return p.let(f"{x} {p.one_of('> | != | <= | ==')} {p.partner(x.shape)}")


def slices_of(p, x):
    items = [p.one_of(_SLICES).format(n=f"{x}.shape[{k}]") for k in range(x.ndim)]
    return ", ".join(items[: p.pick(range(x.ndim)) + 1] if p.one_in(3) else items)


def axes_of(p, x):
    match p.pick(range(6)):
        case 0:
            return None
        case 1 if x.ndim > 1:
            return p.shuffled(range(x.ndim))[:2]
    return p.axis(x)


def _along(axis, x, item):
    return ", ".join([":"] * (axis % x.ndim) + [str(item)])


def _storable(p, x, shape):
    """What a float becomes as an integer is undefined, if it does not fit."""
    value = p.partner(shape)
    dtype = getattr(value, "dtype", np.dtype(float if value == "s" else bool))
    if dtype.kind in "fc" and x.dtype.kind in "iu":
        raise Misfit
    return value


_SLICES = """: | : | : | 1: | :-1 | 1:-1 | ::-1 | ::2 | 1::2 | 0 | -1 | 2: | :-2 | :3
    | -2: | ::-2 | 1::3 | :{n} // 2 | {n} // 2: | None, : | :1 | -2::-1"""


@family("maps", 4)
def binary(p):
    x = p.array((2, 1, 2, 3, 0))
    form = p.one_of(
        """{} + {} | {} * {} | {} - {} | {} + {} | {} * {} | np.maximum({}, {})
        | np.minimum({}, {}) | np.fmax({}, {}) | {} < {} | {} & {} | {} ^ {}
        | {} // (abs({}) + 1) | {} % (abs({}) + 2) | np.logical_or({}, {})"""
    )
    p.let(form.format(*p.shuffled([x, p.partner(x.shape)])))


@family("maps", 2)
def unary(p):
    x = p.array((2, 1, 2, 3, 0))
    form = p.one_of(
        """-{0} | abs({0}.real) | {0} * {0} | {0} ** 2 | np.maximum({0}, 0) | ~{0}
        | np.sign({0}.real) | np.clip({0}, 0, 2) | {0}.conj() | {0}.imag | {0}.real
        | np.isnan({0}) | np.floor({0} / 2) | np.floor(np.sqrt(abs({0}.real)))
        | np.rint(3 * np.tanh({0}.real)) | {0}.copy() | np.asfortranarray({0})"""
    )
    p.let(form.format(x))


@family("maps")
def cast(p):
    x, dtype = (
        p.array(),
        p.one_of(" | ".join([*p.dtypes, "f4 | f8 | i4 | ? | f2 | c8"])),
    )
    if x.dtype.kind in "fc" and dtype[0] in "iu":
        x = p.let(f"np.where(abs({x}.real) < 100, abs({x}.real), 0)")
    p.let(f"{x}.astype('{dtype}')")


@family("maps")
def where(p):
    x = p.array()
    p.let(f"np.where({mask_of(p, x)}, {p.partner(x.shape)}, {p.partner(x.shape)})")


@family("maps")
def outer(p):
    x, y = p.array((1, 2)), p.array((1, 2))
    form = p.one_of(
        """{}[:, None] - {} | np.multiply.outer({}, {}) | {}[..., None] * {}
        | {}[:, None, :] - {}[None, :, :] | np.outer({}, {})"""
    )
    p.let(form.format(x, y))


@family("maps")
def create(p):
    x = p.array()
    form = p.one_of(
        """np.zeros_like({0}) | np.ones({0}.shape, {0}.dtype) | np.full({0}.shape, 2)
        | np.arange({1}) | np.eye({1}, dtype={0}.dtype) | np.eye({1}, len({0}), 1)
        | np.arange({1})[::-1] % 3 + {0} | np.zeros(({1}, len({0}))) | {0} * {1}
        | np.zeros({0}.shape, {0}.dtype, order='F') | np.arange(1, {1}, 2)"""
    )
    p.let(form.format(x, f"{x}.shape[{p.axis(x)}]"))


@family("views", 3)
def slicing(p):
    x = p.array()
    p.let(f"{x}[{slices_of(p, x)}]")


@family("views")
def slicing_by_a_number(p):
    x = p.array()
    axis = p.pick(range(x.ndim))
    count = p.number() if p.one_in(3) else f"{p.array()}.shape[-1] // 3"
    form = p.one_of(":{0} | {0}: | :{1} - {0} * 3 + 1 | ::{0} + 2 | {0}::-1 | {0}")
    p.let(f"{x}[{_along(axis, x, form.format(count, f'{x}.shape[{axis}]'))}]")


@family("views", 2)
def transposing(p):
    x = p.array((2, 3))
    form = p.one_of(
        """{0}.T | {0}.transpose{1} | {0}.mT | np.flip({0}, {2}) | {0} + {0}.T
        | np.moveaxis({0}, {2}, 0) | {0}.diagonal() | {0}.diagonal(1, -1, 0)"""
    )
    p.let(form.format(x, p.shuffled(range(x.ndim)), p.axis(x)))


@family("views", 2)
def reshaping(p):
    x = p.array()
    form = p.one_of(
        """{0}.ravel() | {0}.reshape(-1) | {0}.flatten('F') | {0}.reshape(len({0}), -1)
        | {0}.reshape(-1, {0}.shape[-1]) | {0}.reshape({0}.shape[::-1])
        | {0}.reshape({0}.shape[::-1], order='F') | np.expand_dims({0}, -1)
        | {0}[: len({0}) // 2 * 2].reshape(len({0}) // 2, 2, *{0}.shape[1:])
        | {0}[..., : {0}.shape[-1] // 3 * 3].reshape(*{0}.shape[:-1], -1, 3)
        | np.broadcast_to({0}, (3, *{0}.shape)) | {0}.ravel()[::-1].reshape({0}.shape)
        | np.broadcast_to({0}[..., None], (*{0}.shape, len({0})))"""
    )
    p.let(form.format(x))


@family("views")
def stencil(p):
    x = p.array()
    axis, forms = p.axis(x), p.pick([("1:", ":-1"), ("2:", ":-2"), (":", "::-1")])
    left, right = (f"{x}[{_along(axis, x, form)}]" for form in forms)
    p.let(f"{left} {p.one_of('+ | - | *')} {right}")


@family("views", 2)
def joining(p):
    x = p.array()
    axis, pieces = p.axis(x), [x]
    function = p.one_of("concatenate | concatenate | stack")
    for _ in range(p.pick((1, 1, 2))):
        shape = list(x.shape)
        if function == "concatenate" and p.one_in(2):
            shape[axis] = p.pick([ONE, *p.extents])
        pieces.append(p.operand(shape))
    listed = ", ".join(map(str, p.shuffled(pieces)))
    p.let(f"np.{function}([{listed}], axis={axis})")


@family("reductions", 5)
def reduction(p):
    x = p.array()
    name = p.one_of("sum | sum | sum | sum | max | max | min | any | all | prod")
    operand = f"np.sign({x}.real)" if name == "prod" else x
    extras = p.one_of(" | | | , keepdims=True | , keepdims=True | , initial=1")
    p.let(f"{operand}.{name}(axis={axes_of(p, x)}{extras})")


@family("maps")
@family("reductions", 3)
def normalise(p):
    x = p.array()
    if not p.one_in(3):
        x = p.let(f"{x} % 3")  # Dear enough to be kept, not computed again.
    name = p.one_of("sum | max | min")
    axes = -1 if p.one_in(2) else axes_of(p, x)
    total = p.let(f"{x}.{name}(axis={axes}, keepdims=True)")
    p.let(f"{x} {p.one_of('- | - | * | == | +')} {total}")


@family("reductions", 3)
def nested_reduction(p):
    """A dear value, hoisted out of some of the loops that reduce it."""
    x = p.array()
    y = p.let(p.one_of("{0} % 3 | {0} % 3 | {0}.max(-1) | {0}.sum(0)").format(x))
    axis = p.pick(range(y.ndim + 1))
    (added,), rest = p.shape((1,)), y.shape[axis:]
    other = p.operand((added, *(p.pick((ONE, n)) for n in rest), *p.shape((1,))))
    form = p.one_of("np.maximum({}, {}) | {} * {} | {} - {}")
    z = p.let(form.format(f"np.expand_dims({y}, {axis})", f"{other}[..., 0]"))
    axes = p.pick([None, p.shuffled(range(z.ndim))[:2], (-2, -1)])
    total = p.let(f"{z}.{p.one_of('sum | sum | max')}({axes}, keepdims=True)")
    if p.one_in(2):
        p.let(f"{total} + {p.pick([z, f'np.expand_dims({y}, {axis})'])}")


@family("reductions")
def masked_reduction(p):
    x = p.array()
    form = p.one_of("sum(axis={}, where={}) | max(axis={}, where={}, initial=0)")
    p.let(f"{x}.{form.format(axes_of(p, x), mask_of(p, x))}")


@family("reductions")
def search(p):
    x = p.array()
    axis = None if p.one_in(4) else p.axis(x)
    p.let(f"{x}.{p.one_of('argmax | argmin')}(axis={axis})")


@family("reductions")
def scan(p):
    x = p.array()
    form = p.one_of(
        """{}.cumsum({}) | {}.cumsum({}) | np.maximum.accumulate({}, {})
        | np.sign({}.real).cumprod({}) | np.logical_xor.accumulate({}, {})"""
    )
    p.let(form.format(x, None if p.one_in(6) else p.axis(x)))


@family("reductions")
def statistic(p):
    x = p.array(kinds=REAL)
    form = p.one_of(
        """{0}.mean({1}) | {0}.var({1}) | {0}.std({1}) | np.linalg.norm({0}, axis={1})
        | ((w := np.exp({0} - {0}.max({1}, None, True))) / w.sum({1}, keepdims=True))
        | (({0} - {0}.mean({1}, keepdims=True)) / ({0}.std({1}, keepdims=True) + 1))"""
    )
    wide = x if x.dtype == float else p.let(f"{x}.astype('f8')")
    p.let(f"{form.format(wide, axes_of(p, x))}.astype('f4')", final=True)


@family("views")
def library_call(p):
    x = p.array((2, 3), "f")
    corner = p.one_of("..., :3, :3 | ..., :-3:-1, 1:3")
    p.let(f"np.rint(np.linalg.det({x}[{corner}] % 3))")


def index_for(p, x, axis, shape):
    computed = [y for y in p.variables if y.dtype.kind == "i" and y.shape == shape]
    if computed and p.one_in(2):
        return p.let(f"{p.pick(computed)}.astype('i8') % {x}.shape[{axis}]")
    return p.parameter(shape, p.one_of("i8 | i8 | i4"), within=x.shape[axis])


def _lookup(p, x, ranks):
    """An index with integer arrays in it."""
    first, shape = p.pick(range(x.ndim)), p.shape(ranks)
    items = [p.one_of(": | : | : | : | ::-1 | 1: | 0") for _ in x.shape]
    for axis in sorted({first, p.pick(range(x.ndim)) if p.one_in(3) else first}):
        items[axis] = str(index_for(p, x, axis, shape))
    return ", ".join(items)


def _shape_of(p, expression):
    shape = p.let(expression, final=True).shape
    del p.lines[-1], p.results[-1]
    return shape


@family("lookups", 4)
def gather(p):
    x = p.array()
    p.let(f"{x}[{_lookup(p, x, (1, 1, 1, 2, 0))}]")


@family("lookups")
def best_of_each_row(p):
    x = p.array((2,))
    best = p.let(f"{p.operand(x.shape)}.argmax(1)")
    p.let(f"{x}[np.arange(len({x})), {best}]")


@family("lookups", 3)
def scatter(p):
    x = p.array()
    index = _lookup(p, x, (1,))
    value = _storable(p, x, _shape_of(p, f"{x}[{index}]"))
    if p.one_in(2):
        p.do(f"{x}[{index}] {p.one_of('= | +=')} {value}", x)
    else:
        index = index.replace("::-1", "slice(None, None, -1)")
        index = index.replace("1:", "slice(1, None)").replace(":", "slice(None)")
        p.do(f"np.{p.one_of('add | maximum')}.at({x}, ({index}), {value})", x)


@family("lookups", 2)
def masked_write(p):
    x = p.array()
    form = p.one_of(
        """{0}[{1}] = 1 | {0}[{1}] *= 2 | {0}[{1}] = {2}[{1}] | {0}[{1}] += {2}[{1}]
        | np.add({0}, {2}, out={0}, where={1})"""
    )
    y = p.operand(x.shape)
    if not np.can_cast(y.dtype, x.dtype, "same_kind"):
        y = x
    p.do(form.format(x, mask_of(p, x), y), x)


@family("lookups", 2)
def masked_read(p):
    x = p.array()
    mask = mask_of(p, x)
    if x.ndim > 1 and p.one_in(2):
        mask = p.let(f"{mask}[:, {', '.join('0' * (x.ndim - 1))}]")
    p.thin(mask)
    if p.one_in(3):
        p.let(f"{p.operand(mask.shape)}[{mask}]")
    p.let(f"{x}[{mask}]")


_WRITES = "= | = | += | += | -= | *="


@family("updates", 4)
def region(p):
    x = p.array()
    target = f"{x}[{slices_of(p, x)}]"
    p.do(f"{target} {p.one_of(_WRITES)} {_storable(p, x, _shape_of(p, target))}", x)


@family("updates", 3)
def whole(p):
    y = p.array()
    x = p.operand(y.shape) if p.one_in(2) else y
    value = y if np.can_cast(y.dtype, x.dtype) and x != y else _storable(p, x, x.shape)
    form = p.one_of(
        """{0} += {1} | {0} -= {1} | {0} *= {1} | {0}[...] = {1} | {0}[::-1] = {1}
        | np.maximum({0}, {1}, out={0}) | np.add({1}, 1, out={0})"""
    )
    p.do(form.format(x, value), x)


@family("updates", 3)
def overlapping(p):
    x = p.array()
    ranges = p.pick(
        [
            ("1:", ":-1", "1:"),
            ("1:-1", ":-2", "2:"),
            (":", "::-1", ":"),
            ("0", "-1", "1"),
            (":-1:2", "1::2", ":-1:2"),
        ]
    )
    moves = [p.shuffled(ranges) if p.one_in(2) else (":",) * 3 for _ in x.shape]
    a, b, c = (f"{x}[{', '.join(items)}]" for items in zip(*moves, strict=True))
    value = p.one_of(
        """{0} | {0} + {1} | {0} * 2 - {1} | {0}.T | {0}.max(-1, keepdims=True)
        | {0}.min(0) | {0} - {1}.max() | {0}[:1] | {0} - {1}.min(-1, keepdims=True)"""
    )
    p.do(f"{a} {p.one_of(_WRITES)} {value.format(b, c)}", x)


@family("products")
@family("updates")
def steps(p):
    """A time loop, whose kernels share their code."""
    x = p.array((2, 2, 1, 3))
    form = p.one_of(
        """{t} = {t} @ {w} % 5 | {t} = np.maximum({t} @ {w}, 0) @ {w}.T % 3
        | {t}[1:-1] = {t}[2:] - {t}[:-2] | {t} = {t} % 3 - ({t} % 3).max(0)
        | {t}[:-1] += {x}[1:]; {x}[1:] -= {t}[:-1] | {t} += {t} @ {w} % 2
        | {t} = np.concatenate([{t}[1:], {t}[:1]]) + {t}"""
    )
    w = p.operand((x.shape[-1],) * 2) if "{w}" in form else None
    t = p.let(f"{x}.copy()")
    p.do(f"for _ in range(3): {form.format(t=t, x=x, w=w)}", t)


@family("updates")
def product_in_place(p):
    x = p.array((2, 3))
    y = p.let(f"{x} @ {p.operand((x.shape[-1],) * 2)}")
    if not np.can_cast(y.dtype, x.dtype, "same_kind"):
        raise Misfit
    p.do(f"{x}[...] {p.one_of('= | += | -=')} {y}", x)
