"""Compare generated NumPy programs with NumPy, and print what differs, made small.

    python -m tools.fuzz --programs 10000 --seed 1 --workers 2
    python -m tools.fuzz --kinds control    # only loops and branches

A seed always draws the same programs. A find is printed as a row for a
``test_finds.py`` under ``tests/fuzz``, and the summary counts each difference that was
excused. Progress goes to standard error.
"""

import argparse
import itertools
import math
import os
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.options import Parser, positive
from tests.fuzz.control.judge import BAILED_OUT
from tests.fuzz.control.scripts import Script
from tests.fuzz.control.shrink import shrink as shrink_script
from tests.fuzz.programs import KINDS, cases
from tests.fuzz.shrink import shrink
from tests.fuzz.worker import Worker

_FAILURE_LINES = 20
_PROGRESS_EVERY = 250
_ENDINGS = ("compiled", BAILED_OUT, "refused")
"""A program counts for each way in which one of its calls ended."""


def symptom(failure):
    """What a smaller case has to keep of a failure, to count as the same one."""
    lines = failure.strip().splitlines()
    line = lines[-1] if "a fault in tensolve" in failure else lines[0]
    return re.sub(r"\d+", "", line)[:32]


def report(case, failure, worker, shrinks):
    def fails(smaller):
        found = worker.judge(smaller).failure
        return bool(found) and symptom(found) == symptom(failure)

    if shrinks:
        case = (shrink_script if isinstance(case, Script) else shrink)(case, fails)
        failure = worker.judge(case).failure or failure
    print("\n".join([f"{case!r},", *failure.splitlines()[:_FAILURE_LINES]]), flush=True)


def fuzz(options):
    drawn = itertools.islice(cases(options.seed, options.kinds), options.programs)
    programs, kinds, calls = Counter(), Counter(), Counter()
    lock, start = threading.Lock(), time.monotonic()

    def draw():
        with lock:
            in_time = time.monotonic() - start < options.seconds
            return next(drawn, None) if in_time else None

    def progress():
        run, failed = programs["run"], programs["failed"]
        shares = (f"{programs[x] / max(run, 1):.1%} {x}" for x in _ENDINGS)
        rate = f"{run / (time.monotonic() - start):.1f} a second"
        return f"Programs: {run} run, {failed} failed; {', '.join(shares)}; {rate}."

    def work(_):
        with closing(Worker(options.vector_bytes)) as worker:
            for kind, case in iter(draw, None):
                verdict = worker.judge(case)
                with lock:
                    kinds[kind] += 1
                    calls.update(verdict.tally)
                    programs["run"] += 1
                    programs.update({x.partition(":")[0] for x in verdict.tally})
                    programs["failed"] += bool(verdict.failure)
                    if programs["run"] % _PROGRESS_EVERY == 0:
                        print(progress(), file=sys.stderr)
                if verdict.failure:
                    report(case, verdict.failure, worker, options.shrink)

    with ThreadPoolExecutor(options.workers) as pool:
        try:
            list(pool.map(work, range(options.workers)))
        finally:
            drawn = iter(())
    print(progress())
    print(f"Kinds: {', '.join(f'{n} {x}' for x, n in kinds.most_common())}. Calls:")
    for outcome, count in calls.most_common():
        print(f"{count:8} {outcome}")
    return programs["failed"]


def main():
    parser = Parser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=positive, default=1000)
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop early")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, help="draw only these")
    parser.add_argument("--workers", type=positive, default=1)
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--vector-bytes", type=int, choices=(16, 64), help="plan as for NEON or AVX-512"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENSOLVE_CACHE_DIR"] = folder
        sys.exit(1 if fuzz(options) else 0)


if __name__ == "__main__":
    main()
