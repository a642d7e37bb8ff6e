"""The rows of ``test_functions``."""

# ruff: noqa: E501

import numpy as np

_UFUNCS = sorted(
    {
        (ufunc.nin, ufunc.__name__)
        for ufunc in vars(np).values()
        if isinstance(ufunc, np.ufunc) and not ufunc.signature and ufunc is not np.isnat
    }
)
_CALLS = [f"np.{name}({'z' if nin == 1 else 'x, y'})" for nin, name in _UFUNCS]
_CALLS[_CALLS.index("np.ldexp(x, y)")] = "np.ldexp(x, k)"
# Its error is relative to the operands, so the result must stay away from 0.
_CALLS[_CALLS.index("np.logaddexp2(x, y)")] = "np.logaddexp2(abs(x), y)"

_TABLE = """
biuf: special.erf(z), special.erfc(z), special.gammaln(x)
special.expit(z), special.logit(x / 8), special.xlogy(x, y)
np.frexp(x * 1e-310), np.frexp(np.nextafter(x, 0)), np.modf(x * 1.25), np.frexp(3)
np.modf(z, x * 1.0, y * 1.0), np.divmod(x, 3, out=(x + 0, y + 0), where=k > 0)
np.add(x, y, out=z + 0j, where=k > 0), np.multiply.outer(x[:2], y[:, :2])
np.subtract.reduce(x), np.subtract.accumulate(x, 1), np.gcd.reduce(x, None)
f: np.logaddexp.reduce(x, 1), np.logaddexp.accumulate(x), np.hypot.reduce(x, (0, 1))
fc: np.divide.reduce(x[:, :3], 1, keepdims=True), np.subtract.reduce(x, initial=3)
np.bitwise_or.reduce(x, 1), np.minimum.accumulate(z), np.logical_or.accumulate(x, 1)
np.where(k, x, z), np.clip(z, 1, y), np.clip(x, 0, 2, out=y + 0j), x.astype("f2")
iufc: np.round(x / 4, 1), np.around(x * 9, -1), z.round(), np.round(x, 1, out=y * 1)
np.select([k == 0, k < 2], [x, y[:1]]), np.select([k > 0], [z], 0.5), np.select([k > 0], [1], x)
np.isclose(x, y), np.isclose(z, z, equal_nan=True), np.isclose(x, 1, 0.5, 0.25), np.isclose(2, x.sum())
np.nan_to_num(z), np.nan_to_num(z, nan=1, posinf=2.5, neginf=-3), np.nan_to_num(z.sum())
changed(z, lambda a: np.nan_to_num(a, False)), np.isposinf(z), np.isneginf(z)
np.polyval([1, -2, 3], x), np.polyval(y.ravel()[:3], x), np.polyval(x[:3], 0.5), np.polyval([], x)
np.angle(x), np.angle(x, True), np.sinc(x), np.real(x), np.imag(x), x.conjugate()
np.sum(x), np.prod(x[:2], 0), np.min(z, 1), np.max(z, 0), np.ptp(x), np.ptp(x, 1, keepdims=True)
np.any(x, 0), np.all(x, (0, 1), None, True), np.argmin(z, 1), np.argmax(z), np.amax(x), np.amin(x)
np.sum(x, 1, out=y.sum(1) + 0j), np.argmax(x, 1, k.sum(1)), np.any(x, 1, out=k.any(1))
biuf: np.sum(x * 1.0, 0, out=np.ones(x.shape[1], "f4")), np.mean(x, 1, out=np.ones(len(x))), np.cumsum(x, 0, out=np.ones(x.shape))
np.cumsum(x, 1), np.cumprod(x[:3], 0), np.count_nonzero(z), np.count_nonzero(x, 1, keepdims=True)
np.mean(x, 0), np.mean(x, where=k > 0), x.mean(1, where=k[:1] > 0, keepdims=True)
np.var(x, 1), np.std(x, 0, ddof=1), x.var(1, ddof=1, where=k > 0), x.std(mean=x.mean(keepdims=True))
np.average(x), np.average(x, 1, returned=True), np.average(x, weights=k + 1), np.average(x, 0, k)
np.average(x, 1, np.arange(x.shape[1]) + 1, True, keepdims=True), np.average(x, (1, 0), k.T + 0.5)
np.cov(x), np.cov(x, y, False), np.cov(x.ravel(), bias=True), np.cov(x[:, 0], y[:, 0], ddof=2)
np.cov(x, fweights=k.sum(0) + 1), np.cov(x, aweights=k.sum(0) + 0.5, fweights=k.sum(0) + 1)
np.corrcoef(x), np.corrcoef(x[:, 0], y[:, 0]), np.corrcoef(x, rowvar=False), np.corrcoef(x.ravel())
np.nansum(z, 0), np.nanprod(np.where(np.isinf(z), 2, z)[:2], 0), np.nancumsum(z, 1), np.nancumprod(z[:2], 0)
np.nanmin(z, 0), np.nanmax(z), np.nanargmin(z, 0), np.nanargmax(z, 1, keepdims=True)
np.nanmean(z, 0), np.nanvar(z[:, :3], 1, ddof=1), np.nanstd(z, 0, keepdims=True), np.nanmean(z, where=k > 0)
la.norm(x), la.norm(x, 1, 0), la.norm(x, np.inf), la.vector_norm(x, ord=3), la.matrix_norm(x)
la.norm(x, 2), la.norm(x, "nuc", keepdims=True), la.norm(x[None], -2, (2, 1))
np.dot(x, y.T), np.matmul(x.T, y), np.inner(x, y), np.outer(x[:, 0], y[:1]), np.tensordot(x, y), x.dot(y.T, out=x @ x.T)
np.vdot(x, y), np.vdot(x, y.T), np.vecdot(x, y), la.vecdot(x, y[:, :1], axis=0), np.matvec(x, y), np.vecmat(x, y.T)
np.kron(x[:2], y), np.kron(x[:, 0], y[:2]), np.kron(x, 2), np.kron(x.T, y[:2].T), la.outer(x[:, 0], y[:, 0])
np.cross(x[:, :3], y[:, :3]), np.cross(x[:3], [1, 2, 3], axisa=0), la.cross(x[:3], y[:3], axis=0)
np.einsum("ij,kj->ik", x, y), np.einsum(x, [0, 1], y, [0, 2], [2, 1]), la.multi_dot([x, y.T, x])
np.einsum("ij,kj->ik", x, k > 0, optimize=True), np.einsum("ij,ij", x, y, optimize=True), np.einsum("ij,kj,k", x, y, y[:, 0], optimize=True).sum(), np.einsum("ij,ij,ij", x, y, y, optimize=True), np.einsum("ij->", x, optimize=True)
la.matrix_power(x[:3] @ y[:3].T, 3), la.matrix_power(x[:3, :3], 6), la.matrix_power(x.T @ x, 0), la.matrix_power(x[:1, :1], 1)
la.matmul(x, y.T), la.tensordot(x, y), la.trace(x), la.diagonal(x), la.matrix_transpose(x), np.matrix_transpose(x)
np.take(x, [0, -1]), x.take(k, 1), np.take(x, k * 9 - 9, 0, mode="wrap"), np.take(x, k * 9 - 9, mode="clip")
np.take(x, 0, 1), np.take(x, k * 4, 0), np.take(x, 0), x.take(k[:, 0], 0, y.copy()), np.flatnonzero(x), np.nonzero(x)
np.take_along_axis(x, k, 1), np.take_along_axis(x, k[:1], 0), np.take_along_axis(x, x.argmax(1, keepdims=True), 1), np.take_along_axis(x, k.ravel() % x.size, None)
changed(x, lambda a: np.put_along_axis(a, k[:, :1], 1, 1)), changed(x, lambda a: np.add.at(a, (k, k), y))
x[k], x[k > 0], x[np.s_[1:, ::2]] * 1, x[np.index_exp[:1]], x[np.arange(len(x)), k[:, 0]]
changed(x, lambda a: np.copyto(a, y[:1], where=k > 0)), changed(x, lambda a: np.copyto(a, 1.5)), changed(x, lambda a: np.fill_diagonal(a, 1))
np.reshape(x, -1), np.ravel(x), np.transpose(x), np.swapaxes(x, 0, 1), np.moveaxis(x, 0, 1), np.squeeze(x), np.expand_dims(x, 1)
np.atleast_1d(x, 2), np.atleast_2d(x[:, 0]), np.atleast_3d(x, x[:, 0], x.sum()), np.atleast_3d(x) * 1, x.view()
np.broadcast_to(x, (2, *x.shape)), [a * 1 for a in np.broadcast_arrays(x, y[:, :1])]
np.flip(x) * 1, np.flipud(x), np.fliplr(x) * 1, np.rot90(x) * 1, np.rot90(x, 2) * 1, np.rot90(x, -1) * 1, np.rot90(x, 4)
np.roll(x, 1), np.roll(x, -2, 0), np.roll(x, (1, 40), (0, 1)), np.roll(x, len(x), (0, 1)), np.roll(x, -k.sum(), 1)
np.pad(x, 1), np.pad(x, ((0, 2), (len(x), 1)), constant_values=(1, 2.5)), np.pad(x[:, 0], (2, 0), "edge")
np.pad(x, 2, "wrap"), np.pad(x, (1, 3), "reflect"), np.pad(x, 3, "symmetric"), np.pad(x, ((0, 0), (1, 2)), "edge")
np.pad(x[:, :3], ((0, 0), (7, 9)), "wrap"), np.pad(x[:3], 8, "reflect"), np.pad(x[:3], 8, "symmetric")
np.pad(x, 1, "maximum"), np.pad(x, 2, "minimum"), np.pad(x[:, 0], 1, "mean")
np.diag(z[:, 0]), np.diag(x[:, 0], 2), np.diag(x[:, 0], -1), np.diag(x), np.diag(x, 1) * 1, np.diagonal(x), np.trace(x)
np.triu(z), np.tril(z, -1), np.triu(x[None], 2), np.tril(x[:, 0]), np.tri(*x.shape, 1), np.tri(len(x), dtype=x.dtype)
np.concatenate([x, y]), np.concatenate(x[:2]), np.stack([x, y], 1), np.hstack([x, y]), np.vstack([x, y]), np.dstack([x, y])
np.column_stack([x[:, 0], y, k[:, 0]]), np.append(x, np.int64(1)), np.append(x.astype(complex), 1), np.append(x, y, 1), np.concatenate([x, y], out=np.vstack([x, y]) + 0j)
np.split(x, 3), np.split(x, [2, 5], 1), [a * 1 for a in np.array_split(x, 4, 1)], np.hsplit(x, [1]), np.vsplit(x, 1), np.dsplit(x[None], [3])
np.r_[x, y], np.r_[0, x[:, 0], 2.5], np.r_[1 : len(x), 0:1:3j], np.c_[x[:, 0], y], np.c_[x.sum(), 1], np.c_[x[None], y[None]]
np.block([[x, y], [y, k]]), np.block([x[:, 0], 1]), np.block([[x[:1]], [y.sum(0)]]), np.vander(x[:, 0], 3), np.vander(x[:3, 0], increasing=True)
x[np.ix_(k[:, 0], [0, -1])], x[np.ix_(k[:, 0] > 0)], np.ix_(k[:, 0], [1]), np.diag_indices(len(x)), np.diag_indices_from(x @ y.T), np.triu_indices(len(x), 1), x[np.tril_indices(len(x), m=x.shape[1])], x[np.tril_indices_from(x, -1)], np.triu_indices_from(x, 1)
np.diff(x), np.diff(x, 2, 0), np.diff(x, prepend=0, append=y), np.diff(x, 0), np.diff(x[:2], 5, 0)
iufc: np.gradient(x), np.gradient(x, 0.5, axis=1, edge_order=2), np.gradient(z, 2, 0.25)
iufc: np.gradient(x, (k[0] + 1).cumsum(), axis=1), np.gradient(x, (k[:, 0] + 1).cumsum(), axis=0, edge_order=2), np.gradient(z[:, 0], np.arange(len(x)))
np.trapezoid(x), np.trapezoid(x, dx=0.5, axis=0), np.trapezoid(x, k), np.trapezoid(x, k[:, 0], axis=0)
np.repeat(x, 2), x.repeat(len(x), 1), np.repeat(x, k[:, 0], 0), np.repeat(x[:2], [2, 1], 0), np.repeat(2.5, 3), np.repeat(x, [2], 1)
np.tile(x, 2), np.tile(x, (2, 1, 3)), np.tile(x, 1), np.tile(x[:, 0], (len(x), 1)), np.tile(x, 0)
np.lib.stride_tricks.sliding_window_view(x, 3, 1), np.lib.stride_tricks.sliding_window_view(x, (2, 1)).sum((2, 3))
np.zeros(x.shape, x.dtype), np.ones(x.shape, x.dtype), np.full(x.shape, x.sum()), np.empty(x.shape, x.dtype) [:0], np.ndarray(x.shape, dtype=x.dtype)[:0], np.eye(len(x), dtype=x.dtype), np.identity(len(x), x.dtype)
np.zeros_like(x), np.ones_like(x), np.full_like(x, 2), np.empty_like(x)[:0], np.asarray(x), np.asanyarray(x), np.array(x), np.copy(x)
np.isrealobj(x), np.can_cast(x.dtype, "f4"), np.iinfo(k.dtype).max, np.broadcast_shapes(x.shape, (2, 1, 1)), np.dtype(x.dtype), np.promote_types(x.dtype, "i2")
np.ascontiguousarray(x), np.asfortranarray(x), np.astype(x, "c8"), np.shape(x), np.ndim(x), np.size(x)
iufc: np.arange(len(x), dtype=x.dtype), np.arange(1, stop=len(x), step=2), np.arange(2, len(x), 3, x.dtype)
np.linspace(0, 1, len(x)), np.linspace(-1, len(x), 7, False, True), np.linspace(0, 9, x.size, dtype=x.dtype), np.logspace(0, 1, len(x))
np.linspace(x[:, 0], y[:, 0], 5), np.linspace(x.copy(), 3, 4, axis=-1), np.linspace(x.sum(), 0.5, len(x), retstep=True), np.linspace(0, 5e-324, 4)
np.meshgrid(x[:, 0], y.sum(0)), np.meshgrid(x[:, 0], [1, 2], y[:2], indexing="ij"), np.meshgrid(x[:, 0], y[:, 0], sparse=True)
[a * 1 for a in np.meshgrid(x[:, 0], y.sum(0), copy=False)], np.indices(x.shape), np.indices(x.shape, sparse=True)
i: np.mgrid[: len(x), 1 : x.shape[1]], np.mgrid[0 : 1 : len(x) * 1j, 0:2:0.3], np.mgrid[: len(x)], np.mgrid[-1:1:5j], np.ogrid[: len(x), 0:1:3j]
np.sort(z), np.sort(x, None), np.argsort(x, 0, "stable"), x.argsort(stable=True), changed(x, lambda a: a.sort(0))
np.partition(x, 1), np.argpartition(x, [0, 2], 0), x.argpartition(0, None)
np.median(x), np.median(z, 0), np.median(x[None], (0, 2), keepdims=True), np.nanmedian(z, 1)
np.percentile(x, 30), np.percentile(x, [25, 75], 1), np.percentile(x, len(x) / 2, 0, method="lower"), np.quantile(x, 1 / x.shape[1], keepdims=True)
np.nanpercentile(z[1:] if len(z) > 1 else y[:, :1].sum(0), 50), np.nanquantile(np.vstack([x, x.sum(0)]), 0.5, 0)
np.searchsorted(np.sort(x.ravel()), y), np.sort(x[:, 0]).searchsorted(1, "right"), np.searchsorted(x[:, 0], y, sorter=x[:, 0].argsort())
np.interp(k / 2, np.arange(len(x)), x[:, 0]), np.interp(0.5, [0, 1], [2, 4]), np.interp(x, [0, 1], [2, 4], len(x) / 2, -1)
np.convolve(x.ravel(), y[:, 0]), np.convolve(x[:, 0], y.ravel(), "same"), np.convolve(x[:, 0], [1, 2], "valid"), np.correlate(x.ravel(), y[:, 0])
iuf: np.histogram(x), np.histogram(x, len(x) + 1, (0, len(x) / 2), True), np.histogram(x, [0, 1, 3], weights=y), np.histogram(x * 1.0, "auto"), (lambda edges: (edges, np.histogram(x, edges)))(np.arange(4.0))
np.bincount(k.ravel()), np.bincount(k.ravel(), x.ravel(), 5), np.bincount(x.ravel()), np.bincount(k[:, 0], x[:, 0]) / np.bincount(k[:, 0])
np.fft.fft(x), np.fft.ifft(x, 8, 0, "ortho"), np.fft.rfft(x), np.fft.irfft(x), np.fft.hfft(x, 5), np.fft.ihfft(x, axis=0)
np.fft.fft2(x), np.fft.ifft2(x, (4, 5)), np.fft.rfft2(x), np.fft.irfft2(x, x.shape)
np.fft.fftn(x), np.fft.ifftn(x, axes=[0]), np.fft.rfftn(x, (3, 6), (1, 0)), np.fft.irfftn(x)
np.fft.fftshift(x), np.fft.ifftshift(x, 1), np.fft.fftfreq(len(x), 0.5), np.fft.rfftfreq(x.size)
np.take(x[k > 1], [0]), np.roll(x[k > 0], 1), np.repeat(x[k > 0], 2), np.sort(x[k > 0]), np.nanargmax(z[k > 1])
x[k > 0][1:], x[k > 0][:3] + 1, x[k > 0][::2] * 1, x[k > 0][-3:] * 1, x[k > 0][3::-2] * 1, x[k > 5][1:].sum(), np.r_[1, x[k > 0], 2][2:-2] * 2
np.diff(x[k > 0], 2), x[k > 0][2:] - np.diff(x[k > 0])[1:], x[k > 0][1:-1] * y[k > 0][2:], np.trapezoid(x[k > 0], y[k > 0]), x[k > 1][1:].max()
x[k > 0][0], x[k > 1][-1], x[k > 0][len(x[k > 0]) // 2], x[k[:, 0] > 0][-1, 1:] * 2, x[k[:, 0] > 0][1:] @ y.T, changed(x[k > 0], lambda a: a[1:].fill(1))
x[: k.max()], x[: k.max()] * y[: k.max()], x[k.argmax() % 3 :].sum(0), x[:, -k.max() : k.sum() : 2] * 2, x[int(k.max()) :: -1] + 1, changed(x, lambda a: a[k.max() :].fill(1))
np.eye(k.max() + 1, dtype=x.dtype)[k.copy()], np.full((2, k.sum() % 7 - 1), x.sum()), np.arange(k.sum()) * np.ones(k.sum(), x.dtype), np.arange(k.min() - 1), np.arange(1, len(x[k > 0])), np.arange(np.int32(3))
np.bincount(k.ravel(), minlength=3) * x.ravel()[:3], np.bincount(k.ravel(), minlength=4).reshape(2, 2) * 2, np.bincount(k.ravel())[1:], changed(x[:, :3], lambda a: np.add(a, np.bincount(k.ravel(), minlength=3) > 0, out=a))
biuf: float(x.sum()) / float(y.sum()), float(x.sum()) ** 2, float(x.min()) ** -1, round(float(x.mean(dtype="f8")), 3), round(x.sum() / 8, 1), len(x[k > 0]) / x.size, 1j / float(x.sum())
biuf: math.sqrt(x.sum()), math.log(abs(float(x.sum()))), math.exp(float(x.sum()) / 99), math.exp(float(y.sum()) * 1e9), math.atan(len(x[k > 0])), math.acos(x.min()), math.tanh(z.sum())
int((x != 0).sum()) / x.size, 2 * int((k > 0).sum()) - int(x.argmax()), divmod(int(x.argmin()), x.shape[1]), -int(k.astype("i1").min()) * len(x), 1 / int((k > 1).sum())
np.allclose(x, y), np.allclose(z, z, equal_nan=True), np.array_equal(x, x + 0), np.array_equal(z, z), np.array_equal(z, z, True), np.array_equal(x, y[1:]), np.array_equal(x, 1)
np.insert(x, 0, 1), np.insert(x, -1, y[0], 0), np.insert(x, x.shape[1], y[:, 0], 1), np.insert(x[:, 0], 1, [1, 0]), np.delete(x, 0), np.delete(x, -1, 1), np.delete(x, len(x) // 2, 0)
np.argwhere(x), np.unravel_index(x.argmax(), x.shape), np.unravel_index(k.sum(), (5, 7, 2)), np.isin(x, [0, 1]), np.isin(z, y[:1], invert=True), np.digitize(x, [0, 1, 3]), np.digitize(z, [2, 0], True)
f: np.hanning(len(x)), np.hamming(x.shape[1]), np.blackman(len(x) - 1), np.unwrap(x.astype("f8") * 4), np.unwrap(z.astype("f4") * np.pi, axis=0)
np.fromfunction(lambda i, j: i * 2 + j, x.shape, dtype=int) * x, np.fromfunction(lambda i, by: i / by, (len(x),), by=2)
np.var(x, correction=1), np.nanstd(z, 0, correction=1), x.sum().max(0), np.sum(x.sum(), -1), np.trace(x, out=np.zeros((), complex)), np.concatenate([x.real, k], dtype="f4", casting="unsafe")
np.matmul(x, y.T, dtype=complex), np.vecdot(x, y, keepdims=True), np.vecdot(x, y, axis=0, keepdims=True, dtype="c8"), np.vecdot(x, y, out=np.zeros(len(x), complex)), np.pad(x, 1, "reflect", reflect_type="even")
changed(x, lambda a: np.bitwise_xor.at(a, (k, k), y)), changed(x, lambda a: np.fmax.at(a, (k, k), z)), changed(x != 0, lambda a: np.logical_and.at(a, (k, k), y != 0))
np.unique(x), np.unique(z, True, True, True), np.unique(k, return_counts=True, axis=0), np.unique(z, equal_nan=False), np.union1d(x, k), np.intersect1d(x, y), np.setdiff1d(k, [1])
np.lexsort(x), np.lexsort((x[:, 0], k[:, 0])), np.add.reduceat(x, [0, 0]), np.maximum.reduceat(z, k[:, 0] * 0, axis=1), np.isin(x, [0, 1], True, kind="sort"), np.diagflat(x[:2, :3], 1)
biu: np.packbits(x), np.packbits(x, 0, bitorder="little"), np.unpackbits(x.astype("u1"), axis=1)
iuf: np.histogram2d(x[:, 0], y[:, 0]), np.histogram2d(x[:, 0], k[:, 0], (3, [0, 1, 4]), weights=y[:, 0]), np.histogram2d(x[:, 0], y[:, 0], np.arange(4.0), density=True)
np.polyfit(np.arange(len(x)), x, 2), np.polyfit(np.arange(len(x)), y[:, 0], 0, w=k[:, 0] + 1), la.pinv(x, rtol=0.1), la.matrix_rank(x, rtol=0.5)
la.solve(S, x), la.inv(S), la.pinv(x), la.cholesky(S), la.det(S / 999), la.slogdet(S), la.matrix_power(S / 999, -2)
la.eigh(S), la.eigvalsh(S), la.eig(S + 0j), la.eigvals(S + 0j), la.svd(x), la.svdvals(x), la.qr(x)
la.lstsq(x, y), la.lstsq(x[:, :2], y[:, 0], 1 / x.shape[1]), la.matrix_rank(x), la.cond(S), la.tensorinv(S, 1), la.tensorsolve(S, x[:, 0])
"""

_DEFINITE = "(np.diag(k[:, 0] + 999).astype(np.result_type(x, 'f4')) + k @ k.T / 9).astype(np.result_type(x, 'f4'))"

ROWS = [
    *(", ".join(_CALLS[start : start + 8]) for start in range(0, len(_CALLS), 8)),
    *_TABLE.replace("(S", f"({_DEFINITE}").strip().split("\n"),
]

CORNERS = (
    """
np.take(x[k > 5], [0]); np.take(x, 1.5); np.take(x[:, :0], [99], 0); np.take(x, k > 0)
np.linspace(np.inf, np.inf, 3, retstep=True); np.linspace(z[:, 1], z[:, 1], 4); np.array(k, "q", copy=np.False_)
np.gradient(np.arange(4.0), 2**60 + np.array([0, 1, 3, 6])); np.gradient(np.arange(3.0), np.array([2**63 + 9, 2**63, 5], "u8"))
np.pad(x, np.uint8(1)); np.pad(x, -1); np.pad(x, 1, constant_values=300); np.pad(x.sum(), 1)
np.roll(x, 1.5); np.roll(x.sum(), 1); np.repeat(x, -1); np.repeat(x[:2], [1, -1], 0); np.tile(x.sum(), ())
np.split(x, [5, 2]); np.split(x, 0); np.array_split(x + 1, 20); np.diag([]); np.tril(2); np.diff(x, 0, 5)
np.sum(x, 0, out=k.sum(0)); np.mean(x, 1, out=x[:, 0]); np.ptp(x, 1, out=x[:, 0]); np.max(x, initial=None)
np.average(x, weights=k * 0); np.cov(x, aweights=-k[0]); np.cov(x, fweights=k[0] / 2); np.nanvar(z, ddof=999)
np.subtract.reduce(x, None); np.power.reduce(x[:2]); np.hypot.reduce(x[:1]); np.sin.reduce(x); np.equal.reduce(x > 0)
np.linspace(0, np.inf, 3); np.linspace(x, y, 0); np.linspace(0, 1, 1, retstep=True); np.mgrid[2:5:1j, 0:2]; np.mgrid[3:0, 0:2]
changed(x, lambda a: np.copyto(a, 1.0, "equiv")); changed(x, lambda a: np.copyto(a, 300)); changed(x, lambda a: np.modf(a, out=(a, a)))
changed(x, lambda a: np.fill_diagonal(a, a[::-1, 0][: min(a.shape)])); changed(x, lambda a: np.subtract.at(a, (k, k), k))
np.select([k > 0], [x], -1); np.select([k], [x]); np.nan_to_num(z, nan=np.inf); np.gradient(x, 0, edge_order=2)
np.percentile(z, np.float64(50)); np.percentile(x, 101); np.nanpercentile(z * np.nan, [50], 0); np.histogram(z); np.bincount(k[:, 0] - 1)
np.bincount(k[0] * 3, minlength=5) + np.ones(5); np.bincount(k[0] * 2, minlength=4).reshape(2, 2); x[k > 5][0]; x[:: k.max()]; x[: k.max() : 0]; x[: x.sum()]; x[: k.any()]
changed(x, lambda a: a[::2][: k.min() + 1].ravel().fill(1)); changed(x, lambda a: np.ascontiguousarray(a[:: -1][: k.min() + 1]).fill(1)); x[::2][: k.min() + 1].reshape(-1)
np.concatenate([x.T[:, : k.min() + 1], y.T.copy()], 1); np.einsum("ij,ij->i", x[:, :1], k > 0, optimize=True); np.einsum("ij,kj", x, y, optimize=True, dtype=complex)
int(k.sum()) * 2**62; int((x * 1e18).astype(int).sum()) * 4; int(k.argmax()) // 0; float(x.sum()) ** 0.5; (-float(x.sum())) ** 0.5; math.sqrt(x); int(k.argmax()) ** -1; round(x.sum())
np.eye(k.min() + 1)[k.T.copy().T * 0]; np.eye(k.max() + 1)[k.T]
np.mean(x.sum(), 0); np.var(x.sum(), 0); np.nanmean(x.sum(), 0); x.sum().sum(1); x.sum().sum((0,)); x.var(correction=1); np.var(x, ddof=1, correction=1); np.hanning(2.5); np.zeros(k.any())
np.insert(x, 999, 1); np.insert(x, [1], 1, 0); np.insert(x, 0, 300); np.insert(x, 0, y[None], 0); np.delete(x, True); np.delete(x, x.size); np.argwhere(x.sum()); np.unravel_index(k, (2, 2)); np.unravel_index(0, ())
np.quantile(x, 0.5, weights=k + 1, method="inverted_cdf"); np.digitize(x, [0, 2, 1]); np.take_along_axis(x, k); changed(x, lambda a: np.logical_or.at(a, (k, k), y)); np.matmul(x, y.T, dtype=bool)
np.bincount(k[k > 5], x[k > 5]); np.fft.fft(x[k > 5]); np.sort(x, kind="foo"); np.cross(x[:, :2], y[:, :2])
""".strip()
    .replace("\n", "; ")
    .split("; ")
)

WITH_A_NUMBER = (
    """
np.roll(x, n, 0); np.pad(x[0], (n, 2), constant_values=n); np.pad(x[:, 0], n, "reflect"); np.pad(x[:, 0], (1, n), "wrap")
np.pad(x[:, 0], n, "symmetric"); np.diag(x[0], n); np.triu(x, n); np.repeat(x, n, 0); np.tile(x[0], n); np.take(x, n, 0)
[a * 1 for a in np.split(x, [n])]; np.lib.stride_tricks.sliding_window_view(x, n, 0) * 1; np.linspace(n, 2.5, n)
np.mgrid[1:n, 0 : 1 : n * 1j]; np.fft.irfft(x, n); np.fft.rfft(x, n); np.fft.fftfreq(n); np.histogram(x, n, (0, n / 2))
np.percentile(x, n * 4.5); np.bincount(k[0], minlength=n); np.convolve(x[0, :n], y[:, 0], "valid"); np.var(x, 0, ddof=n)
np.cov(x, ddof=n); np.isclose(x, n / 2, n / 9); np.gradient(x, n / 2, axis=0); np.nan_to_num(z, nan=n); np.partition(x[0], n)
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
