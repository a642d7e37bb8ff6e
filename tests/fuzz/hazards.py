"""Statements that NumPy may warn about.

Those that feed others give whole numbers, infinities and NaN only.
"""

from tests.fuzz.statements import REAL, family, mask_of, slices_of


def within_errstate(p, line):
    if line.startswith("for") or not p.one_in(7):
        return line
    modes = p.one_of(
        """all='ignore' | divide='ignore' | invalid='ignore' | over='ignore'
        | all='warn', under='ignore' | divide='warn', invalid='ignore'"""
    )
    return f"with np.errstate({modes}): {line}"


def _call(p, forms, kinds=REAL, final=False):
    x, form = p.array((2, 1, 2, 3, 0), kinds), p.one_of(forms)
    y = p.partner(x.shape) if "{y}" in form else None
    k = p.axis(x) if "{k}" in form else None
    return p.let(form.format(x=x, y=y, k=k), final)


@family("hazards", 5)
def arithmetic(p):
    _call(
        p,
        """np.floor({x} / {y}) | np.trunc({y} / {x}) | {x} // {y} | {y} // {x}
        | {y} % {x} | np.fmod({x}, {y}) | {x} * {y} | {x} - {y} | {x} + {x} | {x} * 0
        | np.square({x}) | np.rint(6 / {x}) | np.divmod({y}, {x})[1] | {x} / {y} > 1
        | np.floor(np.sqrt({x})) | np.rint(np.log({x})) | np.rint(np.log2({x} - 1))
        | np.isinf(np.exp({x} * 400.0)) | {x} - {x} | {x} * -{y}
        | np.ldexp({x}, 15) | np.signbit({x}) & ({x} == 0) | np.floor(1 / -{x})""",
    )


@family("hazards", 3)
def function(p):
    _call(
        p,
        """np.log({x}) | np.log10({x}) | np.log1p({x}) | np.exp({x}) | np.expm1({x})
        | np.arcsin({x}) | np.arccosh({x}) | np.arctanh({x}) | np.sin({x}) | {x} ** -1.0
        | np.cosh({x}) | np.tan({x}) | {x} ** 0.5 | {x} ** 1.5 | {x} ** 3 | 2.0 ** {x}
        | np.power({x} * 1.0, {y}) | np.hypot({x}, {y}) | np.arctan2({x}, {y})
        | np.reciprocal({x} * 1.0) | 1 / (1 + np.exp(-{x})) | np.tanh({x})
        | np.cbrt({x}) | np.spacing({x}) | {x} / {y} | np.sqrt({x}) * {y}""",
        final=True,
    )


@family("hazards")
def narrowing(p):
    forms = """{x}.astype('f4') | {x}.astype('f2') | {x}.astype('i8') | {x}.astype('?')
        | {x}.astype('i4') | ({x} * 1j).astype('f8')"""
    _call(p, forms, "fc", final=p.one_in(2))


@family("hazards", 2)
def statistic(p):
    _call(
        p,
        """{x}.mean({k}) | np.nanmean({x}, {k}) | {x}[:0].mean() | np.nanmax({x}, {k})
        | {x}[:1].var(0, ddof=1) | np.linalg.norm({x}, axis={k}) | {x}.ravel()[0] / {y}
        | {x} / {x}.max({k}, keepdims=True) | {x}.max() * {x}.min() | 1 / {x}.sum()
        | np.var({x}.astype('f8'), {k}).astype('f4') | {x}.ravel()[:9].prod()""",
        final=True,
    )


@family("hazards", 3)
def partly_used(p):
    """NumPy warns of elements that nothing reads, but not of those under a mask."""
    x = p.array(kinds="f")
    form = p.one_of(
        """np.where({m}, 6 // {x}, 0) | (6 // {x})[{s}] | (6 // {x}).shape[0] + {x}
        | np.floor_divide(6, {x}, out=np.zeros_like({x}), where={m}) | 6 // {x}[{s}]
        | (6 // {x}[{m}]).sum() | (6 // {x})[{m}].sum() | (6 // {x}).sum(where={m})
        | np.where({m}, 0, np.floor(np.sqrt({x}))) | np.zeros_like({x} * {x})
        | np.concatenate([6 // {x}, {x}])[len({x}) :] | ({x} * {x} > 0).any()
        | (6 / {x} > 0) * 0 | np.where({m}.ravel()[0], 6 // {x}, 1) | ({x} / 0) ** 0"""
    )
    mask = mask_of(p, x) if "{m}" in form else None
    p.let(form.format(x=x, m=mask, s=slices_of(p, x)))


@family("hazards", 4)
def in_place(p):
    x = p.array(kinds="fi")
    form = p.one_of(
        """{x} //= {y} | {x} %= {y} | {x} *= {x} | {x} -= {y} | {x}[{m}] //= {y}[{m}]
        | np.floor_divide({y}, {x}, out={x}, where={m}) | {x}[{s}] //= {y}[{s}]
        | {x}[{s}] = 6 // {y}[{s}] | {x}[1:] //= {x}[:-1] | {x}[{m}] *= 2
        | {x}[{m}] = 6 // {x}[{m}] | {x}[...] = {y} * {y} | {x} += 1"""
    )
    y = p.operand(x.shape) if "{y}" in form else None
    mask = mask_of(p, x) if "{m}" in form else None
    same_kind = y is None or x.dtype.kind == "f" or y.dtype.kind in "biu"
    p.do(form.format(x=x, y=y if same_kind else x, m=mask, s=slices_of(p, x)), x)
