"""The benchmark's formulas and their experts, at small sizes."""

import pytest

from benchmarks.cases import Case
from benchmarks.formulas.workloads import FORMULAS
from benchmarks.worker import Worker


@pytest.mark.parametrize("contender", ["tensolve", "expert"])
@pytest.mark.parametrize("name", FORMULAS)
def test_it_agrees_with_numpy(name, contender):
    assert Worker(contender).check(Case(name, "small"), new_shape=False)["bytes"]
