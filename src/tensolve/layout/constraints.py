"""Constraints on layouts. Each answers true, false, or None for unknown.

A constraint's first fields are its operands, and the rest its parameters. ``str``
gives it as a sentence, and ``origin`` says where it came from.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from tensolve.layout import named
from tensolve.layout.banks import can_transfer
from tensolve.layout.base import Layout, RuleError, Shape, divides, normalize
from tensolve.layout.expressions import (
    Assignments,
    Expression,
    Unsatisfiable,
    evaluate,
    leaves,
    memory_space,
)
from tensolve.layout.memory import CHUNK_BYTES, SWIZZLES, SMEMTransforms, TMEMLayout
from tensolve.layout.registers import RegisterLayout, Splat, Strided, Tiled
from tensolve.layout.tiling import TiledBase
from tensolve.layout.variables import SPACE_NAMES, Space, Variable


@dataclass(frozen=True)
class Constraint:
    # Not an ABC, nor are the expressions: that would slow every isinstance check.
    origin: Any = field(default=None, kw_only=True, compare=False, repr=False)

    OPERANDS: ClassVar[tuple[str, ...]] = ("expr",)
    # The operands' memory spaces, sorted; empty if any one space will do.
    SPACES: ClassVar[tuple[Space, ...]] = ()

    @property
    def operands(self) -> list[Expression]:
        return [getattr(self, name) for name in self.OPERANDS]

    @property
    def variables(self) -> list[Variable]:
        """The variables in order of mention, repeats included."""
        mentioned = (leaf for operand in self.operands for leaf in leaves(operand))
        return [leaf for leaf in mentioned if isinstance(leaf, Variable)]

    def check_spaces(self) -> None:
        """Raise ``RuleError`` if an operand is in the wrong memory space."""
        spaces = sorted(map(memory_space, self.operands))
        if spaces != (list(self.SPACES) or spaces[:1] * len(spaces)):
            wanted = " and ".join(SPACE_NAMES[s] for s in dict.fromkeys(self.SPACES))
            found = " and ".join(SPACE_NAMES[space] for space in spaces)
            raise RuleError(
                f"{type(self).__name__} applies to {wanted or 'one memory space'}, "
                f"not to {found}"
            )

    def substitute(self, known: Assignments) -> Self | Unsatisfiable:
        """The same constraint with its operands evaluated."""
        operands = {}
        for name in self.OPERANDS:
            operand = operands[name] = evaluate(getattr(self, name), known)
            if isinstance(operand, Unsatisfiable):
                return operand
        return replace(self, **operands)

    def holds(self) -> bool | None:
        """Whether it is true; None while an operand is not a layout."""
        operands = self.operands
        if not all(isinstance(operand, Layout) for operand in operands):
            return None
        if self.SPACES:
            self.check_spaces()
        return self.test(*operands)

    def is_met_by(self, known: Assignments) -> bool:
        """Whether it is true of these layouts. Where no rule applies, it is not.

        The operands must be in the right memory spaces.
        """
        try:
            values = [evaluate(operand, known) for operand in self.operands]
            if all(isinstance(value, Layout) for value in values):
                return self.test(*values)
            ground = self.substitute(known)
            return not isinstance(ground, Unsatisfiable) and bool(ground.holds())
        except RuleError:
            return False

    @abstractmethod
    def test(self, *layouts: Any) -> bool:
        """The rule itself, for layouts in the right memory spaces."""


@dataclass(frozen=True)
class AlwaysTrue(Constraint):
    OPERANDS = ()

    def test(self, *layouts: Layout) -> bool:
        return True

    def __str__(self) -> str:
        return "true"


@dataclass(frozen=True)
class Equals(Constraint):
    lhs: Expression
    rhs: Expression

    OPERANDS = ("lhs", "rhs")

    def holds(self) -> bool | None:
        return self.lhs == self.rhs or super().holds()

    def test(self, *layouts: Layout) -> bool:
        return layouts[0] == layouts[1]

    def __str__(self) -> str:
        if isinstance(self.rhs, Layout):
            return f"{self.lhs} has the layout {self.rhs}"
        return f"{self.lhs} has the layout of {self.rhs}"


@dataclass(frozen=True)
class Distinct(Constraint):
    lhs: Expression
    rhs: Expression

    OPERANDS = ("lhs", "rhs")

    def holds(self) -> bool | None:
        return self.lhs != self.rhs and super().holds()

    def test(self, *layouts: Layout) -> bool:
        return layouts[0] != layouts[1]

    def __str__(self) -> str:
        return f"{self.lhs} differs in layout from {self.rhs}"


@dataclass(frozen=True)
class NotOfType(Constraint):
    expr: Expression
    kind: type[RegisterLayout]

    SPACES = ("reg",)

    def test(self, *layouts: Layout) -> bool:
        return not isinstance(layouts[0], self.kind)

    def __str__(self) -> str:
        return f"{self.expr} is not {self.kind.__name__.lower()}"


@dataclass(frozen=True)
class OneOf(Constraint):
    """``allowed`` is in order of preference."""

    expr: Expression
    allowed: tuple[Layout, ...]

    def test(self, *layouts: Layout) -> bool:
        return layouts[0] in self.allowed

    def __str__(self) -> str:
        return f"{self.expr} is one of [{', '.join(map(str, self.allowed))}]"


# Conversions between tiled layouts, with the bit widths that they are limited to.
_ONE_WAY: dict[tuple[Tiled, Tiled], tuple[int, ...] | None] = {
    (named.WGMMA, named.WGMMA_TRANSPOSED): None,
    (named.TCGEN05, named.TCGEN05_TRANSPOSED): None,
    (named.WGMMA_UPCAST_2X, named.WGMMA): (4, 8, 16),
    (named.WGMMA_UPCAST_4X, named.WGMMA_UPCAST_2X): (4,),
    (named.WGMMA_UPCAST_4X, named.WGMMA): (4,),
}
_CONVERSIONS = _ONE_WAY | {
    (named.WGMMA_TRANSPOSED, named.WGMMA): None,
    (named.TCGEN05_TRANSPOSED, named.TCGEN05): None,
    (named.WGMMA, named.WGMMA_UPCAST_2X): (4, 8, 16),
}


@dataclass(frozen=True)
class Relayout(Constraint):
    """``source`` can be used as ``target``: they are equal, or ``source`` is a splat.

    Unless ``strict``, some conversions between tiled layouts count too. Without a
    ``bitwidth``, those are the ones towards TRANSPOSED and away from UPCAST.
    """

    source: Expression
    target: Expression
    bitwidth: int | None = None
    strict: bool = False

    OPERANDS = ("source", "target")
    SPACES = ("reg", "reg")

    def __post_init__(self) -> None:
        normalize(self, ints="bitwidth")

    def holds(self) -> bool | None:
        verdict = super().holds()
        return True if self.source == self.target else verdict

    def test(self, *layouts: RegisterLayout) -> bool:
        source, target = layouts
        if source == target:
            return True
        if isinstance(source, Splat):
            return target.fits(source.shape)
        if self.strict or not (isinstance(source, Tiled) and isinstance(target, Tiled)):
            return False
        if self.bitwidth is None:
            return (source, target) in _ONE_WAY
        widths = _CONVERSIONS.get((source, target), ())
        if widths is None or self.bitwidth in widths:
            return True
        return all(x == named.tmem_native(x.vector_length) for x in (source, target))

    def __str__(self) -> str:
        if self.strict:
            return f"{self.source} is used as {self.target} with no conversion"
        width = f" at {self.bitwidth} bits" if self.bitwidth else ""
        return f"{self.source} converts to {self.target}{width}"


@dataclass(frozen=True)
class PricedRelayout(Relayout):
    """A ``Relayout`` that any other conversion also satisfies, at a ``price``.

    The price is a number, or a function of the two layouts; infinity forbids.
    """

    price: float | Callable[[Layout, Layout], float] = 1.0

    def is_free(self, source: RegisterLayout, target: RegisterLayout) -> bool:
        return super().test(source, target)

    def cost(self, source: RegisterLayout, target: RegisterLayout) -> float:
        if self.is_free(source, target):
            return 0.0
        if isinstance(target, Splat):  # no conversion makes all elements equal
            return float("inf")
        return self.price(source, target) if callable(self.price) else self.price

    def test(self, *layouts: RegisterLayout) -> bool:
        return self.cost(*layouts) != float("inf")

    def __str__(self) -> str:
        return f"{self.source} converts to {self.target} at some price"


@dataclass(frozen=True)
class Divides(Constraint):
    """The tile, if there is one, divides the last dimensions of ``multiple``."""

    expr: Expression
    multiple: Shape

    def __post_init__(self) -> None:
        normalize(self, "multiple")

    def test(self, *layouts: Layout) -> bool:
        match layouts[0]:
            case SMEMTransforms(tiling=tile) | TiledBase(base_tile=tile):
                return divides(tile, self.multiple)
        return True

    def __str__(self) -> str:
        return f"the tile of {self.expr} divides {self.multiple}"


@dataclass(frozen=True)
class MinorDimDivisibleBy(Constraint):
    expr: Expression
    divisor: int

    SPACES = ("smem",)

    def __post_init__(self) -> None:
        normalize(self, ints="divisor")

    def test(self, *layouts: SMEMTransforms) -> bool:
        tile = layouts[0].tiling
        return not tile or tile[-1] % self.divisor == 0

    def __str__(self) -> str:
        return f"the tile of {self.expr} has rows a multiple of {self.divisor} long"


@dataclass(frozen=True)
class IsValidMmaTiling(Constraint):
    """The tile is 8 rows of one swizzle's width, as the tensor cores read it."""

    expr: Expression
    bitwidth: int
    allow_unswizzled: bool = False

    SPACES = ("smem",)

    def __post_init__(self) -> None:
        normalize(self, ints="bitwidth")

    @property
    def preferred(self) -> list[SMEMTransforms]:
        swizzles = [*SWIZZLES, None] if self.allow_unswizzled else SWIZZLES
        return [
            SMEMTransforms((8, width), swizzle)
            for swizzle in swizzles
            if (width := 8 * (swizzle or CHUNK_BYTES) // self.bitwidth)
        ]

    def test(self, *layouts: SMEMTransforms) -> bool:
        return any(layouts[0].tiling == option.tiling for option in self.preferred)

    def __str__(self) -> str:
        return f"{self.expr} is tiled for a {self.bitwidth}-bit matrix product"


@dataclass(frozen=True)
class IsSupportedBroadcast(Constraint):
    """Loose on purpose: an accompanying ``source = Reduce(target)`` does the rest."""

    source: Expression
    target: Expression
    dims: Shape

    OPERANDS = ("source", "target")
    SPACES = ("reg", "reg")

    def __post_init__(self) -> None:
        normalize(self, "dims")
        if min(self.dims, default=0) < 0:
            raise ValueError(f"dimensions {self.dims} must count from 0")

    def test(self, *layouts: RegisterLayout) -> bool:
        source, target = layouts
        if not (isinstance(source, Strided) and isinstance(target, Strided)):
            return type(source) is type(target)
        added = len(target.shape) - len(source.shape)
        if source.vec_size != target.vec_size or added < 0:
            return False
        if self.dims != tuple(range(added, len(target.shape))):
            return False
        # Only the ones ahead of the first real dimension may stretch.
        real = next(axis for axis, extent in enumerate(source.shape) if extent > 1)
        pairs = zip(source.shape[real:], target.shape[added + real :], strict=True)
        return not any(small == 1 != large for small, large in pairs)

    def __str__(self) -> str:
        return f"{self.source} broadcasts to {self.target} as dimensions {self.dims}"


@dataclass(frozen=True)
class IsTransferable(Constraint):
    """An array can move between registers and memory, in either direction."""

    source: Expression
    target: Expression
    shape: Shape

    OPERANDS = ("source", "target")

    def test(self, *layouts: Layout) -> bool:
        a, b = layouts
        if isinstance(a, RegisterLayout):
            return self.can_move(a, b)
        assert isinstance(b, RegisterLayout)
        return self.can_move(b, a)

    @abstractmethod
    def can_move(self, registers: RegisterLayout, memory: Any) -> bool: ...

    def __str__(self) -> str:
        return f"{self.source} is copied to {self.target}"


@dataclass(frozen=True)
class IsTransferableTmemRegisters(IsTransferable):
    bitwidth: int

    SPACES = ("reg", "tmem")

    def __post_init__(self) -> None:
        normalize(self, "shape", "bitwidth")
        if len(self.shape) != 2 or not 0 < self.bitwidth <= 32:
            raise ValueError("tensor memory holds matrices of at most 32-bit elements")

    def can_move(self, registers: RegisterLayout, memory: TMEMLayout) -> bool:
        packing, columns = memory.packing, self.shape[1]
        if packing * self.bitwidth == 32 and registers == memory.twin:
            return True
        if self.bitwidth not in (16, 32):
            return False
        native = registers == named.TMEM_NATIVE and (
            self.bitwidth == 32 or packing == 1
        )
        if native or registers == named.TCGEN05:
            return memory == named.tmem_default(packing)
        if columns % 16:
            return False
        if registers == named.WGMMA and 2 * packing <= columns:
            return memory == named.tmem_half_lane(columns, packing)
        if registers == named.m64_collective(columns) and packing <= 8:
            return memory == named.tmem_m64_collective(columns, packing)
        return False


@dataclass(frozen=True)
class IsTransferableSmemRegisters(IsTransferable):
    """If ``optimized``, with no bank conflict. ``blackwell`` adds 8-bit ldmatrix."""

    strides: Shape
    bitwidth: int
    optimized: bool = True
    blackwell: bool = False

    SPACES = ("reg", "smem")

    def __post_init__(self) -> None:
        normalize(self, "shape strides", "bitwidth")
        if len(self.shape) != len(self.strides):
            raise ValueError(f"the strides {self.strides} do not match {self.shape}")

    def can_move(self, registers: RegisterLayout, memory: SMEMTransforms) -> bool:
        if not isinstance(registers, Tiled):
            return memory == SMEMTransforms()
        return can_transfer(
            memory,
            registers,
            self.shape,
            self.strides,
            self.bitwidth,
            optimized=self.optimized,
            blackwell=self.blackwell,
        )

    def __str__(self) -> str:
        return super().__str__() + self.optimized * " without bank conflicts"


@dataclass(frozen=True)
class IsTransferableByTiling(IsTransferable):
    """A coarser rule for shared memory, which looks at the tile's rank alone."""

    strides: Shape

    SPACES = ("reg", "smem")

    def __post_init__(self) -> None:
        normalize(self, "shape strides")

    def can_move(self, registers: RegisterLayout, memory: SMEMTransforms) -> bool:
        transposed = registers in (named.WGMMA_TRANSPOSED, named.TCGEN05_TRANSPOSED)
        if not transposed and registers not in _MMA_STYLE:
            return not memory.tiling
        if len(memory.tiling) != 2 or len(self.strides) < 2:
            return False
        return transposed == (self.strides[-1] > self.strides[-2])


_MMA_STYLE = (
    named.WGMMA,
    named.WGMMA_ACC_32BIT,
    named.WGMMA_8BIT,
    named.WGMMA_UPCAST_2X,
    named.WGMMA_UPCAST_4X,
    named.TCGEN05,
)
