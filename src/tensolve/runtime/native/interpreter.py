"""What each instruction does. A ``result`` that is an object must be an owned cell."""

from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise.integers import with_overflow
from tensolve.codegen.ir import (
    BOOL,
    I8,
    I32,
    I64,
    PTR,
    U8,
    UNOPTIMISED,
    Module,
    Value,
    Variable,
)
from tensolve.program.activation import Outcome
from tensolve.runtime import abi
from tensolve.runtime.bytecode import LARGEST
from tensolve.runtime.native import (
    launch,
    memory,
    overlap,
    pool,
    results,
    services,
    sharing,
    signals,
    windows,
)
from tensolve.runtime.native.idioms import (
    DATA,
    DTYPE,
    FLAGS,
    METADATA,
    RANK,
    SHAPE,
    STRIDES,
    TYPE,
    Field,
    drop,
    imported,
    new_function,
    null,
    retained,
    return_if,
    static,
    word,
)
from tensolve.runtime.native.machine import DECLINED, Machine, Rest, Slot, define_entry

_EQUAL = 2


def runtime_ir(target: Target) -> tuple[str, str]:
    """The native runtime as two modules: what is worth optimising, and the rest."""
    module = Module(target.fma)
    memory.define(module)
    results.define(module)
    overlap.define(module)
    pool.define(module, target)
    signals.define(module)
    launch.define(module, target)
    services.define(module, target)
    sharing.define(module)
    _define_verdict(module)
    _define_take_exception(module)
    Interpreter(module)
    define_entry(module)
    if target.is_windows:
        windows.define(module)
    hot = module.part(lambda f: f.attributes != UNOPTIMISED)
    return hot, module.part(lambda f: f.attributes == UNOPTIMISED)


def _define_verdict(module: Module) -> None:
    """Call a predicate: 1, 0, or -1 with an exception."""
    f = new_function(module, "verdict", PTR, PTR, I64, returns=I32)
    answer = f.call("PyObject_Vectorcall", PTR, *f.arguments, null(f))
    return_if(answer.eq(0), f.constant(I32, -1))
    truth = f.call("PyObject_IsTrue", I32, answer)
    drop(answer)
    f.ret(truth)


def _define_take_exception(module: Module) -> None:
    """Clear the exception that is set, and give it with its traceback."""
    f = new_function(module, "take_exception", returns=PTR)
    parts = [f.stack(PTR) for _ in range(3)]
    f.call_void("PyErr_Fetch", *parts)
    f.call_void("PyErr_NormalizeException", *parts)
    kind, exception, traceback = (part.load(PTR) for part in parts)
    with f.when(traceback.ne(0)):
        f.call("PyException_SetTraceback", I32, exception, traceback)
    drop(kind)
    drop(traceback)
    f.ret(exception)


class Interpreter(Machine):
    # Control.

    def op_else(self, label: Slot) -> None:
        self.on_failure.set(label.number)

    def op_catch(self, label: Slot, exception: Slot) -> None:
        self.on_catch.set(label.number)
        self.caught.set(exception.pointer)

    def op_if(self, condition: Slot, otherwise: Slot) -> None:
        with self.f.when(condition.number.eq(0)):
            self.go_to(otherwise.number)

    def op_decline(self) -> None:
        self.leave(self.f.constant(PTR, DECLINED))

    def op_return(self, thing: Slot) -> None:
        self.leave(retained(thing.pointer))

    def op_raise(self, exception: Slot, message: Slot) -> None:
        self.f.call_void("PyErr_SetObject", exception.pointer, message.pointer)
        self.check(self.f.constant(BOOL, 0))

    # Integers.

    def op_add(self, result: Slot, left: Slot, right: Slot) -> None:
        value, overflowed = with_overflow("add", left.number, right.number)
        self.require(~overflowed)
        result.set(value)

    def op_multiply(self, result: Slot, left: Slot, right: Slot) -> None:
        value, overflowed = with_overflow("mul", left.number, right.number)
        self.require(~overflowed)
        result.set(value)

    def op_add_capped(self, result: Slot, left: Slot, right: Slot) -> None:
        value, overflowed = with_overflow("add", left.number, right.number)
        result.set(overflowed.select(LARGEST, value))

    def op_multiply_capped(self, result: Slot, left: Slot, right: Slot) -> None:
        value, overflowed = with_overflow("mul", left.number, right.number)
        result.set(overflowed.select(LARGEST, value))

    def op_divide(self, whole: Slot, left_over: Slot, left: Slot, right: Slot) -> None:
        """As ``symbolic.divide``: it rounds down, and dividing by zero leaves all."""
        dividend, divisor = left.number, right.number
        self.require(divisor >= 0)
        whole.set(self.f.index(0))
        left_over.set(dividend)
        with self.f.when(divisor > 0):
            quotient, remainder = dividend // divisor, dividend % divisor
            whole.set(quotient + (remainder >> 63))
            left_over.set(remainder + (divisor & (remainder >> 63)))

    def op_minimum(self, result: Slot, left: Slot, right: Slot) -> None:
        result.set(left.number.intrinsic("smin", right.number))

    def op_maximum(self, result: Slot, left: Slot, right: Slot) -> None:
        result.set(left.number.intrinsic("smax", right.number))

    def op_same(self, left: Slot, right: Slot) -> None:
        self.require(left.number.eq(right.number))

    def op_different(self, left: Slot, right: Slot) -> None:
        self.require(left.number.ne(right.number))

    def op_at_least(self, left: Slot, right: Slot) -> None:
        self.require(left.number >= right.number)

    def op_load(self, result: Slot, address: Slot) -> None:
        result.set(address.pointer.load(I64))

    def op_store(self, address: Slot, value: Slot) -> None:
        address.pointer.store(value.number)

    def op_count_down(self, result: Slot, address: Slot) -> None:
        """Take 1 from a word in memory unless it is 0, and give what was taken."""
        count = address.pointer.load(I64)
        result.set(count.intrinsic("smin", 1))
        address.pointer.store(count - result.number)

    def op_flag(self, address: Slot, otherwise: Slot) -> None:
        """Jump unless a bool in memory is true."""
        with self.f.when(address.pointer.load(I8).eq(0)):
            self.go_to(otherwise.number)

    def op_recall(
        self, memo: Slot, first: Slot, count: Slot, after: Slot, rest: Rest
    ) -> None:
        """A memo is a flag, the keys, and then ``count`` registers from ``first``."""
        f, keys = self.f, memo.pointer.at(1, I64)
        differences = Variable(word(memo.pointer, 0) ^ 1)
        with f.loop(0, rest.count) as n:
            differences.set(differences.get() | (word(keys, n) ^ word(rest.values, n)))
        with f.when(differences.get().eq(0)):
            self._copy(first.address, keys.at(rest.count, I64), count.number)
            self.go_to(after.number)

    def op_remember(self, memo: Slot, first: Slot, count: Slot, rest: Rest) -> None:
        keys = memo.pointer.at(1, I64)
        memo.pointer.store(self.f.index(1))
        self._copy(keys, rest.values, rest.count)
        self._copy(keys.at(rest.count, I64), first.address, count.number)

    # Python objects.

    def op_form(self, positional: Slot, keywords: Slot) -> None:
        """The call's form; ``keywords`` is a tuple, or null for none."""
        self.require(self.positional.eq(positional.number))
        with self.f.when(self.keywords.ne(keywords.pointer)):
            given, expected = (
                names.eq(0).select(imported(self.f, "no_keywords"), names)
                for names in (self.keywords, keywords.pointer)
            )
            self._require_equal(given, expected)

    def op_argument(self, borrowed: Slot, position: Slot) -> None:
        borrowed.set(word(self.arguments, position.number))

    def op_errors_pass(self, variable: Slot, predicate: Slot) -> None:
        """Ask ``predicate`` about NumPy's error state, unless it is the last asked."""
        f, last, passed = self.f, Field(0, PTR), Field(8, I32)
        memo, found = static(f, "error_state", 16), f.stack(PTR)
        self.check(
            f.call("PyContextVar_Get", I32, variable.pointer, null(f), found) >= 0
        )
        with f.when(found.load(PTR).ne(last.get(memo)), rare=True):
            verdict = f.call("verdict", I32, predicate.pointer, null(f), f.index(0))
            with f.when(verdict < 0):
                drop(found.load(PTR))
            self.check(verdict >= 0)
            passed.set(memo, verdict)
            current = found.load(PTR)
            found.store(last.get(memo))
            last.set(memo, current)
        passes = passed.get(memo).ne(0)
        drop(found.load(PTR))
        self.require(passes)

    def op_item(self, result: Slot, container: Slot, key: Slot) -> None:
        self._create(result, "PyObject_GetItem", container.pointer, key.pointer)

    def op_attribute(self, result: Slot, owner: Slot, name: Slot) -> None:
        self._create(result, "PyObject_GetAttr", owner.pointer, name.pointer)

    def op_inherited(self, result: Slot, kind: Slot, name: Slot, absent: Slot) -> None:
        """As ``guards.class_attribute``."""
        found = self.f.call("_PyType_Lookup", PTR, kind.pointer, name.pointer)
        result.set(retained(found.eq(0).select(absent.pointer, found)))

    def op_call(self, result: Slot, function: Slot, rest: Rest) -> None:
        call = function.pointer, rest.values, rest.count, null(self.f)
        self._create(result, "PyObject_Vectorcall", *call)

    def op_library(
        self,
        result: Slot,
        function: Slot,
        keywords: Slot,
        positional: Slot,
        variable: Slot,
        state: Slot,
        raised: Slot,
        rest: Rest,
    ) -> None:
        """Call with a context variable in a ``state``, unless that is null.

        An exception becomes the result, and the script goes on at ``raised``.
        """
        f, token = self.f, Variable(null(self.f))
        with f.when(state.number.ne(0)):
            token.set(f.call("PyContextVar_Set", PTR, variable.pointer, state.pointer))
            self.check(token.get().ne(0))
        call = function.pointer, rest.values, positional.number, keywords.pointer
        result.set(f.call("PyObject_Vectorcall", PTR, *call))
        with f.when(result.number.eq(0), rare=True):
            result.set(f.call("take_exception", PTR))
            self.go_to(raised.number)
        with f.when(token.get().ne(0)):
            status = f.call("PyContextVar_Reset", I32, variable.pointer, token.get())
            drop(token.get())
            self.check(status >= 0)

    def op_apply(self, result: Slot, function: Slot) -> None:
        """Call a function with the arguments that the entry got."""
        call = function.pointer, self.arguments, self.positional, self.keywords
        self._create(result, "PyObject_Vectorcall", *call)

    def op_tuple(self, result: Slot, rest: Rest) -> None:
        self._pack(result, "PyTuple", rest)

    def op_list(self, result: Slot, rest: Rest) -> None:
        self._pack(result, "PyList", rest)

    def op_box(self, result: Slot, value: Slot) -> None:
        self._create(result, "PyLong_FromLongLong", value.number)

    def op_unbox(self, result: Slot, thing: Slot) -> None:
        f, overflowed = self.f, self.f.stack(I32)
        self.require(TYPE.get(thing.pointer).eq(imported(f, "PyLong_Type")))
        result.set(
            f.call("PyLong_AsLongLongAndOverflow", I64, thing.pointer, overflowed)
        )
        self.require(overflowed.load(I32).eq(0))

    def op_has_type(self, thing: Slot, either: Slot, or_else: Slot) -> None:
        found = TYPE.get(thing.pointer)
        self.require(found.eq(either.pointer) | found.eq(or_else.pointer))

    def op_has_entry(self, scope: Slot, name: Slot, expected: Slot) -> None:
        """A dict holds this very object; or nothing, if ``expected`` is null."""
        found = self.f.call("PyDict_GetItem", PTR, scope.pointer, name.pointer)
        self.require(found.eq(expected.pointer))

    def op_equals(self, left: Slot, right: Slot) -> None:
        self.require(TYPE.get(left.pointer).eq(TYPE.get(right.pointer)))
        self._require_equal(left.pointer, right.pointer)

    def op_differs(self, result: Slot, left: Slot, right: Slot) -> None:
        equal = self._compare(left.pointer, right.pointer)
        self.check(equal >= 0)
        result.set(equal.eq(0).resize(I64))

    def op_drop(self, owned: Slot) -> None:
        drop(owned.pointer)
        owned.set(null(self.f))

    # Arrays. Strides count bytes, except where a ``shift`` turns them to elements.

    def op_array(self, data: Slot, thing: Slot, dtype: Slot, rank: Slot) -> None:
        f, array = self.f, thing.pointer
        self.require(TYPE.get(array).eq(imported(f, "ndarray")))
        self.require(RANK.get(array).resize(I64).eq(rank.number))
        with f.when(DTYPE.get(array).ne(dtype.pointer), rare=True):
            found = DTYPE.get(array)
            self.require(TYPE.get(found).eq(TYPE.get(dtype.pointer)))
            self.require(METADATA.get(found).eq(0))
            alike = f.call("PyArray_EquivTypes", U8, found, dtype.pointer)
            self.require(alike.ne(0))
        data.set(DATA.get(array))

    def op_extent(self, result: Slot, array: Slot, axis: Slot) -> None:
        result.set(word(SHAPE.get(array.pointer), axis.number))

    def op_stride(self, result: Slot, array: Slot, axis: Slot, shift: Slot) -> None:
        result.set(word(STRIDES.get(array.pointer), axis.number) >> shift.number)

    def op_has_stride(self, array: Slot, axis: Slot, shift: Slot, stride: Slot) -> None:
        """A stride that is never taken may be anything."""
        f, shape = self.f, SHAPE.get(array.pointer)
        actual = word(STRIDES.get(array.pointer), axis.number)
        elements = actual >> shift.number
        differs = elements.ne(stride.number) | actual.ne(elements << shift.number)
        with f.when(differs & word(shape, axis.number).ne(1)):
            rank = RANK.get(array.pointer)
            self.require(f.call("PyArray_MultiplyList", I64, shape, rank).eq(0))

    def op_writable(self, array: Slot, item: Slot) -> None:
        flags = FLAGS.get(array.pointer) & (abi.WRITEABLE | abi.WARN_ON_WRITE)
        self.require(flags.eq(abi.WRITEABLE))
        self.require(overlap.nests(array.pointer, item.number))

    def op_disjoint(self, exactly: Slot, item: Slot, other: Slot, rest: Rest) -> None:
        """Two arrays with these item sizes; ``exactly`` decides if bounds cannot."""
        first, second = word(rest.values, 0, PTR), word(rest.values, 1, PTR)
        with self.f.when(~overlap.apart(first, item.number, second, other.number)):
            call = exactly.pointer, rest.values, rest.count
            self._require_true(self.f.call("verdict", I32, *call))

    def op_new_array(self, result: Slot, data: Slot, dtype: Slot, rest: Rest) -> None:
        """The rest is the extents, then the strides."""
        self.own(result, results.new(dtype.pointer, *_layout(rest)))
        data.set(DATA.get(result.pointer))

    def op_window(
        self, result: Slot, base: Slot, data: Slot, dtype: Slot, rest: Rest
    ) -> None:
        """A read-only view that keeps ``base`` alive."""
        self.own(result, memory.new_array(dtype.pointer, *_layout(rest), data.pointer))
        based = result.pointer, retained(base.pointer)
        self.check(self.f.call("PyArray_SetBaseObject", I32, *based) >= 0)

    def op_unlock(self, window: Slot) -> None:
        FLAGS.set(window.pointer, FLAGS.get(window.pointer) | abi.WRITEABLE)

    def op_temporary(self, result: Slot, data: Slot, size: Slot) -> None:
        self.own(result, memory.take(size.number))
        data.set(memory.start(result.pointer))

    def op_clear(self, data: Slot, size: Slot) -> None:
        self.f.call("memset", PTR, data.pointer, self.f.constant(I32, 0), size.number)

    def op_recycle(self, temporary: Slot) -> None:
        memory.recycle(temporary.pointer)
        temporary.set(null(self.f))

    def op_launch(
        self,
        errors: Slot,
        code: Slot,
        units: Slot,
        work: Slot,
        scratch: Slot,
        stops: Slot,
        rest: Rest,
    ) -> None:
        """``errors`` is set if the routine raises a floating-point error's flag."""
        pointers = code.pointer, rest.values, errors.address
        sizes = units.number, work.number, scratch.number, stops.number
        self.check(self.f.call("launch", BOOL, *pointers, *sizes))

    # Subroutines.

    def op_activate(
        self,
        errors: Slot,
        record: Slot,
        slots: Slot,
        code: Slot,
        handlers: Slot,
        abandoned: Slot,
        rest: Rest,
    ) -> None:
        """``handlers`` is the first of some labels in adjacent cells: one for when a
        poll finds a flag up, and then those of the handlers.

        Unless the routine ends well, its slots are emptied. It fails if a size
        overflows, and goes to ``abandoned`` if a handler has said not to go on.
        """
        f, header = self.f, services.Header
        header.ERRORS.set(record.pointer, errors.address)
        header.HANDLERS.set(record.pointer, handlers.address)
        for field, value in zip(header.SCRIPT, self.invocation, strict=True):
            field.set(record.pointer, value)
        outcome = services.activate(record.pointer, code.pointer, rest.values)
        with f.when(outcome.ne(Outcome.DONE), rare=True):
            services.empty(record.pointer, slots.number)
            self.require(outcome.ne(Outcome.OVERFLOWED))
            self.check(f.call("PyErr_Occurred", PTR).eq(0))
            self.go_to(abandoned.number)

    def op_resume(self, goes_on: Slot) -> None:
        """End a handler. With 0, the routine ends too."""
        self.leave(goes_on.pointer)

    def op_fill(self, slot: Slot, owner: Slot, data: Slot, capacity: Slot) -> None:
        given = retained(owner.pointer), data.pointer, capacity.number
        services.fill(slot.pointer, *given)

    def op_claim(self, result: Slot, data: Slot, slot: Slot) -> None:
        result.set(retained(services.Slot.OWNER.get(slot.pointer)))
        data.set(services.Slot.DATA.get(slot.pointer))

    def op_empty(self, record: Slot, slots: Slot) -> None:
        services.empty(record.pointer, slots.number)

    def _copy(self, target: Value, source: Value, words: Value) -> None:
        self.f.call("memcpy", PTR, target, source, words * 8)

    def _create(self, result: Slot, function: str, *arguments: Value) -> None:
        self.own(result, self.f.call(function, PTR, *arguments))

    def _pack(self, result: Slot, kind: str, items: Rest) -> None:
        self._create(result, f"{kind}_New", items.count)
        with self.f.loop(0, items.count) as n:
            item = retained(word(items.values, n, PTR))
            self.f.call(f"{kind}_SetItem", I32, result.pointer, n, item)

    def _require_equal(self, left: Value, right: Value) -> None:
        self._require_true(self._compare(left, right))

    def _compare(self, left: Value, right: Value) -> Value:
        equal = self.f.constant(I32, _EQUAL)
        return self.f.call("PyObject_RichCompareBool", I32, left, right, equal)

    def _require_true(self, verdict: Value) -> None:
        self.check(verdict >= 0)
        self.require(verdict > 0)


def _layout(operands: Rest) -> tuple[Value, Value, Value]:
    """An array's rank, shape and strides."""
    rank = operands.count >> 1
    return rank, operands.values, operands.values.at(rank, I64)
