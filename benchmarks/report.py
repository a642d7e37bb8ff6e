"""A run's results as tables. A ratio above 1 is in tensolve's or a peer's favour."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean, median
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.bench import Row
from benchmarks.cases import Case
from benchmarks.contenders import (
    CONTENDERS,
    GRADIENTS,
    OURS,
    PEERS,
    SAME_SOURCE,
    WITHOUT,
)
from benchmarks.floors import WORKING_SETS, Limits, floor

Results = dict[str, Any]
Figure = Callable[[Row], float | None]
Column = tuple[str, Figure, Callable[[float], str]]

_LEVEL = 0.95
"""A speed-up that counts as a tie."""


def show(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    console.print(describe(results))
    for section, rows in results["sections"].items():
        for title, table in _TABLES[section](rows, results):
            console.print(f"\n{title}", style="bold")
            console.print(table)
    for contender, case, error in failures(results):
        console.print(
            f"{contender} fails on {case}: {error}", no_wrap=contender not in OURS
        )


def describe(results: Results) -> str:
    versions = ", ".join(f"{name} {x}" for name, x in results["versions"].items())
    return f"{results['processor']}, {results['threads']} threads; {versions}"


def failures(results: Results) -> list[tuple[str, str, str]]:
    """Contender, case and error. A peer's are given once, whatever the size."""
    found = (
        (name, _label(row) if name in OURS else row["name"], finding["error"])
        for rows in results["sections"].values()
        for row in rows
        for name, finding in row.get("findings", {}).items()
        if "error" in finding
    )
    return sorted({failure[:2]: failure for failure in found}.values())


def figure(contender: str, key: str = "seconds") -> Figure:
    return lambda row: row["findings"].get(contender, {}).get(key)


def ratio(above: Figure, below: Figure) -> Figure:
    def divide(row: Row) -> float | None:
        a, b = above(row), below(row)
        return None if a is None or b is None else a / b

    return divide


def speed_up(contender: str, over: str = "numpy") -> Figure:
    return ratio(figure(over), figure(contender))


def by(key: str, rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def _best_of(names: Sequence[str]) -> Figure:
    return lambda row: min(filter(None, (figure(x)(row) for x in names)), default=None)


_best_rival = _best_of(["numpy", *PEERS])


def _duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{_times(seconds / scale)} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def _times(value: float) -> str:
    return f"{value:.{2 - (value >= 10) - (value >= 100)}f}"


def _label(row: Row) -> str:
    storage = [row["storage"]] * (row["storage"] != "c")
    return ", ".join([row["name"], *storage, row["size"]])


def _grid(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for place, heading in enumerate(headings):
        table.add_column(
            heading, justify="right" if place else "left", no_wrap=not place
        )
    return table


def _table(
    columns: Sequence[Column],
    rows: Iterable[tuple[str, Row]],
    summaries: Iterable[tuple[str, list[Row]]] = (),
    average: Callable[[list[float]], float] = geometric_mean,
) -> Table:
    """A summary that lacks some of its rows says in brackets how many it has."""
    table = _grid("", *(heading for heading, _, _ in columns))

    def add(label: str, group: list[Row]) -> None:
        cells = []
        for _, read, write in columns:
            values = [value for value in map(read, group) if value is not None]
            note = f" ({len(values)})" * (len(values) < len(group))
            cells.append(write(average(values)) + note if values else "-")
        table.add_row(label, *cells)

    for label, row in rows:
        add(label, [row])
    table.add_section()
    for label, group in summaries:
        add(label, group)
    return table


def _by_family(columns: Sequence[Column], rows: list[Row]) -> Table:
    summaries = [*by("family", rows).items(), ("all", rows)]
    return _table(columns, ((row["name"], row) for row in rows), summaries)


def _race_columns(row: Row) -> list[Column]:
    rivals = [name for name in row["findings"] if name != "numpy"]
    columns: list[Column] = [
        ("numpy time", figure("numpy"), _duration),
        ("our time", figure("tensolve"), _duration),
        *((name, speed_up(name), _times) for name in rivals),
    ]
    if any(name in PEERS for name in rivals):
        columns.append(("ours / best", ratio(_best_rival, figure("tensolve")), _times))
    return columns


def _speed(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    limits: Limits = results["limits"]

    def least(row: Row) -> float | None:
        plain = row["findings"]["numpy"]
        return floor(
            Case(row["name"], row["size"]), plain["bytes"], plain["dtype"], limits
        )

    reached = ("of floor", ratio(least, figure("tensolve")), "{:.0%}".format)
    for size, group in by("size", rows).items():
        title = f"Speed-up over NumPy at {size}, with geometric means"
        yield title, _by_family([*_race_columns(group[0]), reached], group)
    table = _grid("", "measured")
    for size, rate in zip(WORKING_SETS, limits["bytes_per_second"], strict=True):
        table.add_row(f"bandwidth on {size >> 20} MB", f"{rate / 1e9:.0f} GB/s")
    for dtype, rate in limits["operations_per_second"].items():
        table.add_row(f"NumPy's {dtype} product", f"{rate / 1e9:.0f} GFLOP/s")
    yield "Limits behind the floor", table


def _latency(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    def columns(name: str, prefix: str = "") -> list[Column]:
        new_size = ratio(figure(name, "new_shape"), figure(name, "new_shape_steady"))
        return [
            (f"{prefix}empty cache", figure(name, "first_call"), _duration),
            (f"{prefix}warm cache", figure(name, "warm_call"), _duration),
            (f"{prefix}new size / steady", new_size, _times),
        ]

    smallest, *rows = rows
    size, summaries = rows[0]["size"], [*by("family", rows).items(), ("all", rows)]
    alone = [name for name in smallest["findings"] if CONTENDERS[name].starts_quickly]
    listed = [("x * y + z", smallest), *((row["name"], row) for row in rows)]
    side_by_side = [column for name in alone for column in columns(name, f"{name}: ")]
    yield (
        f"First calls at {size}, each in a new process after the import, with medians",
        _table(side_by_side, listed, summaries, median),
    )
    for name in smallest["findings"]:
        if name not in alone:
            title = (
                f"First calls of {name} at {size}, in turn in a shared process "
                "after its start-up, with medians"
            )
            if (at_once := CONTENDERS[name].processes) > 1:
                title += f" ({at_once} compile at once)"
            start_up = [("start-up", smallest)]
            yield title, _table(columns(name), start_up, summaries, median)


def _suite(
    subject: str, rows: list[Row], results: Results, rivals: Sequence[Column] = ()
) -> Iterator[tuple[str, Table]]:
    if not rows:
        return
    right = sum("error" not in row["findings"]["tensolve"] for row in rows)
    columns: list[Column] = [
        ("numpy time", figure("numpy"), _duration),
        ("our time", figure("tensolve"), _duration),
        ("over numpy", speed_up("tensolve"), _times),
        *rivals,
        ("over the expert", speed_up("tensolve", "expert"), _times),
    ]
    title = (
        f"{subject} at {rows[0]['size']}, of which {right} of {len(rows)} compile and "
        "agree, with geometric means"
    )
    yield title, _by_family(columns, rows)


def _loops(
    subject: str, rows: list[Row], results: Results
) -> Iterator[tuple[str, Table]]:
    def numba_first_call(row: Row) -> float | None:
        serial, expert = (figure(x, "first_call") for x in ("numba serial", "expert"))
        return serial(row) or expert(row)

    if not rows:
        return
    first_call = figure("tensolve", "first_call")
    numba = ("over numba", ratio(_best_of(SAME_SOURCE), figure("tensolve")), _times)
    for title, table in _suite(subject, rows, results, [numba]):
        yield f"{title}. Numba is the better of serial and parallel", table
    first: list[Column] = [
        ("empty cache", first_call, _duration),
        ("warm cache", figure("tensolve", "warm_call"), _duration),
        ("numba", numba_first_call, _duration),
        ("numba / ours", ratio(numba_first_call, first_call), _times),
        ("traces", figure("tensolve", "traces"), "{:.3g}".format),
    ]
    title = (
        f"First calls of {subject.lower()}: ours each in a new process, and Numba's "
        "after its start-up, serial, or of the expert's rewrite where it refuses the "
        "source"
    )
    yield title, _by_family(first, rows)


def _derivatives(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    ours, theirs = GRADIENTS
    columns: list[Column] = [
        ("the loss in numpy", figure("numpy"), _duration),
        ("our time", figure(ours), _duration),
        ("over jax", speed_up(ours, theirs), _times),
        ("first call", figure(ours, "first_call"), _duration),
        ("jax's", figure(theirs, "first_call"), _duration),
    ]
    if rows:
        title = f"Value and gradient at {rows[0]['size']}, with geometric means"
        yield title, _by_family(columns, rows)


def _idioms(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    def at(size: str, read: Figure) -> Figure:
        return lambda idiom: read(idiom[size])

    def worst(idiom: Row) -> float:
        return min(at(size, gain)(idiom) or 0 for size in sizes)

    gain, sizes = speed_up("tensolve"), by("size", rows)
    idioms = [
        {"name": name, "family": group[0]["family"], **{x["size"]: x for x in group}}
        for name, group in by("name", rows).items()
    ]
    columns: list[Column] = []
    for size in sizes:
        columns.append((f"numpy at {size}", at(size, figure("numpy")), _duration))
        columns.append(("speed-up", at(size, gain), _times))
    level = sum(worst(idiom) >= _LEVEL for idiom in idioms)
    title = (
        f"Idioms, slowest last, with geometric means. {level} of {len(idioms)} "
        f"reach {_LEVEL} of NumPy's speed at each size"
    )
    yield title, _by_family(columns, sorted(idioms, key=worst, reverse=True))


def _cluster(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    columns: list[Column] = [
        ("dask", figure("dask"), _duration),
        ("tensolve", figure("tensolve"), _duration),
        ("speed-up", speed_up("tensolve", over="dask"), _times),
    ]
    named, means = ((row["name"], row) for row in rows), by("family", rows)
    yield "On Dask arrays", _table(columns, named, (means | {"all": rows}).items())


def _extras(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    labelled = [(_label(row), row) for row in rows]
    yield "Speed-up over NumPy", _table(_race_columns(rows[0]), labelled)


def _solvers(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    columns: list[Column] = [("our time", figure("tensolve"), _duration)]
    columns += [(x, speed_up("tensolve", name), _times) for name, x in WITHOUT.items()]
    for size, group in by("size", rows).items():
        title = (
            f"What each solver earns at {size}: the time without it over that with it"
        )
        yield title, _by_family(columns, group)


def _warnings(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    columns: list[Column] = [
        ("our time", figure("warn"), _duration),
        ("over ignoring", speed_up("ignore", "warn"), "{:.3f}".format),
    ]
    for size, group in by("size", rows).items():
        yield f"What being ready to warn costs at {size}", _by_family(columns, group)


def _storage(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    earned = ("place earns", speed_up("tensolve", "no place"), _times)
    for size, group in by("size", rows).items():
        labelled = [(f"{row['name']}, {row['storage']}", row) for row in group]
        table = _table([*_race_columns(group[0]), earned], labelled, [("all", group)])
        yield f"Speed-up over NumPy at {size}, on operands in other orders", table


def _scaling(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    short, long = figure("short", "first_call"), figure("long", "first_call")
    columns: list[Column] = [
        ("short", short, _duration),
        ("ten times as long", long, _duration),
        ("ratio", ratio(long, short), _times),
    ]
    pairs = [
        (
            name,
            {"findings": {row["size"]: row["findings"]["tensolve"] for row in group}},
        )
        for name, group in by("name", rows).items()
    ]
    yield "First call against a program's length", _table(columns, pairs)


def _stalls(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    ours = partial(figure, "tensolve")
    columns: list[Column] = [
        ("calls", ours("calls"), "{:.0f}".format),
        ("traces", ours("traces"), "{:.0f}".format),
        ("calls that compile", ours("compilations"), "{:.0f}".format),
        ("first call", ours("first_call"), _duration),
        ("median later wait", ours("median_wait"), _duration),
        ("all later waits", ours("all_waits"), _duration),
    ]
    yield "Calls at new sizes", _table(columns, ((row["name"], row) for row in rows))


def _imports(rows: list[Row], results: Results) -> Iterator[tuple[str, Table]]:
    columns: list[Column] = [("time", lambda row: row["seconds"], _duration)]
    for jax in by("name", rows).get("import jax", []):
        share = ratio(lambda row: row["seconds"], lambda _, x=jax: x["seconds"])
        columns.append(("of jax's", share, "{:.1%}".format))
    yield "Import after NumPy", _table(columns, ((row["name"], row) for row in rows))


_TABLES = {
    "latency": _latency,
    "speed": _speed,
    "loops": partial(_loops, "Loops"),
    "kernels": partial(_loops, "Kernels"),
    "learning": partial(_suite, "Learning"),
    "formulas": partial(_suite, "Formulas"),
    "matrices": partial(_suite, "Small matrices"),
    "derivatives": _derivatives,
    "idioms": _idioms,
    "cluster": _cluster,
    "extras": _extras,
    "solvers": _solvers,
    "warnings": _warnings,
    "storage": _storage,
    "scaling": _scaling,
    "stalls": _stalls,
    "imports": _imports,
}
