"""The backward sweep: each node hands its cotangent to its operands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tensolve.autodiff import elementwise, folds, windows
from tensolve.autodiff.activity import find_active
from tensolve.autodiff.cotangents import Cotangents, Zeros
from tensolve.autodiff.expansions import unshare
from tensolve.autodiff.forward import Forward
from tensolve.autodiff.uses import Use
from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import NoDerivative, Writer
from tensolve.graph.builder import Scope
from tensolve.graph.effects import is_stale
from tensolve.graph.nodes import (
    Call,
    Check,
    Concatenate,
    Constant,
    Contract,
    Control,
    Fresh,
    Gather,
    Input,
    Map,
    Node,
    Reduce,
    Reshape,
    Result,
    Scan,
    Update,
    View,
)
from tensolve.graph.traverse import copied, transform
from tensolve.symbolic import ZERO


def pull_back(
    w: Writer,
    nodes: list[Node],
    arguments: Sequence[Node],
    seeds: Iterable[tuple[Node, Node]],
    zeros: Zeros = Zeros.NONE,
) -> list[Node]:
    """The cotangents of the arguments, given those of some results.

    ``nodes`` compute the results, and gain those that keep values for the backward
    pass. That is appended to ``w``, which must come after them.
    """
    seeds, forward, trial = list(seeds), Forward(nodes), w.another()
    sums = Cotangents(trial, find_active(nodes, arguments, (y for y, _ in seeds)))
    for result, seed in seeds:
        sums.add(result, Value(trial, seed), zeros)
    sweep(forward, sums)
    found = [trial.copy(sums.total(x).node) for x in arguments]
    shared, forward, trial = trial.nodes, Forward(forward.nodes()), w.another()
    made = unshare(trial, forward.nodes(), shared)
    found = [made.get(x, x) for x in found]
    kept: dict[Node, Node] = {}
    for node in Scope(trial.nodes, {}).captures(found):
        if is_stale([node], forward.overwritten):
            saving = w.another()
            kept[node] = saving.copy(node)
            forward.insert_after(node, saving.nodes)
    for node in trial.nodes:
        kept[node] = transform(node, kept)
        w.keep(kept[node])
    nodes[:] = forward.nodes()
    return [kept.get(x, x) for x in found]


def sweep(forward: Forward, sums: Cotangents) -> None:
    """Afterwards only the nodes that have no operands are left with a sum."""
    w, outside, rules = sums.w, sums.w.location, _Rules(forward, sums)
    for node in reversed(forward.nodes()):
        w.location = node.location or outside
        try:
            rules.apply(node)
        except NoDerivative as error:
            error.location = error.location or w.location
            raise
    w.location = outside


class _Rules:
    def __init__(self, forward: Forward, sums: Cotangents) -> None:
        self._forward, self._sums, self._w = forward, sums, sums.w

    def _value(self, node: Node) -> Value:
        return self._forward.value(self._w, node)

    def apply(self, node: Node) -> None:
        sums = self._sums
        if isinstance(node, Call | Check | Control):
            results = self._forward.results(node)
            if any(map(sums.get, results.values())):
                self._host(node, results)
            return
        if isinstance(node, Input | Result) or (found := sums.get(node)) is None:
            return
        zeros = found.zeros
        if 0 in self._w.shape(node):
            return
        match node:
            case Fresh(operand=original) | Map(op="copy", operands=(original,)):
                if original in sums.active:
                    sums.move(node, original)
            case Map():
                self._map(node, sums.total(node), zeros)
            case View() | Reshape() | Gather():
                self._window(node, zeros)
            case Concatenate():
                g, start = sums.total(node), ZERO
                for x in node.operands:
                    length = self._w.shape(x)[node.axis]
                    sums.add(x, g.slice(node.axis, start, length), zeros)
                    start += length
            case Reduce() | Scan():
                self._fold(node, sums.total(node), zeros)
            case Contract():
                g, factors = sums.total(node), [*map(self._value, node.operands)]
                for at, x in enumerate(node.operands):
                    if x in sums.active:
                        form = factors, at, zeros is Zeros.MASKED
                        sums.add(x, folds.of_contract(node, g, *form), zeros)
            case Update():
                self._update(node, zeros)
            case _:
                raise AssertionError(f"a {type(node).__name__} has a cotangent")

    def _map(self, node: Map, g: Value, zeros: Zeros) -> None:
        op, given = node.op, [*map(self._value, (node, *node.operands))]
        has_slope = op not in elementwise.LINEAR and op not in elementwise.SELECTIONS
        if op in elementwise.SELECTIONS:
            zeros = max(zeros, Zeros.MASKED if op == "where" else Zeros.UNUSED)
        for at, x in enumerate(node.operands):
            if x in self._sums.active and elementwise.varies_with(node, at):
                part = elementwise.formula(op, at)(g, *given)
                if zeros and has_slope and not _is_scaling(node):
                    part = elementwise.unless_unused(g, part)
                self._sums.add(x, part, zeros)

    def _fold(self, node: Reduce | Scan, g: Value, zeros: Zeros) -> None:
        x, y = self._value(node.operand), self._value(node)
        if 0 in x.shape:
            return
        if isinstance(node, Scan):
            part = folds.of_scan(node, g, y, x)
        else:
            part = folds.of_reduce(node, g, y, x)
            if zeros and node.op != "add":
                part = elementwise.unless_unused(g.spread(x.shape, node.axes), part)
        is_selective = node.op in folds.EXTREMA
        self._sums.add(node.operand, part, max(zeros, Zeros(is_selective)))

    def _window(self, node: windows.Step, zeros: Zeros) -> None:
        sums, found = self._sums, self._sums.get(node)
        assert found is not None
        if windows.is_one_to_one(self._w, node):
            for chain, piece in found.pieces:
                sums.scatter(node.operand, (node, *chain), piece, zeros)
            found.pieces.clear()
            if found.buffer is None and not found.terms:
                return
        g = sums.total(node)
        taps = windows.taps(node, g) if isinstance(node, View) else None
        if not taps:
            self._through(node, g, zeros)
        for view, part in taps or ():
            self._through(view, part, zeros)

    def _through(self, node: windows.Step, g: Value, zeros: Zeros) -> None:
        sums = self._sums
        step: windows.Step | None = node
        if isinstance(node, Reshape):
            step, g = None, g.reshape(self._w.shape(node.operand))
        elif isinstance(node, View):
            step, g = windows.simplified(node, g)
        else:
            zeros = Zeros.MASKED
        if step is None:
            sums.add(node.operand, g, zeros)
        else:
            sums.scatter(node.operand, (step,), g.node, zeros)

    def _update(self, node: Update, zeros: Zeros) -> None:
        w, sums, chain = self._w, self._sums, windows.chain_to(node.target)
        is_one_to_one = all(windows.is_one_to_one(w, step) for step in chain)
        combine, value = node.combine, node.value
        if combine is not None and combine in (*folds.EXTREMA, "multiply"):
            return self._combined_at(node, combine, chain)
        if combine is None and is_one_to_one and _adds_to(value, node.target):
            assert isinstance(value, Map)
            combine, value = value.op, value.operands[1]
        buffer = sums.take(node)
        target = windows.through(w, buffer, chain)
        g = Value(w, w.copy(target)).cast(value.dtype)
        if combine is None:
            if not is_one_to_one and value in sums.active:
                g = windows.last_writes(w, node.target, chain).choose(g, 0)
            if node.base in sums.active:
                buffer = w.update(target, w.constant(0, node.dtype, target.shape))
            zeros = max(zeros, Zeros.UNUSED)
        elif combine not in ("add", "subtract"):
            raise NoDerivative(f"`np.{combine}.at`")
        sums.add(value, -g if combine == "subtract" else g, zeros)
        sums.give(node.base, buffer, zeros)
        return None

    def _combined_at(self, node: Update, op: str, chain: windows.Chain) -> None:
        from tensolve.autodiff.scatters import Scatter

        y, start, x = map(self._value, (node, node.base, node.value))
        of_start, of_x = Scatter(y, chain).parts(op, self._sums.total(node), start, x)
        self._sums.add(node.value, of_x.cast(x.dtype), Zeros.UNUSED)
        self._sums.add(node.base, of_start, Zeros.UNUSED)

    def _host(
        self, node: Call | Check | Control, results: Mapping[int, Result]
    ) -> None:
        sums = self._sums
        if isinstance(node, Control):
            from tensolve.autodiff.control import reverse_control

            return reverse_control(node, self._forward, sums, sweep)
        if isinstance(node, Check):
            raise NoDerivative(f"`{node.function}`")
        from tensolve.autodiff.calls import parts_of

        ordered = [results[number] for number in sorted(results)]
        zeros = max(found.zeros for x in ordered if (found := sums.get(x)))
        gs = [sums.total(x) if sums.get(x) else None for x in ordered]
        arguments, keywords = self._values((node.arguments, node.keywords))
        ys = [*map(self._value, ordered)]
        use = Use(node.function, arguments, dict(keywords), ys, gs, sums.active)
        for x, part in parts_of(use):
            if x.node in sums.active:
                sums.add(x.node, part.cast(x.dtype), min(zeros, Zeros.UNUSED))
        return None

    def _values(self, given: Any) -> Any:
        if isinstance(given, tuple):
            return tuple(map(self._values, given))
        return Value(self._w, given) if isinstance(given, Node) else given


def _is_scaling(node: Map) -> bool:
    """Whether its slope is a constant."""
    factors = {"multiply": node.operands, "divide": node.operands[1:]}
    return any(isinstance(x, Constant) for x in factors.get(node.op, ()))


def _adds_to(value: Node, target: Node) -> bool:
    if not (isinstance(value, Map) and value.op in ("add", "subtract")):
        return False
    return target in (value.operands[0], copied(value.operands[0]))
