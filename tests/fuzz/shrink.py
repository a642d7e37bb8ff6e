"""Making a find small by editing its text and its calls.

Every trial costs a compilation, and these edits need far fewer of them than
shrinking the random choices that the case was drawn from.
"""

import re
from dataclasses import replace

from tests.fuzz.cases import Array, Derived, Same

_NAME = re.compile(r"(?<![\w'.])(?:t\d+|[a-gjs])_?\b(?!')")


def shrink(case, fails):
    """A smaller case that still ``fails``."""
    steps = fewer_calls, _plainer_settings, _fewer_lines, plainer_arguments
    for edits in (*steps, _smaller_sizes) * 2:
        while smaller := next(filter(fails, edits(case)), None):
            case = smaller
    return case


def fewer_calls(case):
    for at in reversed(range(len(case.calls) if case.calls[1:] else 0)):
        yield replace(case, calls=case.calls[:at] + case.calls[at + 1 :])


def _plainer_settings(case):
    if case.errstate:
        yield replace(case, errstate=())
    for action in dict.fromkeys(case.filters if case.filters[1:] else ()):
        yield replace(case, filters=(action,))
    if (body := re.sub(r"with np.errstate.*?: ", "", case.body)) != case.body:
        yield replace(case, body=body)


def _fewer_lines(case):
    *lines, last = case.lines
    results = _NAME.findall(last)
    for result in results if results[1:] else ():
        yield _rebuilt(case, lines, [x for x in results if x != result])
    for at, line in reversed(list(enumerate(lines))):
        others, (made, *read) = lines[:at] + lines[at + 1 :], _NAME.findall(line)
        if not line.startswith(f"{made} = "):
            yield _rebuilt(case, others, results)
            continue
        for name in dict.fromkeys(read):
            renamed = [re.sub(rf"\b{made}\b", name, x) for x in (*others, *results)]
            yield _rebuilt(case, renamed[: len(others)], renamed[len(others) :])


def _rebuilt(case, lines, results):
    """Without the values and the parameters that nothing reads."""
    kept = [f"return {', '.join(results) or None}"]
    for line in reversed(lines):
        made = re.match(r"(t\d+) = ", line)
        if not made or made[1] in _NAME.findall(" ".join(kept)):
            kept.insert(0, line)
    body, names = "\n".join(kept), case.names
    tied = any(_is_tied(x) for call in case.calls for x in call)
    used = [at for at, x in enumerate(names) if tied or x in _NAME.findall(body)]
    calls = [[call[at] for at in used] for call in case.calls]
    return replace(
        case, parameters=", ".join(names[at] for at in used), body=body, calls=calls
    )


def _is_tied(spec):
    return isinstance(spec, Same | Derived) or bool(getattr(spec, "over", ()))


def plainer_arguments(case):
    for number, call in enumerate(case.calls):
        for at, spec in enumerate(call):
            if isinstance(spec, Same):
                plainer = [call[spec.position]]
            elif isinstance(spec, Array):
                plain = Array(spec.dtype, spec.shape, within=spec.within)
                plainer = [plain, replace(plain, fill=spec.fill)]
            else:
                continue
            for plain in (x for x in plainer if x != spec):
                yield _with_call(case, number, [*call[:at], plain, *call[at + 1 :]])


def _smaller_sizes(case):
    for number, call in enumerate(case.calls):
        arrays = [x for x in call if isinstance(x, Array)]
        for size in sorted({n for x in arrays for n in x.shape if n > 17}):
            smaller = [_resized(x, size, max(size // 3, 9)) for x in call]
            yield _with_call(case, number, smaller)


def _resized(spec, old, new):
    if not isinstance(spec, Array):
        return spec
    *shape, within = (new if n == old else n for n in (*spec.shape, spec.within))
    return replace(spec, shape=tuple(shape), within=within)


def _with_call(case, number, call):
    return replace(case, calls=[*case.calls[:number], call, *case.calls[number + 1 :]])
