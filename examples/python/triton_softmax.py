"""A Triton softmax along the last axis, for an NVIDIA GPU or an Ascend NPU.

Lines that fit a block are read once. Longer ones are cut into blocks, so that a few long lines
still use the whole device.

tiletune --db t.db --load tiletune.examples.triton_softmax \\
    tune softmax --shape 8,128256 --kernel triton_softmax
"""

from typing import Any

import torch
import triton
import triton.language as tl

import tiletune.triton

DEVICE = tiletune.triton.device()
COMPILER_KNOBS: dict[str, list[Any]] = (
    {"multibuffer": [True, False]} if DEVICE == "npu" else {"num_warps": [4, 1, 2, 8, 16]}
)
# An NPU runs one program on each core at a time, so the kernels loop over their work.
limits = tiletune.triton.limits


@triton.jit
def whole_lines(x, y, lines, length, LINES: tl.constexpr, BLOCK: tl.constexpr):
    for first in range(tl.program_id(0) * LINES, lines, tl.num_programs(0) * LINES):
        rows, columns = first + tl.arange(0, LINES)[:, None], tl.arange(0, BLOCK)[None, :]
        places, inside = rows.to(tl.int64) * length + columns, (rows < lines) & (columns < length)
        values = tl.load(x + places, inside, -float("inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values, 1)[:, None])
        tl.store(y + places, powers / tl.sum(powers, 1)[:, None], inside)


@triton.jit
def load_block(x, item, length, BLOCK: tl.constexpr):
    blocks = tl.cdiv(length, BLOCK)
    columns = item % blocks * BLOCK + tl.arange(0, BLOCK)
    places = (item // blocks).to(tl.int64) * length + columns
    values = tl.load(x + places, columns < length, -float("inf")).to(tl.float32)
    return values, places, columns < length


@triton.jit
def measure_blocks(x, maxima, sums, items, length, BLOCK: tl.constexpr):
    for item in range(tl.program_id(0), items, tl.num_programs(0)):
        values, _, _ = load_block(x, item, length, BLOCK)
        # A block that is all masked out must give a sum of 0, and not NaN.
        maximum = tl.maximum(tl.max(values, 0), -3e38)
        tl.store(maxima + item, maximum)
        tl.store(sums + item, tl.sum(tl.exp(values - maximum), 0))


@triton.jit
def finish_blocks(x, y, maxima, sums, items, length, BLOCK: tl.constexpr, BLOCKS: tl.constexpr):
    blocks = tl.cdiv(length, BLOCK)
    for item in range(tl.program_id(0), items, tl.num_programs(0)):
        others, exist = (
            item // blocks * blocks + tl.arange(0, BLOCKS),
            tl.arange(0, BLOCKS) < blocks,
        )
        their_maxima = tl.load(maxima + others, exist, -float("inf"))
        maximum = tl.max(their_maxima, 0)
        total = tl.sum(tl.load(sums + others, exist, 0.0) * tl.exp(their_maxima - maximum), 0)
        values, places, inside = load_block(x, item, length, BLOCK)
        tl.store(y + places, tl.exp(values - maximum) / total, inside)


def is_valid(problem: tiletune.Softmax, knobs: dict[str, Any]) -> bool:
    length, block, lines = problem.shape[1], knobs["block"], knobs["lines"]
    most = limits().vector_bytes // 4
    if block < length:
        return bool(lines == 1 and 256 <= block <= most and length <= 1024 * block)
    # A block is cut down to the line, so only the first that holds the line is worth trying.
    return bool(block < max(2 * length, 256) and lines * block <= most)


@tiletune.tunable(
    "softmax",
    knobs={
        "block": [1024, 128, 256, 512, 2048, 4096, 8192, 16384, 32768],
        "lines": [1, 2, 4, 8, 16, 64],
        **COMPILER_KNOBS,
    },
    valid=is_valid,
    device=DEVICE,
)
def triton_softmax(
    x: torch.Tensor, out: torch.Tensor, *, block: int, lines: int, **options: Any
) -> None:
    if not (x.is_contiguous() and out.is_contiguous()):
        raise ValueError("triton_softmax takes dense tensors")
    length = x.shape[-1]
    count = x.numel() // length
    if length <= block:
        grid = (min(triton.cdiv(count, lines), limits().vector_programs),)
        whole_lines[grid](x, out, count, length, lines, triton.next_power_of_2(length), **options)
        return
    blocks = triton.cdiv(length, block)
    items = count * blocks
    maxima, sums = (x.new_empty(items, dtype=torch.float32) for _ in range(2))
    grid = (min(items, limits().vector_programs),)
    measure_blocks[grid](x, maxima, sums, items, length, block, **options)
    finish_blocks[grid](
        x, out, maxima, sums, items, length, block, triton.next_power_of_2(blocks), **options
    )
