"""NumPy as it might be on another processor, where it leaves a choice open."""

import ast
import math

import numpy as np

from tests.fuzz.cases import FILE

_ORDERS = 12
_CHOOSING = {"max", "min", "fmax", "fmin", "nanmax", "sort", "median"}
_CHOOSING |= {"percentile", "quantile"}
_BLAS = {"dot", "matmul", "tensordot", "inner", "multi_dot", "matrix_power"}


def in_other_orders(case, call):
    """Functions and their arguments, which add the same terms in other orders."""
    values, _ = case.arguments(call)
    for function in (case.function(), _rival(case, _Resummed())):
        for seed in range(_ORDERS):
            yield function, [_shuffled(x, seed) for x in values]


def with_either_zero(case):
    """A function that breaks ties between zeros at random, if the case has any."""
    has_ties = "@" in case.body or any(f"{x}(" in case.body for x in _CHOOSING | _BLAS)
    return _rival(case, _Tied()) if has_ties else None


def with_standard_powers(case):
    """A function whose powers warn as in IEEE 754, and not as on AVX-512."""
    return _rival(case, _Standard())


def with_single_updates(case):
    """A function that makes ``ufunc.at`` take its elements in one call each."""
    return _rival(case, _Single())


def _shuffled(x, seed):
    """All the axes of one length are shuffled alike."""
    if not isinstance(x, np.ndarray) or not x.ndim:
        return x
    y = np.empty_like(x)
    y[np.ix_(*(np.random.default_rng(seed).permutation(n) for n in x.shape))] = x
    return y


def _rival(case, rewriter):
    tree = ast.fix_missing_locations(rewriter.visit(ast.parse(case.source)))
    names = {"np": np, "math": math, "rival": rewriter}
    exec(compile(tree, FILE, "exec"), names)
    return names["f"]


class _Rewriter(ast.NodeTransformer):
    """The code that it makes calls its methods."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def call(self, method, operands, options=()):
        function = ast.Attribute(ast.Name("rival", ast.Load()), method, ast.Load())
        return ast.Call(function, operands, list(options))


class _Tied(_Rewriter):
    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if name in _CHOOSING:
            return self.call("choose", [node.func, *node.args], node.keywords)
        return (
            self.call("scaled", [node, ast.Constant("dot" in name)])
            if name in _BLAS
            else node
        )

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self.call("scaled", [node]) if isinstance(node.op, ast.MatMult) else node

    def choose(self, function, *operands, **options):
        result = function(*operands, **options)
        arrays = map(np.asarray, [getattr(function, "__self__", 0), *operands])
        parts = (y for x in arrays if x.dtype.kind in "fc" for y in (x.real, x.imag))
        has_negative = any(np.signbit(x[x == 0]).any() for x in parts)
        is_inexact = np.result_type(result).kind in "fc"
        return self.flipped(result) if is_inexact and has_negative else result

    def scaled(self, product, is_dot=False):
        """Some BLAS kernels end by multiplying by 1 + 0j, which can negate a zero.

        And NumPy may multiply single elements itself, without adding to 0.0.
        """
        varies = np.iscomplexobj(product) or (is_dot and np.size(product) == 1)
        return (
            self.flipped(product) if varies and product.dtype.kind in "fc" else product
        )

    def flipped(self, value):
        array = np.array(value)
        for part in (array.real, array.imag)[: 1 + np.iscomplexobj(array)]:
            part[(part == 0) & (self.random.random(part.shape) < 0.5)] *= -1
        return array[()]


class _Standard(_Rewriter):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_power = isinstance(node.op, ast.Pow)
        operands = [ast.Name("pow", ast.Load()), node.left, node.right]
        return self.call("power", operands) if is_power else node

    def visit_Call(self, node):
        self.generic_visit(node)
        is_power = getattr(node.func, "attr", "") == "power"
        return self.call("power", [node.func, *node.args]) if is_power else node

    def power(self, function, base, exponent):
        """An infinite exponent gives an exact result, and so no warning."""
        if not np.isinf(exponent).any():
            return function(base, exponent)
        function(base, np.nan_to_num(exponent, nan=np.nan, posinf=1, neginf=1))
        with np.errstate(all="ignore"):
            return function(base, exponent)


class _Single(_Rewriter):
    def visit_Call(self, node):
        self.generic_visit(node)
        is_at = getattr(node.func, "attr", "") == "at"
        return self.call("at", [node.func, *node.args]) if is_at else node

    def at(self, function, x, key, values):
        places = np.arange(x.size).reshape(x.shape)[key]
        for place, value in np.broadcast(places, values):
            function(x, np.unravel_index([place], x.shape), np.array([value]))


class _Resummed(_Rewriter):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return self.call("matmul", [node.left, node.right]) if is_product else node

    def visit_Call(self, node):
        self.generic_visit(node)
        name = getattr(node.func, "attr", "")
        if name in ("sum", "mean") and getattr(node.func.value, "id", "") != "np":
            axes = node.args[:1] or [x.value for x in node.keywords if x.arg == "axis"]
            owner = self.call("scattered", [node.func.value, *axes])
            node.func = ast.Attribute(owner, name, ast.Load())
        return self.call("einsum", node.args) if name == "einsum" else node

    def scattered(self, x, axis=None):
        """With each sum's terms in any order, and its axes too, which it follows."""
        summed = np.atleast_1d(range(np.ndim(x)) if axis is None else axis)
        if len(summed) > 1 and self.random.random() < 0.5:
            leading = range(len(summed))
            x = np.moveaxis(x, summed, leading)
            terms = self.random.permutation(x.reshape(-1, *x.shape[len(summed) :]))
            x = np.moveaxis(terms.reshape(x.shape), leading, summed)
        order = self.random.permutation(np.ndim(x))
        return np.transpose(x, order).copy().transpose(np.argsort(order))

    def matmul(self, a, b):
        """Pairwise, and with no fused multiply-add."""
        if (half := a.shape[-1] // 2) == 0:
            return a @ b
        left, right = np.split(a, [half], -1), np.split(b, [half], max(b.ndim - 2, 0))
        return self.matmul(left[0], right[0]) + self.matmul(left[1], right[1])

    def einsum(self, subscripts, *operands):
        """With any of the summed labels as outer loops, which add term by term."""
        terms, result = subscripts.split("->")
        summed = sorted({*terms} - {*result, ","})
        outer = "".join(label for label in summed if self.random.random() < 0.5)
        partial = np.einsum(f"{terms}->{outer}{result}", *operands)
        terms = partial.reshape(-1, *partial.shape[len(outer) :])
        return self.random.permutation(terms).cumsum(0)[-1]
