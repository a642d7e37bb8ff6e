"""Routines for the calls of ``graph.selection``, which no kernel can spell."""

from tensolve.codegen.cpu.routine import Context
from tensolve.codegen.cpu.selection.networks import sort_across_rows
from tensolve.codegen.cpu.selection.rows import Rows, window_of
from tensolve.codegen.cpu.selection.search import search_launches
from tensolve.codegen.cpu.selection.sifting import sift_rows
from tensolve.codegen.cpu.selection.splitting import sort_by_parts
from tensolve.graph.nodes import Call, Node
from tensolve.graph.selection import SEARCH, Ranking
from tensolve.program.steps import Launch


def selection_launches(call: Call, result: Node, context: Context) -> list[Launch]:
    output = window_of(result, context)
    if call.function == SEARCH:
        table, keys, side, _ = call.arguments
        return search_launches(table, keys, side, output, context)
    (x, ranks), how = call.arguments, Ranking(**dict(call.keywords))
    rows = Rows(context, window_of(x, context), ranks, output, how)
    if how.method == "parts" and rows.is_dense and not how.is_negated:
        return [sort_by_parts(rows)]
    return [sort_across_rows(rows) if how.is_across else sift_rows(rows)]
