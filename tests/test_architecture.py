"""The listings in docs/architecture.md are what the compiler makes.

``python -m tests.test_architecture`` rewrites them.
"""

import inspect
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tensolve.codegen.cpu.machine import compile_assembly
from tensolve.codegen.cpu.target import Target
from tensolve.graph.nodes import Input
from tensolve.graph.printer import format_graph, names
from tensolve.graph.traverse import operands
from tensolve.index import Access
from tensolve.kernel.printer import format_kernel
from tensolve.pipeline import Compiler, Options
from tensolve.plan.equations import declare
from tensolve.symbolic import Loop
from tensolve.trace import History, trace

PAGE = Path(__file__).parents[1] / "docs/architecture.md"
LISTING = re.compile(r"(<!-- listing: (\w+) -->\n```\w*\n)(.*?)(?=^```$)", re.S | re.M)
HASWELL = Target("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma")


def variation(x):
    steps = x[:, 1:] - x[:, :-1]
    return np.abs(steps).sum(axis=1)


def everywhere(node, letters):
    return Access.at(*map(Loop, letters, node.shape))


def reads(node, access, name):
    operation = declare(node, name)
    opened = (Loop("r0", extent).expr for extent in operation.opened_extents(access))
    return list(zip(operands(node), operation.reads(access, *opened), strict=True))


def equations(graph):
    name = names(graph)
    for node in graph.nodes:
        if not isinstance(node, Input):
            access = everywhere(node, "ab")
            read = (f"{name[x]}{at}" for x, at in reads(node, access, name))
            yield f"{name[node]}{access} reads {' and '.join(read)}"


def accesses(graph):
    name, result = names(graph), graph.outputs[0].node
    found = {result: [everywhere(result, "i")]}
    for node in reversed(graph.nodes):
        yield f"{name[node]} is needed at {' and '.join(map(str, found[node]))}"
        for access in () if isinstance(node, Input) else found[node]:
            for operand, at in reads(node, access, name):
                found.setdefault(operand, []).append(at)


def arithmetic(assembly):
    """What stays when another LLVM picks other registers, addresses or orders."""
    return Counter(re.findall(r"\bv(?:sub|and|add)ps\b", assembly))


def inner_loop(assembly):
    """The basic block that takes the most absolute values."""
    blocks = re.split(r"(?m)^\.LBB.*\n|(?<=\n)\tj[a-z]+\t.*\n", assembly)
    block = max(blocks, key=lambda block: arithmetic(block)["vandps"])
    lines = (line.split(None, 1) for line in block.splitlines())
    return [f"{x[0]:<11} {x[1]}" for x in lines if x[1:] and x[0][0] not in ".#"]


@cache
def listings():
    traced = trace(variation, (np.ones((100, 300), "f4"),), {}, History())
    compiler = Compiler(traced.graph, Options(), HASWELL)
    fusion = compiler.plan_for(traced.sizes).fusion
    (routine,) = compiler.program_for(traced.sizes).routines
    lines = {
        "function": inspect.getsource(variation).splitlines(),
        "graph": [format_graph(traced.graph)],
        "equations": equations(traced.graph),
        "accesses": accesses(traced.graph),
        "kernel": [format_kernel(x, fusion.names) for x in fusion.kernels],
        "assembly": inner_loop(compile_assembly(routine.ir, HASWELL)),
    }
    return {name: "\n".join(text) + "\n" for name, text in lines.items()}


@pytest.mark.parametrize(
    "name", ["function", "graph", "equations", "accesses", "kernel", "assembly"]
)
def test_a_listing_is_current(name):
    shown = {x[2]: x[3] for x in LISTING.finditer(PAGE.read_text(encoding="utf-8"))}
    essence = arithmetic if name == "assembly" else str
    assert essence(listings()[name])
    assert essence(shown[name]) == essence(listings()[name]), __doc__


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(LISTING.sub(lambda x: x[1] + listings()[x[2]], page), "utf-8")
