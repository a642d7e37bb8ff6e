"""The page's pictures, each as a caption and its SVG."""

from __future__ import annotations

from contextlib import suppress

from tensolve.layout import draw
from tensolve.report import layered
from tensolve.report import wording as say
from tensolve.report.facts import (
    Facts,
    KernelFacts,
    LaunchFacts,
    LibraryFacts,
    LoopFacts,
    OrderFacts,
    Touch,
    Tree,
)
from tensolve.report.layered import Vertex
from tensolve.report.svg import Canvas, box_size, hue

Picture = tuple[str, str]
_Step = KernelFacts | LibraryFacts | LoopFacts

_MOST_STEPS = 16
_MOST_LAYOUTS = 8
_LEVEL, _GAP = 42, 10
_CELL, _ROWS, _COLUMNS = 12, 5, 12
_LANES = {
    "contiguous": "contiguous",
    "strided": "strided: slow",
    "gathered": "gathered: slow",
    "broadcast": "one for all lanes",
    "packed": "packed first",
    "single": "one at a time",
}


def product_trees(order: OrderFacts) -> list[Picture]:
    shown = {order.written: "As written", order.winner: "As run"}
    return [
        (shown.pop(each.order), _forest(each.trees, each.order == order.winner))
        for each in order.candidates
        if each.order in shown
    ]


def _forest(trees: list[Tree], wins: bool) -> str:
    canvas = Canvas()

    def place(tree: Tree, left: float, top: float) -> tuple[float, float]:
        """Draw from ``left`` on; give the root's middle, and the next free place."""
        width, height = box_size(tree.label)
        free, middles = left, []
        for branch in tree.branches:
            middle, free = place(branch, free, top + _LEVEL)
            middles.append(middle)
        own = max(sum(middles) / max(len(middles), 1), left + width / 2)
        for middle in middles:
            canvas.curve((own, top + height), (middle, top + _LEVEL))
        kind = "lit" if wins and middles else "held" * bool(middles)
        canvas.box(own, top, [tree.label], kind)
        return own, max(free, own + width / 2 + _GAP)

    left = 0.0
    for tree in trees:
        left = place(tree, left, 0)[1] + _GAP
    return str(canvas)


def kernel_graph(facts: Facts) -> list[Picture]:
    """Each write makes a new vertex, so an array that is updated appears again."""
    arrays = {x.name: x for x in (*facts.temporaries, *facts.never_whole)}
    steps = _steps(facts)
    latest: dict[str, Vertex] = {}
    vertices: list[Vertex] = []

    def add(name: str, sources: list[Vertex]) -> Vertex:
        labels, kind = [name], ""
        if array := arrays.get(name):
            labels.append(say.extents(array.shape))
            kind = "held" if array.home == "memory" else "passing"
        vertices.append(Vertex(labels, kind, sources=sources))
        latest[name] = vertices[-1]
        return latest[name]

    for step in steps[:_MOST_STEPS]:
        if isinstance(step, KernelFacts):
            reads = [touch.array for touch in step.reads if touch.shape]
            reads += [touch.array for touch in step.reads if touch.array in latest]
            writes = [touch.array for touch in step.writes]
            labels = [f"k{step.number} {step.kind}", say.lines(step.lines)]
            vertex = Vertex(labels, "lit", hue(step.number))
        else:
            reads, writes = step.reads, step.writes
            name = f"L{step.number}" if isinstance(step, LoopFacts) else step.function
            vertex = Vertex([name, say.lines([step.line])], "held")
        vertex.sources = [latest.get(name) or add(name, []) for name in reads]
        vertices.append(vertex)
        for name in dict.fromkeys(writes):
            add(name, [vertex])
    caption = "Arrays and the steps between them"
    if any(vertex.kind == "passing" for vertex in vertices):
        caption += "; a dashed one is never held whole"
    if len(steps) > _MOST_STEPS:
        caption += f"; the first {_MOST_STEPS} steps of {len(steps)}"
    return [(caption, layered.draw(vertices))]


def _steps(facts: Facts) -> list[_Step]:
    """``facts`` has the kernels and library calls of one loop, or of none."""
    kernels = (kernel for kernel in facts.kernels if not kernel.only_checks)
    loops = (x for x in facts.loops if x.loop == facts.kernels[0].loop and x.writes)
    steps: list[_Step] = [*kernels, *facts.library_calls, *loops]
    return sorted(
        steps, key=lambda x: x.number if isinstance(x, KernelFacts) else x.after
    )


def layout_legend() -> list[Picture]:
    caption = (
        "Under each kernel is a corner of each array. A strip is a run of elements "
        "in memory, and the squares are what one vector holds."
    )
    return [(caption, "")]


def vector_layouts(kernel: KernelFacts) -> list[Picture]:
    touches = [(verb, x) for verb, each in _sides(kernel) for x in each if x.shape]
    pictures = ((f"{verb} {x.array}", _layout(x, kernel)) for verb, x in touches)
    return list(dict.fromkeys(pictures))[-_MOST_LAYOUTS:]


def _sides(kernel: KernelFacts) -> list[tuple[str, list[Touch]]]:
    return [("reads", kernel.reads), ("writes", kernel.writes)]


def _layout(touch: Touch, kernel: KernelFacts) -> str:
    """A corner of two axes: strips are runs in memory, and dots one vector's lanes."""
    long = [axis for axis in touch.order if touch.shape[axis] != 1] or touch.order
    along = touch.vector_axis if touch.vector_axis in long else None
    slower = along if along not in (None, long[-1]) else long[-2:][0]
    *down, across = sorted({slower or 0, long[-1]})
    rows = min(touch.shape[down[0]] or _ROWS, _ROWS) if down else 1
    columns = min(touch.shape[across] or _COLUMNS, _COLUMNS)
    canvas, colour = Canvas(), hue(kernel.number)
    if across == long[-1]:
        for row in range(rows):
            canvas.rectangle(0, row * _CELL, (columns * _CELL - 2, _CELL - 2), "held")
    else:
        for column in range(columns):
            canvas.rectangle(column * _CELL, 0, (_CELL - 2, rows * _CELL - 2), "held")
    lanes = min(kernel.lanes or 1, columns if along == across else rows)
    for lane in range(1 if along is None else lanes):
        x, y = (lane, 0) if along == across else (0, lane)
        if touch.lanes == "gathered":
            x, y = lane * 5 % columns, lane * 3 % rows
        canvas.rectangle(x * _CELL, y * _CELL, (_CELL - 2, _CELL - 2), "lane", colour)
    middle, base = _COLUMNS * _CELL / 2, _ROWS * _CELL + 12
    canvas.text(middle, base, _LANES[touch.lanes])
    axes = f"axis {down[0]} down, {across} across" if down else f"axis {across}"
    canvas.text(middle, base + 15, axes, "aside")
    return str(canvas)


def gpu_layouts(launch: LaunchFacts) -> list[Picture]:
    pictures = []
    for layout in dict.fromkeys(launch.layouts.values()):
        names = [name for name, each in launch.layouts.items() if each == layout]
        with suppress(ValueError):  # It is too large to read, or has no one tile.
            pictures.append((say.some(names, 4), draw(layout).svg()))
    return pictures
