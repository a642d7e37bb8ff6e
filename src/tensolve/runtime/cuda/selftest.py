"""One kernel of each kind against NumPy's answer, before a real card is trusted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from tensolve.runtime.cuda.executor import compile_for
from tensolve.runtime.cuda.gpu import Gpu


@dataclass(frozen=True)
class Check:
    name: str
    function: Callable[..., Any]
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    calls: int = 1
    """Launches that keep returning reach the card in another way."""


def _softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


CHECKS = (
    Check("map", lambda x, y: x[1:] * y + x[:-1], "f4", ((10, 131), (131,))),
    Check("row reduction", _softmax, "f4", ((9, 601),)),
    Check("column reduction", lambda x: x.sum(axis=0), "f8", ((70, 45),)),
    Check("product", lambda a, b: a @ b.T, "f4", ((41, 35), (37, 35))),
    Check("series of launches", lambda a: a.T @ a, "f4", ((531, 12),), calls=6),
)

HOPPER_CHECKS = (
    Check(
        "tensor-core product",
        lambda a, b, bias: np.maximum(a @ b + bias, 0),
        "f2",
        ((137, 136), (136, 72), (72,)),
    ),
    Check(
        "pair of tensor-core products",
        lambda x, a, b: np.maximum(x @ a, 0) @ b.T,
        "f2",
        ((137, 72), (72, 64), (88, 64)),
    ),
    Check(
        "attention",
        lambda q, k, v: _softmax(q @ k.T / 8) @ v,
        "f2",
        ((137, 64), (152, 64), (152, 64)),
    ),
)


def first_failure(gpu: Gpu) -> str | None:
    """Why the card must not be used, if a check fails."""
    random = np.random.default_rng(0)
    for check in CHECKS + HOPPER_CHECKS * gpu.target.is_hopper:
        compiled = compile_for(gpu, check.function)
        if not all(_is_right(check, compiled, random) for _ in range(check.calls)):
            return (
                f"tensolve's {check.name} gave a wrong answer on {gpu.driver.card.name}"
                ", so it will not use this card. Please report this message."
            )
    return None


def _is_right(check: Check, compiled: Callable[..., Any], random: Generator) -> bool:
    exact = [random.integers(-2, 3, shape) / 2 for shape in check.shapes]
    expected = check.function(*exact)
    actual = compiled(*(array.astype(check.dtype) for array in exact))
    allowed = 16 * np.finfo(check.dtype).eps * np.abs(expected).max()
    return bool(np.abs(actual - expected).max() <= allowed)
