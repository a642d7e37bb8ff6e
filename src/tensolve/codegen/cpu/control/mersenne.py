"""MT19937 inline, which is behind ``np.random`` and ``RandomState``."""

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.control.bit_generators import Bits
from tensolve.codegen.ir import F64, I32, I64, PTR, U32, U64, Module, Value, Variable
from tensolve.graph.streams import MERSENNE_WORDS

_SHIFT = 397
_LANES = 8
_TWIST = "twist"


class Mersenne(Bits):
    """Its state is some words, and then the position of the next."""

    def __init__(self, interface: Value, tag: int) -> None:
        super().__init__(interface, tag)
        self._words = load(interface, PTR, tag)
        self._place = self._words.at(MERSENNE_WORDS, U32)
        self._position = Variable(load(self._place, I32, tag).resize(I64))

    def save(self) -> None:
        store(self._place, self._position.get().resize(I32), self._tag)

    def _take(self, count: int) -> Value:
        at = self._position.get()
        self._position.set(at + count)
        y = load(self._words.at(at, U32), U32.times(count), self._tag)
        y ^= y >> 11
        y ^= y << 7 & 0x9D2C5680
        y ^= y << 15 & 0xEFC60000
        return y ^ y >> 18

    def _word(self) -> Value:
        function = self._function
        with function.when(self._position.get() >= MERSENNE_WORDS, rare=True):
            if _TWIST not in function.module.functions:
                _define_twist(function.module)
            function.statement(
                f"call void @{_TWIST}({self._words}), !tbaa !{self._tag}"
            )
            self._position.set(0)
        return self._take(1)

    def half_word(self) -> Value:
        return self._word().resize(U64)

    def uniform(self) -> Value:
        return _as_fraction(self._word(), self._word())

    def by_ziggurat(self, method: str, routine: Value) -> Value:
        self.save()
        value = super().by_ziggurat(method, routine)
        self._position.set(load(self._place, I32, self._tag).resize(I64))
        return value

    def fill_uniform(self, out: Value, count: Value, tag: int) -> None:
        function, done = self._function, Variable(count.like(0))

        def has_vector() -> Value:
            has_words = self._position.get() <= MERSENNE_WORDS - 2 * _LANES
            return has_words & (done.get() <= count - _LANES)

        with function.loop_while(lambda: done.get() < count):
            store(out.at(done.get(), F64), self.uniform(), tag)
            done.set(done.get() + 1)
            with function.loop_while(has_vector):
                words = self._take(2 * _LANES)
                high, low = (words.shuffle(range(k, 2 * _LANES, 2)) for k in (0, 1))
                store(out.at(done.get(), F64), _as_fraction(high, low), tag)
                done.set(done.get() + _LANES)


def _as_fraction(high: Value, low: Value) -> Value:
    first, second = (x.convert("sitofp", F64) for x in (high >> 5, low >> 6))
    return first * 2.0**-27 + second * 2.0**-53


def _define_twist(module: Module) -> None:
    """Renew all the words. Each needs its successor, and one far enough for vectors."""
    function = module.function(_TWIST, [PTR], None, "internal", "nounwind noinline")
    (words,), turn = function.arguments, MERSENNE_WORDS - _SHIFT

    def renew(start: int, stop: int, lanes: int) -> None:
        far = _SHIFT if start < turn else -turn
        after = 1 if stop < MERSENNE_WORDS else -start
        with function.loop(start, stop, lanes) as at:
            own, following, other = (
                words.at(at + k, U32).load(U32.times(lanes)) for k in (0, after, far)
            )
            y = own & 0x80000000 | following & 0x7FFFFFFF
            words.at(at, U32).store(other ^ y >> 1 ^ -(y & 1) & 0x9908B0DF)

    for start, stop in (0, turn), (turn, MERSENNE_WORDS - 1):
        whole = stop - (stop - start) % _LANES
        renew(start, whole, _LANES)
        renew(whole, stop, 1)
    renew(MERSENNE_WORDS - 1, MERSENNE_WORDS, 1)
    function.ret()
