"""The CPU's passes, with a GPU's answers to the few questions that differ."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tensolve.codegen.cuda.backend import emit
from tensolve.codegen.cuda.estimates import is_below
from tensolve.codegen.cuda.host import host_symbols, keep_on_host
from tensolve.codegen.cuda.program import GpuTarget
from tensolve.codegen.cuda.scans import share_scans
from tensolve.codegen.cuda.scatters import share_scatters
from tensolve.graph.dtypes import is_half
from tensolve.graph.nodes import Control, Graph, Node, Order, Reduce, Unused, View
from tensolve.graph.safe_points import without_safe_points
from tensolve.graph.traverse import prune, rewrite
from tensolve.kernel.nodes import Kernel
from tensolve.pipeline import Options, Planner
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band
from tensolve.plan.fuse import Fusion
from tensolve.plan.plan import Plan
from tensolve.plan.prepare import prepare
from tensolve.plan.reductions import is_sequential
from tensolve.plan.watching import is_watchful
from tensolve.program.steps import Program
from tensolve.symbolic import ONE, ZERO, Expr, Symbol, minimum, product

_FEWEST_CHUNKS, _MOST_CHUNKS = 8, 2048
_LONG = 256

# How many results fill a card, and how many terms are worth a chunk.
_ALONG_ROWS = 1024, 2048
_DOWN_COLUMNS = 32768, 64


class GpuCompiler(Planner):
    """``sizes`` also has the value of each input's ``address_symbol``."""

    widens_tiles = False
    shuffles = False
    reuses_memory = False
    has_caches = False
    has_routines = False

    def __init__(self, graph: Graph, options: Options, target: GpuTarget) -> None:
        super().__init__(without_safe_points(graph), options, target.vector_bytes)
        self.target, self._names = target, host_symbols()

    def prepare(self, graph: Graph, assumptions: Assumptions) -> Graph:
        graph = rewrite(graph, partial(_long_axis_first, assumptions))
        graph = rewrite(graph, partial(share_scatters, assumptions))
        graph = share_scans(graph, assumptions)
        return prepare(graph, "biuf", partial(_chunks, assumptions))

    def outline(
        self, graph: Graph, assumptions: Assumptions, within: Control | None
    ) -> Graph:
        return keep_on_host(graph, within, self._names)

    def find_early_stores(
        self, fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
    ) -> dict[Node, str]:
        return {}

    def find_bands(self, fusion: Fusion, assumptions: Assumptions) -> Iterable[Band]:
        return ()

    def cover(self, graph: Graph, assumptions: Assumptions) -> Graph:
        """A GPU has no flags, so nothing is computed for warnings but on request."""
        if is_watchful(assumptions):
            return super().cover(graph, assumptions)
        nodes = tuple(node for node in graph.nodes if not isinstance(node, Unused))
        return prune(replace(graph, nodes=nodes))

    def find_watched(
        self, fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
    ) -> frozenset[Kernel | Control]:
        return frozenset(fusion.work if is_watchful(assumptions) else ())

    def allows_order(self, temporary: Node, order: Order) -> bool:
        """Tensor cores take either orientation, but only lines of whole vectors.

        The last axis, a layer's width, is far likelier to fill them than the others.
        """
        if not (self.target.is_hopper and is_half(temporary.dtype)):
            return True
        long = [axis for axis in order if temporary.shape[axis] != 1]
        return not long or long[-1] == max(long)

    def emit(self, plan: Plan, sizes: Mapping[Symbol, int]) -> Program:
        return emit(plan, self.target, Assumptions(sizes))


def _long_axis_first(assumptions: Assumptions, node: Node) -> Iterator[Node]:
    """Only a reduction's first axis is cut into chunks, so it must not be short."""
    if (
        isinstance(node, Reduce)
        and node.axes[1:]
        and _chunks(assumptions, node) is not None
    ):
        operand, first = node.operand, node.axes[0]
        long = (
            a for a in node.axes if not is_below(operand.shape[a], _LONG, assumptions)
        )
        if (axis := next(long, first)) != first:
            order = list(range(len(operand.shape)))
            order[first], order[axis] = axis, first
            shape = tuple(operand.shape[a] for a in order)
            starts, moves = (ZERO,) * len(order), tuple(((a, ONE),) for a in order)
            view = View(
                shape, operand.dtype, operand, starts, moves, location=node.location
            )
            yield view
            node = replace(node, operand=view)
    yield node


def _chunks(assumptions: Assumptions, node: Reduce) -> Expr | None:
    """Cut a long reduction that has too few results to occupy the card."""
    shape, results = node.operand.shape, product(node.shape)
    enough, terms = _ALONG_ROWS if len(shape) - 1 in node.axes else _DOWN_COLUMNS
    length = product(shape[axis] for axis in node.axes)
    if is_sequential(node.op, node.dtype) or is_below(
        length, terms * _FEWEST_CHUNKS, assumptions
    ):
        return None
    if not is_below(results, enough, assumptions):
        return None
    wanted = minimum((length + terms - 1) // terms, _MOST_CHUNKS)
    return minimum(wanted, shape[node.axes[0]])
