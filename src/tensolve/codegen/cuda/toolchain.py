"""From LLVM IR to PTX, from PTX to a cubin, and from a cubin to SASS.

The first step needs only llvmlite. The others run programs of the ``cuda`` extra.
None needs a GPU or a driver.
"""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import llvmlite.binding as llvm

from tensolve.driver import CudaError

TRIPLE = "nvptx64-nvidia-cuda"

# The targets that PTX 8.0 can name. Code for one of them runs on every later card.
_TARGETS = (75, 80, 86, 87, 89, 90)

# LLVM ends the process when it meets one of these, or else approximates it.
_UNSAFE_INTRINSIC = re.compile(
    r"llvm\.(a?sinh?|a?cosh?|a?tanh?|atan2|sincos|exp|exp2|exp10|log|log2|log10|powi?"
    r"|modf|l?lrint|l?lround)\."
)


class MissingToolError(CudaError):
    """A program of the CUDA toolkit is not installed."""


@dataclass(frozen=True)
class Assembled:
    cubin: bytes
    registers: dict[str, int]
    """For each kernel, by name."""
    spilled_bytes: int
    notes: tuple[str, ...]
    """The C75xx lines: serialised or repaired wgmmas, an ignored ``setmaxnreg``."""


def compile_ptx(ir: str, arch: str) -> str:
    """PTX for ``arch``: ``"sm_75"`` runs on every card, ``"sm_90a"`` on Hopper."""
    machine = _machine(_target(arch))
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    for function in module.functions:
        if _UNSAFE_INTRINSIC.match(function.name):
            raise CudaError(f"LLVM has no exact GPU code for {function.name}")
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, builder)
    return str(machine.emit_assembly(module))


def assemble(ptx: str, arch: str) -> Assembled:
    with tempfile.TemporaryDirectory(prefix="tensolve-") as folder:
        source, cubin = Path(folder, "module.ptx"), Path(folder, "module.cubin")
        source.write_text(ptx, encoding="utf-8")
        log = _run("ptxas", f"-arch={arch}", "-v", "-o", str(cubin), str(source)).stderr
        image = cubin.read_bytes()
    used = re.findall(r"entry function '([^']+)'.*?Used (\d+) registers", log, re.S)
    return Assembled(
        cubin=image,
        registers={name: int(count) for name, count in used},
        spilled_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        notes=tuple(line for line in log.splitlines() if re.search(r"C75\d\d", line)),
    )


def disassemble(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory(prefix="tensolve-") as folder:
        path = Path(folder, "module.cubin")
        path.write_bytes(cubin)
        return _run("nvdisasm", "-c", str(path)).stdout


@cache
def find_tool(name: str) -> Path | None:
    """``ptxas`` or ``nvdisasm`` from NVIDIA's wheels, or else from a toolkit."""
    spec = find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        for file in (name, f"{name}.exe"):
            if (path := Path(folder, "cu13", "bin", file)).is_file():
                return path
    found = shutil.which(name)
    return Path(found) if found else None


def _run(tool: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    path = find_tool(tool)
    if path is None:
        raise MissingToolError(f"{tool} is missing: install tensolve's 'cuda' extra")
    done = subprocess.run([path, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise CudaError(f"{tool} failed:\n{done.stderr}")
    return done


def _target(arch: str) -> str:
    if arch == "sm_90a":
        return arch
    found = re.fullmatch(r"sm_(\d+)", arch)
    if found is None or int(found[1]) < _TARGETS[0]:
        raise ValueError(f"no PTX is written for {arch!r}")
    return f"sm_{max(target for target in _TARGETS if target <= int(found[1]))}"


@cache
def _machine(target: str) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=target, features="+ptx80", opt=2
    )
