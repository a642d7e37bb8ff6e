"""One kernel of each kind against NumPy's answer, before a real card is trusted.

The checks run in a process of their own. Nothing else can stop a kernel that hangs,
and one that faults ruins the context that we share with other libraries.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from tensolve.driver import Driver
from tensolve.runtime import loader
from tensolve.runtime.cuda.executor import compile_for
from tensolve.runtime.cuda.gpu import Gpu

TIME_LIMIT = 45.0
"""In seconds, for each check with its compiling."""

_PASSED = "passed"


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


def _scatter(x: Any, values: Any) -> Any:
    y = x.copy()
    y[np.arange(len(values)) % 7] = values
    return y


CHECKS = (
    Check("map", lambda x, y: x[1:] * y + x[:-1], "f4", ((10, 131), (131,))),
    Check("row reduction", _softmax, "f4", ((9, 601),)),
    Check("column reduction", lambda x: x.sum(axis=0), "f8", ((70, 45),)),
    Check("product", lambda a, b: a @ b.T, "f4", ((41, 35), (37, 35))),
    Check("series of launches", lambda a: a.T @ a, "f4", ((531, 12),), calls=6),
    Check("scan", np.cumsum, "f4", ((2100,),)),
    Check("scatter", _scatter, "f4", ((9,), (300,))),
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


class Failure(NamedTuple):
    check: Check
    how: str = "gave a wrong answer"


def examine(gpu: Gpu, version: int, reopen: Callable[[], Driver]) -> Failure | None:
    """The first failure. The disk cache remembers a card and driver that have none."""
    key = loader.cache_key(gpu.target, "self-test", str(version))
    if loader.disk().read(key):
        return None
    begun, how = _run_apart(reopen)
    if not begun:  # As when the card admits only one process.
        failure = first_failure(gpu)
    elif begun[-1] == _PASSED:
        failure = None
    else:
        check = next(x for x in _checks(gpu) if x.name == begun[-1])
        failure = Failure(check, how) if how else Failure(check)
    if failure is None:
        loader.disk().write(key, _PASSED.encode())
    return failure


def first_failure(
    gpu: Gpu, announce: Callable[[str], None] = lambda name: None
) -> Failure | None:
    """In this process."""
    random = np.random.default_rng(0)
    for check in _checks(gpu):
        announce(check.name)
        compiled = compile_for(gpu, check.function)
        if not all(_is_right(check, compiled, random) for _ in range(check.calls)):
            return Failure(check)
    announce(_PASSED)
    return None


def _checks(gpu: Gpu) -> tuple[Check, ...]:
    return CHECKS + HOPPER_CHECKS * gpu.target.is_hopper


def _run_apart(reopen: Callable[[], Driver]) -> tuple[list[str], str | None]:
    """What the other process has announced, and how it ended, if badly."""
    if not sys.executable or getattr(sys, "frozen", False):
        return [], None
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((reopen, TIME_LIMIT)),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
        )
    except OSError:
        return [], None
    errors, how = done.stderr.decode(errors="replace"), None
    if "Timeout (" in errors:
        how = f"did not end within {TIME_LIMIT:g} seconds"
    elif done.returncode:
        how = "failed ({})".format(errors.strip().rpartition("\n")[2])
    names = {_PASSED, *(x.name for x in CHECKS + HOPPER_CHECKS)}
    lines = done.stdout.decode(errors="replace").splitlines()
    return [line for line in lines if line in names], how


def _is_right(check: Check, compiled: Callable[..., Any], random: Generator) -> bool:
    exact = [random.integers(-2, 3, shape) / 2 for shape in check.shapes]
    expected = check.function(*exact)
    actual = compiled(*(array.astype(check.dtype) for array in exact))
    allowed = 16 * np.finfo(check.dtype).eps * np.abs(expected).max()
    return bool(np.abs(actual - expected).max() <= allowed)


def _serve(reopen: Callable[[], Driver], seconds: float) -> None:
    def announce(name: str) -> None:
        print(name, flush=True)
        # Its thread needs no GIL, which a call that hangs may be holding.
        faulthandler.dump_traceback_later(seconds, exit=True)

    first_failure(Gpu(reopen()), announce)


if __name__ == "__main__":
    _serve(*pickle.load(sys.stdin.buffer))
