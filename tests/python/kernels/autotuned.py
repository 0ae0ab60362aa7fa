"""Triton kernels under the drop-in, whose times are made up."""

import os
from pathlib import Path

import triton
import triton.language as tl
from clock import spend

import tiletune.triton

FOLDER = Path(os.environ["TEST_FOLDER"])


def costing(microseconds, **settings):
    return triton.Config(settings, pre_hook=lambda named: spend(microseconds))


@triton.jit
def doubled(x):
    return 2 * x


@tiletune.triton.autotune(
    configs=[
        costing(900, BLOCK=16, FAULT=0),
        costing(950, BLOCK=8, FAULT=0),
        costing(600, BLOCK=32, FAULT=0),
        costing(300, BLOCK=64, FAULT=1),
        costing(300, BLOCK=64, FAULT=2),
        costing(310, BLOCK=128, FAULT=0),
    ],
    key=["count", "mode"],
    prune_configs_by={
        "early_config_prune": lambda configs, named, **_: [
            config for config in configs if config.kwargs["BLOCK"] <= named["count"]
        ]
    },
)
@triton.heuristics({"WIDTH": lambda named: named["BLOCK"]})
@triton.jit
def apply(
    x, out, count, function: tl.constexpr, mode: tl.constexpr,
    BLOCK: tl.constexpr, FAULT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = function(tl.load(x + places, places < count))
    if FAULT == 1:
        values += tl.where(places == 5, 0.1, 0.0)
    tl.store(out + places, values, places < count - (FAULT == 2))


def log(name):
    with (FOLDER / "hooks").open("a") as file:
        print(name, file=file)


@tiletune.triton.autotune(
    [costing(900, BLOCK=16), costing(400, BLOCK=32)],
    ["count"],
    reset_to_zero=["total"],
    restore_value=["x"],
)
@triton.jit
def drain(x, total, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + places, places < count, 0.0)))
    tl.store(x + places, 0.0, places < count)


def own_bench(trial, quantiles):
    trial()
    return [0.5, 0.5, 0.5]


@tiletune.triton.autotune(
    [triton.Config({"BLOCK": block}) for block in (16, 32, 64)],
    ["count"],
    prune_configs_by={"perf_model": lambda BLOCK, **_: -BLOCK, "top_k": 2},
    pre_hook=lambda named, reset_only=False: log("reset" if reset_only else "pre"),
    post_hook=lambda named, exception: log("post"),
    do_bench=own_bench,
    cache_results=True,
)
@triton.jit
def hooked(out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, places, places < count)


@tiletune.triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 256, 32)], ["count"])
@triton.jit
def copy(x, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places, places < count), places < count)


@triton.jit
def summarise(x, same_x, largest, signs, HALF: tl.constexpr):
    """With HALF 1 the maximum covers only half of x, and with HALF 2 the signs do."""
    places = tl.arange(0, 16)
    values = tl.load(x + places)
    tl.atomic_max(largest, tl.max(tl.where(places < 16 - 8 * (HALF == 1), values, 0.0)))
    tl.store(signs + places, tl.load(same_x + places) > 0, places < 16 - 8 * (HALF == 2))
