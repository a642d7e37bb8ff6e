"""NumPy's random generators: where their state lies, and what a ``DRAW`` call means.

A generator's state stays in its own object, which a draw knows by its address. Whoever
runs a graph holds the generator's lock, and rewinds it before making the call again.
"""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState

from tensolve.system import system

BIT_GENERATORS = tuple(
    getattr(np.random, name)
    for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
)
"""Those whose whole state lies inside the object."""

PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645

MERSENNE_WORDS = 624

_GAUSS_BYTES = 16
_REENTRANT = type(threading.RLock())
_FIRST_BYTE = BitGenerator.__basicsize__


def object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


def bit_generator_of(owner: Any) -> Any:
    return owner._bit_generator


@cache
def interface_offset() -> int:
    """Where a bit generator has the ``bitgen_t`` that NumPy's C routines take."""
    example = np.random.SFC64(0)
    return int(example.ctypes.bit_generator.value) - id(example)


@cache
def gauss_offset() -> int:
    """Where a ``RandomState`` flags its spare normal, which lies 8 bytes on."""
    example = RandomState(np.random.SFC64(0))
    example.standard_normal()
    state: Any = example.get_state(legacy=False)
    contents = ctypes.string_at(id(example), RandomState.__basicsize__)
    return contents.index(np.float64(state["gauss"]).tobytes()) - 8


def _regions(owner: Any) -> list[tuple[int, int]]:
    """The address and the size of each part of a generator's state."""
    bits = bit_generator_of(owner)
    regions = [(id(bits) + _FIRST_BYTE, type(bits).__basicsize__ - _FIRST_BYTE)]
    if type(owner) is RandomState:
        regions.append((id(owner) + gauss_offset(), _GAUSS_BYTES))
    return regions


def position(owner: Any) -> list[tuple[int, bytes]]:
    """What ``rewind`` needs, while the generator lives."""
    return [(at, ctypes.string_at(at, size)) for at, size in _regions(owner)]


def rewind(*positions: list[tuple[int, bytes]]) -> None:
    for parts in positions:
        for address, contents in parts:
            ctypes.memmove(address, contents, len(contents))


@contextmanager
def rewinding(owners: Iterable[Any]) -> Iterator[None]:
    """Whatever is drawn from these generators meanwhile will be drawn again."""
    positions = list(map(position, owners))
    try:
        yield
    finally:
        rewind(*positions)


def draw(address: int, method: str, native: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a generator's method. ``native`` tells compiled code how to do the same."""
    owner, args = object_at(address), tuple(map(_as_given, args))
    bits = bit_generator_of(owner)
    if type(bits.lock) is _REENTRANT:
        return getattr(owner, method)(*args, **kwargs)
    # Another face of the same bit generator does not wait for the lock that we hold.
    twin = type(owner)(SimpleNamespace(capsule=bits.capsule, lock=nullcontext()))
    if type(owner) is Generator:
        return getattr(twin, method)(*args, **kwargs)
    ours, theirs = id(twin) + gauss_offset(), address + gauss_offset()
    ctypes.memmove(ours, theirs, _GAUSS_BYTES)
    if method == "seed":
        bits.state = RandomState(*args).get_state(legacy=False)
        return ctypes.memset(theirs, 0, _GAUSS_BYTES)
    try:
        return getattr(twin, method)(*args, **kwargs)
    finally:
        ctypes.memmove(theirs, ours, _GAUSS_BYTES)


def _as_given(value: Any) -> Any:
    is_number = isinstance(value, np.ndarray | np.generic) and not value.ndim
    return value.item() if is_number else value


@cache
def spare(is_legacy: bool) -> Any:
    """A generator that nobody else draws from."""
    return (RandomState if is_legacy else Generator)(np.random.SFC64(0))


def validate(is_legacy: bool, method: str, args: Any, keywords: Any) -> None:
    """Raise what NumPy raises for these arguments, if anything."""
    named = {name: _as_given(value) for name, value in keywords}
    getattr(spare(is_legacy), method)(*map(_as_given, args), **named)


@cache
def routine_address(name: str) -> int | None:
    """That of a C function which NumPy's generators export or use."""
    try:
        return system.function_address(np.random._generator.__file__, name)
    except (AttributeError, OSError):
        return None


def _placed(bits: Any, output: int) -> Any:
    """A PCG64, set so that this is its next output."""
    before = (output - 1) * _inverse_multiplier() % 2**128
    state = {"state": before, "inc": 1}
    bits.state = {
        "bit_generator": "PCG64",
        "state": state,
        "has_uint32": 0,
        "uinteger": 0,
    }
    return bits


@cache
def _inverse_multiplier() -> int:
    return pow(PCG_MULTIPLIER, -1, 2**128)


@cache
def pcg64_first_word() -> Literal["low", "high"] | None:
    """None unless it steps as we do, and its state lies as we expect.

    A header points to four words, the state and the increment, and keeps half a word.
    Where C has no 128-bit integers, as on Windows, the high word of each comes first.
    """
    output = 7 << 32 | 5
    bits = _placed(np.random.PCG64(0), output)
    if Generator(bits).integers(2**32) != 5:
        return None
    start, kept = (ctypes.c_uint64 * 2).from_address(bits.ctypes.state_address)
    is_inside = id(bits) <= start <= id(bits) + type(bits).__basicsize__ - 32
    if not is_inside or kept != 7 << 32 | 1:
        return None
    words = tuple((ctypes.c_uint64 * 4).from_address(start))
    if words == (0, output, 0, 1):
        return "high"
    return "low" if words == (output, 0, 1, 0) else None


@cache
def _is_mersenne_as_expected() -> bool:
    bits = np.random.MT19937(0)
    bits.random_raw(5)
    kept = (ctypes.c_uint32 * (MERSENNE_WORDS + 1)).from_address(
        bits.ctypes.state_address
    )
    state: Any = bits.state["state"]
    return list(kept) == [*state["key"], state["pos"]]


def layout_of(kind: type) -> str | None:
    """For a bit generator that compiled code can step by itself."""
    if kind is np.random.MT19937:
        return "mersenne" if _is_mersenne_as_expected() else None
    return pcg64_first_word() if kind is np.random.PCG64 else None


class Ziggurat(NamedTuple):
    """The usual case of a distribution, in which one 64-bit output makes a value.

    The output has a byte at ``layer_at`` and a whole number at ``number_at``. If that
    is below the layer's limit, the value is the number times the layer's width.
    """

    layer_at: int
    number_at: int
    number_bits: int
    sign_at: int | None
    widths: tuple[float, ...] = ()
    limits: tuple[int, ...] = ()


_ZIGGURATS = {
    "standard_normal": Ziggurat(0, 9, 52, 8),
    "standard_exponential": Ziggurat(3, 11, 53, None),
}


@cache
def ziggurat(method: str) -> Ziggurat:
    """NumPy hides its tables, so they are measured. A limit that fails is 0."""
    form, bits = _ZIGGURATS[method], np.random.PCG64(0)
    sample: Callable[[], float] = getattr(Generator(bits), method)

    def probe(layer: int, number: int) -> tuple[float, bool]:
        output = layer << form.layer_at | number << form.number_at
        _placed(bits, output)
        return sample(), bits.state["state"]["state"] == output

    widths, limits = [probe(layer, 1)[0] for layer in range(256)], []
    for layer, width in enumerate(widths):
        limit = int(widths[layer - 1] / width * (1 - 1e-9) * 2**form.number_bits)
        is_right = 0 < limit < 2**form.number_bits
        limits.append(
            limit * (is_right and probe(layer, limit) == (limit * width, True))
        )
    return form._replace(widths=tuple(widths), limits=tuple(limits))
