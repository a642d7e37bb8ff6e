"""The processor's sticky flags for overflow, invalid and division by zero.

Wherever ``float_errors`` holds, an operation's code raises one of the three. It avoids
raising any elsewhere, since the runtime then has to find out why. Both arms of a
select may run, so an arm that could raise a flag gets harmless operands in the lanes
that do not choose it. A harmless divisor is not 1, for LLVM would then divide first and
select afterwards.
"""

from tensolve.codegen.ir import BOOL, F32, Value


def raise_flag_where(condition: Value) -> None:
    """Raise a flag if some lane holds. A GPU has none."""
    function = condition.function
    if function.module.gpu:
        return
    with function.when(condition.any(), rare=True):
        # Volatile, or LLVM would fold the division or drop it.
        slot = function.stack(F32)
        function.statement(f"store volatile float 0.0, {slot}")
        zero = function.emit(F32, f"load volatile float, {slot}")
        function.statement(f"store volatile {zero / zero}, {slot}")


def compare_quietly(predicate: str, a: Value, b: Value) -> Value:
    """LLVM's ``fcmp``, with no flag for NaN where that costs nothing."""
    return _compare("fcmp" if a.function.module.quiet else None, predicate, a, b)


def compare_signalling(predicate: str, a: Value, b: Value) -> Value:
    """LLVM's ``fcmp``, with a flag for NaN."""
    return _compare(None if a.function.module.gpu else "fcmps", predicate, a, b)


def _compare(intrinsic: str | None, predicate: str, a: Value, b: Value) -> Value:
    """With no intrinsic, LLVM is free to choose whether NaN raises a flag."""
    a, b = b.like(a), a.like(b)
    function, result = a.function, BOOL.times(a.type.lanes)
    if intrinsic is None:
        return function.emit(result, f"fcmp {predicate} {a}, {b.text}")
    name = f"llvm.experimental.constrained.{intrinsic}.{a.type.suffix}"
    parameters = f"{a.type}, {a.type}, metadata, metadata"
    function.module.declare(name, f"declare {result} @{name}({parameters})")
    effect = "strict" if intrinsic == "fcmps" else "ignore"
    options = f'metadata !"{predicate}", metadata !"fpexcept.{effect}"'
    return function.emit(result, f"call {result} @{name}({a}, {b}, {options})")
