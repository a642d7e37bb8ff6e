"""Everything that needs a real NVIDIA card, within 8 minutes and with no network.

It runs from a checkout, with nothing of ours installed. Correctness comes first, then
speed. Each stage's log and the summary are written as it goes. The exit status is 0
only if no stage has failed, and the tests have all run.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import IO, NamedTuple

ROOT = Path(__file__).resolve().parents[1]

SHARES = {"card": 75, "tests": 170, "sanitizer": 50, "benchmark": 165}
"""Of the time that is left when a stage begins. So what one saves, the others get."""

PASSED, LATE = "passed", "stopped at its time limit"
_GRACE = 5
"""Seconds in which a stage that is stopped may report."""

_CARD = """
import llvmlite, numpy, sys
from tensolve.runtime.cuda.devices import real_gpu

print("Python", sys.version.split()[0], "NumPy", numpy.__version__)
print("llvmlite", llvmlite.__version__)
gpu = real_gpu(0)
print(gpu.driver.card, "driver", gpu.driver.version)
"""
_PYTEST = (sys.executable, "-m", "pytest", "-p", "tests.cuda.on_hardware", "-q")
_KERNELS = "tests/codegen/cuda"
_SANITIZED = (
    f"{_KERNELS}/test_scans.py",
    f"{_KERNELS}/hopper/test_chains.py",
    f"{_KERNELS}/test_portable.py",
    f"{_KERNELS}/hopper/test_products.py",
    "tests/cuda/test_loops.py",
)


class Stage(NamedTuple):
    """Its commands run side by side."""

    commands: list[list[str]]
    is_open_ended: bool = False
    """Whether it does as much as the time allows."""


def stages(out: Path) -> dict[str, Stage]:
    count = str(min(os.cpu_count() or 1, 12))
    workers = ["-p", "xdist", "-n", count] if find_spec("xdist") else []
    options = ["--tb=short", "--no-summary", "-o", "faulthandler_timeout=100", *workers]
    tests = [*_PYTEST, *options, _KERNELS, "tests/cuda", "tests/driver"]
    sanitizers = [
        ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *_PYTEST, file]
        for tool in ("memcheck", "racecheck", "synccheck")
        for file in _SANITIZED
    ]
    record = ["--json", str(out / "benchmark.json")]
    return {
        "card": Stage([[sys.executable, "-c", _CARD]]),
        "tests": Stage([tests]),
        "sanitizer": Stage(sanitizers, True),
        "benchmark": Stage([[sys.executable, "-m", "benchmarks.gpu", *record]], True),
    }


def environment(cache: str) -> dict[str, str]:
    paths = str(ROOT / "src"), str(ROOT), os.environ.get("PYTHONPATH")
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TENSOLVE_CACHE_DIR": cache,
        # Many processes share the card and the cores.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "OPENBLAS_NUM_THREADS": "2",
    }


def run(stage: Stage, log: Path, seconds: float, variables: dict[str, str]) -> str:
    """The verdict, after at most so many seconds."""
    if missing := [x[0] for x in stage.commands if shutil.which(x[0]) is None]:
        return f"not run: {missing[0]} is not on the PATH"
    deadline, complaints = time.monotonic() + seconds - _GRACE, list[bytes]()
    with log.open("wb", buffering=0) as file:
        processes = [_start(command, variables) for command in stage.commands]
        copiers = [
            threading.Thread(
                target=_copy, args=(x.stdout, file, complaints), daemon=True
            )
            for x in processes
        ]
        for copier in copiers:
            copier.start()
        try:
            statuses = [_wait(process, deadline) for process in processes]
        finally:
            _stop(processes)
        for copier in copiers:
            copier.join(0.1)
    if any(statuses) or complaints:
        return f"FAILED, see {log.name}"
    return LATE if None in statuses else PASSED


def _start(command: list[str], variables: dict[str, str]) -> subprocess.Popen[bytes]:
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        command, cwd=ROOT, env=variables, process_group=0, **streams
    )


def _copy(source: IO[bytes], log: IO[bytes], complaints: list[bytes]) -> None:
    """A process that is stopped has no status, so its words must tell of a failure."""
    with source, suppress(ValueError):
        for line in source:
            log.write(line)
            print(line.decode(errors="replace"), end="", flush=True)
            if line.startswith((b"FAILED", b"=========     at ")) or b"WRONG" in line:
                complaints.append(line)


def _wait(process: subprocess.Popen[bytes], deadline: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(max(deadline - time.monotonic(), 0))
    return None


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """With all that they started. Ctrl-C comes first, to show where they were."""
    for number, seconds in (signal.SIGINT, _GRACE - 2), (signal.SIGKILL, 1):
        for process in processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
        deadline = time.monotonic() + seconds
        for process in processes:
            _wait(process, deadline)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(SHARES)[1:], action="append")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--seconds", type=float, default=sum(SHARES.values()))
    options = parser.parse_args()
    end, out = time.monotonic() + options.seconds, options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    offered, summary, is_sound = stages(out), "", True
    names = [x for x in SHARES if x in ("card", *(options.only or SHARES))]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        for at, name in enumerate(names):
            stage, start = offered[name], time.monotonic()
            seconds = (end - start) * SHARES[name] / sum(map(SHARES.get, names[at:]))
            verdict = run(stage, out / f"{name}.log", seconds, environment(cache))
            summary += f"{name:10} {time.monotonic() - start:4.0f} s  {verdict}\n"
            (out / "summary.txt").write_text(summary, encoding="utf-8")
            is_excused = stage.is_open_ended and not verdict.startswith("FAILED")
            is_sound &= verdict == PASSED or is_excused
            if name == "card" and verdict != PASSED:
                break
    print(summary, end="")
    return 0 if is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
