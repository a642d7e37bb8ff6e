"""Check every result against NumPy, then time tensolve and its peers in turns."""

import argparse
import compileall
import json
import os
import platform
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import tensolve
from benchmarks import chart, idioms, report
from benchmarks.bench import Bench
from benchmarks.cases import LISTED, SUITES
from benchmarks.contenders import OURS, PEERS
from benchmarks.options import Parser, output_file, positive
from benchmarks.sections import SECTIONS, Selection
from benchmarks.workloads import SIZES, WORKLOADS


def main(argv: Sequence[str] | None = None) -> int:
    """The status is 1 if tensolve failed on anything."""
    parser = _parser()
    options = parser.parse_args(argv)
    if options.load:
        results = _read(options.load, parser)
    sections = results["sections"] if options.load else options.sections
    if options.chart and not {"speed", "all"} & set(sections):
        parser.error("a chart needs the section speed")
    if not options.load:
        results = _measure(options, _select(options, parser))
    if options.json:
        options.json.write_text(json.dumps(results, indent=1) + "\n")
    report.show(results)
    if options.chart:
        options.chart.write_text(chart.draw(results))
    return int(any(contender in OURS for contender, _, _ in report.failures(results)))


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n"
        + "\n".join(f"  {name:9} {run.__doc__}" for name, run in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    def several(flag: str, choices: Sequence[str], default: Sequence[str]) -> None:
        usual = "all" if default == choices else " ".join(default) or "none"
        parser.add_argument(
            flag,
            nargs="+",
            choices=choices,
            default=default,
            metavar="NAME",
            help=f"of {', '.join(choices)} (default: {usual})",
        )

    workloads, families = [*LISTED], [*dict.fromkeys(x.family for x in LISTED.values())]
    several("--workloads", workloads, workloads)
    several("--families", families, families)
    several("--sizes", SIZES, SIZES)
    several("--peers", [*PEERS, "none"], [peer for peer in PEERS if find_spec(peer)])
    several("--sections", [*SECTIONS, "all"], ["latency", "speed"])
    add = parser.add_argument
    add(
        "--idioms",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="those of a family, such as masks, or that contain a text (default: all)",
    )
    add("--threads", type=positive, default=2, help="for each contender (default: 2)")
    add("--rounds", type=positive, default=3, help="turns on each case (default: 3)")
    add("--turn", type=positive, default=30, metavar="MS", help="(default: 30)")
    add("--json", type=output_file, metavar="FILE", help="write every figure")
    add("--chart", type=output_file, metavar="FILE", help="draw the speed-ups as SVG")
    add("--load", type=Path, metavar="FILE", help="show an earlier run's JSON instead")
    return parser


def _read(path: Path, parser: argparse.ArgumentParser) -> report.Results:
    try:
        results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {path}: {error}")
    if not isinstance(results, dict) or "sections" not in results:
        parser.error(f"{path} was not written by --json")
    return results


def _select(options: argparse.Namespace, parser: argparse.ArgumentParser) -> Selection:
    chosen = [
        name
        for name, workload in LISTED.items()
        if name in options.workloads and workload.family in options.families
    ]
    if not chosen:
        parser.error("none of those workloads is in those families")
    names = [name for name in chosen if name in WORKLOADS]
    suites = {key: [x for x in chosen if x in suite] for key, suite in SUITES.items()}
    if not names and not set(options.sections) <= set(SUITES):
        fitting = " ".join(key for key in suites if suites[key])
        parser.error(f"those workloads need --sections {fitting}")
    for key in options.sections:
        if key in suites and not suites[key]:
            parser.error(f"none of those workloads is in the section {key}")
    peers = [peer for peer in PEERS if peer in options.peers]
    if missing := [peer for peer in peers if not find_spec(peer)]:
        parser.error(f"not installed: {', '.join(missing)}")
    if not (lines := idioms.matching(options.idioms)):
        parser.error("no idiom has such a family or text")
    sizes = [size for size in SIZES if size in options.sizes]
    return Selection(names, suites, sizes, peers, lines)


def _measure(options: argparse.Namespace, chosen: Selection) -> report.Results:
    # JAX has no setting for its threads: it takes the processors that it may use.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    # As installing does, so that no start-up is timed with Python's own compiler in it.
    compileall.compile_dir(Path(tensolve.__file__).parent, quiet=1)
    results: report.Results = {
        "processor": _processor(),
        "threads": options.threads,
        "versions": {name: _version(name) for name in chosen.contenders},
        "sections": {},
    }
    with TemporaryDirectory() as caches:
        bench = Bench(Path(caches), options.threads, options.rounds, options.turn / 1e3)
        with closing(bench):
            for name, section in SECTIONS.items():
                if {name, "all"} & set(options.sections):
                    results["sections"][name] = section(bench, chosen)
            if "speed" in results["sections"]:
                results["limits"] = bench.limits()
    return results


def _version(name: str) -> str:
    """Ours may run from a checkout, uninstalled."""
    return tensolve.__version__ if name == "tensolve" else version(name)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    found = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return found[1] if found else platform.machine()


if __name__ == "__main__":
    sys.exit(main())
