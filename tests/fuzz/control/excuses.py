"""Whether an outcome rests on an accident of NumPy's, such as a sum's order.

A branch can turn one rounding into any difference at all. So the script runs once
more, showing the operands of its sums and searches. If each of them has one answer in
any order, nothing is excused.
"""

import ast
import warnings
from contextlib import suppress

import numpy as np

from tests.fuzz.excuses import EITHER_ZERO, ROUNDED

NOT_FINITE = "a sum has terms that are not finite, so its order shows in its warnings"


def accident_in(script, call):
    found = []

    def summed(terms):
        found.append(_accident_of_sum(terms, terms.dtype))
        return terms

    def product(left, right):
        terms = left.astype(np.longdouble) * right
        found.append(_accident_of_sum(terms, np.result_type(left, right)))
        return left @ right

    def searched(values):
        signs = np.signbit(values[values == 0])
        found.append(EITHER_ZERO if signs.any() else None)
        return values

    tree = ast.fix_missing_locations(_Showing().visit(script.tree()))
    function = script.function(tree, summed=summed, product=product, searched=searched)
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        function(*script.arguments(call)[0])
    return next(filter(None, found), None)


def beyond_regrouping(wrong, actual, expected):
    """Which of the ``wrong`` floats are off by more than a checked rewrite may be."""
    if expected.dtype.kind != "f" or not np.any(wrong):
        return wrong
    largest = np.abs(expected).max(where=np.isfinite(expected), initial=0)
    with np.errstate(all="ignore"):
        error = np.abs(actual - expected)
    return wrong & ~(
        (error > 0) & (error <= 1000 * np.finfo(expected.dtype).eps * largest)
    )


def _accident_of_sum(terms, dtype):
    if dtype.kind != "f" or not terms.any():
        return None
    if not np.isfinite(terms).all():
        return NOT_FINITE
    # Multiples of one power of two add exactly, while the total fits in the float.
    total, limits = np.abs(terms).sum(dtype=np.longdouble), np.finfo(dtype)
    unit = np.ldexp(np.longdouble(1), np.frexp(total)[1] - limits.nmant)
    return ROUNDED if total > limits.max or np.any(terms % unit) else None


def _call(name, *arguments):
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _Showing(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        is_product = isinstance(node.op, ast.MatMult)
        return _call("product", node.left, node.right) if is_product else node

    def visit_Call(self, node):
        self.generic_visit(node)
        match node.func:
            case ast.Attribute(ast.Name("np"), "sum"):
                node.args[0] = _call("summed", node.args[0])
            case ast.Attribute(attr="sum"):
                node.func.value = _call("summed", node.func.value)
            case ast.Attribute(attr="max"):
                node.func.value = _call("searched", node.func.value)
        return node
