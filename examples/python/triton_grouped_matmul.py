"""The matmul of a mixture-of-experts layer, as a custom problem.

The rows of `x` are sorted by expert, and `ends` says where each expert's rows end. Each row is
multiplied by its expert's weights, which are stored [experts, inner, hidden].

tiletune --db t.db --load tiletune.examples.triton_grouped_matmul tune custom \\
    --sizes tokens=256,hidden=4096,inner=1024,experts=8 --kernel triton_grouped_matmul
"""

from typing import Any

import torch
import triton
import triton.language as tl

import tiletune.triton

DEVICE = tiletune.triton.device()
COMPILER_KNOBS: dict[str, list[Any]] = (
    {"multibuffer": [True, False], "unit_flag": [False, True]}
    if DEVICE == "npu"
    else {"num_warps": [4, 8], "num_stages": [3, 2, 4, 5]}
)
# An NPU runs one program on each core at a time, so the kernels loop over their work.
limits = tiletune.triton.limits


@triton.jit
def multiply_groups(
    x, weights, ends, out, hidden, inner, experts,
    EXPERTS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # Each program works out the tiles' layout itself, so the host never waits to read `ends`.
    numbers = tl.arange(0, EXPERTS)
    lasts = tl.load(ends + numbers, numbers < experts, 0)
    # Triton-Ascend takes no negative offset, even under a mask.
    earlier = (numbers[None, :] < numbers[:, None]) & (numbers[:, None] < experts)
    firsts = tl.max(tl.where(earlier, lasts[None, :], 0), 1)
    tiles = (lasts - firsts + BLOCK_M - 1) // BLOCK_M
    tiles_until = tl.cumsum(tiles, 0)
    tiles_m = tl.sum(tiles, 0)
    for item in range(tl.program_id(0), tiles_m * tl.cdiv(inner, BLOCK_N), tl.num_programs(0)):
        tile = item % tiles_m
        expert = tl.sum((tiles_until <= tile).to(tl.int32), 0)
        first = tl.sum(
            tl.where(numbers == expert, firsts + (tile - tiles_until + tiles) * BLOCK_M, 0)
        )
        last = tl.sum(tl.where(numbers == expert, lasts, 0))
        rows = (first + tl.arange(0, BLOCK_M)[:, None]).to(tl.int64)
        columns = item // tiles_m * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
        from_weights = weights + (expert.to(tl.int64) * inner + columns) * hidden
        sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for depth in range(0, hidden, BLOCK_K):
            depths = depth + tl.arange(0, BLOCK_K)
            across, down = depths[None, :], depths[:, None]
            left = tl.load(x + rows * hidden + across, (rows < last) & (across < hidden), 0.0)
            right = tl.load(from_weights + down, (columns < inner) & (down < hidden), 0.0)
            sums = tl.dot(left, right, sums)
        tl.store(out + rows * inner + columns, sums, (rows < last) & (columns < inner))


def make_inputs(tokens: int, hidden: int, inner: int, experts: int) -> tuple[torch.Tensor, ...]:
    # Routers favour some experts, so the groups are uneven, and some may be empty.
    popularity = torch.rand(experts, device="cpu") ** 2 + 1e-6
    counts = torch.multinomial(popularity, tokens, replacement=True).bincount(minlength=experts)
    return (
        torch.randn(tokens, hidden, dtype=torch.float16),
        torch.randn(experts, inner, hidden, dtype=torch.float16) / hidden**0.5,
        counts.cumsum(0).to(torch.int32),
        torch.empty(tokens, inner, dtype=torch.float16),
    )


def reference(
    x: torch.Tensor, weights: torch.Tensor, ends: torch.Tensor, out: torch.Tensor
) -> torch.Tensor:
    groups = x.tensor_split(ends[:-1].tolist())
    return torch.cat(
        [rows.float() @ own.float().T for rows, own in zip(groups, weights, strict=True)]
    )


def is_valid(problem: tiletune.Custom, knobs: dict[str, Any]) -> bool:
    m, n, k = knobs["block_m"], knobs["block_n"], knobs["block_k"]
    return bool(
        m < max(2 * problem.tokens, 32)
        and n < max(2 * problem.inner, 64)
        and k < max(2 * problem.hidden, 64)
        and (m + n) * k * 2 * knobs.get("num_stages", 2) <= limits().operand_bytes
        and 4 * m * n <= min(limits().sum_bytes, 2**14 * knobs.get("num_warps", 16))
    )


@tiletune.tunable(
    "custom",
    sizes=("tokens", "hidden", "inner", "experts"),
    inputs=make_inputs,
    reference=reference,
    sizes_of=lambda x, weights, ends, out: (*x.shape, weights.shape[1], weights.shape[0]),
    weights=["weights"],
    knobs={
        "block_m": [32, 16, 64, 128],
        "block_n": [64, 32, 128, 256],
        "block_k": [32, 64, 128, 256],
        **COMPILER_KNOBS,
    },
    valid=is_valid,
    device=DEVICE,
)
def triton_grouped_matmul(
    x: torch.Tensor,
    weights: torch.Tensor,
    ends: torch.Tensor,
    out: torch.Tensor,
    *,
    block_m: int,
    block_n: int,
    block_k: int,
    **options: Any,
) -> None:
    experts, inner, hidden = weights.shape
    most_items = (len(x) // block_m + experts) * triton.cdiv(inner, block_n)
    multiply_groups[(min(most_items, limits().matrix_programs),)](
        x, weights, ends, out, hidden, inner, experts,
        triton.next_power_of_2(experts), block_m, block_n, block_k, **options,
    )  # fmt: skip
