"""Pallas kernels, and a way to lower them with no GPU. The benchmark shares them."""

import contextlib
import functools
import importlib
import inspect
import sys
import types
from unittest import mock

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.mosaic.gpu import core, layout_inference, utils
from jax.experimental.pallas import mosaic_gpu as plgpu

jax.config.update("jax_num_cpu_devices", 2)  # for the collective kernels

WARPGROUP = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Warpgroup)
ARCH_SOURCE = utils if hasattr(utils, "_infer_arch") else core


def array(*shape, dtype=jnp.float16):
    return jax.ShapeDtypeStruct(shape, dtype)


def shipped(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.gpu.{name}_mgpu")


def lower(kernel):
    """Lower ``kernel()``, a function with its arguments and architecture, for CUDA."""
    jax.clear_caches()
    device = type(jax.devices()[0])
    cuda = types.SimpleNamespace(cuda_runtime_get_version=lambda: 13000)
    function, shapes, arch = kernel()
    with (
        mock.patch.object(device, "core_count", 132, create=True),
        mock.patch.object(shipped("attention"), "cuda_versions", cuda),
        mock.patch.object(ARCH_SOURCE, "_infer_arch", lambda: arch),
    ):
        return jax.jit(function).trace(*shapes).lower(lowering_platforms=("cuda",))


@contextlib.contextmanager
def searching_with(search):
    """Send the calls of JAX's seam to ``search``."""
    with mock.patch.object(layout_inference, "find_assignments_for", search):
        yield


@contextlib.contextmanager
def stack_of(frames):
    """Allow only so many more frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def attention(name="attention", width=128, backward=False):
    module = shipped("attention")
    blocks = dict.fromkeys(
        ["block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"], 64
    )
    config = module.TuningConfig(64, 64, 2, **blocks)

    def forward(q, k, v):
        return getattr(module, name)(q, k, v, config)

    gradient = jax.grad(lambda *qkv: forward(*qkv).sum(), argnums=(0, 1, 2))
    return gradient if backward else forward, [array(1, 1024, 4, width)] * 3, (9, 0)


def hopper_matmul():
    module = shipped("hopper_matmul")
    config = module.TuningConfig(128, 128, 64, 2)
    return (
        lambda a, b: module.matmul(a, b, None, config),
        [array(1024, 1024)] * 2,
        (9, 0),
    )


def mixed_matmul():
    module = shipped("hopper_mixed_type_matmul")
    matmul = functools.partial(
        module.mixed_matmul_kernel,
        out_dtype=jnp.bfloat16,
        config=module.TuningConfig(64, 128, 128, 2),
    )
    shapes = [array(1024, 1024, dtype=dtype) for dtype in (jnp.int8, jnp.bfloat16)]
    return matmul, shapes, (9, 0)


def blackwell_matmul(collective=False):
    module = shipped("blackwell_matmul")
    config = module.TuningConfig(128, 128, 64, 2, collective)
    matmul = functools.partial(module.matmul_kernel, config=config)
    return matmul, [array(1024, 1024)] * 2, (10, 0)


def ragged_dot(transpose_rhs=False):
    def dot(lhs, rhs, sizes):
        return shipped("ragged_dot").ragged_dot(
            lhs,
            rhs,
            group_sizes=sizes,
            block_m=64,
            block_n=64,
            block_k=64,
            max_concurrent_steps=2,
            grid_block_n=2,
            transpose_rhs=transpose_rhs,
        )

    return (
        dot,
        [array(1024, 512), array(4, 512, 512), array(4, dtype=jnp.int32)],
        (9, 0),
    )


def on_two_devices(function, axis_name, *shapes):
    mesh = jax.sharding.Mesh(jax.devices(), ("devices",))
    rows = jax.sharding.PartitionSpec("devices")
    local = functools.partial(function, axis_name=axis_name)
    sharded = jax.shard_map(
        local, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False
    )
    return sharded, shapes, (9, 0)


def collective(name):
    return on_two_devices(getattr(shipped(name), name), ("devices",), array(2048, 1024))


def collective_matmul():
    config = shipped("hopper_matmul").TuningConfig(128, 128, 64, 2)
    matmul = shipped("collective_matmul").all_gather_lhs_matmul
    shapes = array(2048, 1024), array(2048, 256)
    return on_two_devices(functools.partial(matmul, config=config), "devices", *shapes)


SHIPPED = {
    "all_gather": functools.partial(collective, "all_gather"),
    "reduce_scatter": functools.partial(collective, "reduce_scatter"),
    "collective_matmul": collective_matmul,
    "attention_fwd": attention,
    "attention_fwd_d256": functools.partial(attention, width=256),
    "attention_bwd": functools.partial(attention, backward=True),
    "attention_pipelined": functools.partial(
        attention, "attention_with_pipeline_emitter"
    ),
    "hopper_matmul": hopper_matmul,
    "hopper_mixed_matmul": mixed_matmul,
    "blackwell_matmul": blackwell_matmul,
    "blackwell_matmul_collective": functools.partial(blackwell_matmul, collective=True),
    "ragged_dot": ragged_dot,
    "ragged_dot_transposed_rhs": functools.partial(ragged_dot, transpose_rhs=True),
}


def kernel(body, inputs, output, scratch=(), **mesh):
    """A kernel whose ``body`` takes references to the inputs, output and scratch."""
    function = plgpu.kernel(
        body, out_type=output, scratch_types=scratch, compiler_params=WARPGROUP, **mesh
    )
    return function, inputs, (9, 0)


def rows(count):
    return array(max(count, 1), 256, dtype=jnp.float32)


def copy_streams(x_ref, y_ref, count):
    for i in range(count):
        y_ref[i] = x_ref[i] * 2


def streams(count):
    """Independent groups of a load, a product and a store."""
    return kernel(lambda x, y: copy_streams(x, y, count), [rows(count)], rows(count))


def rowsum(unrelated=0):
    """A row reduction with no layout named anywhere."""

    def body(x_ref, y_ref, smem_ref):
        copy_streams(x_ref, y_ref, unrelated)
        x = jax.lax.broadcasted_iota(jnp.float32, (64, 128), 1)
        x -= jax.lax.broadcast_in_dim(x.sum(axis=1), x.shape, [0])
        smem_ref[...] = x

    scratch = [plgpu.SMEM((64, 128), jnp.float32)]
    return kernel(body, [rows(unrelated)], rows(unrelated), scratch)


def column_of_sums():
    """A reduction that keeps its axis, so that the result is one column wide."""

    def body(x_ref, y_ref, in_ref, out_ref):
        x = plgpu.layout_cast(in_ref[...], plgpu.Layout.WGMMA)
        out_ref[...] = x.sum(axis=1, keepdims=True)

    scratch = [plgpu.SMEM((64, width), jnp.float32) for width in (128, 1)]
    return kernel(body, [rows(1)], rows(1), scratch)


def wrong_first_guess(unrelated=0):
    """A cast whose operand cannot keep the layout that it is cast to."""

    def body(x_ref, y_ref, a_ref, b_ref, out_ref, acc_ref):
        def multiply(acc):
            plgpu.wgmma(acc, a_ref, b_ref.transpose((1, 0)))
            acc_ref[...] = acc[...]

        pl.run_scoped(multiply, plgpu.ACC((64, 64), jnp.float32))
        copy_streams(x_ref, y_ref, unrelated)
        x = plgpu.layout_cast(a_ref[...], plgpu.Layout.WGMMA_TRANSPOSED)
        out_ref.transpose((1, 0))[...] = x

    tiles = plgpu.TilingTransform((8, 32)), plgpu.SwizzleTransform(128)
    free = plgpu.SMEM((64, 64), jnp.float32)
    fixed = plgpu.SMEM((64, 64), jnp.float32, transforms=tiles)
    return kernel(body, [rows(unrelated)], rows(unrelated), [free, free, fixed, fixed])


def clash(distance=1):
    """Two casts that no conversion joins, some operations apart."""

    def body(x_ref, y_ref):
        x = plgpu.layout_cast(x_ref[...], plgpu.Layout.WGMMA)
        for _ in range(distance):
            x = jnp.exp(x)
        y_ref[...] = plgpu.layout_cast(x, plgpu.Layout.TCGEN05)

    data = array(128, 128, dtype=jnp.float32)
    return kernel(body, [data], data)


def splat_stored_asynchronously():
    def body(y_ref, smem_ref, barrier):
        ones = jnp.ones((64, 64), jnp.float32)
        peer = 1 - jax.lax.axis_index("x")
        plgpu.async_store_smem(
            ones, smem_ref, barrier, cluster_idx=peer, cluster_dim="x", optimized=False
        )
        plgpu.barrier_wait(barrier)

    scratch = [plgpu.SMEM((64, 64), jnp.float32), plgpu.Barrier()]
    cluster = {"cluster": (2,), "cluster_names": ("x",)}
    return kernel(body, [], array(64, 64), scratch, **cluster)


def unrolled_attention(steps):
    """Online softmax over ``steps`` blocks of keys, with no loop."""

    def product(a, b, shape):
        def accumulate(acc_ref):
            plgpu.wgmma(acc_ref, a, b)
            return acc_ref[...]

        return pl.run_scoped(accumulate, plgpu.ACC(shape, jnp.float32))

    def spread(column):
        return jax.lax.broadcast_in_dim(column, (64, 64), [0])

    def body(x_ref, y_ref, q_ref, k_ref, v_ref):
        top = jnp.full(64, -jnp.inf, jnp.float32)
        total, out = jnp.zeros(64, jnp.float32), jnp.zeros((64, 64), jnp.float32)
        for _ in range(steps):
            scores = product(q_ref, k_ref, (64, 64))
            top, before = jnp.maximum(top, scores.max(axis=1)), top
            weights, decay = jnp.exp(scores - spread(top)), jnp.exp(before - top)
            total = total * decay + weights.sum(axis=1)
            values = product(weights.astype(jnp.float16), v_ref, (64, 64))
            out = out * spread(decay) + values
        y_ref[...] = out / spread(total)

    data = array(64, 64, dtype=jnp.float32)
    return kernel(body, [data], data, [plgpu.SMEM((64, 64), jnp.float16)] * 3)
