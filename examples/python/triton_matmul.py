"""A Triton matmul with split-K, for an NVIDIA GPU or an Ascend NPU.

tiletune --db t.db --load tiletune.examples.triton_matmul \\
    tune matmul --m 16 --n 4096 --k 14336 --dtype f16 --trans-b --kernel triton_matmul
"""

from typing import Any

import torch
import triton
import triton.language as tl

import tiletune.triton

DEVICE = tiletune.triton.device()
# Triton-Ascend has no warps or stages, but compiler options of its own.
COMPILER_KNOBS: dict[str, list[Any]] = (
    {"multibuffer": [True, False], "unit_flag": [False, True]}
    if DEVICE == "npu"
    else {"num_warps": [4, 2, 8], "num_stages": [3, 2, 4, 5, 6]}
)
# An NPU runs one program on each core at a time, so the kernels loop over their work.
limits = tiletune.triton.limits
REDUCED_AT_ONCE = 1024


@triton.jit
def multiply(
    a, b, c, bias, m, n, k, a_down, a_across, b_down, b_across, c_slice, c_down, c_across,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
    SPLIT_K: tl.constexpr, WHOLE_STEPS: tl.constexpr,
):  # fmt: skip
    tiles_m, tiles_n = tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N)
    steps = tl.cdiv(k, BLOCK_K * SPLIT_K)
    for item in range(tl.program_id(0), tiles_m * tiles_n * SPLIT_K, tl.num_programs(0)):
        # Tiles that run together lie in GROUP_M rows, and so share their operands in L2.
        tile, part = item // SPLIT_K, item % SPLIT_K
        first_row = tile // (GROUP_M * tiles_n) * GROUP_M
        height = tl.minimum(tiles_m - first_row, GROUP_M)
        place = tile % (GROUP_M * tiles_n)
        rows = (first_row + place % height) * BLOCK_M + tl.arange(0, BLOCK_M)
        columns = place // height * BLOCK_N + tl.arange(0, BLOCK_N)
        depths = part * steps * BLOCK_K + tl.arange(0, BLOCK_K)
        from_a = a + rows[:, None].to(tl.int64) * a_down + depths[None, :] * a_across
        from_b = b + depths[:, None] * b_down + columns[None, :].to(tl.int64) * b_across
        sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for step in range(steps):
            in_a, in_b = rows[:, None] < m, columns[None, :] < n
            if not WHOLE_STEPS:
                inside = depths + step * BLOCK_K < k
                in_a, in_b = in_a & inside[None, :], in_b & inside[:, None]
            left, right = tl.load(from_a, in_a, 0.0), tl.load(from_b, in_b, 0.0)
            sums = tl.dot(left, right, sums, input_precision="ieee")
            from_a += BLOCK_K * a_across
            from_b += BLOCK_K * b_down
        if bias is not None:
            # Only the first slice has the bias.
            sums += tl.load(bias + columns, columns < n - part * n, 0.0)[None, :]
        to = c + part * c_slice + rows[:, None].to(tl.int64) * c_down + columns[None, :] * c_across
        tl.store(to, sums, (rows[:, None] < m) & (columns[None, :] < n))


@triton.jit
def add_slices(slices, c, m, n, c_down, c_across, SPLIT_K: tl.constexpr, BLOCK: tl.constexpr):
    for first in range(tl.program_id(0) * BLOCK, m * n, tl.num_programs(0) * BLOCK):
        places = first + tl.arange(0, BLOCK)
        sums = tl.zeros((BLOCK,), tl.float32)
        for part in tl.static_range(SPLIT_K):
            sums += tl.load(slices + part * m * n + places, places < m * n, 0.0)
        tl.store(c + places // n * c_down + places % n * c_across, sums, places < m * n)


def is_valid(problem: tiletune.Matmul, knobs: dict[str, Any]) -> bool:
    """Leaves out what cannot fit or cannot win, since each candidate costs a compile."""
    m, n, k, split = (knobs[name] for name in ("block_m", "block_n", "block_k", "split_k"))
    tiles_m = triton.cdiv(problem.m, m)
    buffered = (m + n) * k * (4 if problem.dtype == "f32" else 2) * knobs.get("num_stages", 2)
    return bool(
        problem.dtype != "i8"
        and problem.batch == 1
        and all(size < max(2 * whole, 32) for size, whole in ((m, problem.m), (n, problem.n)))
        and k * split <= max(problem.k, 32)
        and (split == 1 or tiles_m * triton.cdiv(problem.n, n) * split <= 2048)
        and (knobs["group_m"] == 8 or tiles_m > 1)
        and buffered <= limits().operand_bytes
        and 4 * m * n <= min(limits().sum_bytes, 2**14 * knobs.get("num_warps", 16))
    )


@tiletune.tunable(
    "matmul",
    knobs={
        "block_m": [64, 32, 16, 128, 256],
        "block_n": [64, 32, 16, 128, 256],
        "block_k": [32, 64, 128, 256],
        "split_k": [1, 2, 4, 8, 16],
        "group_m": [8, 1],
        **COMPILER_KNOBS,
    },
    valid=is_valid,
    device=DEVICE,
)
def triton_matmul(
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor,
    *,
    bias: torch.Tensor | None = None,
    trans_a: bool = False,
    trans_b: bool = False,
    block_m: int,
    block_n: int,
    block_k: int,
    split_k: int,
    group_m: int,
    **options: Any,
) -> None:
    a, b = a.T if trans_a else a, b.T if trans_b else b
    (m, n), k = out.shape, a.shape[1]
    # Slices are added in a fixed order, so every run gives the same bits.
    slices = out[None] if split_k == 1 else out.new_empty((split_k, m, n), dtype=torch.float32)
    items = triton.cdiv(m, block_m) * triton.cdiv(n, block_n) * split_k
    multiply[(min(items, limits().matrix_programs),)](
        a, b, slices, bias, m, n, k, *a.stride(), *b.stride(), *slices.stride(),
        block_m, block_n, block_k, group_m, split_k, k % (block_k * split_k) == 0, **options,
    )  # fmt: skip
    if split_k > 1:
        grid = (min(triton.cdiv(m * n, REDUCED_AT_ONCE), limits().vector_programs),)
        add_slices[grid](slices, out, m, n, *out.stride(), split_k, REDUCED_AT_ONCE)
