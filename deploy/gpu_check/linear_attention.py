"""A program that uses flash-linear-attention, and knows nothing of tiletune.

It prints the seconds of its first pass, and the microseconds of its kernels in a later one.
"""

import os
import time

import torch
import triton.testing
from fla.modules.norm.l2norm import l2norm
from fla.ops.common.chunk_scaled_dot_kkt import chunk_scaled_dot_kkt_fwd
from fla.ops.utils import chunk_local_cumsum

REHEARSES = bool(os.environ.get("TRITON_INTERPRET"))
shape = (1, 64, 1, 32) if REHEARSES else (4, 4096, 16, 128)
device, dtype = ("cpu", torch.float32) if REHEARSES else ("cuda", torch.bfloat16)
keys = torch.randn(shape, device=device, dtype=dtype)
gates = -torch.rand(shape[:-1], device=device) / 16


def work() -> torch.Tensor:
    sums = chunk_local_cumsum(gates, chunk_size=64)
    return sums if REHEARSES else chunk_scaled_dot_kkt_fwd(k=l2norm(keys), g=sums, beta=gates.exp())


def seconds_of_work() -> float:
    start = time.perf_counter()
    work().sum().item()
    return time.perf_counter() - start


first = seconds_of_work()
# A graph leaves Python's time out.
later = 1000 * seconds_of_work() if REHEARSES else triton.testing.do_bench_cudagraph(work)
print(first, 1000 * later)
