"""The benchmark's models, idioms and fits, at small sizes."""

import pytest

from benchmarks.cases import Case
from benchmarks.learning.workloads import LEARNING
from benchmarks.worker import Worker


@pytest.mark.parametrize("name", LEARNING)
def test_it_compiles_and_agrees_with_numpy(name):
    assert Worker("tensolve").check(Case(name, "small"), new_shape=False)["bytes"]
