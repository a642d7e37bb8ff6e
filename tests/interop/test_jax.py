"""The plug-in inside JAX, lowering kernels with no GPU."""

import collections
import dataclasses
import functools
from unittest import mock

import pytest

from tensolve.interop import jax as plugin

jax = pytest.importorskip("jax")

from jax.experimental.mosaic.gpu import constraints as cs  # noqa: E402
from jax.experimental.mosaic.gpu import fragmented_array as fa  # noqa: E402
from jax.experimental.mosaic.gpu import layout_inference  # noqa: E402

from tests.interop import kernels  # noqa: E402

JAX_SEARCH = layout_inference.find_assignments_for
JAX_SATURATE = cs.saturate_divides_constraints_for_equal_vars


@pytest.fixture
def installed():
    plugin.install()
    yield
    plugin.uninstall()


def lower_with_plugin(kernel):
    plugin.install()
    try:
        return kernels.lower(kernel).as_text()
    finally:
        plugin.uninstall()


def with_system_changed(change):
    ours = layout_inference.find_assignments_for

    def search(unknowns, system, **settings):
        return ours(unknowns, change(system, unknowns), **settings)

    return kernels.searching_with(search)


def test_installing_twice_then_uninstalling_restores_jax(installed):
    plugin.install()
    assert layout_inference.find_assignments_for is not JAX_SEARCH
    assert cs.saturate_divides_constraints_for_equal_vars is not JAX_SATURATE
    plugin.uninstall()
    assert layout_inference.find_assignments_for is JAX_SEARCH
    assert cs.saturate_divides_constraints_for_equal_vars is JAX_SATURATE


@pytest.mark.parametrize("version", [(0, 10, 1), (0, 13, 0), (1, 0, 0)])
def test_an_unknown_version_is_refused(version):
    with (
        mock.patch.object(jax, "__version_info__", version),
        pytest.raises(plugin.UnsupportedJaxError, match=r"needs JAX 0\.10\.2 to 0\.12"),
    ):
        plugin.install()
    assert layout_inference.find_assignments_for is JAX_SEARCH


@pytest.mark.parametrize("message", ["Coalesced", "Divides with or without offset"])
def test_an_unknown_constraint_is_refused(installed, message):
    name = message.split()[0]
    kind = dataclasses.make_dataclass(name, ["expr", "tiling_multiple", "offset"])

    def add(system, unknowns):
        return system & cs.ConstraintSystem(constraints=[kind(unknowns[0], (8,), 4)])

    with (
        mock.patch.object(cs, name, kind, create=True),
        with_system_changed(add),
        pytest.raises(plugin.UnsupportedJaxError, match=message),
    ):
        kernels.lower(functools.partial(kernels.streams, 1))


ACCEPTED = kernels.SHIPPED | {
    "streams": functools.partial(kernels.streams, 3),
    "unrolled_attention": functools.partial(kernels.unrolled_attention, 2),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_kernels_get_the_layouts_that_jax_gives_them(installed, name):
    ours = layout_inference.find_assignments_for
    agreed = []

    def search(unknowns, system, **settings):
        answer = ours(unknowns, system, **settings)
        with kernels.searching_with(JAX_SEARCH):
            theirs, _ = JAX_SEARCH(unknowns, JAX_SATURATE(system), **settings)
        agreed.append(answer[0] == theirs)
        return answer

    with kernels.searching_with(search):
        assert "mosaic_gpu" in kernels.lower(ACCEPTED[name]).as_text()
    if not agreed:
        pytest.skip("this version of the kernel states its own layouts")
    assert all(agreed)


@pytest.mark.parametrize("kernel", [kernels.rowsum, kernels.column_of_sums])
def test_kernels_that_jax_calls_unsatisfiable(kernel):
    with pytest.raises(ValueError, match="Failed to infer"):
        kernels.lower(kernel)
    assert "mosaic_gpu" in lower_with_plugin(kernel)


def test_more_choices_than_the_stack_has_frames(installed):
    """JAX alone takes a frame for each stream, and overflows."""
    ours = layout_inference.find_assignments_for

    def search(unknowns, system, **settings):
        with kernels.stack_of(60):
            with kernels.searching_with(JAX_SEARCH), pytest.raises(RecursionError):
                JAX_SEARCH(unknowns, system, **settings)
            return ours(unknowns, system, **settings)

    with kernels.searching_with(search):
        assert (
            "mosaic_gpu"
            in kernels.lower(functools.partial(kernels.streams, 70)).as_text()
        )


def test_a_wrong_first_guess_is_undone():
    """JAX alone runs out of fuel, or in old releases picks what it cannot compile."""
    kernel = functools.partial(kernels.wrong_first_guess, 4)
    with (
        mock.patch.dict(layout_inference.infer_layout.__kwdefaults__, fuel=1000),
        pytest.raises(ValueError, match=r"failed to find a solution|Tiled strides"),
    ):
        kernels.lower(kernel)
    assert "mosaic_gpu" in lower_with_plugin(kernel)


def test_an_asynchronous_store_gets_tiled_memory():
    assert "mosaic_gpu" in lower_with_plugin(kernels.splat_stored_asynchronously)


def test_the_search_takes_any_key_and_returns_its_failure(installed):
    key = collections.namedtuple("Key", "shape memory_space")
    variable = cs.Variable(key((128, 64), cs.MemorySpace.REG))
    layouts = [cs.RegisterLayout(x) for x in (fa.WGMMA_LAYOUT, fa.TCGEN05_LAYOUT)]

    def search(wanted):
        system = cs.ConstraintSystem({}, [cs.Equals(variable, x) for x in wanted])
        settings = {"fuel": 10, "arch": (9, 0)}
        return layout_inference.find_assignments_for([variable], system, **settings)[0]

    assert search(layouts[:1]) == {variable: layouts[0]}
    assert isinstance(search(layouts), cs.Unsatisfiable)


def test_a_failure_begins_with_jaxs_own_words():
    with pytest.raises(ValueError, match="Failed to infer") as theirs:
        kernels.lower(kernels.clash)
    with pytest.raises(ValueError, match="These cannot all hold") as ours:
        lower_with_plugin(kernels.clash)
    assert str(ours.value).startswith(str(theirs.value))


def test_a_failure_names_the_casts_and_their_lines(installed):
    with pytest.raises(ValueError, match="Failed to infer a possible set") as failure:
        kernels.lower(functools.partial(kernels.clash, 20))
    given = [line for line in str(failure.value).splitlines() if "is given" in line]
    with open(kernels.__file__) as file:
        source = file.readlines()
    for line, layout in zip(given, ["WGMMA", "TCGEN05"], strict=True):
        assert f"the layout {layout} [layout_cast at kernels.py:" in line
        assert f"Layout.{layout})" in source[int(line.split(":")[-1][:-1]) - 1]
