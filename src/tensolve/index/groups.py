"""Tensors, and the groups of them that run under one anchor's loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tensolve.index.access import Access
from tensolve.index.operations import Operation, Port
from tensolve.symbolic import Loop


@dataclass(frozen=True, eq=False)
class Tensor:
    """A network's input, or the result of ``operation`` on ``operands``."""

    name: str
    port: Port
    operation: Operation | None = None
    operands: tuple[Tensor, ...] = ()

    def ports(self) -> Iterator[tuple[Tensor, Port]]:
        """Each port of the operation, with the tensor behind it."""
        if self.operation is not None:
            yield self, self.port
            yield from zip(self.operands, self.operation.operands, strict=True)

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False)
class Group:
    """The tensors whose operations a walk from ``anchor`` reaches.

    One iteration of ``loops`` makes the anchor's elements ``places``: several, if a
    short axis is unrolled.
    """

    anchor: Tensor
    members: tuple[Tensor, ...]
    loops: tuple[Loop, ...]
    places: tuple[Access, ...]
