"""Plain Python as the judge of functions with loops, branches and state.

Beyond what ``oracle`` compares, this looks at the attributes of objects, failed
assertions and the categories of warnings. A loop warns once a call where NumPy warns
once a step, so the categories are a set.
"""

import warnings

from tensolve import NotCompiledError, NotCompiledWarning
from tests.oracle import assert_same_outcome, observe


class FailedAssertion(Exception):
    """Stands for a program's own ``AssertionError``, which is not the test's."""


def assert_same_calls(compiled, plain, makers, **options):
    """Each of ``makers`` gives fresh arguments. It serves two calls in a row."""
    for number, make in enumerate(makers):
        expected, categories = _watch(plain, make())
        for turn in ("first", "second"):
            try:
                actual, our_categories = _watch(compiled, make())
                assert_same_outcome(actual, expected, **options)
                assert our_categories == categories, f"warned of {our_categories}"
            except (AssertionError, NotCompiledError) as failure:
                failure.add_note(f"in the {turn} call on argument set {number}")
                raise


def telling_assertions_apart(function):
    def call(*args):
        try:
            return function(*args)
        except AssertionError as failure:
            raise FailedAssertion(*failure.args) from failure

    return call


def _watch(function, args):
    categories = set()

    def call(*_):
        with warnings.catch_warnings(record=True, action="always") as seen:
            try:
                return telling_assertions_apart(function)(*args)
            finally:
                categories.update(x.category for x in seen)

    outcome = observe(call, [getattr(x, "__dict__", x) for x in args])
    return outcome, categories - {NotCompiledWarning}
