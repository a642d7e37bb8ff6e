import pytest

from tensolve.codegen.cuda import toolchain
from tensolve.codegen.cuda.toolchain import (
    assemble,
    compile_ptx,
    disassemble,
    find_tool,
)
from tensolve.driver import CudaError

needs_tools = pytest.mark.skipif(
    not (find_tool("ptxas") and find_tool("nvdisasm")), reason="needs the cuda extra"
)


def ir(body, attributes=""):
    return f"""define ptx_kernel void @kernel(ptr %p) {attributes} {{
        %x = load float, ptr %p
        {body}
        ret void
    }}"""


SQUARE_PLUS = ir(
    "%y = fmul float %x, %x\n%z = fadd float %y, %x\nstore float %z, ptr %p"
)


def test_multiplies_and_adds_stay_apart():
    ptx = compile_ptx(SQUARE_PLUS, "sm_75")
    assert ".target sm_75" in ptx and "mul.rn.f32" in ptx and "fma" not in ptx


@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "sin", "tanh", "asin"])
def test_an_intrinsic_without_exact_gpu_code_is_refused(name):
    body = f"%y = call float @llvm.{name}.f32(float %x)\nstore float %y, ptr %p"
    with pytest.raises(CudaError, match=f"llvm.{name}.f32"):
        compile_ptx(ir(body), "sm_75")


def test_a_newer_card_gets_the_newest_known_target():
    assert ".target sm_90\n" in compile_ptx(SQUARE_PLUS, "sm_120")
    with pytest.raises(ValueError, match="sm_70"):
        compile_ptx(SQUARE_PLUS, "sm_70")


@needs_tools
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_120"])
def test_portable_code_assembles_for_each_card(arch):
    assembled = assemble(compile_ptx(SQUARE_PLUS, "sm_75"), arch)
    assert (assembled.spilled_bytes, assembled.notes) == (0, ())
    assert 0 < assembled.registers["kernel"] < 32
    assert "FMUL" in disassemble(assembled.cubin)


@needs_tools
def test_spills_are_counted():
    loads = [f"%v{n} = load volatile double, ptr %p" for n in range(40)]
    stores = [f"store volatile double %v{n}, ptr %p" for n in range(40)]
    ptx = compile_ptx(ir("\n".join(loads + stores), '"nvvm.maxnreg"="32"'), "sm_90a")
    assert assemble(ptx, "sm_90a").spilled_bytes > 0


@needs_tools
def test_an_ignored_register_limit_is_noted():
    body = 'call void asm sideeffect "setmaxnreg.dec.sync.aligned.u32 40;", ""()'
    (note,) = assemble(compile_ptx(ir(body), "sm_90a"), "sm_90a").notes
    assert "C7508" in note


@needs_tools
def test_the_assemblers_complaint_is_passed_on():
    with pytest.raises(CudaError, match=r"ptxas failed:\n.*line 1"):
        assemble("nonsense", "sm_75")


def test_a_missing_tool_names_the_extra(monkeypatch):
    monkeypatch.setattr(toolchain, "find_tool", lambda name: None)
    with pytest.raises(toolchain.MissingToolError, match="'cuda' extra"):
        assemble("", "sm_75")
