"""One line for each behaviour, against NumPy over sizes, layouts and dtypes."""

import math
import random

import numpy as np
import pytest

from tests.oracle import WHOLE_GRID, Interpreted, assert_same_outcomes, jitted

ELEMENTWISE = """
x + y, x - 1, 2 * x, x / y, x // y, x % 3, 7 % x, -x, +x, abs(x)
x < y, x <= 3, x == y, x != 2.5, x > -1, x >= 1000, -1000 < x
x & y, x | 1, x ^ y, ~x, x << 2, x >> 1
x**2, x**0.5, x**-1.0, x**3, 2.0**x, x**y, np.power(x, 2), np.float_power(x, 2)
x**-1
x * 1j, x + True, x * np.float32(2), x + np.int8(1), x + [1]
x + 1000
divmod(x, y), np.divmod(x, 2)
np.sqrt(x), np.exp(-abs(x)), np.log1p(x), np.arctan2(x, y), np.hypot(x, 1), np.sign(x)
np.floor(x), np.isnan(x), np.logical_and(x, y), np.logical_not(x), np.ldexp(x, 2)
np.add(x, y, dtype=np.float64), np.add(x, 1, order="F"), np.add(x, y, order="C")
np.add(x, y, out=x), np.multiply(x, 2, y)
np.add(x, 1.5, out=y, casting="unsafe")
np.negative(y, out=x, where=y > 4)
np.add(1, 2.0, out=x)
np.add.outer(x[:, :1], y.sum(0)), np.multiply.outer(2, x)
np.where(x > 4, x, 0), np.where(y, 1.5, x), np.where(True, 1, 2), np.where(x > 4)
np.clip(x, 2, 5), x.clip(y, 7.5), x.clip(max=4), np.clip(x, -1000, 1000), x.clip()
np.round(x / 7, 2), np.round(x * 9.0, -1), (x / 4).round()
x.real, x.imag, x.conj(), np.real(x * 1j), (x + 2j).imag, (x + 1j).conj()
x.astype(np.float32), x.astype(int), x.astype(bool), x.astype(x.dtype, copy=False)
x.copy(), np.copy(x), x.copy("K"), np.array(x), np.asarray(x), np.array(x, ndmin=4)
np.ascontiguousarray(x), np.asfortranarray(x), np.asarray(x, "f4"), np.float32(x)
x * x.shape[0], x / x.size, x + math.sqrt(len(x)), x * np.sqrt(x.shape[1])
x.shape, x.ndim, x.size, x.nbytes, x.dtype, np.size(x, 1), np.iscomplexobj(x)
x + x[:1], x + y[:, :1], x[:, None] * y, x.T[..., None] + y.T[:, None]
"""

REDUCTIONS = """
np.maximum.accumulate(x.ravel(), None)
np.maximum.accumulate(x, None)
x.sum(), x.sum(0), np.sum(x, -1, keepdims=True), x.sum((0, 1)), x.sum(())
x.sum(dtype=np.float32), x.sum(1, initial=3), x.sum(where=y > 4), (x > 4).sum()
x[:2].prod(0), x.any(), (x > 2).all(1), np.any(x > 8, axis=0, keepdims=True)
x.max(), np.amin(x)
x.max(0), x.min(0, keepdims=True)
x.max(1, initial=5), x.min(where=y > 4, initial=7)
x.argmax(), x.argmin(keepdims=True)
x.argmax(1), np.argmin(x, axis=-1, keepdims=True)
x.mean(), x.mean(0), np.mean(x, axis=1, keepdims=True), x.mean(dtype=np.float64)
x.var(), x.var(0, ddof=1), np.std(x, axis=1, keepdims=True), (x + 1j * y).var()
x.cumsum(), np.cumsum(x, 0), x[:, :2].cumprod(1), np.maximum.accumulate(x, 1)
np.add.reduce(x), np.logical_xor.reduce(x, 1), np.fmax.reduce(x, None, initial=0)
(x[:, None] * y.T[:1, :, None].T).sum(1), x.T[None].sum(0)
np.linalg.norm(x), np.linalg.norm(x, axis=1), np.linalg.norm(x, 1, 0, True)
np.linalg.norm(x, 3, axis=1), np.linalg.norm(x, 0, axis=1), np.linalg.norm(x, "fro")
np.linalg.norm(x, np.inf, axis=0), np.linalg.norm(x, 1), np.linalg.norm(x, np.inf)
np.trace(x), x.trace(1)
float(x.sum()), x.sum().item(), 2 * float(x.sum()) / 3 - 1, y * float(x.sum())
x.sum() ** 0.5, x.sum() ** 2, 1j * x.sum(), x.sum() + x.sum().T, x.sum()[...]
np.sum([x, y], axis=0), np.prod(x.shape), int(np.ceil(len(x) / 2)), np.sum([1, 2.5])
"""

SHAPES = """
x.T, x.transpose(1, 0), np.transpose(x), x.swapaxes(0, -1), x.mT, np.moveaxis(x, 0, 1)
x.ravel(), x.flatten(), x.T.ravel(), x.ravel("F"), x.flatten("F"), np.ravel(x, "A")
x.reshape(-1), x.reshape(1, x.size), np.reshape(x, x.shape[::-1]), x.reshape(x.shape)
x.reshape(-1, order="F"), (x + 1).reshape(x.shape[1], len(x)), x.reshape(-1, copy=True)
x.reshape(-1, 2)
x.reshape(len(x), 2, -1), x.reshape(2, -1, x.shape[1])
x.reshape(-1, copy=False)
x.squeeze(), np.squeeze(x[None], 0), np.expand_dims(x, (0, 2)), np.expand_dims(x, -1)
np.broadcast_to(x, (2, *x.shape)), np.broadcast_to(x[:1] * 2, x.shape)
np.flip(x), np.flip(x, 1) + 1, x.diagonal(), np.diagonal(x, -1) * 2, x.diagonal(2)
np.concatenate([x, y]), np.concatenate((x, y * 1.5, x[:, :1]), 1)
np.concatenate([x, y], axis=None), np.stack([x, y]), np.stack([x, y], axis=-1)
np.hstack([x, y]), np.vstack([x, x.sum(0)]), np.hstack([x.ravel(), 1])
np.array([x, y]), np.array([x.sum(), 2.5]), np.array([[len(x), 1], [2, 3]])
np.zeros(x.shape), np.ones(len(x), int), np.full(x.shape, 2.5), np.full((2, 2), len(x))
np.zeros_like(x), np.ones_like(x, float), np.full_like(x, 7), np.zeros(3, order="F")
np.eye(len(x)), np.eye(*x.shape, k=1, dtype=bool), np.identity(x.shape[1])
np.arange(len(x)), np.arange(2, x.size, 3), np.arange(len(x), 0, -2), np.arange(0.0, 3)
np.arange(0, len(x), 0.3), np.arange(len(x), dtype=np.float32), np.array([1.0, 2.0])
np.zeros(len(x) - 2)
np.reshape(2.0, ()), np.transpose(len(x)), np.squeeze(2.0), np.flip(2.0), np.round(2.5)
"""

INDEXING = """
x[1:], x[:-1, 1:-1], x[::2, ::-1], x[-2::-3], x[5:2], x[..., None], x[:], x[...], x[()]
x[1:] * 1, x[::2, ::-1] * 1, x[-2::-3] * 1, x[3:100, -100:2] * 1, x[len(x) // 2 :] * 1
x[0], x[-1, 0], x[0, 0, ...], x[None, -1, ::2] + 1, x[np.int64(0)], x[len(x) - 1]
x[3]
x[0, 0, 0]
x[[0, -1]], x[:, [0, 0, -1]], x[[0], [0]], x[[[0], [-1]], [0, -1]], x[0, [0, 0]]
x[[]], x[:, []]
x[None, :, None][[0], :, [0, 0]], x[None][0, :, [0]], x[None][:, [0], ..., [0]]
x[y.astype(int) % 2], x[np.arange(len(x)), y.argmax(1)]
x[y.astype(int)]
x[x.sum(1).argmax()], x[:, int(y.sum(0).argmin())], x[np.array(0)]
x[y > 4], x[y > 4] * y[y > 4], x[y.sum(1) > 9], x[:, y.sum(0) > 9] + 1
x[y > 4].sum(), x[y > 4].mean(), len(x[y > 4]), x[y > 4].size * 2, x[y > 4][:, None]
x[y > 8].max()
x[abs(y) > y.mean()] * y[abs(y) > y.mean()]
x[np.nonzero(y > 4)], x[np.where(y > 4)[0]]
x[y[:1] > 4]
"""

WRITES = """
x[...] = y
x[1:] = x[:-1]
x[::-1, ::-1] = x
x[:, 0] = 3; x[-1] = y[0]; x[0, 0] = 2.5
x[0] = y[:1]
x[0] = y
x[:1, :2] = [[1, 2]]
x[0, 0] = y.sum() * 1e30
x[0, 0] = 300
x += y; y *= x; r = x - y
x /= 2
x **= 2; x //= 3
x[1:-1] += x[2:] * x[:-2]
x.T[0] = 0; r = x.sum(0)
v = x[::2]; x += 1; r = v * 2; v -= 1
v = x.reshape(-1); v[::2] = 0; r = v, x + 0
v = x.ravel(); v += 1; r = x + 0
r = x * 2; v = r[1:]; v[:] = 0; w = r.T; r += 1; r = r, v, w
r = x.copy(); x[...] = 0
r = np.empty_like(x); r[:] = x; x += 1; r[0] = 1; r = r, r
r = x + 0; s = x + 0; r[:1] = 0; r = r, s, x + 0
r = np.array([1.0, 2.0]); r[0] += x.sum()
r = x[0, 0]; x[0, 0] = 0; r += 1
r = x[[0]]; x[0] = 0; r += 1
r = x[x.sum(1).argmax()]; x *= 2; r += 1
x[[0, 0]] += 1; x[[-1], [0]] = 5
x[1:][[0, -1]] -= 2
x[y > 4] = 0; x[:, y.sum(0) > 9] = 1
x[y > 4] += 1; x[y < 3] = y[y < 3] * 2
x[y.sum(1) > 9] = y[0]
x += 1; x[y.astype(int)]; y += 1
np.add.at(x, y.argmax(0) % 2, True); np.maximum.at(x, (0, 0), y.max())
np.add.at(x, [0, 0], y[0])
r = x + 1j; r.imag[:1] = 5; v = r.real; r *= 2; r = r, v, v + 1
x.fill(2); r = np.einsum("ii->i", y[:, 0][0, None, None]); r += 1
np.max(y, 0, out=x[0])
x.diagonal()[0] = 1
np.broadcast_to(x, x.shape)[0] = 1
r = x.T @ y; r @= r
"""

PRODUCTS = """
x @ y.T, x.T @ y, x.sum(1) @ y, x @ y.sum(0), x.ravel() @ y.ravel()
x @ y
x[None] @ y.T, x[:, None] @ y[:, :, None], x[:, None, None] @ y[..., None]
np.dot(x, y.T), x.dot(2), np.dot(x[None], y.T), np.dot(y[0], x.T[None])
np.inner(x, y), np.outer(x, y)
np.tensordot(x, y), np.tensordot(x, y, ([0], [0])), np.tensordot(x, y, 0)
np.linalg.multi_dot([x, y.T, x]), np.linalg.multi_dot([x, y.T])
np.linalg.multi_dot([x[:, 0], y, x.T, y[:, 0]])
np.einsum("ij,kj", x, y), np.einsum("ij,ij->", x, y), np.einsum("ij,ij->ji", x, y)
np.einsum("ij->j", x), np.einsum("ji", x), np.einsum("...j,...j", x, y)
np.einsum("ii", x @ y.T), np.einsum("ii,ij->j", x @ y.T, y), np.einsum(",ij", 2, x)
np.einsum("ij,jk->ik", x[:, :1], y.T), np.einsum("ij,kj,kl->il", x, y, x)
np.einsum("ij->k", x)
np.einsum("ij,kj,k->i", x, y, y[:, 0], optimize=["einsum_path", (1, 2), (0, 1)])
np.einsum("ij,kj,k->i", x, y, y[:, 0], optimize=["einsum_path", (0, 1)])
np.einsum("ij,kj,k->i", x, y, y[:, 0], optimize=("greedy", 1000))
(x > 4) @ (y > 4).T, x @ y.T.astype(np.float32)
"""

LINEAR_ALGEBRA = """
np.linalg.solve(s, x), np.linalg.solve(s, x.sum(1)), np.linalg.inv(s), np.linalg.pinv(s)
np.linalg.det(s / 99), np.linalg.slogdet(s), np.linalg.slogdet(s).logabsdet
np.linalg.cholesky(s), np.linalg.eigvalsh(s), np.linalg.eigh(s), np.linalg.inv(s[None])
np.linalg.svd(x), np.linalg.svd(x, False), np.linalg.svd(x, compute_uv=False)
np.linalg.qr(x), np.linalg.qr(x, "complete"), np.linalg.qr(x, "r")
np.linalg.inv(s * 0)
np.linalg.inv(x[:1])
"""


def table(*shape, dtype="f8", seed=0):
    return np.random.default_rng([seed, *shape]).integers(1, 10, shape).astype(dtype)


def calls():
    shapes = ((4, 6), (12, 10), (14, 9), (1, 3), (3, 1), (0, 3), (2, 0))
    pairs = [(table(*shape), table(*shape, seed=1)) for shape in shapes]
    pairs += [(table(6, 4).T, table(6, 4, seed=1).T), (table(6, 4).T, table(4, 6))]
    pairs += [(table(8, 7)[::-2, 1:], table(12, 4).T[:, ::2])]
    dtypes = ("f4", "i8", "i1", "u2", "?")
    return pairs + [
        (table(4, 6, dtype=t), table(4, 6, dtype=t, seed=1)) for t in dtypes
    ]


def programs():
    for line in (ELEMENTWISE + REDUCTIONS + SHAPES + INDEXING + PRODUCTS).split("\n"):
        yield line and f"r = {line}"
    for line in LINEAR_ALGEBRA.split("\n"):
        yield line and f"s = x @ x.T * 1.0 + 999 * np.eye(len(x)); r = {line}"
    yield from WRITES.split("\n")


@pytest.mark.parametrize("program", list(filter(None, programs())))
def test_program_matches_numpy(program):
    scope = {"np": np, "math": math}
    exec(f"def function(x, y):\n r = None; {program}\n return r", scope)
    function = scope["function"]
    assert_same_outcomes(Interpreted(function), function, calls, slack=1)
    numbers = range(len(calls()))
    for number in numbers if WHOLE_GRID else [random.Random(program).choice(numbers)]:
        one = lambda number=number: [calls()[number]]  # noqa: E731
        assert_same_outcomes(jitted(function), function, one, slack=1)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.5.0", reason="deprecated")
def test_fix_matches_numpy():
    def function(x, y):
        return np.fix(x / 3), np.fix(y)

    assert_same_outcomes(Interpreted(function), function, calls)
