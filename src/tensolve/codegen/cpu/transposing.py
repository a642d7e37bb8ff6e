"""Transposes of small blocks, by shuffles in registers."""

from collections.abc import Sequence

from tensolve.codegen.ir import Value


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Each column of a power of two of vectors, which are at least as long."""
    count, lanes = len(rows), rows[0].type.lanes
    half = lanes // 2
    zips = [
        [start + lane // 2 + lane % 2 * lanes for lane in range(lanes)]
        for start in (0, half)
    ]
    for _ in range(count.bit_length() - 1):
        pairs = zip(rows[: count // 2], rows[count // 2 :], strict=True)
        rows = [upper.shuffle(picks, lower) for upper, lower in pairs for picks in zips]
    starts = range(0, lanes, count)
    return [row.shuffle(range(at, at + count)) for row in rows for at in starts]
