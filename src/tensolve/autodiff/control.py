"""The backward pass of a loop or a branch: the same again, in reverse.

The cotangent of each array that a body reads is an accumulator, which the backward
body consumes and adds to in place.
"""

from collections.abc import Callable, Sequence

from tensolve.autodiff.activity import find_active
from tensolve.autodiff.checkpoints import Checkpoints, are_worthwhile
from tensolve.autodiff.cotangents import Cotangents
from tensolve.autodiff.forward import Forward
from tensolve.autodiff.residuals import Residuals
from tensolve.autodiff.tapes import BranchTape, LoopTape
from tensolve.autodiff.writer import Writer
from tensolve.graph.nodes import Control, Graph, If, Input, Node, Repeat

Sweep = Callable[[Forward, Cotangents], None]


def reverse_control(
    control: Control, outer: Forward, sums: Cotangents, sweep: Sweep
) -> None:
    if isinstance(control, Repeat):
        _reverse_loop(control, outer, sums, sweep, is_segment=False)
    else:
        assert isinstance(control, If)
        _reverse_branch(control, outer, sums, sweep)


class _Draft:
    """A body's backward pass, which still refers to the nodes of the forward one."""

    def __init__(
        self, control: Control, body: Graph, outer: Forward, sums: Cotangents
    ) -> None:
        self._control, self._body, self._w = control, body, sums.w.another()
        self._sums = Cotangents(self._w, sums.active)
        self._inputs: dict[int, Node] = {}
        inputs = [x for x in body.nodes if isinstance(x, Input)]
        for x in inputs:
            if x in sums.active:
                self._sums.aliases[x] = self._inputs.setdefault(x.index, x)
        captures = [x for x in inputs if x.index >= len(control.consumed)]
        self._outside = {x: control.arguments[x.index] for x in captures}
        self._stable = {
            x for x, given in self._outside.items() if outer.is_stable(given)
        }

    def run(
        self,
        results: Sequence[int],
        accumulated: Sequence[int],
        arguments: Sequence[int],
        sweep: Sweep,
    ) -> Residuals:
        """From the cotangents of ``results``, add to those of ``arguments``.

        Only the ``accumulated`` ones have any to begin with.
        """
        w, sums = self._w, self._sums
        given = [self._body.outputs[k].node for k in results]
        heads = [w.head(k, x.shape, x.dtype) for k, x in enumerate(given)]
        untouched: dict[int, Node] = {}
        for number, k in enumerate(accumulated, len(heads)):
            x = self._control.arguments[k]
            untouched[k] = w.head(number, x.shape, x.dtype)
            if k in self._inputs:
                sums.give(self._inputs[k], untouched.pop(k))
        for x, head in zip(given, heads, strict=True):
            sums.give(x, head)
        forward = Forward(self._body.nodes, set(self._stable))
        sweep(forward, sums)
        outputs = [untouched.get(k) or sums.take(self._input(k)) for k in arguments]
        return Residuals(forward.nodes(), self._outside, self._stable, w, outputs)

    def _input(self, number: int) -> Node:
        """Or else something of its shape, which has no cotangent in this body."""
        inputs = (x for x in self._body.nodes if isinstance(x, Input))
        found = next((x for x in inputs if x.index == number), None)
        return self._inputs.get(number) or found or self._control.arguments[number]


def _active_inputs(control: Control, sums: Cotangents) -> set[int]:
    nodes = (x for body in control.bodies for x in body.nodes if x in sums.active)
    return {x.index for x in nodes if isinstance(x, Input)}


def _reverse_loop(
    loop: Repeat, outer: Forward, sums: Cotangents, sweep: Sweep, is_segment: bool
) -> None:
    w, (body,), results = sums.w, loop.bodies, outer.results(loop)
    inputs = _active_inputs(loop, sums)
    carried = [
        k
        for k in range(len(loop.consumed))
        if k in inputs or results.get(k) in sums.active
    ]
    read = sorted(inputs.difference(carried))
    draft = _Draft(loop, body, outer, sums)
    residuals = draft.run(carried, read, carried + read, sweep)
    entering = [sums.take(results[k]) for k in carried]
    entering += (sums.take(loop.arguments[k]) for k in read)
    leaving, step = [loop.arguments[k] for k in carried + read], w.another()
    if not is_segment and are_worthwhile(w, loop, residuals):
        saved, counter = Checkpoints(w, loop, outer, residuals.nodes), w.symbol()
        count = saved.segments
        again, ends = saved.run_again(step, count - 1 - counter.expr)
        used = [ends[k] for k in carried]
        outputs = _reverse_segment(step, again, used, carried, read, sweep)
    else:
        tape = LoopTape(w, loop, outer, residuals)
        counter, count, outputs = (
            tape.counter,
            tape.steps,
            residuals.restore(step, tape),
        )
    made = w.repeat(counter, count, entering, step, outputs, leaving)
    for argument, buffer in zip(leaving, made, strict=True):
        sums.give(argument, buffer)


def _reverse_segment(
    w: Writer,
    loop: Repeat,
    results: list[Node],
    carried: list[int],
    read: list[int],
    sweep: Sweep,
) -> list[Node]:
    """``w`` has the loop, and gains its backward pass."""
    arguments = [loop.arguments[k] for k in carried + read]
    active = find_active(w.nodes, arguments, results).union(arguments, results)
    forward, sums = Forward(w.nodes), Cotangents(w.another(), active)
    for number, x in enumerate((*results, *arguments[len(carried) :])):
        sums.give(x, sums.w.head(number, x.shape, x.dtype))
    _reverse_loop(loop, forward, sums, sweep, is_segment=True)
    outputs = [sums.take(x) for x in arguments]
    w.nodes[:] = forward.nodes() + sums.w.nodes
    return outputs


def _reverse_branch(branch: If, outer: Forward, sums: Cotangents, sweep: Sweep) -> None:
    w, results = sums.w, outer.results(branch)
    used = [k for k, x in sorted(results.items()) if sums.get(x)]
    numbers = sorted(_active_inputs(branch, sums))
    read = [k for k in numbers if k >= len(branch.consumed)]
    arguments = [branch.arguments[k] for k in numbers]
    entering = [sums.take(results[k]) for k in used]
    entering += (sums.take(branch.arguments[k]) for k in read)
    drafts = [
        _Draft(branch, body, outer, sums).run(used, read, numbers, sweep)
        for body in branch.bodies
    ]
    tape = BranchTape(w, branch, outer, drafts)
    arms: list[tuple[Writer, Sequence[Node]]] = []
    for residuals in drafts:
        arm = w.another()
        arms.append((arm, residuals.restore(arm, tape)))
    made = w.results(w.branch(branch.condition, entering, arms), arguments)
    for argument, buffer in zip(arguments, made, strict=True):
        sums.give(argument, buffer)
