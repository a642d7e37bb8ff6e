"""What arrays are filled with.

A fill takes a dtype, a number of elements, how many of them make a row, and a
generator. It gives flat memory.
"""

import numpy as np


def _whole(dtype, length, row, random):
    """From -3 to 3."""
    low, high = {"b": (0, 2), "u": (0, 4)}.get(dtype.kind, (-3, 4))
    data = random.integers(low, high, length, np.int8).astype(dtype)
    if dtype.kind == "c":
        data.imag = random.integers(low, high, length)
    return data


def _positive(dtype, length, row, random):
    """Nothing to warn of, so that a false warning shows."""
    return random.integers(1, 4, length).astype(dtype)


def _zeros(dtype, length, row, random):
    return random.choice([0.0, -0.0, -0.0, -0.0, 1.0], length).astype(dtype)


def _sprinkled(data, values, random):
    """So few that one lane which goes unwatched loses the warning."""
    places = random.integers(0, len(data), random.integers(1, 4))
    data[places] = random.choice(np.array(values, data.dtype), len(places))
    return data


def _wild(dtype, length, row, random):
    data = _whole(dtype, length, row, random)
    values = [np.nan, np.inf, -np.inf]
    return _sprinkled(data, values, random) if dtype.kind == "f" else data


def _extreme(dtype, length, row, random):
    data = _positive(dtype, length, row, random)
    if dtype.kind == "f":
        huge = 2.0 ** (np.finfo(dtype).maxexp - 1)
        values = [0.0, -0.0, -1.0, huge, huge, -huge, np.inf, -np.inf, np.nan]
    elif dtype.kind == "i":
        values = [0, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        values = [0]
    return _sprinkled(data, values, random)


def _distinct(dtype, length, row, random):
    return random.permutation(length).astype(dtype)


def _tenths(dtype, length, row, random):
    """Few values, on which two routines for one function tend to differ."""
    values = [0.1, 0.3, 0.7, 1.1, 1.7, 2.3, 3.0, 5.9, 7.0, 10.0, 13.7, 100.0, 1000.0]
    return np.resize(random.permutation(values), length).astype(dtype)


def _noise(dtype, length, row, random):
    return random.standard_normal(length).astype(dtype)


def _offset(dtype, length, row, random):
    """Large and nearly equal, with exact differences."""
    return (0.1 // np.finfo(dtype).eps + random.integers(0, 3, length)).astype(dtype)


def _by_rows(make):
    def fill(dtype, length, row, random):
        rows = make(dtype, (-(-length // row), row), random)
        return rows.ravel()[:length].astype(dtype)

    return fill


def _differences(dtype, shape, random):
    """A 1 and a -1 in each row, as in a difference or incidence matrix."""
    rows = np.zeros(shape)
    for sign in (1, -1):
        rows[np.arange(shape[0]), random.integers(0, shape[1], shape[0])] += sign
    return rows


def _centred(dtype, shape, random):
    rows = random.standard_normal(shape)
    return rows - rows.mean(int(random.integers(2)), keepdims=True)


def _scaled(dtype, shape, random):
    """Rows or columns in very different units."""
    lines = [(shape[0], 1), (1, shape[1])][random.integers(2)]
    return random.standard_normal(shape) * 10.0 ** random.integers(-4, 5, lines)


def _low_rank(dtype, shape, random):
    return random.integers(-3, 4, (shape[0], 1)) * random.standard_normal(shape[1])


def _remote(dtype, length, row, random):
    """So large or small that one order of three factors leaves the range."""
    exponent = np.finfo(dtype).maxexp * random.choice([-5, -3, 3, 5]) // 8
    return np.ldexp(_noise(dtype, length, row, random), exponent)


def _conditioned(condition, is_symmetric=False):
    """Singular values from 1 down. A vector's elements are spread over that range."""

    def make(dtype, shape, random):
        rank = min(shape)
        values = np.geomspace(1, 1 / condition, rank if rank > 1 else max(shape))
        if rank == 1:
            return random.permutation(values).reshape(shape)
        left, right = (
            np.linalg.qr(random.standard_normal((n, rank)))[0] for n in shape
        )
        if is_symmetric and shape[0] == shape[1]:
            half = left * values @ left.T / 2
            return half + half.T
        phases = np.exp(1j * np.arange(rank)) if dtype.kind == "c" else 1
        return left * (values * phases) @ right.T

    return _by_rows(make)


def _dominant(dtype, shape, random):
    """Its triangles are well conditioned too."""
    return random.standard_normal(shape) / max(shape) + np.eye(*shape) + (1 in shape)


def _triangular(dtype, shape, random):
    return np.tril(_dominant(dtype, shape, random))


def _singular(dtype, shape, random):
    rows = _dominant(dtype, shape, random)
    rows[random.integers(shape[0])] = rows[0] * random.integers(2)
    return rows


def _spoilt(dtype, length, row, random):
    data = _by_rows(_dominant)(dtype, length, row, random)
    return _sprinkled(data, [np.nan, np.nan, np.inf], random)


_MATRICES = {
    "dominant": _by_rows(_dominant),
    "definite": _conditioned(10, True),
    "orthogonal": _conditioned(1),
    "triangular": _by_rows(_triangular),
    **{f"condition 1e{k}": _conditioned(10.0**k) for k in (2, 4, 7, 10, 17)},
    **{f"definite 1e{k}": _conditioned(10.0**k, True) for k in (3, 6, 9, 17)},
    "singular": _by_rows(_singular),
    "spoilt": _spoilt,
}
WELL_CONDITIONED = ["dominant", "dominant", "definite", "definite", "orthogonal"]
CONDITIONED = [*_MATRICES, "singular", "spoilt", "scaled", "low rank", "", "noise"]

FILLS = {
    **_MATRICES,
    "": _whole,
    "positive": _positive,
    "zeros": _zeros,
    "wild": _wild,
    "extreme": _extreme,
    "distinct": _distinct,
    "tenths": _tenths,
    "noise": _noise,
    "offset": _offset,
    "differences": _by_rows(_differences),
    "centred": _by_rows(_centred),
    "scaled": _by_rows(_scaled),
    "low rank": _by_rows(_low_rank),
    "remote": _remote,
}
ILL_CONDITIONED = [
    *("offset", "differences") * 3,
    *("", "noise", "centred", "scaled", "low rank", "remote"),
]
