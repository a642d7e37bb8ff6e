"""Formulas of matrices, on operands whose conditions run from 1 to singular."""

import re
from dataclasses import replace

from tests.fuzz.cases import Array, Case
from tests.fuzz.draft import Misfit
from tests.fuzz.fills import CONDITIONED, WELL_CONDITIONED

_NAMES = "abcdefgjs"

# A field is a matrix of two extents, a vector of one, or the number x. R and C are the
# result's, K is small and M is any. A field that is repeated is one array.
_ANY = """{RM} @ {MC} | {RK} @ {KC} | {RR} @ {RC} | {CR}.T | {RC} + {RK} @ {KC}
    | {RM} @ {MC} - {RC} | {x} * {RC} | -{RC} / {x} | {RC} * {C} | {RC} / {R}[:, None]
    | inv({RR}) @ {RC} | {RC} @ inv({CC}) | solve({RR}, {RC}) | solve({CC}.T, {CR}).T
    | np.diag({R}) @ {RC} | np.outer({R}, {C}) | np.tril({RR}) @ {RC} | pinv({CR})
    | {RM} @ {MC} + {RM} @ {MC_} | {RM} @ {MC} - {x} * {RM_} @ {MC}
    | {RC} @ np.triu({CC}, 1) | inv({RK} @ {RK}.T + {x} * eye(R)) @ {RK} @ {KC}
    | np.einsum('ij,j,kj->ik', {RM}, {M}, {CM}) | {RR} @ {RC} @ {CC}"""
_SQUARE = """inv({RR}) | {RR} + {x} * eye(R) | eye(R) - {RK} @ {KR} | np.tril({RR})
    | {RK} @ {RK}.T + np.diag({R}) | {KR}.T @ {KR} + {x} * eye(R) | np.triu({RR}).T
    | {RM} @ {MM} @ {RM}.T + {RR} | eye(R) - ones(R, R) / len({R}) | np.diag({R})
    | {MR}.T @ np.diag({M}) @ {MR} + eye(R) | inv({RR}) + {RK} @ inv({KK}) @ {RK}.T
    | cholesky({RM} @ {RM}.T + eye(R)) | np.tril({RR}) @ np.tril({RR}).T
    | eye(R) - {x} * np.outer({R}, {R_}) | {RM} @ inv({RM}.T @ {RM} + eye(M)) @ {RM}.T
    | np.diag({R}) + {x} * np.tril({RR}, -1) | {RR} + np.outer({R}, {R_})"""
_KRONECKER = """np.kron({PP}, {QQ}) | np.kron(eye(P), {QQ}) + np.kron({PP}.T, eye(Q))
    | np.kron({PP}, {QQ}) @ np.kron({PP_}, {QQ_}) | np.kron({PP}, np.diag({Q}))
    | np.kron({PK}, {QK}) @ np.kron({KP}, {KQ}) | inv(np.kron({PP}, {QQ}))"""
_VECTOR = """{RM} @ {M} | {M} @ {MR} | solve({RR}, {R}) | inv({RR}) @ {R}
    | {R} @ inv({RR}) | pinv({MR}) @ {M} | {RM} @ {M} + {RM} @ {M_}
    | {R} - {RM} @ {M}"""
_RESULTS = """{RC} | {RC} | {RR} | {R} | {R} | np.diag({RR}) | np.trace({RR} @ {RR_})
    | {RC}[:5, 2::3] | {RC}[:, 1] * 2 | {RC}[::-4] + 0 | {RC}.sum(axis=0)
    | np.sum({RM} @ inv({MM}) * {RM}, axis=1) | {R} @ inv({RR}) @ {R}
    | np.linalg.slogdet({RR})[1] | np.linalg.slogdet({RR})[0] | np.linalg.det({RR})
    | np.einsum('ij,jk,ik->i', {RM}, inv({MM}), {RM}) | np.sqrt(np.diag({RR}) ** 2)"""


class _Formula:
    """The extents are n, m and k, and also p and q, whose product is n."""

    def __init__(self, p, dtype):
        self.p, self.dtype = p, dtype
        self.lines, self.parameters, self.made = [], {}, {}

    def line(self, forms, depth, rows, columns):
        p, form = self.p, self.p.one_of(forms)
        extents = {"R": rows, "C": columns, "M": p.pick("nnmmk"), "K": "k"}
        extents |= {"P": "p", "Q": "q"}
        fields = {}
        for field in re.findall(r"{(\w+)}", form):
            if field not in fields:
                shape = "".join(extents.get(x, "") for x in field)
                fields[field] = self.operand(shape, depth - 1)

        def creation(call):
            sizes = (f"len({self.parameter(extents[x])})" for x in call[2].split(", "))
            shape = ", ".join(sizes)
            shape = shape if call[1] == "eye" else f"({shape})"
            return f"np.{call[1]}({shape}, dtype='{self.dtype}')"

        form = re.sub(r"\b(eye|ones)\(([A-Z, ]+)\)", creation, form)
        form = re.sub(r"\b(inv|solve|pinv|cholesky)\(", r"np.linalg.\1(", form)
        self.lines.append(f"t{len(self.lines)} = {form.format(**fields)}")
        return f"t{len(self.lines) - 1}"

    def operand(self, shape, depth):
        p, known = self.p, self.made.setdefault(shape, [])
        if known and p.one_in(3):
            return p.pick(known)
        if not shape or depth < 0 or p.one_in(3):
            return self.parameter(shape)
        forms = _VECTOR if len(shape) == 1 else _ANY
        if shape == shape[0] * 2 and not p.one_in(4):
            forms = _KRONECKER if shape == "nn" and p.one_in(5) else _SQUARE
        known.append(self.line(forms, depth - p.one_in(2), shape[0], shape[-1]))
        return known[-1]

    def parameter(self, shape):
        alike = [name for name, own in self.parameters.items() if own == shape]
        if alike and (len(shape) < 2 or len(self.parameters) > 5 or self.p.one_in(3)):
            return self.p.pick(alike)
        if len(self.parameters) == len(_NAMES):
            raise Misfit
        self.parameters[name := _NAMES[len(self.parameters)]] = shape
        return name


def case(p):
    formula = _Formula(p, p.one_of("f8 | f8 | f8 | f8 | f4 | c16"))
    results = [
        formula.line(_RESULTS, p.pick((1, 2, 2)), p.pick("nnm"), p.pick("nmk"))
        for _ in range(p.pick((1, 1, 2, 3)))
    ]
    sizes = {"p": p.pick((9, 11, 12)), "q": p.pick((10, 13, 14))}
    sizes |= {"n": sizes["p"] * sizes["q"], "k": p.pick((2, 9, 12, 17))}
    sizes["m"] = p.pick((30, 70, 150, 260))
    first = [
        Array(formula.dtype, tuple(map(sizes.get, shape)), _order(p, shape))
        for shape in formula.parameters.values()
    ]
    calls = [
        [_filled(p, x, is_hard=number and p.one_in(3)) for x in first]
        for number in range(5)
    ]
    body = "\n".join([*formula.lines, f"return {', '.join(results)}"])
    return Case(", ".join(formula.parameters), body, calls, "condition", ("always",))


def _order(p, shape):
    return (1, 0) if len(shape) == 2 and p.one_in(4) else ()


def _filled(p, array, is_hard):
    if not array.shape:
        return p.pick((0.0, 1e-9, 1e-4, -1.0, 1e7) if is_hard else (0.5, 2.0))
    return replace(array, fill=p.pick(CONDITIONED if is_hard else WELL_CONDITIONED))
