"""Times what a warm plain call adds to a launch, on kernels that do nothing."""

import statistics
import timeit

import numpy as np
import torch
import triton

import tiletune.triton

ROUNDS, CALLS = 31, 5000
KNOBS = {"block_m": [16, 32], "block_n": [16, 32], "block_k": [16, 32], "warps": [4, 8]}
GIVEN = {name: values[0] for name, values in KNOBS.items()}


def idle(a, b, out, *, bias=None, block_m, block_n, block_k, warps):
    pass


class IdleKernel:
    """Stands for a JITFunction, so that only its tuner is timed."""

    fn = staticmethod(idle)
    arg_names = ("a", "b", "out", "m", "n", "k", "s0", "s1", "s2", "s3", "s4", "s5", *KNOBS)

    def run(self, *args, **kwargs):
        pass


def report(name, call, bare):
    call()
    added = [
        (timeit.timeit(call, number=CALLS) - timeit.timeit(bare, number=CALLS)) / CALLS * 1e6
        for _ in range(ROUNDS)
    ]
    print(f"{name:28} {statistics.median(added):.2f} us")


def report_tunables(arrays, x):
    matmul = tiletune.tunable("matmul", knobs=KNOBS, arrays=arrays)(idle)
    parts = {"sizes": ["m", "k"], "inputs": print, "reference": print}
    custom = tiletune.tunable(knobs=KNOBS, sizes_of=lambda a, b, out: a.shape, **parts)(idle)
    bias = x[0]

    def bare():
        idle(x, x, x, **GIVEN)

    report(f"matmul, {arrays}", lambda: matmul(x, x, x), bare)
    report(f"matmul with a bias, {arrays}", lambda: matmul(x, x, x, bias=bias), bare)
    report(f"custom, {arrays}", lambda: custom(x, x, x), bare)


def report_tuner(name, autotune, **options):
    configs = [triton.Config({**GIVEN, "warps": warps}) for warps in KNOBS["warps"]]
    kernel = IdleKernel()
    tuner = autotune(configs, ["m", "n", "k"], **options)(kernel)
    x = torch.empty(8, 8)
    arguments = (x, x, x, *range(8, 17))
    report(
        name,
        lambda: tuner.run(*arguments, grid=(1,), warmup=False),
        lambda: kernel.run(*arguments, grid=(1,), warmup=False, **GIVEN),
    )


tiletune.serve_from(server="", bundle="")
report_tunables("numpy", np.empty((8, 8), "f4"))
report_tunables("torch", torch.empty(8, 8))
report_tuner("tiletune.triton.autotune", tiletune.triton.autotune)
report_tuner("triton.autotune", triton.autotune, do_bench=lambda call, quantiles: [1, 1, 1])
