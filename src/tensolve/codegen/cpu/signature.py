"""What a kernel's code depends on, apart from what a launch can pass to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace

from tensolve.codegen.cpu.literals import arguments
from tensolve.codegen.frame import Parameter
from tensolve.graph.nodes import Node, Unused
from tensolve.graph.warnings import ERRORS
from tensolve.index import Access
from tensolve.kernel.keys import structural_key
from tensolve.kernel.nodes import Kernel, Literal, Read, Tile, Value, Write
from tensolve.plan.bands import Band
from tensolve.plan.plan import Plan
from tensolve.program.steps import Buffer, Launch, Pointer
from tensolve.symbolic import Expr, Symbol, as_expr


class Signature:
    """Work with an equal ``key`` differs only in arrays, corners, sites and literals.

    An array's corner is the constant part of its first access, as in ``out[t]``.
    """

    def __init__(
        self,
        work: Kernel | Band,
        plan: Plan,
        buffer: Callable[[Node], Buffer],
        changing: Collection[Literal],
    ) -> None:
        self._buffer, self._changing = buffer, changing
        self._owners = plan.placement.memory.owners
        self._arrays: dict[Buffer, int] = {}
        self._corners: dict[Buffer, list[int]] = {}
        self._numbers: dict[Expr, Expr] = {}
        self.passed: dict[Literal, tuple[Expr, ...]] = {}
        self.rows: dict[int, Expr] = {}
        """If the work is watched, the parameter that stands for each site."""
        kernels = work.kernels if isinstance(work, Band) else (work,)
        self.is_watched = kernels[0] in plan.watched
        written = (write for kernel in kernels for write in kernel.writes)
        self._writes_input = any(map(plan.fusion.memory.is_argument, written))
        # A band finds its rows by their coordinates, so those stay as they are.
        self._slides = isinstance(work, Kernel)
        key: list[Hashable] = [self.is_watched]
        for kernel in kernels:
            key.append(structural_key(kernel.writes, self._name, {}, self._fields))
            key += (kernel.nest.loops, kernel.pinned, kernel.serial)
            key += plan.split_k.get(kernel), kernel in plan.placement.jammed
            key.append(plan.placement.vector_loops.get(kernel))
            key.append(plan.placement.orientations.get(kernel))
        if isinstance(work, Band):
            key += (tuple(shared.values()) for shared in (*work.fixed, work.rows))
            key += (*map(self._name, work.tiles), work.halo)
            if reach := work.reach:
                key += (self._name(reach.array), reach.place)
        self.key: Hashable = tuple(key)

    def adopt(self, launches: Iterable[Launch], original: Signature) -> list[Launch]:
        """The launches made for an equal signature, on our arrays and numbers."""
        moved = dict(zip(original._arrays, self._arrays, strict=True))

        def ours(parameter: Parameter) -> Parameter:
            if isinstance(parameter, Pointer) and parameter.buffer in moved:
                old, new = parameter.buffer, moved[parameter.buffer]
                shift = self._start(new) - original._start(old)
                return Pointer(new, parameter.offset + shift)
            if isinstance(parameter, Expr):
                return self._numbers.get(parameter, parameter)
            return parameter

        return [
            replace(
                x,
                parameters=tuple(map(ours, x.parameters)),
                is_watched=self.is_watched,
                writes_input=self._writes_input,
            )
            for x in launches
        ]

    def _start(self, buffer: Buffer) -> Expr:
        corner = self._corners.get(buffer, [0] * len(buffer.strides))
        return Access.at(*corner).offset(buffer.strides)

    def _name(self, node: Node) -> Hashable:
        buffer = self._buffer(node)
        number = self._arrays.setdefault(buffer, len(self._arrays))
        is_stored = not isinstance(node, Unused)
        return number, is_stored, node in self._owners, buffer.shape, buffer.strides

    def _row(self, site: int) -> Hashable:
        if self.is_watched and site not in self.rows:
            self.rows[site] = Symbol(f"site{len(self.rows)}").expr
            self._numbers[self.rows[site]] = as_expr(site * len(ERRORS))
        return self.rows.get(site, True)

    def _fields(self, value: Value) -> dict[str, object]:
        site = None if value.site is None else self._row(value.site)
        return self._fixed_fields(value) | {"site": site}

    def _fixed_fields(self, value: Value) -> dict[str, object]:
        if isinstance(value, Literal) and value in self._changing:
            if value not in self.passed:
                parts = arguments(len(self.passed), value)
                self.passed[value] = tuple(parts)
                self._numbers.update(parts)
            return vars(value) | {"value": self.passed[value]}
        if (
            self._slides
            and isinstance(value, Read | Write)
            and not isinstance(value.array, Tile)
        ):
            place = value.access.coordinates
            constants = [dict(x.terms).get((), 0) for x in place]
            corner = self._corners.setdefault(self._buffer(value.array), constants)
            inside = tuple(x - at for x, at in zip(place, corner, strict=True))
            return vars(value) | {"access": replace(value.access, coordinates=inside)}
        return vars(value)
