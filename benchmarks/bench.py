"""Checks cases and times them, with contenders taking turns."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import Any

from benchmarks.cases import FIRST_OF_ALL, PROGRAMS, Case
from benchmarks.contenders import CONTENDERS, environment
from benchmarks.floors import Limits
from benchmarks.process import Failure, Process

Finding = dict[str, Any]
"""Figures about one contender on one case, in seconds, or its ``error``."""

Row = dict[str, Any]
"""A case's ``name``, ``family``, ``size`` and ``storage``, and ``findings`` by name."""


class Bench:
    """Each contender has processes of its own, and a cache under ``directory``."""

    def __init__(self, directory: Path, threads: int, rounds: int, turn: float) -> None:
        self._directory, self._threads = directory, threads
        self.rounds, self._turn = rounds, turn
        self._teams: dict[str, list[Process]] = {}
        self._checked: dict[tuple[str, Case], Finding] = {}

    def check(
        self, contender: str, cases: Sequence[Case], new_shape: bool = False
    ) -> dict[Case, Finding]:
        """Compile and check the cases that have not been yet."""
        team = self._team(contender)
        if fresh := [x for x in cases if (contender, x) not in self._checked]:
            found = _check(contender, team, fresh, new_shape)
            self._checked |= {(contender, case): x for case, x in found.items()}
        return {case: self._checked[contender, case] for case in cases}

    def first_calls_alone(
        self, contenders: Sequence[str], cases: Sequence[Case]
    ) -> dict[str, dict[Case, Finding]]:
        """Each in a new process with an empty cache, then in another with it warm."""
        found: dict[str, dict[Case, Finding]] = {name: {} for name in contenders}
        with _progress("first calls"):
            for case in cases:
                for name in contenders:
                    found[name][case] = self._first_calls(name, case)
                _tick()
        return found

    def first_calls_in_turn(
        self, contender: str, cases: Sequence[Case]
    ) -> dict[Case, Finding]:
        """In the contender's usual processes, then in new ones with their cache."""
        cold = self.check(contender, cases, new_shape=True)
        passed = [x for x in cases if "error" not in cold[x] and x != FIRST_OF_ALL]
        team = self._new_team(contender)
        try:
            warm = {FIRST_OF_ALL: _start(team)}
            warm |= _check(f"{contender}, warm cache", team, passed, False)
        finally:
            for process in team:
                process.close()
        return {case: _both(x, warm.get(case, x)) for case, x in cold.items()}

    def race(self, contenders: Sequence[str], cases: Sequence[Case]) -> list[Row]:
        """Check everything, then time whatever was right."""
        checked = {name: self.check(name, cases) for name in contenders}
        rows = []
        with _progress("timing"):
            for case in cases:
                findings = {name: dict(checked[name][case]) for name in contenders}
                self._time(case, findings)
                rows.append(row(case, findings))
                _tick()
        return rows

    def traces(self, case: Case, growths: Sequence[int]) -> Finding:
        try:
            return {"traces": self._team("tensolve")[0].ask("traces", case, growths)}
        except Failure as failure:
            return {"error": f"at other sizes, {failure}"}

    def series(self, name: str) -> Finding:
        """In a new process with an empty cache."""
        settings = environment(mkdtemp(dir=self._directory), self._threads)
        with closing(Process("tensolve", settings)) as process:
            try:
                return dict(process.ask("series", name))
            except Failure as failure:
                return {"error": str(failure)}

    def limits(self) -> Limits:
        return self._team("numpy")[0].ask("limits", self._threads)

    def close(self) -> None:
        for team in self._teams.values():
            for process in team:
                process.close()

    def _first_calls(self, contender: str, case: Case) -> Finding:
        cache = mkdtemp(dir=self._directory)
        settings = environment(cache, self._threads)
        with (
            closing(Process(contender, settings)) as cold,
            closing(Process(contender, settings)) as warm,
        ):
            # Both import at once, to save time, and wait suspended for their turns.
            with suppress(Failure), ThreadPoolExecutor(2) as pool:
                list(pool.map(lambda process: process.ask("start"), (cold, warm)))
            return _both(_check_one(cold, case, False), _check_one(warm, case, False))

    def _time(self, case: Case, findings: dict[str, Finding]) -> None:
        def ask_each(*request: Any) -> Iterator[tuple[str, Any]]:
            for name, finding in findings.items():
                if "error" not in finding:
                    try:
                        yield name, _owner(self._team(name), case).ask(*request)
                    except Failure as failure:
                        finding["error"] = str(failure)

        list(ask_each("load", case))
        rounds = [dict(ask_each("time", self._turn)) for _ in range(self.rounds)]
        for name in rounds[-1]:
            findings[name]["rounds"] = [times[name] for times in rounds]
            findings[name]["seconds"] = median(findings[name]["rounds"])

    def _team(self, contender: str) -> list[Process]:
        if contender not in self._teams:
            self._teams[contender] = self._new_team(contender)
            self._checked[contender, FIRST_OF_ALL] = _start(self._teams[contender])
        return self._teams[contender]

    def _new_team(self, contender: str) -> list[Process]:
        settings = environment(str(self._directory / contender), self._threads)
        count = CONTENDERS[contender].processes
        return [Process(contender, settings) for _ in range(count)]


def row(case: Case, findings: dict[str, Finding]) -> Row:
    return {**vars(case), "family": case.workload.family, "findings": findings}


def _both(cold: Finding, warm: Finding) -> Finding:
    if "error" in warm:
        return warm | cold
    return cold | {"warm_call": warm["first_call"]}


def _owner(team: Sequence[Process], case: Case) -> Process:
    return team[list(PROGRAMS).index(case.name) % len(team)]


def _check_one(process: Process, case: Case, new_shape: bool) -> Finding:
    try:
        return process.ask("check", case, new_shape)
    except Failure as failure:
        return {"error": str(failure)}


def _start(team: Sequence[Process]) -> Finding:
    """One at a time, so that the first finds the cache as it was."""
    first, *_ = [_check_one(process, FIRST_OF_ALL, False) for process in team]
    return first


def _check(
    label: str, team: Sequence[Process], cases: Sequence[Case], new_shape: bool
) -> dict[Case, Finding]:
    found: dict[Case, Finding] = {}

    def work(process: Process, share: Iterable[Case]) -> None:
        for case in share:
            if not interrupted:
                found[case] = _check_one(process, case, new_shape)
                _tick("x" if "error" in found[case] else ".")

    shares = [[case for case in cases if _owner(team, case) is p] for p in team]
    interrupted = False
    with _progress(f"checking {label}"), ThreadPoolExecutor(len(team)) as pool:
        try:
            list(pool.map(work, team, shares))
        finally:
            interrupted = True
    return found


@contextmanager
def _progress(label: str) -> Iterator[None]:
    """Plain text: an animation would take time from the contenders."""
    start = time.perf_counter()
    _tick(f"{label} ")
    yield
    _tick(f" {time.perf_counter() - start:.0f} s\n")


def _tick(text: str = ".") -> None:
    print(text, end="", file=sys.stderr, flush=True)
