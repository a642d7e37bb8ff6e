"""Replay the calls of NumPy's own tests through ``jit``, and print what differs.

The first run records them in FOLDER, and each run notes there which calls differed.
Half of the calls have their numbers and tuples written in the jitted function, and
half have them passed to it; ``--swap`` exchanges the halves.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.options import Parser, one_of, positive
from tools.replay.comparison import KINDS
from tools.replay.recording import numpy_test_modules, record, recorded_calls
from tools.replay.workers import verdicts

_LONGEST_LINE = 1000
_PROGRESS = 1000
"""After so many calls, the differences are noted, and the count is shown."""
_PRELUDE = "from tools.replay.calls import NAMES; globals().update(NAMES)"


def parse(arguments):
    parser = Parser(prog="python -m tools.replay", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="of the recording, outside the repository")
    add("--calls", type=positive, help="only so many, shared fairly among functions")
    add("--function", nargs="+", default=["*"], help="such as np.add '.sum' 'np.fft.*'")
    add("--kind", nargs="+", type=one_of(KINDS), default=KINDS, help=" ".join(KINDS))
    add("--except-kind", nargs="+", type=one_of(KINDS), default=[], metavar="KIND")
    add("--again", action="store_true", help="only the calls that differed last time")
    add("--name", help="only the call of this name, printed in full")
    add("--swap", action="store_true", help="pass the constants of the other half")
    add("--module", nargs="+", type=Path, help="test files to record instead")
    return parser.parse_args(arguments)


def chosen(options, differed):
    """Pairs of a call and whether its constants are passed."""
    names = {options.name} if options.name else differed if options.again else None
    for call in recorded_calls(options.folder):
        if not any(fnmatchcase(call.function, each) for each in options.function):
            continue
        if names is None:
            yield call, int(call.form, 16) % 2 != options.swap
        else:
            yield from ((call, way) for way in (False, True) if call.name(way) in names)


def report(call, passes_constants, differences, is_brief):
    name, line = call.name(passes_constants), call.program(passes_constants)
    for kind, text in differences.items():
        print(f"# {kind}: {call.function}: {' '.join(text.split())[:300]}")
    if is_brief and len(line) > _LONGEST_LINE:
        line = f"# The line is long: add --name {name}"
    print(f"{line}  # {call.site}", flush=True)


def replay(options):
    notes = options.folder / "differed.txt"
    differed = set(notes.read_text().split()) if notes.exists() else set()
    trials = list(chosen(options, differed))[: options.calls]
    wanted = set(options.kind) - set(options.except_kind)
    routes, kinds, start = Counter(), Counter(), time.monotonic()
    print(f"{_PRELUDE}  # Then compare f(*args) with tensolve.jit(f)(*args).")
    judged = zip(trials, verdicts(trials), strict=True)
    for done, ((call, way), verdict) in enumerate(judged, 1):
        (differed.add if verdict.differences else differed.discard)(call.name(way))
        shown = {kind: x for kind, x in verdict.differences.items() if kind in wanted}
        routes.update([verdict.route, *["differ"] * bool(shown)])
        kinds.update(list(shown))
        if shown or options.name:
            report(call, way, shown, is_brief=not options.name)
        if done % _PROGRESS == 0 or done == len(trials):
            notes.write_text("\n".join(sorted(differed)))
            print(f"{done} of {len(trials)}", file=sys.stderr)
    counts = (f"{routes[x]} {x}" for x in ("compiled", "plain", "raised", "differ"))
    seconds = time.monotonic() - start
    print(f"{len(trials)} calls in {seconds:.0f} s: {', '.join(counts)}")
    for kind, count in kinds.most_common():
        print(f"{count:8} {kind}")
    return routes["differ"]


def main(arguments=None):
    options = parse(arguments)
    record(options.module or numpy_test_modules(), options.folder.resolve())
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TENSOLVE_CACHE_DIR", cache)
        return 1 if replay(options) else 0


if __name__ == "__main__":
    sys.exit(main())
