"""The instructions by which a script holds random generators, and rewinds them."""

from collections.abc import Sequence

from tensolve.graph.streams import position, rewind
from tensolve.runtime.bytecode import Cell, Op, Writer


class _Held:
    """Releases a lock as it dies, with no Python code for Ctrl-C to cut short."""

    __slots__ = ("__del__",)


def hold(writer: Writer, owners: Sequence[Cell], busy: Cell) -> list[Cell]:
    """Lock generators until the script ends, and give their positions.

    It waits only for the first, so that two calls never wait for each other. If
    another is taken, the script goes to ``busy``.
    """

    def attribute(thing: Cell, name: str) -> Cell:
        return writer.create(Op.ATTRIBUTE, thing, writer.object(name))

    for number, owner in enumerate(owners):
        lock = attribute(attribute(owner, "_bit_generator"), "lock")
        held, release = writer.call(_Held), attribute(lock, "release")
        acquired = writer.create(
            Op.CALL, attribute(lock, "acquire"), writer.object(not number)
        )
        writer.emit(Op.ELSE, busy)
        writer.emit(Op.SAME, acquired, writer.object(True))
        writer.call(setattr, held, writer.object("__del__"), release)
    return [writer.call(position, owner) for owner in owners]


def rewinding(writer: Writer, positions: Sequence[Cell], exit: Cell) -> Cell:
    """A label that leads to ``exit`` with the generators as they were."""
    label, onward = writer.label(), writer.label()
    writer.jump(onward)
    writer.place(label)
    writer.call(rewind, *positions)
    writer.jump(exit)
    writer.place(onward)
    return label
