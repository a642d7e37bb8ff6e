"""NumPy's bit generators: any through its function pointers, and PCG64 inline."""

from tensolve.codegen.cpu.control.activation import load, store
from tensolve.codegen.cpu.target import Target
from tensolve.codegen.elementwise.ieee import flip_sign
from tensolve.codegen.ir import F64, I64, PTR, U32, U64, Function, Type, Value, Variable
from tensolve.graph.streams import PCG_MULTIPLIER, ziggurat

_U128 = Type("uint", 128)
_HALF = 2**32 - 1
_NEXT_UINT32, _NEXT_DOUBLE = 16, 24
"""In a ``bitgen_t``, which begins with the pointer to the state."""

_FEWEST_BLOCKS = 6
_AVX2_LANES, _AVX512_LANES = 8, 32
"""Enough registers to hide the latency of the multiplications."""


def lanes_for(target: Target) -> int:
    if target.has("avx512dq"):
        return _AVX512_LANES
    return _AVX2_LANES if target.has("avx2") else 1


class Bits:
    """``interface`` points to a ``bitgen_t``, and ``tag`` is that of all its memory."""

    def __init__(self, interface: Value, tag: int) -> None:
        self._function, self._interface, self._tag = interface.function, interface, tag

    def save(self) -> None:
        """Call this last, since memory may be out of date until then."""

    def half_word(self) -> Value:
        """32 bits, in a uint64."""
        return self._next(_NEXT_UINT32, U32).resize(U64)

    def uniform(self) -> Value:
        return self._next(_NEXT_DOUBLE, F64)

    def by_ziggurat(self, method: str, routine: Value) -> Value:
        return call(routine, F64, self._tag, self._interface)

    def fill_uniform(self, out: Value, count: Value, tag: int) -> None:
        with self._function.loop(0, count) as at:
            store(out.at(at, F64), self.uniform(), tag)

    def _next(self, field: int, returns: Type) -> Value:
        state, routine = (
            load(self._interface.at(x), PTR, self._tag) for x in (0, field)
        )
        return call(routine, returns, self._tag, state)


class Pcg64(Bits):
    """Its state is in registers."""

    def __init__(
        self, interface: Value, tag: int, is_high_first: bool, lanes: int
    ) -> None:
        super().__init__(interface, tag)
        self._is_high_first, self._lanes = is_high_first, lanes
        self._header = load(interface, PTR, tag)
        self._words = load(self._header, PTR, tag)
        self._state = Variable(self._load(0))
        self._increment = self._load(16)

    def save(self) -> None:
        self._store(self._state.get())

    def _load(self, offset: int) -> Value:
        return self._in_order(load(self._words.at(offset), _U128, self._tag))

    def _store(self, state: Value) -> None:
        store(self._words, self._in_order(state), self._tag)

    def _in_order(self, number: Value) -> Value:
        return number << 64 | number >> 64 if self._is_high_first else number

    def half_word(self) -> Value:
        """The upper half of an output is kept for the next time."""
        flag, kept, tag = self._header.at(8), self._header.at(12), self._tag
        is_empty, result = load(flag, U32, tag).eq(0), Variable(load(kept, U32, tag))
        with self._function.when(is_empty):
            bits = _output(*self._step())
            result.set(bits.resize(U32))
            store(kept, (bits >> 32).resize(U32), tag)
        store(flag, is_empty.resize(U32), tag)
        return result.get().resize(U64)

    def _step(self) -> tuple[Value, Value]:
        """The new state's high and low words."""
        self._state.set(state := self._state.get() * PCG_MULTIPLIER + self._increment)
        return _words(state)

    def uniform(self) -> Value:
        return _as_fraction(_output(*self._step()))

    def by_ziggurat(self, method: str, routine: Value) -> Value:
        """NumPy's own ``routine`` takes the rare case, from the state before."""
        function, form, before = self._function, ziggurat(method), self._state.get()
        bits = _output(*self._step())
        layer = bits >> form.layer_at & 255
        number = bits >> form.number_at & 2**form.number_bits - 1
        width = _entry(function, f"{method}_widths", F64, form.widths, layer)
        value = number.convert("sitofp", F64) * width
        if form.sign_at is not None:
            value = flip_sign(value, bits >> form.sign_at << 63)
        result = Variable(value)
        limit = _entry(function, f"{method}_limits", U64, form.limits, layer)
        with function.when(number >= limit, rare=True):
            self._store(before)
            result.set(super().by_ziggurat(method, routine))
            self._state.set(self._load(0))
        return result.get()

    def fill_uniform(self, out: Value, count: Value, tag: int) -> None:
        done, lanes = Variable(count.like(0)), self._lanes
        if lanes > 1:
            with self._function.when(count >= _FEWEST_BLOCKS * lanes):
                self._fill_in_lanes(out, count // lanes, tag)
                done.set(count // lanes * lanes)
        super().fill_uniform(out.at(done.get(), F64), count - done.get(), tag)

    def _fill_in_lanes(self, out: Value, blocks: Value, tag: int) -> None:
        """Uniform numbers, for at least one block. Each lane leaps ``lanes`` steps."""
        function, lanes = self._function, self._lanes
        vector = U64.times(lanes)
        seeds = [function.stack(U64, lanes) for _ in range(2)]
        with function.loop(0, lanes) as lane:
            for seed, word in zip(seeds, self._step(), strict=True):
                seed.at(lane, U64).store(word)
        high, low = (Variable(seed.load(vector)) for seed in seeds)
        gain = sum(PCG_MULTIPLIER**k for k in range(lanes))
        leap = (
            divmod(PCG_MULTIPLIER**lanes % 2**128, 2**64),
            _words(self._increment * gain),
        )

        def emit(block: Value) -> None:
            fractions = _as_fraction(_output(high.get(), low.get()))
            store(out.at(block * lanes, F64), fractions, tag)

        with function.loop(0, blocks - 1) as block:
            emit(block)
            moved = _multiply_add(high.get(), low.get(), *leap)
            high.set(moved[0])
            low.set(moved[1])
        emit(blocks - 1)
        top, bottom = (x.get().extract(lanes - 1).resize(_U128) for x in (high, low))
        self._state.set(top << 64 | bottom)


def call(routine: Value, returns: Type, tag: int, *arguments: Value) -> Value:
    """A C function that touches no memory but a generator's."""
    given = ", ".join(map(str, arguments))
    text = f"call {returns} {routine.text}({given}) nounwind, !tbaa !{tag}"
    return routine.function.emit(returns, text)


def _words(state: Value) -> tuple[Value, Value]:
    return (state >> 64).resize(U64), state.resize(U64)


def _output(high: Value, low: Value) -> Value:
    mixed = high ^ low
    return mixed.intrinsic("fshr", mixed, high >> 58)


def _as_fraction(bits: Value) -> Value:
    if bits.type.lanes != _AVX2_LANES:
        return (bits >> 11).convert("sitofp", F64) * 2.0**-53
    # With no such conversion, each half becomes the last bits of a float.
    kind = F64.times(bits.type.lanes)
    high = (bits >> 32 | (1023 + 20) << 52).bitcast(kind)
    low = ((bits & _HALF) >> 11 | (1023 - 1) << 52).bitcast(kind)
    return (high - (2.0**20 + 0.5)) + low


def _multiply_add(
    high: Value, low: Value, factor: tuple[int, int], term: tuple[Value, Value]
) -> tuple[Value, Value]:
    """Modulo ``2**128``, from the 32-bit products that vectors have."""
    a, b, c, d = low >> 32, low & _HALF, factor[1] >> 32, factor[1] & _HALF
    middle = a * d + (b * d >> 32)
    other = b * c + (middle & _HALF)
    top = a * c + (middle >> 32) + (other >> 32) + high * factor[1] + low * factor[0]
    bottom = (other << 32 | b * d & _HALF) + term[1]
    return top + term[0] + (bottom < term[1]).resize(U64), bottom


def _entry(
    function: Function, name: str, kind: Type, table: tuple[float, ...], at: Value
) -> Value:
    items = ", ".join(f"{kind} {kind.literal(x)}" for x in table)
    text = f"@{name} = private constant [{len(table)} x {kind}] [{items}]"
    function.module.declare(name, text)
    return Value(function, PTR, f"@{name}").at(at.resize(I64), kind).load(kind)
