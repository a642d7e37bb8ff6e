"""The selections and searches that are ordinary nodes run as kernels."""

import numpy as np
import pytest

from tests.cuda.running import on_turing, whole
from tests.plan.test_selection import function_of

ROWS = [
    "np.median(x, 1)",
    "np.median(x[:, :4], 1)",
    "np.sort(x)[:, 3:]",
    "np.percentile(x, 30, 1)",
    "np.digitize(x[:40], np.arange(-2, 3))",
    "np.interp(x[:40], np.arange(4), x[0, :4])",
    "np.isin(x[:40], x[0])",
    "np.convolve(x[:700, 0], x[0], 'same')",
    "np.correlate(x[:40, 0], x[0], 'full')",
    "np.sort(x[:40])[:, 1:3]",
    "np.histogram(x[:40], 3)[0]",
]


@pytest.mark.parametrize("expression", ROWS)
def test_numpys_values(expression):
    function, x = function_of(expression), whole(2050, 5)
    x[7, 1] = 0 if "histogram" in expression else np.nan
    np.testing.assert_allclose(on_turing(function)(x), function(x), 1e-6, strict=True)
