"""tensolve's layout solver in place of the search in JAX's Mosaic GPU.

JAX goes on deriving the constraints and generating the code. It is imported only when
``install`` is called.
"""

from typing import Any

__all__ = ["UnsupportedJaxError", "install", "uninstall"]

OLDEST = (0, 10, 2)
NEWEST = (0, 12)


class UnsupportedJaxError(RuntimeError):
    """JAX is missing, or has a version or a construct that is not known here."""


_replaced: list[tuple[Any, str, object]] = []


def install() -> None:
    """Solve the layouts of every Mosaic GPU kernel that is lowered from now on."""
    if _replaced:
        return
    supported = f"JAX {'.'.join(map(str, OLDEST))} to {'.'.join(map(str, NEWEST))}"
    try:
        import jax
    except ImportError as error:
        raise UnsupportedJaxError(f"this needs {supported}: {error}") from error
    if not jax.__version_info__ >= OLDEST or jax.__version_info__[:2] > NEWEST:
        raise UnsupportedJaxError(f"this needs {supported}, not {jax.__version__}")

    from jax.experimental.mosaic import gpu
    from jax.experimental.mosaic.gpu import constraints, layout_inference

    from tensolve.interop.jax import seam

    infer_layout = seam.explaining(layout_inference.infer_layout)
    for module, name, replacement in (
        (gpu, "infer_layout", infer_layout),
        (layout_inference, "infer_layout", infer_layout),
        (layout_inference, "find_assignments_for", seam.find_assignments_for),
        (constraints, "saturate_divides_constraints_for_equal_vars", seam.unsaturated),
    ):
        _replaced.append((module, name, getattr(module, name)))
        setattr(module, name, replacement)


def uninstall() -> None:
    """Give JAX its own search back."""
    while _replaced:
        setattr(*_replaced.pop())
