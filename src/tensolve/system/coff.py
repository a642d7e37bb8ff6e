"""Links LLVM's x86-64 object files for Windows into one block of memory.

llvmlite's linkers do not serve there. One is refused, and the other maps sections out
of each other's reach, and then aborts the process.

The block has the code and constants, a stub for each import, and on pages of their own
the variables. A stub holds the import's address, and then a jump to it.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_FILE = struct.Struct("<2xH4xII4x")
_SECTION = struct.Struct("<16xIII4xH2xI")
_SYMBOL = struct.Struct("<8sIh2xBB")
_RELOCATION = struct.Struct("<IIH")

_DROPPED, _WRITABLE, _MANY_RELOCATIONS = 0x0200_0800, 0x8000_0000, 0x0100_0000
_EXTERNAL, _WEAK = 2, 105
_ABSOLUTE, _IN_BLOCK, _RELATIVE = 1, 3, 4
_POINTER_TO = "__imp_"
_JUMP = b"\xff\x25" + struct.pack("<i", -14)
_STUB, _PAGE = 16, 4096


class _Section(NamedTuple):
    size: int
    contents: int
    relocations: int
    relocation_count: int
    flags: int

    @property
    def alignment(self) -> int:
        return 1 << ((self.flags >> 20 & 15 or 5) - 1)


class _Symbol(NamedTuple):
    name: str
    is_shared: bool
    value: int
    section: int
    """Counted from 1. It is 0 if the file does not define the symbol."""


class _File:
    def __init__(self, image: bytes) -> None:
        self.image = image
        count, self._table, self._records = _FILE.unpack_from(image)
        headers = image[_FILE.size : _FILE.size + count * _SECTION.size]
        sections = enumerate(map(_Section._make, _SECTION.iter_unpack(headers)), 1)
        self.sections = {n: x for n, x in sections if not x.flags & _DROPPED}
        self.symbols = dict(self._symbols())

    def relocations(self, section: _Section) -> Iterator[tuple[int, ...]]:
        at, first, count = section.relocations, 0, section.relocation_count
        if section.flags & _MANY_RELOCATIONS:  # The first one holds their number.
            first, count = 1, _RELOCATION.unpack_from(self.image, at)[0]
        for index in range(first, count):
            yield _RELOCATION.unpack_from(self.image, at + index * _RELOCATION.size)

    def _symbols(self) -> Iterator[tuple[int, _Symbol]]:
        image, index, strings = self.image, 0, self._record(self._records)
        while index < self._records:
            name, *place, kind, more = _SYMBOL.unpack_from(image, self._record(index))
            if not name[0]:
                at = strings + int.from_bytes(name[4:], "little")
                name = image[at : image.index(0, at)]
            if kind == _WEAK:  # The next record names the symbol that has its place.
                (default,) = struct.unpack_from("<I", image, self._record(index + 1))
                _, *place, _, _ = _SYMBOL.unpack_from(image, self._record(default))
            is_shared = kind in (_EXTERNAL, _WEAK)
            yield index, _Symbol(name.rstrip(b"\0").decode(), is_shared, *place)
            index += 1 + more

    def _record(self, index: int) -> int:
        return int(self._table) + index * _SYMBOL.size


class Block:
    """``offsets`` has the place of each shared symbol. Code ends at ``code_size``."""

    def __init__(self, images: Iterable[bytes]) -> None:
        self._files, self.size = list(map(_File, images)), 0
        symbols = [(file, x) for file in self._files for x in file.symbols.values()]
        self._starts = self._reserve_sections(writable=False)
        self._stubs = {
            x.name: self._reserve(_STUB, _STUB) for _, x in symbols if not x.section
        }
        self.code_size = self._reserve(0, _PAGE)
        self._starts |= self._reserve_sections(writable=True)
        self.offsets = {
            x.name: self._starts[file, x.section] + x.value
            for file, x in symbols
            if x.is_shared and x.section > 0
        }

    def placed(self, start: int, find: Callable[[str], int]) -> bytes:
        """The block as it must be at that address. ``find`` gives an import's."""
        block = bytearray(self.size)

        def offset_of(file: _File, symbol: _Symbol) -> int:
            if not symbol.is_shared:
                return self._starts[file, symbol.section] + symbol.value
            if (name := symbol.name) in self.offsets:
                return self.offsets[name]
            # Only now is a stub filled, since some imports are named and never used.
            at, address = self._stubs[name], find(name.removeprefix(_POINTER_TO))
            struct.pack_into("<Q6s", block, at, address, _JUMP)
            return at if name.startswith(_POINTER_TO) else at + 8

        for (file, number), at in self._starts.items():
            size, contents, *_ = section = file.sections[number]
            if contents:
                block[at : at + size] = file.image[contents : contents + size]
            for offset, index, kind in file.relocations(section):
                place, target = at + offset, offset_of(file, file.symbols[index])
                if kind == _ABSOLUTE:
                    _add("<q", block, place, start + target)
                elif kind == _IN_BLOCK:
                    _add("<I", block, place, target)
                elif kind == _RELATIVE:
                    _add("<i", block, place, target - place - 4)
                else:
                    raise NotImplementedError(f"a COFF relocation of type {kind}")
        return bytes(block)

    def _reserve(self, size: int, alignment: int) -> int:
        at = -(-self.size // alignment) * alignment
        self.size = at + size
        return at

    def _reserve_sections(self, writable: bool) -> dict[tuple[_File, int], int]:
        return {
            (file, number): self._reserve(x.size, x.alignment)
            for file in self._files
            for number, x in file.sections.items()
            if bool(x.flags & _WRITABLE) == writable
        }


def _add(form: str, block: bytearray, place: int, amount: int) -> None:
    (addend,) = struct.unpack_from(form, block, place)
    struct.pack_into(form, block, place, addend + amount)
