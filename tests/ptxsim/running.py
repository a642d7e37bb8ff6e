"""Run kernels on NumPy arrays, and write small ones in PTX."""

from dataclasses import dataclass

import numpy as np

from tensolve.codegen.cuda.toolchain import assemble, find_tool
from tensolve.driver import TensorMap
from tensolve.ptxsim import Simulator


@dataclass
class Mapped:
    """An array passed as a tensor map; the box is given innermost axis first."""

    array: np.ndarray
    box: tuple[int, ...]
    swizzle: int = 0


def run(ptx, *arguments, name="kernel", grid=1, block=32, shared=0, driver=None):
    """Launch a kernel. Arrays are copied in and back; scalars go by value."""
    driver = driver or Simulator()
    module, parameters, copies = driver.load(ptx), [], []
    for argument in arguments:
        if isinstance(argument, np.generic):
            parameters.append(argument.tobytes())
            continue
        array = argument.array if isinstance(argument, Mapped) else argument
        address, data = driver.allocate(array.nbytes), array.view(np.uint8).data
        driver.copy_in(address, data)
        copies.append((data, address))
        parameters.append(np.uint64(address).tobytes())
        if isinstance(argument, Mapped):
            extents, strides = array.shape[::-1], array.strides[-2::-1]
            layout = (array.itemsize, extents, strides, argument.box, argument.swizzle)
            parameters[-1] = driver.encode(TensorMap(address, *layout))
    grid, block = ((*np.atleast_1d(n).tolist(), 1, 1)[:3] for n in (grid, block))
    driver.launch(module, name, grid, block, parameters, shared)
    for data, address in copies:
        driver.copy_out(data, address)
        driver.free(address)


def kernel(body, pointers=1, prelude="", target="sm_90a", is_valid=True):
    """A kernel with pointers in ``%a0``..., the thread in ``%t`` and block in ``%b``.

    ``%e0``... point at each array's 32-bit element for this thread of the grid,
    and ``%s`` at the start of shared memory.
    """
    parameters = ", ".join(f".param .u64 p{n}" for n in range(pointers))
    loads = "".join(
        f"ld.param.u64 %a{n}, [p{n}]; mad.wide.u32 %e{n}, %g, 4, %a{n};\n"
        for n in range(pointers)
    )
    ptx = f""".version 8.1
.target {target}
.address_size 64
.extern .shared .align 1024 .b8 memory[];
{prelude}
.visible .entry kernel({parameters})
{{
.reg .pred %p<9>; .reg .b16 %h<9>; .reg .b32 %r<99>, %t, %b, %g, %s;
.reg .b64 %d<9>, %a<9>, %e<9>;
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %g, %ntid.x;
mad.lo.u32 %g, %b, %g, %t; mov.u32 %s, memory;
{loads}{body}
ret;
}}
"""
    if is_valid and find_tool("ptxas"):  # A second opinion on the test itself.
        assemble(ptx, target)
    return ptx
