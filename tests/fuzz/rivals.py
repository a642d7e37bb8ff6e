"""NumPy as it might be on another processor, where it leaves a choice open."""

import ast
import math

import numpy as np

from tests.fuzz.cases import FILE

_ORDERS = 12
_CHOOSING = {"max", "min", "fmax", "fmin", "nanmax", "sort", "median"}


def in_other_orders(case, call):
    """Functions and their arguments, which add the same terms in other orders."""
    values, _ = case.arguments(call)
    for function in (case.function(), _rival(case, _Resummed())):
        for seed in range(_ORDERS):
            yield function, [_shuffled(x, seed) for x in values]


def with_either_zero(case):
    """A function that breaks ties between zeros at random, if the case has any."""
    has_ties = any(f"{name}(" in case.body for name in _CHOOSING)
    return _rival(case, _Tied()) if has_ties else None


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
        if getattr(node.func, "attr", "") not in _CHOOSING:
            return node
        return self.call("choose", [node.func, *node.args], node.keywords)

    def choose(self, function, *operands, **options):
        result = function(*operands, **options)
        arrays = map(np.asarray, [getattr(function, "__self__", 0), *operands])
        zeros = [x[x == 0] for x in arrays if x.dtype.kind == "f"]
        has_negative = any(np.signbit(x).any() for x in zeros)
        if np.result_type(result).kind != "f" or not has_negative:
            return result
        flipped = (result == 0) & (self.random.random(np.shape(result)) < 0.5)
        return np.where(flipped, -result, result)[()]


class _Resummed(_Rewriter):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return self.call("matmul", [node.left, node.right]) if is_product else node

    def visit_Call(self, node):
        self.generic_visit(node)
        is_einsum = getattr(node.func, "attr", "") == "einsum"
        return self.call("einsum", node.args) if is_einsum else node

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
