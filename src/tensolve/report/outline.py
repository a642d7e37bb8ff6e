"""The facts in words, section by section."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tensolve.report import hotspots, loop_cards, margins, pictures
from tensolve.report import wording as say
from tensolve.report.blocks import (
    Block,
    Card,
    Outline,
    Paragraph,
    Pictures,
    Section,
    Table,
)
from tensolve.report.facts import (
    ArrayFacts,
    Facts,
    KernelFacts,
    LoopFacts,
    OrderFacts,
    StepTime,
    Touch,
)

T = TypeVar("T")

_BY_LOOP = (
    "orders",
    "kernels",
    "launches",
    "temporaries",
    "never_whole",
    "library_calls",
    "checks",
)

_FEW_PARTS = 5
"""With more kernels, library calls and loops, a report opens with the dearest."""

_MOST_UNFOLDED = 10
"""With more of those, and more lines, it also folds the details."""

_MOST_CANDIDATES = 4
_MOST_CONDITIONS = 10
_MOST_WORKSPACES = 8
_RESOLUTION = 2e-7
_LONGEST_INDEX = 56
_LONGEST_CONDITION = 66


def outline(facts: Facts) -> Outline:
    if facts.plain is not None:
        title = f"{facts.function} runs as plain NumPy"
        return Outline(title, [Paragraph(facts.plain), *margins.listings(facts)], [])
    if facts.on_dask:
        hint = "To see its kernels, explain a call on one chunk of each array."
        return Outline(f"{facts.function} runs as Dask tasks", [Paragraph(hint)], [])
    python = "In Python", [*_python(facts)]
    if facts.is_cut:
        summary = Paragraph(
            f"Python runs {say.count(len(facts.python), 'line')}. The code between "
            "is compiled, in parts, except where a part is too small to gain."
        )
        aside = Paragraph("A call may find more such lines.", is_aside=True)
        sections = ("Source", [*margins.listings(facts)]), python
        return Outline(facts.function, [summary, aside], sections)
    source = "Source", [*margins.with_legend(facts)]
    times = "Times", [*_times(facts)]
    written: list[Section] = [("Against NumPy", [*_tallies(facts)])]
    written.append(("Loops as arrays", [*loop_cards.liftings(facts)]))
    for loop in loop_cards.inside(facts, None):
        written.append((loop_cards.title(loop), [*_loop(facts, loop)]))
    for title, blocks in _details(_only(facts, None)):
        written.append((f"{title}, outside" if facts.loops else title, blocks))
    written.append(("Guards", [*_guards(facts)]))
    parts = sum(not kernel.only_checks for kernel in facts.kernels)
    parts += len(facts.library_calls) + len(facts.loops)
    first: list[Section] = [source, times, python]
    if parts > _FEW_PARTS:
        dearest = "Where the time goes", [*hotspots.where_time_goes(facts), *times[1]]
        advice = "What to change", [*hotspots.what_to_change(facts)]
        first = [dearest, advice, source, python]
    lines = sum(line.traced for listing in facts.source for line in listing.lines)
    is_long = min(parts, lines) > _MOST_UNFOLDED
    shown, folded = (first, written) if is_long else (first + written, [])
    return Outline(facts.function, _summary(facts), _filled(shown), _filled(folded))


def _filled(sections: Iterable[Section]) -> list[Section]:
    return [(title, blocks) for title, blocks in sections if blocks]


def _python(facts: Facts) -> Iterator[Block]:
    for each in facts.python:
        yield Paragraph(f"{os.path.basename(each.line)}: {each.cause}.")


def _details(facts: Facts) -> Iterator[tuple[str, list[Block]]]:
    sections = {
        "Order of products": _orders,
        "Kernels": _kernels,
        "GPU launches": _launches,
        "Temporaries": _temporaries,
        "Never held whole": _never_whole,
        "Library calls": _library_calls,
        "Checks on the data": _checks,
    }
    return ((title, list(write(facts))) for title, write in sections.items())


def _loop(facts: Facts, loop: LoopFacts) -> Iterator[Block]:
    """Its card has its checks, and says which inner branches need no more words."""
    yield from loop_cards.card(facts, loop)
    for _, blocks in _details(replace(_only(facts, loop.number), checks=[])):
        yield from blocks
    for inner in loop_cards.inside(facts, loop.number):
        yield from _loop(facts, inner)


def _only(facts: Facts, loop: int | None) -> Facts:
    """What stands directly in a loop or a branch, or else in none."""
    own: dict[str, Any] = {
        name: [fact for fact in getattr(facts, name) if fact.loop == loop]
        for name in _BY_LOOP
    }
    return replace(facts, **own)


def _summary(facts: Facts) -> list[Block]:
    assert facts.tally is not None
    checking = sum(kernel.only_checks for kernel in facts.kernels)
    parts = [say.count(len(facts.kernels), "kernel")]
    parts[0] += f" ({checking} for checks)" if checking else ""
    parts[:0] = loop_cards.counts(facts)
    if facts.library_calls:
        parts.append(say.count(len(facts.library_calls), "library call"))
    held = say.count(len(facts.temporaries), "temporary", "temporaries")
    held += f" of {say.size(facts.tally.bytes)}" if facts.tally.bytes else ""
    flags = sum(array.kind == "check" for array in facts.temporaries)
    held += f" ({flags} for checks)" if flags else ""
    sentences = [f"Compiles to {', '.join(parts)} and {held}."]
    if moved := [order.location for order in facts.orders if order.reordered]:
        sentences.append(f"The products on {say.lines(moved)} take a cheaper order.")
    if sized := [array for array in facts.never_whole if array.bytes]:
        most = max(sized, key=lambda array: array.bytes or 0)
        sentences.append(
            f"The {say.extents(most.shape)} array of {say.lines([most.line])} "
            f"({say.size(most.bytes)}) is never held whole."
        )
    if (times := facts.timings) and times.seconds:
        theirs = times.numpy_seconds
        beside = f", and NumPy {say.duration(theirs)}" if theirs else ""
        sentences.append(f"A call takes {say.duration(times.seconds)}{beside}.")
        if times.steps[1:]:
            slowest = max(times.steps, key=lambda step: step.seconds)
            sentences.append(f"The slowest part is {_step(slowest)}.")
    target = Paragraph(f"For {facts.target}.", is_aside=True)
    return [Paragraph(" ".join(sentences)), target]


def _times(facts: Facts) -> Iterator[Block]:
    if (times := facts.timings) is None:
        return

    def row(name: str, ours: float, theirs: float | None, shared: bool) -> list[str]:
        beside = say.duration(theirs) + "*" * shared if theirs else ""
        if ours < _RESOLUTION:
            return [name, f"< {say.duration(_RESOLUTION)}", beside, ""]
        gain = "" if shared else say.ratio(theirs, ours)
        return [name, say.duration(ours), beside, gain]

    if times.seconds is not None:
        checking = {kernel.number for kernel in facts.kernels if kernel.only_checks}
        checks = [x for x in times.steps if x.kernels and checking >= {*x.kernels}]
        rows = [
            row(_step(step), step.seconds, step.numpy_seconds, step.shared)
            for step in times.steps
            if step not in checks
        ]
        if checks:
            rows.append(row("checks", sum(x.seconds for x in checks), None, False))
        rows.append(row("the whole call", times.seconds, times.numpy_seconds, False))
        yield Table(["", "tensolve", "NumPy", "speed-up"], rows)
        if any(step.shared and step.numpy_seconds for step in times.steps):
            note = "* NumPy's time is for whole lines, and other steps share these."
            yield Paragraph(note, is_aside=True)
    if times.omitted:
        yield Paragraph(f"{times.omitted}.")


def _step(step: StepTime) -> str:
    if step.kernels:
        return say.numbered("kernel", step.kernels)
    return step.library_call or " ".join(f"L{x}" for x in step.loops) or "scalar code"


def _tallies(facts: Facts) -> Iterator[Block]:
    ours, theirs = facts.tally, facts.numpy_tally
    assert ours is not None and theirs is not None
    rows = {
        "temporaries": ("temporaries", say.quantity),
        "their bytes": ("bytes", say.size),
        "the largest": ("largest", say.size),
        "bytes read and written": ("traffic", say.size),
        "operations": ("operations", say.quantity),
    }
    yield Table(
        ["", "tensolve", "NumPy"],
        [
            [name, *(spell(getattr(tally, field)) for tally in (ours, theirs))]
            for name, (field, spell) in rows.items()
        ],
    )
    note = "Counted from the code, as if NumPy made one array for each operation."
    note += " The arithmetic of library calls is left out." * bool(facts.library_calls)
    if facts.loops:
        note += (
            " A temporary of a loop counts once, and work counts for all steps. Bytes"
            " leave out scalar code, and a branch counts as its dearer arm."
        )
    yield Paragraph(note, is_aside=True)


def _orders(facts: Facts) -> Iterator[Block]:
    for order in facts.orders:
        verdict = "reordered" if order.reordered else "as written"
        title = f"{say.lines([order.location]).capitalize()}: {verdict}"
        yield Card(f"{title}; {order.reason}", list(_candidates(order)))
        yield Pictures(partial(pictures.product_trees, order))
    if facts.orders:
        note = (
            "Costs are estimates, and a ps is a picosecond. Transposes are not shown."
        )
        yield Paragraph(note, is_aside=True)


def _candidates(order: OrderFacts) -> Iterator[tuple[str, str]]:
    written, *others = order.candidates
    others.sort(key=lambda x: (x.order != order.winner, x.value or 0))
    for each in (written, *others[:_MOST_CANDIDATES]):
        role = "winner" if each.order == order.winner else "rival"
        time = "" if each.value is None else f", {say.duration(each.value / 1e12)}"
        yield "written" if each is written else role, f"{each.order}{time}"
        yield "", f"cost {each.cost} ps"
    if rest := others[_MOST_CANDIDATES:]:
        yield "rivals", f"{len(rest)} more, each dearer at these sizes"
    if order.computed:
        yield "where", "; ".join(f"{k} is {v}" for k, v in order.computed.items())


def _kernels(facts: Facts) -> Iterator[Block]:
    working = [kernel for kernel in facts.kernels if not kernel.only_checks]
    if working:
        yield Pictures(partial(pictures.kernel_graph, facts))
    if any(kernel.vector_loops for kernel in working):
        yield Pictures(pictures.layout_legend)
    for alike in _alike(working, lambda k: (*k.lines, *k.loops, *k.operations)):
        first, *again = alike
        title = f"Kernel {first.number}: {first.kind}, from {say.lines(first.lines)}"
        fields = list(_kernel(first, on_gpu=bool(facts.launches)))
        if again:
            repeats = say.numbered("kernel", (kernel.number for kernel in again))
            fields.append(("again", f"as {repeats}, on other data"))
        yield Card(title, fields)
        if first.vector_loops:
            yield Pictures(partial(pictures.vector_layouts, first))


def _kernel(kernel: KernelFacts, on_gpu: bool) -> Iterator[tuple[str, str]]:
    yield "does", ", ".join(kernel.operations) or "a copy"
    yield "loops", ", ".join(kernel.loops) or "none"
    if kernel.vector_loops:
        yield "vectors", f"{kernel.lanes} lanes along {', '.join(kernel.vector_loops)}"
    elif kernel.loops and not on_gpu:
        yield "vectors", "none"
    yield "reads", _touches(kernel.reads) or "nothing"
    yield "writes", _touches(kernel.writes)
    if kernel.split_k:
        yield "product", kernel.split_k
    if kernel.runs_with:
        others = say.numbered("kernel", kernel.runs_with)
        yield "runs", f"in one pass with {others}, a block at a time"


def _touches(touches: list[Touch]) -> str:
    """Only a slow way through memory is worth a word."""
    texts = []
    for touch in touches:
        indices = (x if len(x) <= _LONGEST_INDEX else "[...]" for x in touch.indices)
        places = [touch.array + index.removeprefix("[]") for index in indices]
        slow = f" ({touch.lanes})" * (touch.lanes in ("strided", "gathered"))
        texts.append(say.some(places, 2) + slow)
    return ", ".join(dict.fromkeys(texts))


def _launches(facts: Facts) -> Iterator[Block]:
    for launch in facts.launches:
        grid = f"{launch.blocks or '?'} blocks of {launch.threads} threads"
        shared = f", {say.size(launch.shared_bytes)} of shared memory"
        layouts = _alike(launch.layouts, launch.layouts.__getitem__)
        fields = [("grid", grid + shared * bool(launch.shared_bytes))]
        fields += [
            ("layout", f"{', '.join(names)}: {launch.layouts[names[0]]}")
            for names in layouts
        ]
        kernels = say.numbered("kernel", launch.kernels).capitalize()
        yield Card(f"{kernels}: {launch.kind}", fields)
        yield Pictures(partial(pictures.gpu_layouts, launch))


def _temporaries(facts: Facts) -> Iterator[Block]:
    yield from _arrays(
        x for x in facts.temporaries if x.kind in ("cut", "library", "carried")
    )
    workspaces = [array for array in facts.temporaries if array.kind == "workspace"]
    if workspaces:
        fields = [(say.size(x.bytes), x.reason) for x in workspaces[:_MOST_WORKSPACES]]
        if rest := workspaces[_MOST_WORKSPACES:]:
            amount = sum(array.bytes or 0 for array in rest)
            fields.append((say.size(amount), f"{len(rest)} more"))
        yield Card("Within kernels", fields)


def _never_whole(facts: Facts) -> Iterator[Block]:
    yield from _arrays(x for x in facts.never_whole if x.kind != "check")


def _arrays(arrays: Iterable[ArrayFacts]) -> Iterator[Block]:
    def likeness(array: ArrayFacts) -> Hashable:
        return array.line, array.reason.removeprefix(array.name), *array.shape

    for first, *again in _alike(arrays, likeness):
        title = f"{first.name}: {first.dtype}{say.extents(first.shape)}"
        title += f", {say.size(first.bytes)}" if first.bytes is not None else ""
        fields = [("why", first.reason)]
        if first.home == "block":
            fields.append(("held", "a block at a time, between kernels of one pass"))
        if first.order != sorted(first.order):
            axes = ", ".join(map(str, first.order))
            fields.append(("layout", f"axes {axes}, from slowest to fastest"))
        if again:
            fields.append(("again", say.some([array.name for array in again], 6)))
        yield Card(f"{title}, from {say.lines([first.line])}", fields)


def _library_calls(facts: Facts) -> Iterator[Block]:
    for call, *again in _alike(facts.library_calls, lambda x: (x.function, x.line)):
        fields = [("reads", ", ".join(call.reads)), ("gives", ", ".join(call.writes))]
        fields.append(("again", say.count(len(again), "time") if again else ""))
        title = f"{call.function}, from {say.lines([call.line])}"
        yield Card(title, [field for field in fields if field[1]])


def _checks(facts: Facts) -> Iterator[Block]:
    for alike in _alike(facts.checks, lambda check: check.subject):
        place = say.lines(check.line for check in alike).capitalize()
        if alike[0].kind == "accuracy":
            yield Paragraph(
                f"{place}: if the new order loses accuracy, or leaves the range of its "
                "dtype, the product is redone as written."
            )
        elif alike[0].kind == "guess":
            yield Paragraph(
                f"{place}: the data decide {alike[0].subject}. If they decide "
                "otherwise, the call starts again in another trace."
            )
        elif alike[0].kind == "rare":
            yield Paragraph(f"{place}: rare data are left to {alike[0].subject}.")
        elif alike[0].kind == "limit":
            yield Paragraph(
                f"{place}: in a rare case, such as an int beyond 64 bits, the plain "
                "function takes the call."
            )
        else:
            yield Paragraph(f"{place}: bad data raises an error ({alike[0].subject}).")
    costs = []
    if numbers := [kernel.number for kernel in facts.kernels if kernel.only_checks]:
        costs.append(say.numbered("kernel", numbers))
    if held := [array for array in facts.temporaries if array.kind == "check"]:
        amount = say.size(sum(array.bytes or 0 for array in held))
        costs.append(f"{amount} in {say.count(len(held), 'temporary', 'temporaries')}")
    if costs:
        yield Paragraph(f"Checking takes {' and '.join(costs)}.", is_aside=True)


def _guards(facts: Facts) -> Iterator[Block]:
    guards = facts.guards
    assert guards is not None
    fields = [
        ("input", f"{say.some(names, 8)}: {guards.inputs[names[0]]}")
        for names in _alike(guards.inputs, guards.inputs.__getitem__)
    ]
    if guards.conditions:
        fields.append(("holds", say.some(guards.conditions, _MOST_CONDITIONS, "\n")))
    if guards.unchanged:
        fields.append(("same", say.some(guards.unchanged, 12)))
    if fields:
        yield Card("A call needs no new trace while", fields)
    if guards.program:
        short = [text for text in guards.program if len(text) <= _LONGEST_CONDITION]
        del short[_MOST_CONDITIONS:]
        if rest := len(guards.program) - len(short):
            short.append(f"{say.count(rest, 'more condition')}, in to_dict()")
        yield Card("It needs no new program while", [("holds", "\n".join(short))])
    if facts.sizes:
        sizes = [f"{name}={value}" for name, value in facts.sizes.items()]
        yield Paragraph(f"In this call {say.some(sizes, 16)}.", is_aside=True)


def _alike(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
