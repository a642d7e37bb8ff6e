"""Run a function after each stage of planning, so that a wrong answer names its stage.

The traced graph is the reference. Graphs go through the graph's verifier and evaluator,
and kernels through the kernel's verifier and interpreter.
"""

import warnings
from functools import partial

import numpy as np

from tensolve.codegen.cpu.target import host
from tensolve.errors import Misspeculation
from tensolve.graph.effects import consumed_orders, homes, is_callers
from tensolve.graph.evaluator import Evaluation
from tensolve.graph.guards import Trace
from tensolve.graph.nodes import Input, Reduce, Reshape, Result, View
from tensolve.graph.strides import dense_strides
from tensolve.graph.verifier import verify as verify_graph
from tensolve.kernel.interpreter import interpret
from tensolve.kernel.nodes import Kernel, identity
from tensolve.kernel.printer import format_kernel
from tensolve.kernel.verifier import verify
from tensolve.pipeline import Compiler, Options
from tensolve.plan.reductions import ChunkedReduce
from tensolve.trace import History, trace
from tests.oracle import GuardedCall, assert_close


class PlannedEvaluation(Evaluation):
    """Also evaluates the one node that planning gives a meaning of its own."""

    def compute(self, node):
        if type(node) is Reduce and not self.values[node.operand].size:
            # The checks of a new order take extremes of what may turn out empty.
            op = "add" if node.op.startswith("arg") else node.op
            return np.full(self._ints(node.shape), identity(op, node.dtype))
        if not isinstance(node, ChunkedReduce):
            return super().compute(node)
        whole, (chunks, length) = (
            self.values[node.operand],
            self._ints([node.shape[0], node.length]),
        )
        parts = np.zeros(self._ints(node.shape), node.dtype)
        one = Reduce(node.shape[1:], node.dtype, node.op, node, node.axes)
        pieces = np.split(whole, np.arange(1, chunks) * length, node.axes[0])
        for k, piece in enumerate(pieces):
            self.values[node] = piece
            if piece.size:
                parts[k] = super().compute(one)
            elif not node.op.startswith("arg"):
                parts[k] = identity(node.op, node.dtype)
        return parts


class Memory(dict):
    """The arrays of a fused program, made when first touched."""

    def __init__(self, plan, evaluation):
        fusion = plan.fusion
        self.owners, self.evaluation = plan.placement.memory.owners, evaluation
        self.stored = {x.array for kernel in fusion.kernels for x in kernel.writes}

    def __missing__(self, node):
        if node in self.owners:
            return self[self.owners[node]]
        is_window = isinstance(node, View | Reshape) and node not in self.stored
        if is_window or isinstance(node, Input | Result):
            return np.asarray(self.evaluation.compute(node))
        # An element that no kernel writes shows as this number.
        shape = self.evaluation._ints(node.shape)
        return self.setdefault(node, np.full(shape, 77, node.dtype))


def run_graph(graph, inputs, sizes):
    evaluation = PlannedEvaluation(inputs, sizes)
    for node in graph.nodes:
        evaluation.run(node)
    return [evaluation.values[output.node] for output in graph.outputs]


class KernelEvaluation(PlannedEvaluation):
    """Runs each body that has a plan by its kernels."""

    def __init__(self, plan, inputs, sizes):
        super().__init__(inputs, sizes)
        self.plan, self.values = plan, Memory(plan, self)

    def run_body(self, control, number, inputs, sizes):
        if control not in self.plan.bodies:
            return run_graph(control.bodies[number], inputs, sizes)
        return run_kernels(self.plan.bodies[control][number], inputs, sizes)


def run_kernels(plan, inputs, sizes):
    fusion, evaluation = plan.fusion, KernelEvaluation(plan, inputs, sizes)
    memory = evaluation.values
    for step in fusion.steps:
        if not isinstance(step, Kernel):
            evaluation.run(step)
            continue
        verify(step, fusion.names)
        try:
            interpret(step, memory.__getitem__, evaluation.sizes)
        except AssertionError as failure:
            failure.add_note(format_kernel(step, fusion.names))
            raise
    return [memory[output.node] for output in fusion.graph.outputs]


def verify_bodies(plan):
    """Arrays which change places lie as the loop expects."""

    def assert_dense(memory, node, order):
        strides = memory.strides(node), dense_strides(node.shape, order)
        axes = zip(node.shape, *strides, strict=True)
        assert is_callers(memory.owner(node)) or all(
            n == 1 or a == b for n, a, b in axes
        )

    for control, bodies in plan.bodies.items():
        for number, order in consumed_orders(control).items():
            assert_dense(plan.placement.memory, control.consumed[number], order)
        for body in bodies:
            memory, graph = body.placement.memory, body.fusion.graph
            for home, output in zip(homes(control), graph.outputs, strict=True):
                if home is None:
                    assert_dense(memory, output.node, output.order)
                else:
                    assert memory.owner(output.node).index == home
            verify_bodies(body)


def outcome(run, inputs, sizes):
    """The error or the results, and the inputs afterwards, which are then restored."""
    arrays = [x for x in inputs.values() if np.ndim(x) or type(x) is np.ndarray]
    before, error, results = [x.copy() for x in arrays], None, []
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = run(inputs, sizes)
    except (ArithmeticError, ValueError, IndexError, Misspeculation) as raised:
        error = type(raised)
    found = [np.array(x) for x in (*results, *arrays)]
    for array, old in zip(arrays, before, strict=True):
        if array.flags.writeable:
            array[...] = old
    return error, found


def assert_stages_agree(function, *args, **options):
    """Gives the plan, or None if the function is not traced."""
    traced = trace(function, args, {}, History())
    if not isinstance(traced, Trace):
        return None
    call, sizes = GuardedCall(args, {}), traced.sizes
    assert call.passes(traced.guards)
    return assert_graph_agrees(traced.graph, call.inputs, sizes, **options)


def assert_graph_agrees(graph, inputs, sizes, **options):
    compiler = Compiler(graph, Options(**options), host())
    reordered, plan = compiler.variant_for(sizes).graph, compiler.plan_for(sizes)
    verify_graph(reordered)
    verify_bodies(plan)
    stages = {
        "reordering": partial(run_graph, reordered),
        "the rewrites before fusion": partial(run_graph, plan.fusion.graph),
        "fusion": partial(run_kernels, plan),
    }
    error, expected = outcome(partial(run_graph, graph), inputs, sizes)
    for stage, run in stages.items():
        try:
            raised, actual = outcome(run, inputs, sizes)
            assert raised is error, f"raised {raised}, and the traced graph {error}"
            for ours, theirs in zip(actual, expected, strict=True):
                assert_close(ours, theirs, slack=5)
        except Exception as failure:
            failure.add_note(f"first wrong after {stage}")
            raise
    return plan
