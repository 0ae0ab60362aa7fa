"""Triton kernels of which some configs are wrong, crash or hang. Their times are made up."""

import os

import torch
import triton
import triton.language as tl
from clock import spend

import tiletune.triton

FACTOR = tl.constexpr(int(os.environ.get("FACTOR", 2)))


def config(block, hook=None):
    return triton.Config({"BLOCK": block}, pre_hook=hook or (lambda _: spend(300 + 6400 / block)))


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr):
    """Right only if BLOCK divides n, since the grid is rounded down."""
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places) * FACTOR)


def run(tuner, x, out=None):
    """The block that was used, and whether the result is right."""
    out = torch.zeros_like(x) if out is None else out
    tuner[lambda meta: (len(x) // meta["BLOCK"],)](x, out, len(x))
    return tuner.best_config.kwargs["BLOCK"], torch.equal(out, FACTOR.value * x)


def tuner_of(*configs):
    return tiletune.triton.autotune(configs, ["n"])(scale)
