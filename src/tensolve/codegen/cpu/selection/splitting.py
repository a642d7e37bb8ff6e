"""One long vector, sorted by threads that each take a range of its values.

Every part draws the same sample, so they agree on the bounds with no word between them.
Floats are sorted by their keys, whose order is total: the parts leave no trace.
"""

import numpy as np

from tensolve.codegen.cpu.selection.rows import Rows, each_set_bit, set_bits
from tensolve.codegen.geometry import least
from tensolve.codegen.ir import Value, Variable
from tensolve.program.steps import THREADS, Launch

_MOST_PARTS, _SAMPLED = 8, 2048
"""Each part reads the whole vector."""

_CYCLES_PER_ELEMENT = 20


def sort_by_parts(rows: Rows) -> Launch:
    function, kind, length = rows.function, rows.key_type, rows.size(rows.length)
    parts = rows.size(count := least(THREADS.expr, _MOST_PARTS))
    sample = rows.scratch(_SAMPLED, kind)
    with function.when(parts > 1):
        rows.sample(rows.x, sample, function.index(_SAMPLED), length // _SAMPLED)

    def bound(part: Value) -> Value:
        value = sample.at(part * _SAMPLED // parts % _SAMPLED, kind).load(rows.type)
        return rows.key(value, ties_zeros=True)

    with function.loop(rows.routine.begin, rows.routine.end) as part:
        low, high, is_first = bound(part), bound(part + 1), part.eq(0)
        end = Variable(function.index(0))
        with function.when(~is_first):
            for _, values in rows.each_word(rows.x):
                end.set(end.get() + set_bits(rows.key(values) < low))
        start = end.get()
        for at, values in rows.each_word(rows.x):
            keys = rows.key(values)
            with function.when(parts.eq(1)):
                rows.result.at(at, kind).store(keys)
                end.set(length)
            is_own = ((keys >= low) | is_first) & ((keys < high) | part.eq(parts - 1))
            with function.when(parts > 1), each_set_bit(is_own) as lane:
                key = rows.key(rows.load(rows.x, at + lane))
                rows.result.at(end.get(), kind).store(key)
                end.set(end.get() + 1)
        own, found = rows.result.at(start, kind), end.get() - start
        is_float = rows.type.kind == "float"
        rows.sort(
            own, found, np.dtype(f"i{kind.bits // 8}") if is_float else rows.dtype
        )
        for at, keys in rows.each_word(own, found) if is_float else ():
            own.at(at, kind).store(
                rows.value(keys.bitcast(kind.times(keys.type.lanes)))
            )
    return rows.routine.launch(count, rows.length * _CYCLES_PER_ELEMENT)
