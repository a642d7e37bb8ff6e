"""Writing a function by expanding the grammar's templates."""

import ast
import itertools
import re
import textwrap
from contextlib import contextmanager
from functools import cache

from tests.fuzz.control.grammar import COMMON, LEAVES, PARAMETERS, PREFIXES

_HOLE = re.compile(r"\{([=+>@]?)([a-z]+)(\d?)\}")
_UNBRACKETED = {"head", "clause", "span", "jump", "otherwise"}
_RESULTS = "RESULTS"
_MOST_NESTED = 3


@cache
def _templates(text):
    return [x.strip() for x in re.split(r"[;\n]", text) if x.strip()]


def write(draft, themes, statements):
    """The source of a function ``f`` and its helpers."""
    rules = {}
    for theme in (COMMON, *themes):
        for kind, text in theme.items():
            rules.setdefault(kind, []).extend(_templates(text))
    writer = _Writer(draft, rules, statements, itertools.count())
    text = writer.function("f")
    return ast.unparse(ast.parse("\n".join([*writer.helpers, text])))


def parameters_in(text):
    return [name for name in PARAMETERS if re.search(rf"(?<![\w'.]){name}\b", text)]


class _Writer:
    """Writes one function. A helper ``returns`` a kind, and ``f`` its variables."""

    def __init__(self, draft, rules, statements, numbers, returns=None):
        self.helpers = []
        self._draft, self._rules, self._numbers = draft, rules, numbers
        self._budget, self._returns = statements, returns
        self._declared, self._first_values = [], []
        self._visible, self._leaked = [], []
        self._nesting, self._in_loop = 0, False

    def function(self, name):
        lines = [self._statement("compound", loops=not self._draft.one_in(8))]
        while self._budget > 0:
            lines.insert(self._draft.pick((0, len(lines))), self._statement())
        lines.append(self._exit() + "".join(f", {x}" for x in self._last_results()))
        body = "\n".join([*self._first_values, *lines])
        results = [x for x, kind in self._declared if kind != "thunk"]
        kept = [x for x in results if not self._draft.one_in(8)]
        body = body.replace(_RESULTS, ", ".join(kept or results) or "None")
        head = f"def {name}({', '.join(parameters_in(body))}):"
        return f"{head}\n{textwrap.indent(body, '    ')}"

    def _last_results(self):
        leaked = (name for name, kind in self._leaked if kind != "thunk")
        return [] if self._returns else [*leaked]

    def _exit(self):
        if self._returns or (self._nesting and self._draft.one_in(8)):
            return f"return {self._phrase(self._returns or 'int', 1)}"
        return f"return {_RESULTS}"

    def _statement(self, kind=None, loops=False):
        self._budget -= 1
        nests = self._budget > 0 and self._nesting < _MOST_NESTED
        kind = kind or ("compound" if nests and self._draft.one_in(3) else "simple")
        options = [x for x in self._rules[kind] if self._in_loop or "{jump}" not in x]
        options = [x for x in options if "{loop}" in x or not loops]
        template, made = self._draft.pick(options), []
        text = self._expand(template, self._draft.pick((1, 1, 2, 2, 3)), made)
        if template.startswith("{+") and self._nesting:
            self._visible += made
            text += "\n" + self._statement()
        elif kind == "compound" and made and self._draft.one_in(12):
            self._leaked.append(self._draft.pick(made))
        return text

    def _block(self, is_loop):
        outside, was_in_loop = len(self._visible), self._in_loop
        self._nesting, self._in_loop = self._nesting + 1, is_loop or was_in_loop
        lines = [self._statement()]
        while self._budget > 0 and not self._draft.one_in(3):
            lines.append(self._statement())
        if self._visible[outside:] and self._draft.one_in(8):
            self._leaked.append(self._draft.pick(self._visible[outside:]))
        del self._visible[outside:]
        self._nesting, self._in_loop = self._nesting - 1, was_in_loop
        return textwrap.indent("\n" + "\n".join(lines), "    ")

    @contextmanager
    def _seeing(self, variables):
        outside = self._visible
        self._visible = [*outside, *variables]
        yield
        self._visible = outside

    def _expand(self, template, depth, made):
        """``made`` has the new variables, of this template and of any it is part of."""
        repeated = {}

        def name(hole):
            mark, kind, number = hole.groups()
            if mark != "+":
                return hole[0]
            made.append((self._new_name(kind), kind))
            repeated[kind, number or None] = made[-1][0]
            return made[-1][0]

        def fill(hole):
            mark, kind, number = hole.groups()
            if not number or (kind, number) not in repeated:
                repeated[kind, number] = self._fill(mark, kind, depth, made)
            return repeated[kind, number]

        template = re.sub(r"\$ +", "\n", re.sub(r"\$ +> ", "\n    ", template))
        return _HOLE.sub(fill, _HOLE.sub(name, template))

    def _fill(self, mark, kind, depth, made):
        if mark == "=":
            return self._variable(kind)
        if mark == "@":
            return self._call_of_helper(kind)
        if kind == "exit":
            return self._exit()
        if kind in ("block", "loop"):
            with self._seeing(made):
                return self._block(kind == "loop")
        if mark == ">":
            with self._seeing(made):
                return self._phrase(kind, depth - 1)
        if kind in ("head", "clause", "otherwise"):
            seen = [] if kind == "otherwise" else made
            return self._expand(self._draft.pick(self._rules[kind]), depth, seen)
        return self._phrase(kind, depth - 1)

    def _phrase(self, kind, depth):
        is_leaf = depth < 0 or kind not in self._rules or self._draft.one_in(3)
        if is_leaf and kind in LEAVES:
            known = self._variables(kind)
            if known and (kind == "index" or not self._draft.one_in(3)):
                return self._draft.pick(known + known[-2:])
            options = _templates(LEAVES[kind])
        else:
            options = self._rules[kind]
        text = self._expand(self._draft.pick(options), depth, [])
        return text if kind in _UNBRACKETED else f"({text})"

    def _variables(self, kind):
        variables = (*self._declared, *self._visible, *self._leaked)
        return [name for name, its_kind in variables if its_kind == kind]

    def _variable(self, kind):
        parameters = [x for x, its_kind in PARAMETERS.items() if its_kind == kind]
        known = self._variables(kind)
        if parameters and self._draft.one_in(2 if kind in ("vector", "matrix") else 6):
            return self._draft.pick(parameters)
        if known and not self._draft.one_in(3 * len(known) ** 2):
            return self._draft.pick(known)
        hidden = self._visible, self._leaked
        self._visible, self._leaked = [], []
        value = self._expand(self._draft.pick(_templates(LEAVES[kind])), 0, [])
        self._visible, self._leaked = hidden
        self._declared.append((name := self._new_name(kind), kind))
        self._first_values.append(f"{name} = {value}")
        return name

    def _new_name(self, kind):
        return f"{PREFIXES[kind]}{next(self._numbers)}"

    def _call_of_helper(self, kind):
        if self._returns or self.helpers[1:]:
            return self._phrase(kind, -1)
        size, name = self._draft.pick((2, 3, 4)), f"h{next(self._numbers)}"
        helper = _Writer(self._draft, self._rules, size, self._numbers, kind)
        self.helpers.append(text := helper.function(name))
        arguments = (
            x if self._draft.one_in(2) else self._phrase(PARAMETERS[x], 0)
            for x in parameters_in(text)
        )
        return f"{name}({', '.join(arguments)})"
