"""A graph as text, one line a node. Equal graphs give equal text."""

from collections.abc import Iterable, Mapping
from textwrap import indent
from typing import Any, assert_never

from tensolve.graph.dtypes import is_bfloat16
from tensolve.graph.nodes import (
    BindSize,
    Blank,
    Call,
    Check,
    Concatenate,
    Constant,
    Contract,
    Control,
    DType,
    Fresh,
    Gather,
    Graph,
    HostOp,
    If,
    Input,
    Iota,
    Map,
    Node,
    Order,
    Reduce,
    Repeat,
    Reshape,
    Result,
    Scan,
    Shape,
    Size,
    Unused,
    Update,
    View,
)
from tensolve.symbolic import symbol


def names(graph: Graph) -> dict[Node, str]:
    return {node: f"v{number}" for number, node in enumerate(graph.nodes)}


def format_graph(graph: Graph) -> str:
    """Each body stands indented under its node, and has names of its own."""
    name, lines = names(graph), []
    for node in graph.nodes:
        lines.append(format_node(node, name))
        if isinstance(node, Control):
            bodies = (indent(format_graph(body), "    ") for body in node.bodies)
            lines.append("\nelse\n".join(bodies))
    outputs = (name[output.node] + _order(output.order) for output in graph.outputs)
    return "\n".join([*lines, f"return {_list(outputs)}".rstrip()])


def format_node(node: Node, name: Mapping[Node, str]) -> str:
    if isinstance(node, HostOp):
        return f"{name[node]} = {_definition(node, name)}"
    return f"{name[node]}: {_type(node.dtype, node.shape)} = {_definition(node, name)}"


def _definition(node: Node, name: Mapping[Node, str]) -> str:
    match node:
        case Input():
            return f"input({node.index}, strides=[{_list(node.strides)}])"
        case Constant():
            is_nan = node.value != node.value
            return f"{node.value!s}<{node.bits.hex()}>" if is_nan else str(node.value)
        case Size():
            return f"size({node.value})"
        case Iota():
            return "iota()"
        case Map():
            return f"{node.op}({_list(name[x] for x in node.operands)})"
        case View():
            index = list(node.starts)
            for axis, moves in enumerate(node.moves):
                for moved, step in moves:
                    index[moved] += step * symbol(f"i{axis}")
            return f"{name[node.operand]}[{_list(index)}]"
        case Reshape():
            return f"reshape({name[node.operand]})"
        case Gather():
            picks = (
                f"i{c}" if isinstance(c, int) else name[c] for c in node.coordinates
            )
            return f"gather({name[node.operand]}[{_list(picks)}])"
        case Concatenate():
            parts = _list(name[x] for x in node.operands)
            return f"concatenate({parts}, axis={node.axis})"
        case Reduce():
            return f"{node.op}.reduce({name[node.operand]}, axes=[{_list(node.axes)}])"
        case Scan():
            return f"{node.op}.accumulate({name[node.operand]}, axis={node.axis})"
        case Contract():
            factors = zip(node.operands, node.labels, strict=True)
            terms = _list(f"{name[x]}[{_list(labels)}]" for x, labels in factors)
            return f"contract({terms} -> [{_list(node.result_labels)}])"
        case Unused():
            return f"unused({name[node.operand]})"
        case Blank():
            return "blank()"
        case Fresh():
            return f"fresh({name[node.operand]})"
        case Update():
            how = f"{node.combine}=" if node.combine else "="
            return f"update({name[node.target]} {how} {name[node.value]})"
        case Call() | Check():
            return _call(node, name)
        case BindSize():
            value = name[node.value] if isinstance(node.value, Node) else node.value
            return f"bind({node.symbol.expr} = {value})"
        case Control():
            return _control(node, name)
        case Result():
            return f"{name[node.call]}.{node.index}"
        case _:
            assert_never(node)


def _control(node: Control, name: Mapping[Node, str]) -> str:
    head = f"if {name[node.condition]}" if isinstance(node, If) else "run"
    if isinstance(node, Repeat):
        head = f"repeat {node.counter}" + f" < {node.count}" * (node.count is not None)
        head += " while input 0" * node.is_conditional
    parts = ("consuming", node.consumed), ("reading", node.captured)
    given = (f"{verb} {_list(name[x] for x in xs)}" for verb, xs in parts if xs)
    return "; ".join([head, *given])


def _call(call: Call | Check, name: Mapping[Node, str]) -> str:
    def show(value: Any) -> str:
        if isinstance(value, tuple):
            return f"({_list(map(show, value))})"
        if isinstance(value, Graph):
            return f"<{len(value.nodes)} nodes>"
        return name[value] if isinstance(value, Node) else repr(value)

    given = list(map(show, call.arguments))
    if isinstance(call, Check):
        text = f"{call.function}({_list(given)}) when {name[call.when]}"
    else:
        given += (f"{key}={show(value)}" for key, value in call.keywords)
        types = _list(_type(r.dtype, r.shape) + _order(r.order) for r in call.returns)
        text = f"{call.function}({_list(given)})" + f" -> {types}" * bool(types)
    return text + " in place" * call.amends + " may raise" * call.may_raise


def format_dtype(dtype: DType) -> str:
    if is_bfloat16(dtype):
        return "bf16"
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def _type(dtype: DType, shape: Shape) -> str:
    return f"{format_dtype(dtype)}[{_list(shape)}]"


def _order(order: Order) -> str:
    return "" if list(order) == sorted(order) else f" in order [{_list(order)}]"


def _list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
