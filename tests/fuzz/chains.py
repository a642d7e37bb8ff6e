"""Dozens of views of views, read at the end or written through."""

import math

import numpy as np

from tests.fuzz.cases import Array, Case

_SHAPES = [
    (52,),
    (360,),
    (2000,),
    (30000,),
    (24, 35),
    (64, 64),
    (6, 10, 14),
    (300, 200),
]
_VIEWS = """{x}.T | {x}[::-1] | {x}.transpose{order} | np.flip({x}, {k}) | {x}[1:]
    | {x}[..., :-1] | np.moveaxis({x}, {k}, 0) | {x}.reshape(-1, {w}) | {x}.ravel()
    | {x}.reshape({w}, -1) | {x}.reshape({w}, -1, {v}) | {x}[::2] | {x}[None][0]"""
_COPIES = """{x}.reshape(-1, {w}).T.ravel() | {x}.reshape({w}, -1).T.ravel()
    | np.roll({x}, {v}, {k}) | np.roll({x}, -{w}) | {x}.reshape(-1, {w}, order='F')
    | {x}.reshape({w}, -1, {v}).transpose(2, 0, 1) | {x}.T.reshape({x}.shape)
    | {x}.reshape({w}, -1)[:, ::-1].ravel() | np.concatenate([{x}[1::2], {x}[::2]])
    | np.tile({x}.ravel(), 2)[{v} : {v} + {x}.size] | {x} + 1"""
_WRITES = """{x}[...] = 0 | {x} += 1 | {x}[::2] *= 2 | {x}[1:] = {x}[:-1]
    | {x}[...] = np.arange({x}.size).reshape({x}.shape) | {x}[{x} > 20] = 1"""
_READS = "{x} | {x} * 2 | {x}.max(0) | {x}.argmax() | {x}[..., ::3] + 1 | {x}.copy()"


def case(p):
    shape, writes = p.pick(_SHAPES), p.one_in(3)
    every = f"{_VIEWS} | {_COPIES} | {_COPIES}"
    # Repeating a few steps is what makes an index grow fastest.
    forms = " | ".join(p.one_of(every) for _ in range(p.pick((1, 2, 4, 30))))
    x = start = np.zeros(shape, np.int8)
    name, lines, length = "a", [], p.pick((6, 12, 12, 24, 24, 40, 70))
    for _ in range(4 * length):
        step = _step(p, p.one_of(every if writes or p.one_in(8) else forms), x)
        y = eval(step.format(x="x"), {"np": np, "x": x})
        if y.size > 20 and (not writes or np.may_share_memory(y, start)):
            lines.append(f"t{len(lines)} = {step.format(x=name)}")
            x, name = y, f"t{len(lines) - 1}"
        if len(lines) == length:
            break
    if writes:
        lines += [p.one_of(_WRITES).format(x=name), f"return {name}"]
    else:
        lines += [f"t99 = {p.one_of(_READS).format(x=name)}", "return t99"]
    array = Array(p.one_of("f8 | f4 | i4 | i8"), shape, fill="distinct")
    return Case("a", "\n".join(lines), [[array]])


def _step(p, form, x):
    w = _divisor(p, x.size)
    order, v = p.shuffled(range(x.ndim)), _divisor(p, x.size // w)
    return form.format(x="{x}", w=w, v=v, k=p.pick(range(x.ndim)), order=order)


def _divisor(p, size):
    small = [n for n in range(2, math.isqrt(size) + 1) if size % n == 0] or [1]
    return p.pick(small) if p.one_in(2) else size // p.pick(small)
