"""Sizes, arithmetic and memory for a vector of steps, of which some may be idle.

A value that is the same in all lanes stays a scalar. Code runs only while some lane is
active, so such a value is right, and safe to use in an address.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from tensolve.codegen import elementwise
from tensolve.codegen.cpu import transfer
from tensolve.codegen.cpu.control.arithmetic import Arithmetic
from tensolve.codegen.cpu.control.emitter import Emitter
from tensolve.codegen.cpu.control.sizes import Sizes
from tensolve.codegen.cpu.control.storage import Memory, Region, Slot, Storage
from tensolve.codegen.cpu.transfer import Elements
from tensolve.codegen.elementwise import Number
from tensolve.codegen.elementwise.ieee import is_nan
from tensolve.codegen.ir import BOOL, I32, I64, Function, Value, Variable
from tensolve.codegen.values import widened
from tensolve.codegen.watch import Step, Watch
from tensolve.graph.float_errors import harmless_operands, possible_errors
from tensolve.graph.nodes import DType, unqualified
from tensolve.plan.costs import operation_cost
from tensolve.symbolic import ZERO, Expr, Symbol


class Mask:
    """The lanes that are ``active`` in the code being written. None means all."""

    def __init__(self, function: Function, lanes: int, active: Value | None) -> None:
        self.function, self.lanes, self.active = function, lanes, active
        self.scalar_code = function.label()

    def among(self, condition: Value) -> Value:
        condition = condition.splat(self.lanes)
        return condition if self.active is None else condition & self.active

    def give_up_if(self, condition: Value) -> None:
        """If it holds in an active lane, leave all these steps to scalar code."""
        if condition.type.lanes > 1:
            condition = self.among(condition).any()
        following = self.function.label()
        self.function.branch(condition, self.scalar_code, following, rare=True)
        self.function.begin(following)


class MaskedSizes(Sizes):
    def __init__(self, outer: Emitter, mask: Mask) -> None:
        super().__init__(outer.activation, ())
        self.inherit(outer.sizes, {})
        self.bound, self._mask = dict(outer.sizes.bound), mask

    def varying(self, value: Expr) -> set[Symbol]:
        known = (x for x in value.atoms if isinstance(x, Symbol) and x in self.bound)
        return {x for x in known if self.bound[x].type.lanes > 1}

    def _checked(self, op: str) -> Callable[[Value, Value], Value]:
        checked = super()._checked(op)
        return lambda left, right: checked(right.like(left), left.like(right))

    def _overflow_if(self, condition: Value) -> None:
        self._mask.give_up_if(condition)


class _Watch(Watch):
    """Scalar code finds out where an error is, and only for steps that are taken."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask

    def examine_now(self, step: Step) -> None:
        self._mask.give_up_if(reduce(or_, step.errors().values()))

    def gate(self, numbers: Sequence[Number], steps: Sequence[Step]) -> None:
        parts = (part for number in numbers for part in number)
        self._mask.give_up_if(reduce(or_, (is_nan(x - x) for x in parts)))


class MaskedArithmetic(Arithmetic):
    def __init__(self, mask: Mask, is_watched: bool) -> None:
        super().__init__(mask.function, _Watch(mask) if is_watched else None)
        self._mask = mask

    def apply(
        self,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        dtype: DType,
        site: int | None,
        known: Sequence[np.generic | None] = (),
    ) -> Number:
        given, active, plain = widened(operands), self._mask.active, unqualified(op)
        is_costly = operation_cost(plain, dtypes[0]) > 1 and dtypes[0].kind != "c"
        if is_costly and active is not None and possible_errors(plain, dtypes, dtype):
            # A flag from an idle lane would start the call again for nothing.
            for at, number in enumerate(harmless_operands(op)[: len(given)]):
                if operands[at][0].type.lanes > 1:
                    safe = elementwise.constant(self._function, dtypes[at].type(number))
                    given[at] = tuple(map(active.select, given[at], safe))
        return super().apply(op, given, dtypes, dtype, site, known)

    def _emit(
        self,
        op: str,
        operands: Sequence[Number],
        dtypes: Sequence[DType],
        dtype: DType,
        known: Sequence[np.generic | None],
    ) -> Number:
        if op == "wrap":
            return elementwise.apply(op, operands, dtypes, dtype)
        for at, factor in enumerate(known if op == "multiply_overflows" else ()):
            if factor is not None and factor.item() > 0:
                # Vectors have no instruction for it.
                (other,), limits = operands[1 - at], np.iinfo(dtypes[0])
                low, high = (abs(x) // factor.item() for x in (limits.min, limits.max))
                return ((other < -low) | (other > high),)
        return super()._emit(op, operands, dtypes, dtype, known)


class _Store(NamedTuple):
    """One that waits. A branch may skip it."""

    elements: Elements
    is_made: Variable
    start: Variable
    step: Variable | None
    mask: Variable | None
    parts: list[Variable]


class _Access(NamedTuple):
    """``start`` is the first lane's address, or 0 if a branch has skipped it.

    The lanes are ``slope`` elements apart, or else anywhere.
    """

    memory: Memory
    slope: Expr | None
    start: Variable
    is_store: bool


class MaskedStorage(Storage):
    """``first`` stands for the value of the ``counter`` in the first lane."""

    def __init__(
        self,
        outer: Emitter,
        sizes: MaskedSizes,
        mask: Mask,
        counter: Symbol,
        first: Expr,
    ) -> None:
        super().__init__(outer.activation, sizes)
        self._target, self._mask, self._varying = (
            outer.context.target,
            mask,
            sizes.varying,
        )
        self._counter, self._first = counter, first
        self.early: set[Region | Slot] = set()
        """Where stores do not wait."""
        self._stores: list[_Store] = []
        self.is_tested = False
        self._accesses: list[_Access] = []
        self._outside = set(sizes.bound)

    def load(self, memory: Memory, offset: Expr) -> Number:
        self._note(memory, offset, is_store=False)
        if not self._varying(offset):
            return super().load(memory, offset)
        elements = self._elements(memory, offset)
        if elements.is_dense or elements.mask is None:
            return transfer.load(elements, self._target)
        parts = [
            _gather(addresses, elements.mask, memory)
            for addresses in self._parts(memory, offset)
        ]
        return elementwise.unpack(memory.dtype, parts)

    def store(self, memory: Memory, offset: Expr, number: Number) -> None:
        elements = self._elements(memory, offset)
        if memory.region in self.early:
            transfer.store(elements, number, self._target)
            return
        self._note(memory, offset, is_store=True)
        start, step, mask = Variable(elements.start), elements.step, elements.mask
        self._stores.append(
            _Store(
                elements,
                Variable(self._function.constant(BOOL, 1)),
                start,
                Variable(step) if isinstance(step, Value) else None,
                None if mask is None else Variable(mask),
                list(map(Variable, number)),
            )
        )

    def forget_accesses(self) -> None:
        """For the start of the steps, but written once they all are."""
        for access in self._accesses:
            access.start.set(0)
        for store in self._stores:
            store.is_made.set(0)

    def _note(self, memory: Memory, offset: Expr, is_store: bool) -> None:
        if not self.is_tested:
            return
        slope, start = offset.slope(self._counter), self._function.index(1)
        if slope is None or self._varying(offset) - {self._counter}:
            slope = None
        else:
            first = offset.substitute({self._counter: self._first})
            start = self.address(memory, first).convert("ptrtoint", I64)
        # What the steps themselves bind is out of scope by the time of the test.
        inner = self._sizes.bound.keys() - self._outside
        if slope is not None and any(not x.operands for x in slope.atoms & inner):
            slope = None
        self._accesses.append(_Access(memory, slope, Variable(start), is_store))

    def test_stores(self) -> None:
        """Give up if a lane stores what a later one has loaded, or stored already."""
        for at, store in enumerate(self._accesses):
            others = (
                x for k, x in enumerate(self._accesses) if k < at or not x.is_store
            )
            for other in others if store.is_store else ():
                if other.memory.region is store.memory.region:
                    are_made = store.start.get().ne(0) & other.start.get().ne(0)
                    self._mask.give_up_if(are_made & self._may_meet(store, other))

    def _may_meet(self, store: _Access, other: _Access) -> Value:
        """A lane of the store, and a later lane of the other."""
        if store.slope is None or other.slope not in (store.slope, ZERO):
            return self._function.constant(BOOL, 1)
        step = self._sizes.wrapping(store.slope * store.memory.dtype.itemsize)
        gap = store.start.get() - other.start.get()
        is_shared = other.slope != store.slope
        gap = step - gap if is_shared else gap
        gap, step = ((step < 0).select(-x, x) for x in (gap, step))
        meets = Variable(step.eq(0))
        with self._function.when(
            (gap > 0) & (gap < step * self._mask.lanes), rare=True
        ):
            meets.set((gap % step).eq(0))
        return meets.get()

    def make_stores(self) -> None:
        for elements, is_made, start, step, mask, parts in self._stores:
            with self._function.when(is_made.get()):
                active = None if mask is None else mask.get()
                elements = elements._replace(start=start.get(), mask=active)
                if step is not None:
                    elements = elements._replace(step=step.get())
                transfer.store(elements, tuple(x.get() for x in parts), self._target)

    def _elements(self, memory: Memory, offset: Expr) -> Elements:
        mask, slope = self._mask, offset.slope(self._counter)
        step: int | Value | None = None
        if slope is not None and self._varying(offset) == {self._counter}:
            offset = offset.substitute({self._counter: self._first})
            step = slope.constant or self._sizes.wrapping(slope)
        start = self.address(memory, offset)
        return Elements(memory.dtype, mask.lanes, start, step, mask.active)


def _gather(addresses: Value, mask: Value, memory: Memory) -> Value:
    """With its alias class, so that LLVM may move it out of a loop."""
    function = mask.function
    kind = elementwise.storage(memory.dtype).times(mask.type.lanes)
    name = f"llvm.masked.gather.{kind.suffix}.{addresses.type.suffix}"
    given = addresses, function.constant(I32, 1), mask, function.constant(kind, 0)
    types = ", ".join(x.type.text for x in given)
    function.module.declare(name, f"declare {kind} @{name}({types})")
    call = f"call {kind} @{name}({', '.join(map(str, given))})"
    return function.emit(kind, f"{call}, !tbaa !{memory.region.tag}")
