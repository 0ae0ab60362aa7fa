"""A library that knows nothing of tiletune. The times of its configs are made up."""

import math

import torch
import triton
import triton.language as tl
from clock import spend

benchmarks = []


def bench(trial, quantiles):
    benchmarks.append(trial())
    return [1.0] * 3


def cost(named):
    """The best block is 128, which no list has."""
    spend(300 + 200 * abs(math.log2(named["BLOCK"] / 128)))


def configs(*blocks):
    return [triton.Config({"BLOCK": block}, pre_hook=cost) for block in blocks]


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < (n + BLOCK if WHOLE else n)
    tl.store(out + places, 2 * tl.load(x + places, inside), inside)


class OwnTuner(triton.runtime.Autotuner):
    """Chooses by itself, as FlagGems' tuner does."""

    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        key = self.nargs["n"]
        if key not in self.cache:
            timings = {
                c: self._bench(*args, config=c, **kwargs) for c in self.prune_configs(kwargs)
            }
            self.cache[key] = min(timings, key=timings.get)
        self.best_config = self.cache[key]
        return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())


whole = triton.heuristics({"WHOLE": lambda named: named["n"] % named["BLOCK"] == 0})(scale)
stock = triton.autotune(configs(16, 64, 32), ["n"], do_bench=bench)(whole)
own = OwnTuner(whole, whole.arg_names, configs(16, 64), ["n"], None, None, do_bench=bench)


class Sizes:
    def __init__(self, x):
        self.x = x


def double(x, tuner=stock):
    """Returns the block that was used."""
    out, sizes = torch.zeros(x.shape, dtype=x.dtype), Sizes(x)
    tuner[lambda meta: (triton.cdiv(sizes.x.numel(), meta["BLOCK"]),)](x, out, x.numel())
    assert torch.equal(out, 2 * x)
    return tuner.best_config.kwargs["BLOCK"]


@triton.jit
def row_sums(x, out, used, width, stride, BLOCK_N: tl.constexpr):
    sums = tl.zeros((BLOCK_N,), tl.float32)
    for first in range(0, width, BLOCK_N):
        places = first + tl.arange(0, BLOCK_N)
        sums += tl.load(x + tl.program_id(0) * stride + places, places < width, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(sums))


@triton.jit
def negate(x, out, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, -tl.load(x + places, places < n), places < n)


def sum_rows(x):
    out = torch.empty(len(x))
    row_sums[(len(x),)](x, out, None, x.shape[1], x.stride(0), 8)
    assert torch.allclose(out, x.sum(1))


def negated(x):
    out = torch.empty_like(x)
    negate[(triton.cdiv(len(x), 32),)](x, out, len(x), BLOCK=32)
    assert torch.equal(out, -x)


@triton.jit
def add_first(x, length, total, BLOCK: tl.constexpr):
    """Right only if BLOCK covers the length."""
    places = tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + places, places < tl.load(length), 0.0)))


accumulate = triton.autotune(configs(64, 128), [], reset_to_zero=["total"], do_bench=bench)(
    add_first
)
