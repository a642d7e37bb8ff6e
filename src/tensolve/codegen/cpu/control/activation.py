"""The routine's side of its activation record: services, exits and fuel."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensolve.codegen.elementwise.integers import with_overflow
from tensolve.codegen.frame import Frame
from tensolve.codegen.ir import BOOL, I32, PTR, U64, Function, Type, Value, Variable
from tensolve.program.activation import (
    DEFERS,
    ENDS_EARLY,
    FUEL,
    FUEL_LEFT,
    INTERRUPTED,
    WORDS,
    Outcome,
    Service,
)


class AliasClasses:
    """Tags for loads and stores. LLVM takes those of different classes to be apart."""

    def __init__(self) -> None:
        self._parents: list[int] = []

    def new(self) -> int:
        self._parents.append(len(self._parents))
        return self._parents[-1]

    def join(self, first: int, second: int) -> None:
        """This holds for the accesses that are already written, too."""
        self._parents[self._root(first)] = self._root(second)

    def _root(self, tag: int) -> int:
        while self._parents[tag] != tag:
            tag = self._parents[tag]
        return tag

    def __str__(self) -> str:
        tags = range(len(self._parents))
        kinds = (f'!{{!"m{self._root(x)}", !{{!"memory"}}, i64 0}}' for x in tags)
        return "\n".join(f"!{n} = !{{{x}, {x}, i64 0}}" for n, x in enumerate(kinds))


def load(address: Value, type: Type, tag: int) -> Value:
    return address.function.emit(type, f"load {type}, {address}, align 1, !tbaa !{tag}")


def store(address: Value, value: Value, tag: int) -> None:
    address.function.statement(f"store {value}, {address}, align 1, !tbaa !{tag}")


class Activation:
    """``words_bytes`` grows to the most that the routine passes at once.

    One that ``is_called`` by another routine uses its fuel. It ``may_fail`` if it can
    end early for another reason than an interrupt or a lack of memory.
    """

    def __init__(self, function: Function, is_called: bool) -> None:
        parameters, self._record, *_ = function.arguments
        self._is_called, self.may_fail = is_called, False
        self.function, self.frame = function, Frame(function, parameters)
        self.aliases = AliasClasses()
        self.words_bytes = 0
        self.tag = self.aliases.new()
        self._exits = {outcome: function.label() for outcome in Outcome}
        self._fuel = Variable(function.constant(U64, FUEL))
        if is_called:
            self._take_fuel()

    def at(self, offset: int) -> Value:
        return self._record.at(offset)

    def words(self, offset: int, size: int = 8) -> Value:
        self.words_bytes = max(self.words_bytes, offset + size)
        return self.at(WORDS + offset)

    def ask(self, service: Service, *arguments: Value, is_pure: bool = False) -> None:
        """One that ``is_pure`` touches no array, so values may stay in registers."""
        self.may_fail |= service is Service.CALL
        callee = load(self.at(service), PTR, self.tag)
        given = ", ".join(map(str, (self._record, *arguments)))
        tag = f", !tbaa !{self.tag}" * is_pure
        call = f"call i1 {callee.text}({given}) nounwind{tag}"
        self.leave_if(~self.function.emit(BOOL, call), Outcome.FAILED)

    def share(self, task: Value, ends_early: bool) -> None:
        assert not self._is_called, "a thread's record has no such service"
        self._hand_over_fuel()
        callee = load(self.at(Service.SHARE), PTR, self.tag)
        if ends_early:
            store(self.at(ENDS_EARLY), self.function.index(1), self.tag)
        outcome = self.function.call(callee, I32, self._record, task)
        if ends_early:
            store(self.at(ENDS_EARLY), self.function.index(0), self.tag)
            outcome = self.is_interrupted().select(outcome.like(Outcome.DONE), outcome)
        for early in (Outcome.FAILED, Outcome.OVERFLOWED):
            self.leave_if(outcome.eq(early), early)
        self._take_fuel()

    def _take_fuel(self) -> None:
        self._fuel.set(load(self.at(FUEL_LEFT), U64, self.tag))

    def _hand_over_fuel(self) -> None:
        store(self.at(FUEL_LEFT), self._fuel.get(), self.tag)

    def leave(self, outcome: Outcome) -> None:
        self.function.jump(self._exits[outcome])

    def leave_if(self, condition: Value, outcome: Outcome) -> None:
        self.may_fail |= outcome is Outcome.OVERFLOWED
        following = self.function.label()
        self.function.branch(condition, self._exits[outcome], following, rare=True)
        self.function.begin(following)

    def burn(self, cycles: Value | int) -> None:
        """Count work, and poll once there has been enough."""
        fuel = self._fuel.get()
        left, is_spent = with_overflow("sub", fuel, fuel.like(cycles))
        self._fuel.set(left)
        with self.function.when(is_spent, rare=True):
            self.poll()
            self._fuel.set(FUEL)

    def poll(self) -> None:
        self.ask(Service.POLL, is_pure=True)

    @contextmanager
    def deferring(self) -> Iterator[None]:
        """Signals wait for the end of this code."""
        before = load(self.at(DEFERS), U64, self.tag)
        store(self.at(DEFERS), before + 1, self.tag)
        yield
        has_missed = load(self.at(DEFERS), U64, self.tag).ne(before + 1)
        store(self.at(DEFERS), before, self.tag)
        with self.function.when(has_missed, rare=True):
            self.poll()

    def is_interrupted(self) -> Value:
        flag = load(self.at(INTERRUPTED), U64, self.tag).ne(0)
        return flag.intrinsic("expect", 0)

    def finish(self) -> None:
        function = self.function
        if self._is_called:
            self._hand_over_fuel()
        self.leave(Outcome.DONE)
        for outcome, label in self._exits.items():
            function.begin(label)
            function.ret(function.constant(I32, outcome))
        function.module.declare("alias classes", str(self.aliases))
