"""Each contender makes a function that takes and returns NumPy arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from types import FunctionType
from typing import Any

import numpy as np

from benchmarks.derivatives.workloads import DERIVATIVES
from benchmarks.workloads import Inputs, Workload

Function = Callable[..., Any]


@dataclass(frozen=True)
class Contender:
    """``module`` is imported before any clock starts; ``processes`` share the cases.

    One that ``starts_quickly`` can afford a new process for each first call.
    """

    module: str
    compile: Callable[[Workload, Inputs], Function]
    processes: int = 1
    starts_quickly: bool = False


def environment(cache_directory: str, threads: int) -> dict[str, str]:
    """Give every contender the same threads, and a disk cache that starts empty."""
    counts = ("OMP", "OPENBLAS", "MKL", "NUMBA", "TENSOLVE")
    caches = ("TENSOLVE", "JAX_COMPILATION", "TORCHINDUCTOR", "NUMBA")
    return {
        **{f"{owner}_NUM_THREADS": str(threads) for owner in counts},
        **{f"{owner}_CACHE_DIR": cache_directory for owner in caches},
        "JAX_ENABLE_X64": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "NUMBA_DISABLE_PERFORMANCE_WARNINGS": "1",
    }


def _numpy(workload: Workload, inputs: Inputs) -> Function:
    return workload.function


def _tensolve(workload: Workload, inputs: Inputs) -> Function:
    import tensolve

    return tensolve.jit(workload.function, strict=True)


def _tensolve_without(solver: str, workload: Workload, inputs: Inputs) -> Function:
    from tensolve.runtime.cpu.executor import CpuExecutor
    from tensolve.runtime.dispatch import Dispatcher
    from tensolve.runtime.threads import get_num_threads
    from tensolve.trace import History

    get_num_threads()  # As the decorator does: compiled code reads the setting.
    function = workload.function
    executor = CpuExecutor({solver: False})
    return Dispatcher(function, True, History(), lambda _: executor).call


def _tensolve_under(action: str, workload: Workload, inputs: Inputs) -> Function:
    """Ignoring errors inside the function leaves out all the code that notices them."""
    import tensolve

    function = workload.function

    def wrapped(*arguments: Any) -> Any:
        with np.errstate(divide=action, over=action, invalid=action):
            return function(*arguments)

    return tensolve.jit(wrapped, strict=True)


def _torch(workload: Workload, inputs: Inputs) -> Function:
    import torch

    # Code for one shape is its fastest, so each new shape compiles again.
    return torch.compile(workload.function, dynamic=False)


def _numba(parallel: bool, workload: Workload, inputs: Inputs) -> Function:
    return _numba_dispatcher(workload.function, parallel)


@cache
def _numba_dispatcher(function: Function, parallel: bool) -> Function:
    import numba

    return _rebound(function, {}, numba.njit(parallel=parallel, cache=True))


def _expert(workload: Workload, inputs: Inputs) -> Function:
    package, _, module = workload.function.__module__.rpartition(".")
    if package == "benchmarks":  # The program that starts a process up.
        return (
            _numba(False, workload, inputs) if find_spec("numba") else workload.function
        )
    return getattr(import_module(f"{package}.experts.{module}"), workload.name)


def jitted_by_jax(function: Function, inputs: Inputs) -> Function:
    import jax

    source = _WITHOUT_WRITES.get(function.__name__, function)
    static = [k for k, value in enumerate(inputs) if isinstance(value, int)]
    return jax.jit(_rebound(source, {"np": jax.numpy}), static_argnums=static)


def on_cupy(function: Function) -> Function:
    return _rebound(function, {"np": import_module("cupy")})


def _jax(workload: Workload, inputs: Inputs) -> Function:
    compiled = jitted_by_jax(workload.function, inputs)

    def call(*arguments: Any) -> Any:
        result = compiled(*arguments)
        if isinstance(result, tuple):
            return tuple(map(np.asarray, result))
        return np.asarray(result)

    def call_in_place(*arguments: Any) -> None:
        (target,) = workload.mutates
        np.copyto(arguments[target], call(*arguments))

    return call_in_place if workload.mutates else call


def _gradient(workload: Workload, inputs: Inputs) -> Function:
    import tensolve

    if workload.name not in DERIVATIVES:  # The program that starts a process up.
        return _tensolve(workload, inputs)
    return tensolve.value_and_grad(workload.function)


def _jax_gradient(workload: Workload, inputs: Inputs) -> Function:
    """It keeps its own copies of the inputs, and so serves only those."""
    import jax

    if workload.name not in DERIVATIVES:
        return _jax(workload, inputs)
    compiled = jax.jit(jax.value_and_grad(_expert(workload, inputs)))
    own = jax.device_put(inputs)
    return lambda *_: tuple(map(np.asarray, compiled(*own)))


def _rebound(
    function: Any,
    names: Mapping[str, Any],
    decorate: Callable[[Function], Function] = lambda function: function,
) -> Function:
    """A copy that sees other global ``names``, as do the functions that it calls."""
    scope = {**function.__globals__, **names}
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), FunctionType):
            scope[name] = _rebound(scope[name], names, decorate)
    return decorate(FunctionType(function.__code__, scope))


def _jax_diffusion(u: Any, alpha: float) -> Any:
    around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    u = u.at[1:-1, 1:-1].add(alpha * (around - 4 * u[1:-1, 1:-1]))
    u = u.at[:, 0].set(u[:, 1])
    return u.at[:, -1].set(u[:, -2])


def _jax_wave(u: Any, courant2: Any, steps: int) -> Any:
    prev, mid = u, slice(1, -1)
    inside = (mid, mid, mid)
    for _ in range(steps):
        lap = u[2:, mid, mid] + u[:-2, mid, mid] + u[mid, 2:, mid] + u[mid, :-2, mid]
        lap = lap + u[mid, mid, 2:] + u[mid, mid, :-2] - 6 * u[inside]
        ahead = 2 * u[inside] - prev[inside] + courant2[inside] * lap
        prev, u = u, prev.at[inside].set(ahead)
    return u


# JAX's arrays cannot be written to.
_WITHOUT_WRITES: dict[str, Function] = {
    "diffusion_2d": _jax_diffusion,
    "wave_3d": _jax_wave,
}

PEERS = ("jax", "torch", "numba")
SAME_SOURCE = ("numba serial", "numba parallel")
WITHOUT = {f"no {solver}": solver for solver in ("reorder", "fuse", "place")}
ERROR_ACTIONS = ("warn", "ignore")
GRADIENTS = ("gradient", "jax gradient")
OURS = ("tensolve", "gradient", *WITHOUT, *ERROR_ACTIONS)

CONTENDERS = {
    "numpy": Contender("numpy", _numpy),
    "tensolve": Contender("tensolve.decorator", _tensolve, starts_quickly=True),
    "jax": Contender("jax.numpy", _jax, starts_quickly=True),
    # Its compiles take most of a run, so two go on at once.
    "torch": Contender("torch._inductor.compile_fx", _torch, processes=2),
    "numba": Contender("numba", partial(_numba, True)),
    "numba serial": Contender("numba", partial(_numba, False)),
    # As "numba", for loops: no table has its first calls, so two compile at once.
    "numba parallel": Contender("numba", partial(_numba, True), processes=2),
    "gradient": Contender("tensolve.derivatives", _gradient, starts_quickly=True),
    "jax gradient": Contender("jax.numpy", _jax_gradient, starts_quickly=True),
    "expert": Contender("numpy", _expert),
    **{
        name: Contender("tensolve.decorator", partial(_tensolve_without, solver))
        for name, solver in WITHOUT.items()
    },
    **{
        action: Contender("tensolve.decorator", partial(_tensolve_under, action))
        for action in ERROR_ACTIONS
    },
}
