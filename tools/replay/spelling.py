"""Arguments as Python source, with their strides and the memory that they share."""

import ctypes
import math

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tools.replay.calls import NAMES

MOST_ELEMENTS = 4000
_MOST_ITEMS = 200
_ALIGNMENT = 16
_CODES = "?bBhHiIlLqQefdFD"
_LITERALS = (type(None), bool, int, str, bytes, range)
_BUILTIN_TYPES = (bool, int, float, complex, object, str)


class Unspellable(Exception):
    """The value is too large, or of a type that could only run plain."""


class Speller:
    """Spells the arguments of one call; each array and NumPy scalar gets a name."""

    def __init__(self):
        self.named = {}

    def spell(self, value):
        kind = type(value)
        if kind is np.ndarray or isinstance(value, np.generic):
            return self.named.setdefault(id(value), (f"a{len(self.named)}", value))[0]
        if kind in (tuple, list):
            items = ", ".join(map(self.spell, value))
            if kind is list:
                return f"[{items}]"
            return f"({items},)" if len(value) == 1 else f"({items})"
        if kind is slice:
            return f"slice{self.spell((value.start, value.stop, value.step))}"
        if isinstance(value, np.dtype):
            return f"np.dtype({_code(value)})"
        if kind is type and value not in _BUILTIN_TYPES:
            return f"np.{value.__name__}"
        if kind is complex:
            return f"complex({value.real}, {value.imag})"
        return (
            "..." if value is ... else value.__name__ if kind is type else repr(value)
        )

    def setup(self):
        """Statements that give each name its value."""
        lines, arrays = [], []
        for name, value in self.named.values():
            if isinstance(value, np.generic):
                lines.append(f"{name} = {self._dense(np.array(value))}[()]")
            else:
                arrays.append((name, value))
        for group in _overlapping(arrays):
            lines += self._views(group)
        frozen = (name for name, array in arrays if not array.flags.writeable)
        return lines + [f"{name}.flags.writeable = False" for name in frozen]

    def _views(self, group):
        (first, array), *others = group
        if not others and array.flags.aligned:
            for order in "CF":
                if array.strides == np.empty_like(array, order=order).strides:
                    return [f"{first} = {self._dense(array, order)}"]
        lows, highs = zip(*(_bounds(array) for _, array in group), strict=True)
        low, high = min(lows), max(highs)
        if high - low > 4 * MOST_ELEMENTS * array.itemsize:
            raise Unspellable
        gap = 0 if all(x.flags.aligned for _, x in group) else low % _ALIGNMENT
        content = bytes(gap) + ctypes.string_at(low, high - low)
        content += bytes(-len(content) % array.itemsize if content else array.itemsize)
        lines = [f"under_{first} = {self._dense(np.frombuffer(content, array.dtype))}"]
        for name, x in group:
            place = f"under_{first}, {x.ctypes.data - low + gap}, {x.strides}"
            lines.append(f"{name} = np.ndarray({x.shape}, {_code(x.dtype)}, {place})")
        return lines

    def _dense(self, array, order="C"):
        code, shape = _code(array.dtype), array.shape
        options = "" if order == "C" else ", order='F'"
        if not array.size:
            return f"np.zeros({shape}, {code}{options})"
        text = f"np.array({self.spell(array.tolist())}, {code}{options})"
        if eval(text, NAMES).tobytes() == array.tobytes():
            return text
        # Decimals lose the sign and payload of a NaN.
        flat = f"np.frombuffer(bytes.fromhex({array.tobytes().hex()!r}), {code})"
        return f"{flat}.reshape({shape}).copy({order!r})"


def _code(dtype):
    return repr(dtype.char if dtype.isnative else dtype.str)


def _bounds(array):
    return byte_bounds(array) if array.size else (array.ctypes.data,) * 2


def _overlapping(arrays):
    groups, end = [], 0
    for name, array in sorted(arrays, key=lambda named: _bounds(named[1])):
        low, high = _bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append((name, array))
        end = max(end, high)
    return groups


def form_of(value, depth=0):
    """What matters of a value; calls whose arguments agree in it are near-duplicates.

    Raises ``Unspellable`` for all that a ``Speller`` does not take.
    """
    kind = type(value)
    if kind is np.ndarray or isinstance(value, np.generic):
        return _form_of_array(value)
    if kind in (tuple, list) and len(value) <= _MOST_ITEMS and depth < 6:
        items = dict.fromkeys(form_of(item, depth + 1) for item in value)
        return kind.__name__, min(len(value), 3), *items
    if kind is slice:
        return "slice", *map(form_of, (value.start, value.stop, value.step))
    if kind is int and value.bit_length() < 200:
        return value if abs(value) < 3 else (value < 0, value.bit_length() // 8)
    if kind is float:
        return (
            "float",
            math.copysign(1, value),
            abs(value) in (0, math.inf),
            value != value,
        )
    if kind is complex:
        return form_of(value.real), form_of(value.imag)
    if isinstance(value, np.dtype) and value.char in _CODES:
        return "dtype", _code(value)
    if kind is type and value in (*_BUILTIN_TYPES, getattr(np, value.__name__, None)):
        return value.__name__
    if value is ... or (kind in _LITERALS and kind is not int):
        return repr(value)
    raise Unspellable


def _form_of_array(x):
    is_subclass = type(x) not in (np.ndarray, x.dtype.type)
    if is_subclass or x.dtype.char not in _CODES or x.size > MOST_ELEMENTS:
        raise Unspellable
    flags = x.flags
    layout = flags.c_contiguous, flags.f_contiguous, flags.aligned, flags.writeable
    special = ()
    if x.dtype.kind in "fc":
        special = tuple(bool(test(x).any()) for test in (np.isnan, np.isinf))
    extents = tuple(min(extent, 2) for extent in x.shape)
    return type(x).__name__, _code(x.dtype), extents, layout, special, bool(x.all())
