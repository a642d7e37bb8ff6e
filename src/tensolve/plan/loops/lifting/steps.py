"""One loop, with all that are inside it, as a graph with no loop."""

from tensolve.graph.effects import homes, owners
from tensolve.graph.nodes import (
    Check,
    Contract,
    Graph,
    Input,
    Node,
    Output,
    Repeat,
    Size,
    Unused,
    Update,
    View,
    viewed,
)
from tensolve.graph.traverse import prune, symbols
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.loops.lifting.batching import INT64, MAY_BE_EMPTY, NO_STEPS, Batcher
from tensolve.plan.loops.lifting.folds import Folds
from tensolve.plan.loops.lifting.refusal import CHANGING_SHAPE, Unliftable
from tensolve.plan.loops.lifting.straightening import is_same_window
from tensolve.plan.loops.lifting.triangles import rectangular
from tensolve.plan.loops.verdicts import judge
from tensolve.symbolic import ONE, ZERO, Condition


def all_steps(loop: Repeat, body: Graph, assumptions: Assumptions) -> Graph:
    """On the loop's arguments, from its straight ``body``.

    It gives the loop's results if none of its checks has its flag set, and a test
    clears each ``Regrouped``.
    """
    assert loop.count is not None
    whole = rectangular(body, loop.counter, loop.count, assumptions)
    steps = _Steps(loop, whole)
    graph = steps.graph()
    if whole is not body and not any(map(_is_matrix_product, graph.nodes)):
        raise Unliftable(CHANGING_SHAPE)
    if not assumptions.holds(Condition.at_least(loop.count, 1)):
        # With no step, even what does not change must not be computed.
        write = Batcher(loop.counter, loop.count)
        is_empty = write.test("less", write.make(Size((), INT64, loop.count)), 1)
        write.doubt(is_empty, MAY_BE_EMPTY if steps.is_idle_when_empty() else NO_STEPS)
        graph = prune(Graph((*write.nodes, *graph.nodes), graph.outputs))
    verdict = judge(loop, assumptions)
    if verdict.obstacle:
        raise Unliftable(*verdict.obstacle)
    # A window that grows may look like one place, once it is at its longest.
    swept = steps.swept if whole is body else range(len(loop.consumed))
    if any(
        slot in swept and homes(loop)[slot] is not None for slot in verdict.reductions
    ):
        raise Unliftable("its steps accumulate in windows that overlap")
    return graph


def _is_matrix_product(node: Node) -> bool:
    if not isinstance(node, Contract):
        return False
    left, right = (set(labels) & {*node.result_labels} for labels in node.labels)
    return bool(left - right and right - left)


class _Steps:
    def __init__(self, loop: Repeat, body: Graph) -> None:
        assert loop.count is not None
        self._loop, self._body, self._owners = loop, body, owners(body)
        self.batcher = Batcher(loop.counter, loop.count)
        self._folds = Folds(self.batcher)
        self._moved = [k for k, home in enumerate(homes(loop)) if home is None]
        self._starts: dict[int, Node] = {}
        self._places = [
            node.target
            for node in body.nodes
            if isinstance(node, Update) and self._is_one_place(node)
        ]
        """The elements of carried arrays that every step accumulates in."""
        self.swept = {
            owner.index
            for node, owner in self._owners.items()
            if isinstance(owner, Input) and isinstance(node, Update)
            if node.target not in self._places
        }
        """The slots in which the steps write a moving window."""

    def _is_one_place(self, update: Update) -> bool:
        if not isinstance(self._owners[update], Input):
            return False
        target = update.target
        is_window = isinstance(target, View) and target.operand is update.base
        is_steady = self._loop.counter not in symbols(target)
        return is_steady and (is_window or target is update.base)

    def is_idle_when_empty(self) -> bool:
        """Whether its graph would then give the right results, and warn of nothing."""
        steady = (x for x in self._body.nodes if x not in self.batcher.batched)
        may_show = any(x.site is not None or isinstance(x, Check) for x in steady)
        return not (self._moved or self._places or may_show)

    def graph(self) -> Graph:
        loop, write = self._loop, self.batcher
        for node in self._body.nodes:
            self._add(node)
        outputs = self._body.outputs
        if any(
            x.node.shape != y.shape for x, y in zip(outputs, loop.consumed, strict=True)
        ):
            raise Unliftable(CHANGING_SHAPE)
        if any(k in self._moved for k in loop.by_reference):
            raise Unliftable("it exchanges arrays of the caller's")
        # A flag may follow an extreme, which therefore goes first.
        slots = sorted(
            range(len(outputs)), key=lambda k: outputs[k].node.dtype.kind != "f"
        )
        results = {k: self._result(k, outputs[k].node) for k in slots}
        made = (Output(results[k], x.order) for k, x in enumerate(outputs))
        return prune(Graph(tuple(write.nodes), tuple(made)))

    def _add(self, node: Node) -> None:
        write, folds = self.batcher, self._folds
        if isinstance(node, Input):
            if node.shape != self._loop.arguments[node.index].shape:
                raise Unliftable(CHANGING_SHAPE)
            write.add(node)
            if node.index in self._moved:
                self._starts[node.index] = node
                folds.links.add(node)
        elif isinstance(node, Update) and node.target in self._places:
            self._accumulate(node)
        elif not folds.claims(node):
            write.add(node)
            if isinstance(node, View) and any(
                self._shows(node, x) for x in self._places
            ):
                folds.links.add(node)
        elif isinstance(node, Check | Unused | Update):
            raise Unliftable("each step works on a value from the one before")
        if node in self._places and not isinstance(node, View):
            folds.links.add(node)

    def _shows(self, view: View, place: Node) -> bool:
        """Whether it shows those elements, at some time in a step."""
        ours, theirs = (self._owners.get(x, x) for x in (view.operand, viewed(place)))
        return is_same_window(view, place) and ours is theirs

    def _accumulate(self, update: Update) -> None:
        write, target, base = self.batcher, update.target, update.base
        owner = self._owners[update]
        is_moved = isinstance(owner, Input) and owner.index in self._moved
        if (
            update.combine
            or is_moved
            or target in write.batched
            or target not in write.made
        ):
            raise Unliftable("each step writes the same elements")

        def is_old(node: Node) -> bool:
            if isinstance(node, View):
                return node.operand is base and is_same_window(node, target)
            return node is target

        if update.value not in self._folds.links:
            raise Unliftable("each step writes the same elements")
        value = self._folds.fold(update.value, is_old, write.made[target])
        form = update.shape, update.dtype, write.made[target], value
        write.keep(new := Update(*form, location=update.location))
        write.made[update] = new

    def _result(self, slot: int, node: Node) -> Node:
        write = self.batcher
        if slot not in self._moved:
            return write.made[node]
        if node in self._folds.links:
            if (start := self._starts.get(slot)) is None:
                raise Unliftable("each step works on a value from the one before")
            return self._folds.fold(node, lambda x: x is start, write.made[start])
        if node not in write.batched:
            return write.map("copy", write.made[node])
        starts = write.count - 1, *[ZERO] * len(node.shape)
        moves = (((axis + 1, ONE),) for axis in range(len(node.shape)))
        return write.map(
            "copy", write.window(write.made[node], node.shape, starts, moves)
        )
