"""How a report opens: where the time goes, and what the user could change."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tensolve.report import wording as say
from tensolve.report.blocks import Block, Paragraph, Table
from tensolve.report.facts import Cost, Facts, KernelFacts, LibraryFacts, LoopFacts

_MOST_PARTS = 5
_MOST_ADVICE = 5

_UNKNOWN_STEPS = 100
"""What a loop counts as if the data decide its length."""

_OPERATIONS_PER_BYTE = 4
"""A kernel does about so many in the time that memory takes over one byte."""

_LIBRARY_WEIGHT = 10
"""A library call's arithmetic is not counted, so its bytes count so many times."""

_LEAST_SHARE = 0.1
"""A smaller part of the work earns no advice."""


class _Part(NamedTuple):
    """A kernel, a library call or a loop of scalar code, over all its runs."""

    name: str
    lines: list[str | None]
    runs: int | None
    cost: Cost
    weight: float
    fact: KernelFacts | LibraryFacts | LoopFacts


def where_time_goes(facts: Facts) -> Iterator[Block]:
    parts = _parts(facts)
    rows = [
        [
            f"{part.name}, {say.lines(part.lines)}",
            say.quantity(part.runs),
            say.size(part.cost.traffic) if part.cost.traffic != 0 else "",
            say.quantity(part.cost.operations) if part.cost.operations != 0 else "",
        ]
        for part in parts[:_MOST_PARTS]
    ]
    yield Table(["", "runs", "bytes a run", "operations a run"], rows)
    note = f"The dearest of {say.count(len(parts), 'part')}, by counts from the code."
    note += " measure=True times them." * (facts.timings is None)
    yield Paragraph(note, is_aside=True)


def what_to_change(facts: Facts) -> Iterator[Block]:
    parts = _parts(facts)
    least = _LEAST_SHARE * sum(part.weight for part in parts)
    dear = [part for part in parts if part.weight >= least]
    advice = [*_about_python(facts), *(x for p in dear for x in _about(p, facts))]
    texts = list(dict.fromkeys(advice))[:_MOST_ADVICE]
    yield from map(Paragraph, texts or ["Nothing in the dearest parts stands out."])


def _parts(facts: Facts) -> list[_Part]:
    """The dearest first."""
    loops = {loop.number: loop for loop in facts.loops}

    def part(
        name: str,
        lines: list[str | None],
        fact: KernelFacts | LibraryFacts | LoopFacts,
        cost: Cost,
        within: int | None,
    ) -> _Part:
        runs, is_known = 1, True
        while within is not None:
            loop, within = loops[within], loops[within].loop
            if loop.kind != "branch":
                runs *= _UNKNOWN_STEPS if loop.count is None else loop.count
                is_known &= loop.count is not None and not loop.ends_early
        traffic, operations = cost.traffic or 0, cost.operations or 0
        each: float = traffic + operations / _OPERATIONS_PER_BYTE
        if isinstance(fact, LibraryFacts):
            each = _LIBRARY_WEIGHT * traffic
        elif isinstance(fact, LoopFacts):
            each = operations  # It has no vectors.
        return _Part(name, lines, runs if is_known else None, cost, runs * each, fact)

    parts = [
        part(f"kernel {x.number}", [*x.lines], x, x.cost, x.loop) for x in facts.kernels
    ]
    parts += (
        part(x.function, [x.line], x, x.cost, x.loop) for x in facts.library_calls
    )
    parts += (
        part(f"L{x.number}", [x.line], x, x.step, x.number)
        for x in facts.loops
        if x.became == "scalar code"
        and (x.loop is None or loops[x.loop].became != "scalar code")
    )
    return sorted(parts, key=lambda x: -x.weight)


def _about_python(facts: Facts) -> Iterator[str]:
    if facts.python and facts.loops:
        lines = say.lines(x.line for x in facts.python)
        yield f"Python runs {lines}. In a loop, do that only once in many steps."


def _about(part: _Part, facts: Facts) -> Iterator[str]:
    fact, place = part.fact, say.lines(part.lines).capitalize()
    if isinstance(fact, LibraryFacts) and part.runs != 1 and "." in fact.function:
        yield (
            f"{place}: {fact.function} is called in each step, and nothing fuses with "
            "it. If the steps allow, make one call on a stack of their operands."
        )
    elif isinstance(fact, KernelFacts):
        touches = [*fact.reads, *fact.writes]
        if strided := {x.array for x in touches if x.lanes == "strided"}:
            yield (
                f"{place}: memory is crossed with a stride, in "
                f"{say.some(sorted(strided), 3)}. Store the data so that this axis is "
                "last, or use a copy in that order."
            )
        if gathered := {x.array for x in touches if x.lanes == "gathered"}:
            yield (
                f"{place}: elements of {say.some(sorted(gathered), 3)} are reached one "
                "by one. Slices are faster than indices, and sorted indices help."
            )
    elif isinstance(fact, LoopFacts) and not fact.threads and fact.lanes == 1:
        for loop in facts.liftings:
            if loop.line == fact.line and loop.obstacle and loop.accesses:
                yield (
                    f"{place}: `{loop.statement}` runs in order on one thread, since "
                    f"{loop.obstacle} ({say.lines(loop.accesses)}). Independent steps "
                    "would share threads."
                )
