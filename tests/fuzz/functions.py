"""Statements that call the rest of NumPy, each spelt at trace time in the basic ones.

In a form, ``x`` is an array, ``y`` one of its shape, and ``k`` one of its axes.
"""

from tests.fuzz.statements import REAL, family, index_for


def _call(p, forms, ranks=(2, 1, 2, 3), kinds="biufc"):
    x, form = p.array(ranks, kinds), p.one_of(forms)
    y = p.operand(x.shape) if "{y}" in form else None
    return p.let(form.format(x=x, y=y, k=p.axis(x)))


@family("functions", 4)
def rearranging(p):
    _call(
        p,
        """np.roll({x}, 1, {k}) | np.roll({x}, -3) | np.roll({x}, (2, -1), (0, -1))
        | np.roll({x}, len({x}) // 2, 0) | np.pad({x}, 1) | np.pad({x}, (0, 2), 'edge')
        | np.pad({x}, (2, 1), 'wrap') | np.pad({x}, 1, 'reflect') | np.tile({x}, 2)
        | np.pad({x}, (1, 3), 'symmetric') | np.pad({x}, (2, 0), constant_values=3)
        | np.tile({x}, (3, 1)) | np.repeat({x}, 2, {k}) | np.repeat({x}, 3)
        | np.hstack([{x}, {y}]) | np.vstack([{x}, {y}]) | np.column_stack([{x}, {y}])
        | np.array_split({x}, 3, {k})[1] | np.split({x}, [1, 3], {k})[2]
        | np.lib.stride_tricks.sliding_window_view({x}, 3, {k}) | np.atleast_3d({x})
        | np.lib.stride_tricks.sliding_window_view({x}, 2, {k}).max(-1)""",
    )


@family("functions", 2)
def triangles(p):
    _call(
        p,
        """np.triu({x}) | np.tril({x}, -1) | np.triu({x}, 2) | np.diag({x})
        | np.diag({x}, 1) | np.diag({x}, -2) | np.kron({x}, {y}[..., :2])
        | np.linalg.matrix_power({x}, 3) | np.meshgrid({x}, {y})[1]
        | np.mgrid[: len({x}), 1 : {x}.shape[-1]]""",
        ranks=(2, 2, 1),
    )


@family("functions", 2)
def along_an_axis(p):
    _call(
        p,
        """np.diff({x}, axis={k}) | np.diff({x}, 2, {k}) | np.ptp({x}, {k})
        | np.diff({x}, axis={k}, prepend=0) | np.gradient({x}, axis={k}) * 2
        | np.count_nonzero({x}, {k}) | np.nansum({x}, {k}) | np.nanmax({x}, {k})
        | np.nancumsum({x}, {k}) | np.nanargmin({x}, {k}) | np.vdot({x}, {y})
        | np.vecdot({x}, {y}, axis={k}) | np.cross({x}[..., :3], {y}[..., -3:])""",
        kinds=REAL,
    )


@family("functions")
def pointwise(p):
    # Past the largest uint32, what NumPy rounds to varies with the element's place.
    _call(
        p,
        """np.select([{x} > 1, {y} < 0], [{y}, {x}], 2) | np.isclose({x}, {y})
        | np.nan_to_num({x}, posinf=3, neginf=-3) | np.polyval([2, 0, 1], {x})
        | np.round({x} // 2, -1) | np.clip({x}, {y}, 2)""",
        kinds=REAL,
    )


@family("functions")
def sorting(p):
    _call(
        p,
        """np.sort({x}, {k}) | np.argsort({x}, {k}, kind='stable')
        | np.median({x}, {k}) * 2 | np.searchsorted(np.sort({x}, None), {y})
        | np.bincount(({x} > 0).ravel(), minlength=2) | np.sort({x}, {k})[-2:]
        | np.argsort(-{x}.T, stable=True)[..., :2] | np.isin({x}, {y}) | np.unique({x})
        | np.percentile({x}, 50, {k}, method='lower') | np.digitize({x}, [-1, 0, 2])
        | np.histogram({x}, 4, (-2, 2))[0] | np.partition({x}, 0, None)[0]
        | np.convolve({x}.ravel(), {y}.ravel()[:3], 'same')""",
        kinds=REAL,
    )


@family("functions")
def editing(p):
    _call(
        p,
        """np.insert({x}, 1, 2, {k}) | np.insert({x}, -1, {x}.ravel()[:2])
        | np.delete({x}, 0, {k}) | np.delete({x}, -2) | np.isin({x}, {y}.ravel()[:2])
        | np.digitize({x}, [-1, 0, 2]) | np.vecdot({x}, {y}, axis={k}, keepdims=True)
        | {x}[np.unravel_index({y}.argmax(), {y}.shape)]
        | np.fromfunction(lambda *i: i[0] - i[-1], {x}.shape, dtype=int) * {x}""",
        kinds=REAL,
    )


@family("lookups", 2)
def measuring(p):
    """Sizes and Python numbers that the data decide. Each form stands alone."""
    x = p.array(kinds=REAL)
    form = p.one_of(
        """{x}[{m}][1:] * {y}[{m}][:-1] | np.diff({x}[{m}].real * 1, 2) | {x}[{m}][-1]
        | {x}[{m}][::-2] * 2 | {x}[{m}][-3:].sum() | np.r_[1, {x}[{m}], 2][2:-1] * 2
        | {x}[{m}][len({x}[{m}]) // 2] | {x}[: {n}] * {y}[: {n}] | {x}[..., {n} :]
        | {x}[{n} - 2 :: 2].sum(0) | {x}[-{n} :: -1].cumsum(-1) | np.argwhere({m})[1:]
        | {x}[..., 1 : {n}] @ {y}[..., 1 : {n}].mT | np.eye({n} + 1)[{m} * 1]
        | np.arange({n}) * np.ones({n}) | np.zeros(({n} - 1, len({x})))
        | np.bincount({m}.ravel() * {n}, minlength=4) * np.arange(4)
        | np.array_equal({x}, {y}) | 2 * int({m}.sum()) - int({y}.argmax()) // 2
        | len({x}[{m}]) / int({n})"""
    )
    y = p.operand(x.shape)
    mask = p.let(f"{y} {p.one_of('> | != | <=')} {p.one_of('0 | 2')}")
    p.thin(mask)
    count = f"({mask}.sum() % 5)"
    if p.one_in(5):
        p.do(f"{x}[{count} :] {p.one_of('= | *=')} {x}[{count} :][::-1]", x)
    else:
        p.let(form.format(x=x, y=y, m=mask, n=count), final=True)


@family("functions", 2)
def taking(p):
    x = p.array()
    axis = p.pick(range(x.ndim))
    if p.one_in(2):
        index = index_for(p, x, axis, p.shape((1, 2, 0)))
        mode = p.one_of("'raise' | 'wrap' | 'clip'")
        if mode == "'wrap'":
            # NumPy wraps by subtracting the extent, which may be 0, again and again.
            index = p.let(f"{index} % 64 - 32")
            mode = f"'wrap' if {x}.size else 'clip'"
        p.let(f"np.take({x}, {index}, {axis}, mode={mode})")
    else:
        shape = (*x.shape[:axis], *p.shape((1,)), *x.shape[axis + 1 :])
        p.let(f"np.take_along_axis({x}, {index_for(p, x, axis, shape)}, {axis})")
