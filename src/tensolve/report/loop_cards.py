"""Loops and branches in words."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tensolve.report import wording as say
from tensolve.report.blocks import Block, Card, Paragraph
from tensolve.report.facts import Cost, Facts, LoopFacts


def counts(facts: Facts) -> list[str]:
    branches = sum(loop.kind == "branch" for loop in facts.loops)
    found = (
        (len(facts.loops) - branches, "loop", None),
        (branches, "branch", "branches"),
    )
    return [say.count(*each) for each in found if each[0]]


_ORDERS = {
    "tiled": "several run on one block of rows before any runs on the next",
    "fallback": "as written, in a call whose data fail a test of its form as arrays",
    "skewed": "several run side by side, each a little behind the last",
    "in panels": "several share one product for the terms that are known before them",
    "by columns": "each element or row of its arrays takes all steps before the next",
}


def title(loop: LoopFacts) -> str:
    statement: str = "if" if loop.kind == "branch" else loop.kind
    statement += f" {loop.variable}" if loop.variable else ""
    return f"L{loop.number}: {statement}, on {say.lines([loop.line])}"


def liftings(facts: Facts) -> Iterator[Block]:
    for loop in facts.liftings:
        text = "became an axis of arrays"
        if loop.obstacle is not None:
            text = f"stays a loop: {loop.obstacle}"
            text += f" ({say.lines(loop.accesses)})" if loop.accesses else ""
        yield Paragraph(f"`{loop.statement}`, on {say.lines([loop.line])}, {text}.")


def inside(facts: Facts, number: int | None) -> list[LoopFacts]:
    """Those directly in a loop or a branch, or in none, that are worth a card."""
    found = (loop for loop in facts.loops if loop.loop == number)
    return [loop for loop in found if number is None or not _is_minor(facts, loop)]


def card(facts: Facts, loop: LoopFacts) -> Iterator[Block]:
    minor = list(_minor_branches(facts, loop))
    checks = defaultdict(list)
    for check in (check for each in (loop, *minor) for check in each.checks):
        checks[check.subject].append(check.line)
    checked = (f"{subject}, on {say.lines(at)}" for subject, at in checks.items())
    unit = "at most" if loop.kind == "branch" else "a step"
    fields = {
        "steps": _steps(loop),
        "order": _ORDERS.get(loop.order or "", ""),
        "threads": "share its steps, once those take long enough" * loop.threads,
        "vectors": f"{loop.lanes} steps at once, under a mask" * (loop.lanes > 1),
        "gives" if loop.kind == "branch" else "carries": ", ".join(loop.carries),
        "updates": ", ".join(loop.updates),
        "branches": say.lines(x.line for x in minor) if minor else "",
        "hoisted": "; ".join(x for each in (loop, *minor) for x in each.hoisted),
        "checks": "\n".join(checked) or "none",
        "waits": _waits(loop, minor),
        "copies": f"compiled {loop.copies} times" * (loop.copies > 1),
    }
    if loop.became == "around kernels":
        fields[unit] = f"{_cost(loop.step)}\nNumPy: {_cost(loop.numpy_step)}"
    heading = _became(facts, loop)
    if loop.loop is not None:
        heading = f"{title(loop)}, in L{loop.loop}: {heading}"
    yield Card(heading[0].upper() + heading[1:], [x for x in fields.items() if x[1]])
    if loop.sizes_change and loop.became == "around kernels":
        note = f"Sizes that follow L{loop.number} are those of its middle step."
        yield Paragraph(note, is_aside=True)


def _is_minor(facts: Facts, loop: LoopFacts) -> bool:
    """A branch with no kernel, library call or loop in it."""
    inner = (x for x in facts.loops if x.loop == loop.number)
    return (
        (loop.kind, loop.became) == ("branch", "scalar code")
        and all(call.loop != loop.number for call in facts.library_calls)
        and all(_is_minor(facts, x) for x in inner)
    )


def _minor_branches(facts: Facts, loop: LoopFacts) -> Iterator[LoopFacts]:
    for inner in facts.loops:
        if inner.loop == loop.number and _is_minor(facts, inner):
            yield inner
            yield from _minor_branches(facts, inner)


def _became(facts: Facts, loop: LoopFacts) -> str:
    noun = "branch" if loop.kind == "branch" else "loop"
    if loop.became == "scalar code":
        if loop.waits is not None:
            return f"a {noun} on the host, with no kernel"
        return "scalar code" if loop.loop else "one native routine of scalar code"
    kernels = say.numbered("kernel", _kernels(facts, loop))
    if loop.waits is not None:
        return f"a {noun} on the host, around {kernels}"
    return f"a native {noun} around {kernels}"


def _kernels(facts: Facts, loop: LoopFacts) -> list[int]:
    inner = (x for x in facts.loops if x.loop == loop.number)
    return loop.kernels + [number for x in inner for number in _kernels(facts, x)]


def _steps(loop: LoopFacts) -> str:
    if loop.steps is None:
        return "" if loop.kind == "branch" else "as the data decide"
    is_plain = loop.count is None or str(loop.count) == loop.steps
    text = loop.steps if is_plain else f"{loop.steps}, which is {loop.count:,}"
    return f"at most {text}" if loop.ends_early else text


def _waits(loop: LoopFacts, minor: list[LoopFacts]) -> str:
    if loop.waits is None:
        return ""
    if waits := sum(each.waits or 0 for each in (loop, *minor)):
        each = "" if loop.kind == "branch" else " a step"
        return f"for the GPU {'once' if waits == 1 else f'up to {waits} times'}{each}"
    return "never for a value from the GPU"


def _cost(cost: Cost) -> str:
    return (
        f"bytes read and written: {say.size(cost.traffic)}; "
        f"operations: {say.quantity(cost.operations)}"
    )
