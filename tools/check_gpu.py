"""Everything that needs a real NVIDIA card: the tests, the sanitizer, the benchmark.

Each stage's log goes to the output folder. The exit status is 0 only if every stage
that was asked for ran and passed.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tensolve.driver import CudaError
from tensolve.runtime.cuda.devices import real_gpu

ROOT = Path(__file__).resolve().parents[1]
STAGES = ("tests", "sanitizer", "benchmark")

_PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "tests.cuda.on_hardware")
_KERNELS = "tests/codegen/cuda"
_LOOPS = "tests/cuda/test_loops.py"
_SANITIZERS = ("memcheck", "racecheck", "synccheck")


def commands(stages: list[str], out: Path) -> Iterator[tuple[str, list[str]]]:
    if "tests" in stages:
        yield "tests", [*_PYTEST, _KERNELS, "tests/cuda", "tests/driver"]
    if "sanitizer" in stages:
        # Large workloads would take hours under it.
        small = [*_PYTEST, _KERNELS, _LOOPS, f"--ignore={_KERNELS}/test_workloads.py"]
        for tool in _SANITIZERS:
            sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
            yield tool, [*sanitizer, *small]
    if "benchmark" in stages:
        record = str(out / "benchmark.json")
        yield "benchmark", [sys.executable, "-m", "benchmarks.gpu", "--json", record]


def run(command: list[str], log: Path) -> str:
    if shutil.which(command[0]) is None:
        return f"not run: {command[0]} is not on the PATH"
    with (
        log.open("wb") as file,
        subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process,
    ):
        for line in process.stdout or ():
            for target in (file, sys.stdout.buffer):
                target.write(line)
                target.flush()
    return "passed" if process.returncode == 0 else f"FAILED, see {log}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=STAGES, action="append")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    options = parser.parse_args()
    try:
        card = real_gpu(0).driver.card
    except CudaError as error:
        print(error, file=sys.stderr)
        return 2
    print(f"{card.name} passed the self-test", flush=True)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    verdicts = {
        name: run(command, out / f"{name}.log")
        for name, command in commands(options.only or list(STAGES), out)
    }
    for name, verdict in verdicts.items():
        print(f"{name:10} {verdict}")
    return 0 if set(verdicts.values()) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
