"""The source, with what became of each line in its margin."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import groupby

from tensolve.report import wording as say
from tensolve.report.blocks import Block, Code, CodeLine, Paragraph
from tensolve.report.facts import Facts, SourceLine

_LONGEST_GAP = 4


def with_legend(facts: Facts) -> Iterator[Block]:
    yield from listings(facts)
    if lines := [line for listing in facts.source for line in listing.lines]:
        legend = "k1 is kernel 1"
        if any(line.library_calls for line in lines):
            legend += "; lib is a library call"
        if facts.loops:
            legend += "; L1 is loop or branch 1, and #i below is your loop variable i"
        if any(_label(line, facts) == "scalar" for line in lines):
            legend += "; a scalar line needs no kernel"
        if any(_label(line, facts) == "gone" for line in lines):
            legend += "; a line that is gone was reordered away, or needs no work"
        if facts.timings and facts.timings.lines:
            legend += "; times are NumPy's"
        yield Paragraph(f"{legend}.", is_aside=True)


def listings(facts: Facts) -> Iterator[Block]:
    times = facts.timings.lines if facts.timings else {}
    for listing in facts.source:
        shown = []
        for traced, group in groupby(listing.lines, lambda line: line.traced):
            lines = [
                CodeLine(
                    str(line.number),
                    _label(line, facts),
                    say.duration(times[line.line]) if line.line in times else "",
                    line.text,
                    line.kernels[0] if line.kernels else None,
                )
                for line in group
            ]
            if not traced and len(lines) > _LONGEST_GAP:
                lines[2:-1] = [CodeLine("", "", "", "    ...", None)]
            shown += lines
        file = os.path.basename(listing.file)
        yield Code(f"{listing.function} in {file}" if listing.function else file, shown)


def _label(line: SourceLine, facts: Facts) -> str:
    if facts.plain is not None:
        return "here" * (line.line == facts.plain_line)
    if any(x.line == line.line for x in facts.python):
        return "python"
    numbers = sorted(set(line.kernels))
    kernels = say.runs(numbers).replace(" ", "")
    if len(kernels) > 9:
        kernels = f"{numbers[0]},..,{numbers[-1]}"
    parts = [f"k{kernels}"] * bool(numbers) + ["lib"] * bool(line.library_calls)
    parts[:0] = (f"L{number}" for number in line.loops)
    return " ".join(parts) or ("scalar" if line.is_scalar else "gone" * line.traced)
