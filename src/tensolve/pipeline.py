"""The passes, in order: from a traced Graph to a Program."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tensolve.codegen.cpu.backend import emit
from tensolve.codegen.cpu.target import Target
from tensolve.graph.effects import is_native_draw
from tensolve.graph.nodes import (
    SPARSE_PRODUCT,
    Call,
    Contract,
    Control,
    Factorise,
    Graph,
    Input,
    MayRaise,
    Node,
    Order,
    Reduce,
    viewed,
)
from tensolve.graph.transforms import ROOTS
from tensolve.graph.traverse import rewrite, walk
from tensolve.kernel.nodes import Kernel
from tensolve.plan.assumptions import Assumptions
from tensolve.plan.bands import Band, find_bands
from tensolve.plan.bracketing import bracket
from tensolve.plan.compaction import compact
from tensolve.plan.costs import BEYOND_CACHE
from tensolve.plan.coverage import cover
from tensolve.plan.delegation import delegate
from tensolve.plan.fuse import Fusion, fuse
from tensolve.plan.inplace import store_first
from tensolve.plan.interrupts import find_long_waits
from tensolve.plan.jamming import find_jammed
from tensolve.plan.joining import join_in_memory
from tensolve.plan.lifetimes import find_early_stores, reuse_memory
from tensolve.plan.masks import avoid_lists
from tensolve.plan.memory import bytes_of, is_large
from tensolve.plan.patches import absorb_updates
from tensolve.plan.place import place
from tensolve.plan.plan import Lifting, Plan
from tensolve.plan.prepare import prepare
from tensolve.plan.reductions import few_chunks, with_narrow_places
from tensolve.plan.reorder import Orders, Variant
from tensolve.plan.reorder.patterns import solver_of
from tensolve.plan.reorder.regions import Region
from tensolve.plan.routines import choose_routines
from tensolve.plan.selection import has_selections
from tensolve.plan.simplify import simplify
from tensolve.plan.sinking import sink_products
from tensolve.plan.split_k import SplitK, find_split_k
from tensolve.plan.thin import find_thin, read_matrix_once, split_merged_terms
from tensolve.plan.watching import find_overtaken, find_watched
from tensolve.plan.zeros import allocate_zeros
from tensolve.program.steps import Program, Routine
from tensolve.symbolic import Atom, Condition, Symbol

_REMEMBERED_PROGRAMS = 8


@dataclass(frozen=True)
class Options:
    """Which solvers decide. Turning one off shows what it earns."""

    reorder: bool = True
    fuse: bool = True
    place: bool = True
    reorder_steps: bool = True
    lift: bool = True
    schedule: bool = True
    block: bool = True


class Planner:
    """Plans one graph, once for each range of sizes that wants another plan."""

    widens_tiles = True
    shuffles = True
    reuses_memory = True
    has_caches = True
    has_routines = True

    def __init__(self, graph: Graph, options: Options, vector_bytes: int) -> None:
        self.options, self.vector_bytes = options, vector_bytes
        self._traced = absorb_updates(choose_routines(graph))
        self._ranges = None
        self._liftings: list[Lifting] = []
        self._choices: dict[tuple[Condition, ...], Orders] = {}
        if _has_control(graph):
            from tensolve.plan.control.moves import elide_copies
            from tensolve.plan.ranges import Ranges

            self._ranges = Ranges(self._traced)
            self._traced = elide_copies(self._traced)
        self._program = self._traced
        """The graph with its loops as they run."""

    def plan_for(self, sizes: Mapping[Symbol, int]) -> Plan:
        plan = self._plan(self.variant_for(sizes), sizes)
        return plan._replace(liftings=tuple(self._liftings))

    def variant_for(self, sizes: Mapping[Symbol, int]) -> Variant:
        """The graph with its loops restructured, and then its products reordered."""
        assumptions = Assumptions(sizes, self._ranges)
        graph = self._program = bracket(self._traced, assumptions)
        if self._ranges is not None or _gains_a_loop(graph, assumptions):
            graph = self._program = self._restructure(graph, assumptions)
        if (answers := assumptions.conditions) not in self._choices:
            self._choices[answers] = self._orders(graph, None, assumptions)
        variant = self._choices[answers].choose(sizes)
        return variant._replace(conditions=answers + variant.conditions)

    def regret(
        self, planned: Mapping[Symbol, int], sizes: Mapping[Symbol, int]
    ) -> float:
        """What the orders for some sizes cost at others, as a multiple of the least."""
        if self._ranges is not None:
            return math.inf  # The orders in bodies are not kept.
        if () not in self._choices:
            graph = bracket(self._traced, assumptions := Assumptions(planned))
            if assumptions.conditions:
                return math.inf
            self._choices[()] = self._orders(graph, None, Assumptions(sizes))
        return self._choices[()].regret(planned, sizes)

    def _restructure(self, graph: Graph, assumptions: Assumptions) -> Graph:
        from tensolve.plan.bodies import copy_misplaced
        from tensolve.plan.loops.blocking import in_blocks
        from tensolve.plan.loops.sparse_rows import by_rows

        if self.options.lift and self._ranges is not None:
            from tensolve.plan.loops.lifting.nests import lift

            has_lanes = self.options.schedule and self.has_caches
            vector_bytes = self.vector_bytes if has_lanes else None
            graph, self._liftings = lift(graph, assumptions, vector_bytes)
        if self.options.place and self.has_caches and self._ranges is not None:
            from tensolve.plan.control.transposing import transpose_captured

            graph = transpose_captured(graph, assumptions)
        if self.options.schedule and self.has_caches:
            graph = by_rows(graph)
        if self.options.block and self.has_caches:
            graph = in_blocks(graph, assumptions)
        return graph if self._ranges is None else copy_misplaced(graph)

    def _orders(
        self, graph: Graph, within: Control | None, assumptions: Assumptions
    ) -> Orders:
        def fixed(graph: Graph, regions: list[Region]) -> list[Region]:
            from tensolve.plan.reorder.escapes import fixed_regions

            return fixed_regions(self._program, within, assumptions, graph, regions)

        settings = self.options.reorder, self.vector_bytes
        has_control = _has_control(self._program)
        return Orders(
            simplify(avoid_lists(graph)), *settings, fixed if has_control else None
        )

    def _plan(self, variant: Variant, sizes: Mapping[Symbol, int]) -> Plan:
        assumptions = Assumptions(sizes, self._ranges)
        plan = self._plan_graph(variant, sizes, assumptions)
        conditions = dict.fromkeys((*plan.conditions, *assumptions.conditions))
        return plan._replace(conditions=tuple(conditions))

    def _plan_graph(
        self,
        variant: Variant,
        sizes: Mapping[Symbol, int],
        assumptions: Assumptions,
        within: Control | None = None,
        is_watched: bool = False,
    ) -> Plan:
        """Its conditions are only those of the orders, here and in its bodies."""
        options, graph = self.options, variant.graph
        if options.fuse and _has_control(graph):
            from tensolve.plan.control.hoisting import hoist

            if options.reorder and any(map(solver_of, walk(graph))):
                from tensolve.plan.control.solves import split_solves

                graph = split_solves(graph, assumptions)
            graph = hoist(graph, assumptions)
        if any(map(Factorise.can_replace, walk(graph))):
            from tensolve.plan.factorisations import compile_small

            graph = compile_small(graph, assumptions, within is not None)
        if within is None and has_selections(graph):
            from tensolve.plan.selection.expand import expand

            graph = expand(graph, assumptions, self.has_routines)
            if options.fuse and _has_control(graph) and _fetches_roots(graph):
                graph = hoist(graph, assumptions)
        if within is None and any(type(x) is MayRaise for x in walk(graph)):
            from tensolve.plan.control.stores import narrow_stores

            graph = narrow_stores(graph)
        if within is not None:
            from tensolve.plan.control.reshapes import sink_reshapes

            graph = sink_reshapes(graph, assumptions)
        if within is None and self.has_caches and options.fuse and _has_softmax(graph):
            from tensolve.plan.attention import skip_masked_keys

            graph = skip_masked_keys(graph, assumptions)
        if within is None and self.reuses_memory:
            graph = allocate_zeros(graph, assumptions)
        graph = self.set_aside(graph, assumptions, within)
        graph = join_in_memory(self.prepare(graph, assumptions))
        graph = self.cover(simplify(graph), assumptions)
        graph = self.outline(graph, assumptions, within)
        fusion, bands = self._fuse(graph, assumptions)
        early = self.find_early_stores(fusion, bands, assumptions)
        if early := early | find_overtaken(fusion, within is not None):
            fusion, bands = self._fuse(store_first(fusion.graph, early), assumptions)
        split_k = find_split_k(fusion.kernels, bands, assumptions)
        thin = None
        if self.has_caches and options.place:
            thin = find_thin(fusion, bands, split_k, assumptions)
        if within is None:
            watched = self.find_watched(fusion, bands, assumptions)
        else:
            watched = frozenset(fusion.work if is_watched else ())
        placement = place(
            fusion,
            bands,
            self.vector_bytes,
            assumptions,
            options.place,
            self.allows_order,
            self.widens_tiles,
            self.shuffles,
            thin,
            [kernel for kernel, how in split_k.items() if how is SplitK.DEEP],
        )
        if self.reuses_memory:
            is_body = within is not None
            memory = reuse_memory(fusion, bands, placement.memory, assumptions, is_body)
            placement = placement._replace(memory=memory)
        if self.has_caches and options.place:
            alone = set(fusion.kernels).difference(*(band.kernels for band in bands))
            in_order = filter(alone.__contains__, fusion.kernels)
            jammed = frozenset(find_jammed(in_order, placement, assumptions))
            placement = placement._replace(jammed=jammed)
        conditions, bodies = variant.conditions, dict[Control, tuple[Plan, ...]]()
        guesses = assumptions.guesses
        for step in fusion.work:
            if isinstance(step, Control) and self.needs_plans(step):
                from tensolve.plan.bodies import placed_bodies

                bodies[step] = ()
                for body in placed_bodies(step, placement.memory):
                    chosen = self._orders(body, step, assumptions).choose(
                        sizes, guesses
                    )
                    plan = self._plan_graph(
                        chosen, sizes, assumptions, step, step in watched
                    )
                    conditions += plan.conditions
                    bodies[step] += (plan._replace(conditions=()),)
        decided = variant.decisions, fusion, bands, split_k, watched, placement
        return Plan(*decided, conditions, bodies)

    def _fuse(
        self, graph: Graph, assumptions: Assumptions
    ) -> tuple[Fusion, tuple[Band, ...]]:
        enabled = self.options.fuse
        fusion = fuse(graph, assumptions, enabled)
        if enabled and self.has_caches:
            fusion = sink_products(fusion)
        return fusion, tuple(self.find_bands(fusion, assumptions) if enabled else ())

    def prepare(self, graph: Graph, assumptions: Assumptions) -> Graph:
        chunks = partial(few_chunks, assumptions, _has_control(self._program))
        graph = compact(delegate(graph, assumptions), assumptions, chunks)
        large = partial(is_large, assumptions=assumptions)
        graph = rewrite(graph, split_merged_terms)
        graph = rewrite(graph, partial(read_matrix_once, assumptions))
        graph = prepare(graph, "f", chunks, large)
        return rewrite(graph, partial(with_narrow_places, assumptions))

    def set_aside(
        self, graph: Graph, assumptions: Assumptions, within: Control | None
    ) -> Graph:
        """Take from a graph or a body what the device computes as it is written."""
        return graph

    def outline(
        self, graph: Graph, assumptions: Assumptions, within: Control | None
    ) -> Graph:
        """A device's last change before fusion, to a graph or a body of ``within``."""
        return graph

    def needs_plans(self, control: Control) -> bool:
        """False if the device runs its bodies from their nodes, with no kernels."""
        return True

    def find_early_stores(
        self, fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
    ) -> dict[Node, str]:
        waits = find_long_waits(fusion, assumptions)
        return waits | find_early_stores(fusion, bands, assumptions)

    def find_bands(self, fusion: Fusion, assumptions: Assumptions) -> Iterable[Band]:
        return find_bands(fusion, assumptions)

    def cover(self, graph: Graph, assumptions: Assumptions) -> Graph:
        return cover(graph)

    def find_watched(
        self, fusion: Fusion, bands: Sequence[Band], assumptions: Assumptions
    ) -> frozenset[Kernel | Control]:
        return find_watched(fusion, bands, assumptions)

    def allows_order(self, temporary: Node, order: Order) -> bool:
        return True


def _has_control(graph: Graph) -> bool:
    """If not, the passes for loops and branches are never imported."""
    return any(isinstance(x, Control) or is_native_draw(x) for x in graph.nodes)


def _gains_a_loop(graph: Graph, assumptions: Assumptions) -> bool:
    """Whether it has a sparse product, or a large matrix that meets two vectors."""
    if any(isinstance(x, Call) and x.function == SPARSE_PRODUCT for x in graph.nodes):
        return True
    products = (x for x in graph.nodes if isinstance(x, Contract) and len(x.shape) == 1)
    uses = Counter(viewed(x) for y in products for x in y.operands if x.shape[1:])
    sizes = (bytes_of(x) for x in uses if uses[x] > 1 and isinstance(x, Input))
    return any(assumptions.holds(Condition.at_least(x, BEYOND_CACHE)) for x in sizes)


def _fetches_roots(graph: Graph) -> bool:
    return any(isinstance(x, Call) and x.function == ROOTS for x in walk(graph))


def _has_softmax(graph: Graph) -> bool:
    """Between products. If not, the pass for attention is never imported."""
    peaks = (x for x in graph.nodes if isinstance(x, Reduce) and x.op == "maximum")
    return sum(isinstance(x, Contract) for x in graph.nodes) > 1 and any(peaks)


class Compiler(Planner):
    """For the CPU. The GPU's is in ``tensolve.runtime.cuda.compiler``."""

    def __init__(self, graph: Graph, options: Options, target: Target) -> None:
        super().__init__(graph, options, target.vector_bytes)
        self.target = target
        self._made: deque[tuple[Graph, Program]] = deque(maxlen=_REMEMBERED_PROGRAMS)

    def program_for(
        self,
        sizes: Mapping[Symbol, int],
        on_routine: Callable[[Routine], None] = lambda _: None,
    ) -> Program:
        variant = self.variant_for(sizes)
        program = self._recall(variant.graph, sizes)
        if program is None:
            plan = self._plan(variant._replace(conditions=()), sizes)
            program = emit(
                plan, self.target, on_routine, Assumptions(sizes, self._ranges)
            )
            self._made.append((variant.graph, program))
        return replace(program, conditions=variant.conditions + program.conditions)

    def set_aside(
        self, graph: Graph, assumptions: Assumptions, within: Control | None
    ) -> Graph:
        if not _has_control(self._program):
            return graph
        from tensolve.plan.control.outline import outline
        from tensolve.plan.control.small import with_short_axes

        if within is None:
            graph = with_short_axes(graph, assumptions)
            if self.options.reorder_steps:
                from tensolve.plan.loops.in_place import reorder_steps

                graph = reorder_steps(graph, assumptions)
        if self.options.schedule:
            from tensolve.plan.loops.scheduling import schedule

            graph = schedule(graph, assumptions, self.vector_bytes, within)
        return outline(graph, within is not None)

    def needs_plans(self, control: Control) -> bool:
        from tensolve.plan.control.small import runs_directly

        return not runs_directly(control)

    def _recall(self, graph: Graph, sizes: Mapping[Symbol, int]) -> Program | None:
        """Orders that are planned shape by shape mostly come out as they did before."""
        values = dict[Atom, int](sizes.items())
        for source, program in self._made:
            if source is graph and all(c.holds(values) for c in program.conditions):
                return program
        return None
