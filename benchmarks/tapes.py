"""The peak memory of a gradient through a long loop, and through ten times the steps.

    python -m benchmarks.tapes

It reads the resident set from Linux, since compiled loops allocate outside Python.
"""

import re
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import tensolve
from benchmarks.options import Parser, positive


def heat(conductivity, start, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += conductivity[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return np.mean(u**2)


def pendulums(angle, speed, steps):
    for _ in range(steps):
        speed = speed - 0.001 * np.sin(angle)
        angle = angle + 0.001 * speed
    return np.mean(np.cos(angle))


def resident_peak() -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024


def peak_bytes(loss, length: int, steps: int) -> int:
    """Over what the process holds once the gradient is compiled."""
    rng = np.random.default_rng(0)
    arguments = 0.2 * rng.random(length), rng.random(length), steps
    gradient = tensolve.value_and_grad(loss)
    gradient.explain(*arguments)
    before = resident_peak()
    gradient(*arguments)
    return resident_peak() - before


def in_new_process(*arguments) -> int:
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(peak_bytes, arguments)


def main(argv: list[str] | None = None) -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("--length", type=positive, default=50_000)
    parser.add_argument("--steps", type=positive, default=1000)
    options = parser.parse_args(argv)
    for loss in heat, pendulums:
        short, long = (
            in_new_process(loss, options.length, factor * options.steps) / 2**20
            for factor in (1, 10)
        )
        print(f"{loss.__name__:10}{short:7.1f} MiB{long:7.1f} MiB{long / short:7.2f}")


if __name__ == "__main__":
    main()
