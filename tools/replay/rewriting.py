"""Import NumPy's test modules so that each call and operator passes through a tap.

Patching NumPy instead would miss methods and operators, and catch its inner calls.
"""

import ast
import operator
from importlib.machinery import PathFinder, SourceFileLoader

_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le"},
    **{ast.Gt: "gt", ast.GtE: "ge"},
}
_PROPERTIES = ("T", "mT", "real", "imag")
_CALL_FOR_THE_TEST = ("raises", "warns", "deprecated")
"""Parts of the names of helpers that are given a function and its arguments."""


class Tapping(ast.NodeTransformer):
    """``f(x)`` becomes ``_tap_(f, site)(x)``, and ``a + b`` a call of ``add``."""

    def __init__(self, module):
        self._module = module

    def visit_Call(self, node):
        is_helper = any(word in ast.unparse(node.func) for word in _CALL_FOR_THE_TEST)
        self.generic_visit(node)
        if is_helper:
            node.args = [
                self._tapped(x, node) if isinstance(x, ast.Name | ast.Attribute) else x
                for x in node.args
            ]
        elif getattr(node.func, "id", None) != "super":
            node.func = self._tapped(node.func, node)
        return node

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self._operation(node, _OPERATORS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        if type(node.op) not in _OPERATORS or isinstance(node.operand, ast.Constant):
            return node
        return self._operation(node, _OPERATORS[type(node.op)], node.operand)

    def visit_Compare(self, node):
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in _OPERATORS:
            return node
        name = _OPERATORS[type(node.ops[0])]
        return self._operation(node, name, node.left, *node.comparators)

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return self._operation(node, "getitem", node.value, node.slice)

    def visit_Attribute(self, node):
        self.generic_visit(node)
        if node.attr not in _PROPERTIES or not isinstance(node.ctx, ast.Load):
            return node
        function = self._tapped(ast.Name("getattr", ast.Load()), node)
        return ast.Call(function, [node.value, ast.Constant(node.attr)], [])

    def visit_Assign(self, node):
        self.generic_visit(node)
        target, *others = node.targets
        if others or not isinstance(target, ast.Subscript):
            return node
        operands = target.value, target.slice, node.value
        return ast.Expr(self._operation(node, "setitem", *operands))

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        name, old = (
            f"i{_OPERATORS[type(node.op)]}",
            ast.Name(node.target.id, ast.Load()),
        )
        return ast.Assign([node.target], self._operation(node, name, old, node.value))

    def visit_match_case(self, node):
        """A pattern looks like an expression, and cannot hold a call."""
        node.body = [self.visit(statement) for statement in node.body]
        return node

    def _operation(self, node, name, *operands):
        module = ast.Name("_operator_", ast.Load())
        function = ast.Attribute(module, f"__{name}__", ast.Load())
        return ast.Call(self._tapped(function, node), list(operands), [])

    def _tapped(self, function, node):
        site = ast.Constant(f"{self._module}:{node.lineno}")
        return ast.Call(ast.Name("_tap_", ast.Load()), [function, site], [])


class TappingFinder:
    """For ``sys.meta_path``. ``tap(function, site)`` gives what to call instead."""

    def __init__(self, path, tap):
        self._path, self._tap = path, tap

    def find_spec(self, name, path=None, target=None):
        if name.rpartition(".")[2] != self._path.stem:
            return None
        spec = PathFinder.find_spec(name, [str(self._path.parent)])
        spec.loader = _TappingLoader(name, spec.origin, self._tap)
        return spec


class _TappingLoader(SourceFileLoader):
    def __init__(self, name, path, tap):
        super().__init__(name, path)
        self._tap = tap

    def exec_module(self, module):
        tree = ast.parse(self.get_data(self.path))
        tree = Tapping(self.name.rpartition(".")[2]).visit(tree)
        vars(module).update(_tap_=self._tap, _operator_=operator)
        exec(compile(ast.fix_missing_locations(tree), self.path, "exec"), vars(module))
