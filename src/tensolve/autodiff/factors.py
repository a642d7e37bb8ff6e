"""The rules of the LU and QR factorisations, for real matrices of any shape."""

from tensolve.autodiff.linalg import below, by_numpy, columns_of, real_matrix, solve
from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value, call, iota, joined
from tensolve.symbolic import ZERO, Expr


def _lower(x: Value) -> Value:
    """Without the diagonal."""
    return (below(x) > 0).choose(x, 0)


def _upper(x: Value) -> Value:
    return (below(x) <= 0).choose(x, 0)


def _resized(x: Value, axis: int, extent: Expr) -> Value:
    return x.padded(axis, ZERO, extent - x.shape[axis])


def of_qr(use: Use) -> Parts:
    a = real_matrix(use)
    *batch, rows, columns = a.shape
    least = a.w.sizes.lesser(columns, rows)
    shapes = (*batch, rows, least), (*batch, least, columns)
    q, r = use.results if len(use.results) == 2 else by_numpy("qr", [a], *shapes)
    given = (None, *use.cotangents)[-2:]
    of_q, of_r = (g or a.zeros(x.shape) for g, x in zip(given, (q, r), strict=True))
    whole, q, r = of_q, q.slice(-1, 0, least), r.slice(-2, 0, least)
    of_q, of_r = of_q.slice(-1, 0, least), _upper(of_r.slice(-2, 0, least))
    if whole.shape[-1] != least and given[0] is not None:
        of_q += _through_complement(q, whole.slice(-1, least, rows - least))
    if least != columns:
        # The columns past the square part are `q.T` times those of the matrix.
        extra, of_extra = (x.slice(-1, least, columns - least) for x in (r, of_r))
        of_q += q @ extra @ of_extra.mT
        r, of_r = r.slice(-1, 0, least), of_r.slice(-1, 0, least)
    product = r @ of_r.mT - of_q.mT @ q
    mirrored = (below(product) <= 0).choose(product.mT, product)
    square = solve(r, (of_q + q @ mirrored).mT).mT
    yield a, square if least == columns else joined([square, q @ of_extra], a.ndim - 1)


def _through_complement(q: Value, g: Value) -> Value:
    """Reflections complete ``q`` by ``[0, I] - w @ z.T``, where ``w = I - q``."""
    (rows, n), w = q.shape[-2:], below(q).equals(0).cast(q.dtype) - q
    top, bottom = w.slice(-2, 0, n), w.slice(-2, n, rows - n)
    inverse: Value = by_numpy("pinv", [top], top.shape)[0]
    z, of_bottom = bottom @ inverse, g.mT @ w @ inverse.mT
    return g @ z + joined([-z.mT @ of_bottom, of_bottom], q.ndim - 2)


def of_lu(use: Use) -> Parts:
    given = use.named()
    a = real_matrix(use._replace(arguments=(given["a"],)))
    (rows, columns), least = a.shape, a.w.sizes.lesser(*a.shape[::-1])
    dtype = use.results[0 if use.name == "lu_factor" else -1].dtype
    returns = [((rows,) * 2, dtype), ((rows, least), dtype), ((least, columns), dtype)]
    order, low, up = call("scipy.linalg:lu", [a], returns, check_finite=False)
    if use.name == "lu_factor":
        of_low, of_up = use.g.slice(1, 0, least), use.g.slice(0, 0, least)
    else:
        pairs = zip(use.cotangents[-2:], (low, up), strict=True)
        of_low, of_up = (g or x.zeros(x.shape) for g, x in pairs)
        of_low = order.mT @ of_low if given["permute_l"] else of_low
    # Identities complete both factors to squares.
    left, right = _resized(low, 1, rows), _resized(up, 0, columns)
    left = below(left).equals(0).choose(1, left)
    right = (below(right).equals(0) & (iota(a.w, columns) >= least)).choose(1, right)
    inner = _resized(_lower(left.mT @ of_low), 1, columns)
    inner += _resized(_upper(of_up @ right.mT), 0, rows)
    yield a, order @ solve(right, solve(left.mT, inner).mT).mT


def of_lu_solve(use: Use) -> Parts:
    given, g, x = use.named(), use.g, use.results[0]
    (packed, pivots), b, is_turned = given["lu_and_piv"], given["b"], given["trans"]
    if g.is_complex:
        raise use.refusal("of complex numbers")

    def solved(order: Value, right: Value, trans: int) -> Value:
        arguments, returns = [(packed, order), right], [(g.shape, g.dtype)]
        return call(use.function, arguments, returns, trans=trans, check_finite=False)[
            0
        ]

    pulled = solved(pivots, g, int(not is_turned))
    yield b, pulled
    if use.varies(packed):
        in_place, lu = iota(g.w, b.shape[0]).cast(pivots.dtype), packed.cast(g.dtype)
        left, right = (b.cast(g.dtype), pulled) if is_turned else (g, x)
        product = -columns_of(solved(in_place, left, 1)) @ columns_of(right).mT
        low = below(lu).equals(0).choose(1, _lower(lu))
        yield packed, _lower(product @ _upper(lu).mT) + _upper(low.mT @ product)
