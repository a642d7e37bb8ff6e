"""``value_and_grad`` against jitted JAX: ``python -m benchmarks.derivatives``.

Each loss and contender has a new process and an empty cache. JAX gets its own arrays,
and the losses as an expert would write them for it.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.losses import EXPERT, PROGRAMS
from benchmarks.process import ROOT

CALLS = 10


def measure(contender: str, name: str, clock: str) -> dict[str, float]:
    function, make_arguments = PROGRAMS[name]
    arguments, now = make_arguments(), getattr(time, clock)
    if contender == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        call, arguments = EXPERT[name], [jax.device_put(x) for x in arguments]
    else:
        import tensolve

        call = tensolve.value_and_grad(function)
    times = []
    for _ in range(1 + CALLS):
        start = now()
        _, gradient = call(*arguments)
        times.append(now() - start)
    norm = float(np.linalg.norm(gradient))
    return {"first": times[0], "steady": min(times[1:]), "norm": norm}


def measure_alone(contender: str, name: str, clock: str) -> dict[str, float]:
    script = (
        "import json; from benchmarks.derivatives import measure;"
        f"print(json.dumps(measure({contender!r}, {name!r}, {clock!r})))"
    )
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "TENSOLVE_CACHE_DIR": cache}
        command = [sys.executable, "-c", script]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*PROGRAMS])
    parser.add_argument("--cpu-time", action="store_true", help="not the wall clock")
    options = parser.parse_args()
    if not importlib.util.find_spec("jax"):
        parser.error("it needs JAX")
    clock, gains = "process_time" if options.cpu_time else "perf_counter", []
    print("| Loss | tensolve | JAX | Speed-up | First call | JAX's first call |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names:
        ours, theirs = (measure_alone(x, name, clock) for x in ("tensolve", "jax"))
        assert np.isclose(ours["norm"], theirs["norm"]), f"{name} has another gradient"
        gains.append(theirs["steady"] / ours["steady"])
        steady = (f"{x['steady'] * 1e3:.1f} ms" for x in (ours, theirs))
        first = (f"{x['first']:.2f} s" for x in (ours, theirs))
        print(f"| `{name}`", *steady, f"{gains[-1]:.1f}", *first, sep=" | ", end=" |\n")
    print(f"\nGeometric mean: {statistics.geometric_mean(gains):.2f}")


if __name__ == "__main__":
    main()
