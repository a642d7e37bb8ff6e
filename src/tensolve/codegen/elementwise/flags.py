"""The processor's sticky flags for overflow, invalid and division by zero.

Wherever ``float_errors`` holds, an operation's code raises one of the three. It
avoids raising any elsewhere, since the runtime then repeats the call to find out why.
"""

from tensolve.codegen.ir import F32, Value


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
