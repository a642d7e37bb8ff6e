"""What a trace's guards find in one call's arguments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensolve.dlpack.libraries import Borrowed
from tensolve.graph.guards import Guard
from tensolve.runtime import assemble
from tensolve.runtime.bytecode import Cell, Op
from tensolve.runtime.entry import entry
from tensolve.runtime.lock import COMPILING
from tensolve.symbolic import Expr, Symbol


class Bindings(NamedTuple):
    """``inputs`` has NumPy arrays and numbers, and ``addresses`` the device arrays."""

    sizes: dict[Symbol, int]
    inputs: dict[int, Any]
    addresses: dict[int, int]
    written: set[int]
    borrowed: Borrowed | None
    generators: tuple[Any, ...]


def bind(
    guards: Iterable[Guard],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    streams: Iterable[Expr] = (),
) -> Bindings | None:
    """None if a guard fails. They run as in a call, in a script."""
    script = assemble.Assembler(guards)
    writer, found = script.writer, script.guards
    on_host = {n: x.owner for n, x in found.inputs.items() if n not in found.on_device}
    on_gpu = {n: writer.create(Op.BOX, found.inputs[n].data) for n in found.on_device}
    sizes = zip(script.operands.symbols(), script.operands.boxed_symbols(), strict=True)

    def table(cells: Iterable[tuple[Any, Cell]]) -> Cell:
        pairs = [writer.create(Op.TUPLE, writer.object(key), x) for key, x in cells]
        return writer.call(dict, writer.create(Op.LIST, *pairs))

    tables = table(sizes), table(on_host.items()), table(on_gpu.items())
    borrowed = writer.object(None) if found.borrowed is None else found.borrowed
    written = writer.object(found.written)
    generators = writer.create(Op.TUPLE, *map(script.operands.size, streams))
    writer.emit(
        Op.RETURN, writer.call(Bindings, *tables, written, borrowed, generators)
    )
    with COMPILING:
        run = entry(writer.finish(), assemble.forwarding(lambda *_, **__: None))
    bindings: Bindings | None = run(*args, **kwargs)
    return bindings
