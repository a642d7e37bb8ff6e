import itertools

import numpy as np
import pytest
from numpy import linalg

from tests.compiling import whole
from tests.oracle import Interpreted, assert_same_outcomes, jitted


def factorise(stack):
    definite = np.empty_like(stack)
    definite[...] = stack @ stack.mT + 9 * np.eye(3)
    functions = (linalg.det, linalg.slogdet, linalg.inv, linalg.pinv, linalg.qr)
    functions += (linalg.cholesky, linalg.eigvalsh, linalg.svdvals)
    return (
        [function(definite) for function in functions],
        [linalg.solve(definite, x) for x in (stack, stack[0, 0], stack[0, 0, 0])],
        linalg.solve(definite[0, 0], stack),
    )


@pytest.mark.parametrize("way", [Interpreted, jitted])
def test_a_stack_of_matrices_keeps_its_memory_order(way):
    orders = list(itertools.permutations(range(4)))
    for order in orders if way is Interpreted else orders[::-11]:
        stack = whole(*np.array([5, 4, 3, 3])[list(order)]).transpose(np.argsort(order))
        assert_same_outcomes(way(factorise), factorise, [(stack,)].copy, slack=100)
