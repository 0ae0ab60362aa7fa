"""Kernels with faults planted in them, which tuning must survive."""

from typing import Any

import torch
import triton
import triton.language as tl

import tiletune.triton

ILLEGAL_ACCESS, WRONG_RESULT = 1, 2


@triton.jit
def double(x, out, count, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = 2 * tl.load(x + places, places < count)
    if FAULT == 1:
        tl.store(out + places.to(tl.int64) + (1 << 50), values)
    if FAULT == 2:
        values += tl.where(places == 77, 1.0, 0.0)
    tl.store(out + places, values, places < count)


@tiletune.tunable(
    sizes=["count"],
    inputs=lambda count: (torch.randn(count), torch.empty(count)),
    reference=lambda x, out: 2 * x,
    sizes_of=lambda x, out: x.shape,
    knobs={"fault": [0, ILLEGAL_ACCESS, WRONG_RESULT], "block": [128, 1024]},
    valid=lambda _, knobs: knobs["fault"] == 0 or knobs["block"] == 1024,
    device=tiletune.triton.device(),
)
def planted(x: Any, out: Any, *, fault: int, block: int) -> None:
    double[(triton.cdiv(len(x), block),)](x, out, len(x), block, fault)


drop_in = tiletune.triton.autotune(
    [
        triton.Config({"BLOCK": block, "FAULT": fault})
        for block, fault in ((128, 0), (1024, 0), (1024, WRONG_RESULT))
    ],
    key=["count"],
)(double)
