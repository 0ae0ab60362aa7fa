"""A program that knows nothing of tiletune, with a Triton kernel and a matmul: M N K DEVICE.

It prints the matmul's time in microseconds. A wrong output is an error.
"""

import importlib
import sys
import time

import torch
import triton
import triton.language as tl

LAUNCHES = 50


@triton.autotune([triton.Config({"BLOCK": block}) for block in (512, 1024, 4096)], key=["count"])
@triton.jit
def double(x, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, 2 * tl.load(x + places, places < count), places < count)


def main(m: int, n: int, k: int, device: str) -> None:
    if device == "npu":
        importlib.import_module("torch_npu")
    a = torch.ones(m, k, dtype=torch.float16, device=device)
    b = torch.full((k, n), 2.0**-8, dtype=torch.float16, device=device)
    if not torch.equal((a @ b).cpu(), torch.full((m, n), k / 256, dtype=torch.float16)):
        sys.exit("the matmul's output is wrong")
    start = time.perf_counter()
    products = [a @ b for _ in range(LAUNCHES)]
    products[-1].cpu()
    print(f"time_us {1e6 * (time.perf_counter() - start) / LAUNCHES}", flush=True)

    x = torch.randn(m * k).to(device)
    out = torch.empty_like(x)
    double[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, out, len(x))
    if not torch.equal(out.cpu(), 2 * x.cpu()):
        sys.exit("the Triton kernel's output is wrong")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
