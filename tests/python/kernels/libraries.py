"""`libraries.py FOLDER WORK...` runs kernels of fla and Liger in two ranks, and saves the results.

It fails if Triton benchmarks anything.
"""

import sys
from pathlib import Path

import torch
import torch.multiprocessing
import triton
from torch.nn.functional import normalize


def inputs(*shapes):
    return [torch.randn(shape).requires_grad_() for shape in shapes]


def with_gradients(out, *leaves):
    out = out[0] if isinstance(out, tuple) else out
    return [out.detach(), *torch.autograd.grad(out, leaves, torch.randn_like(out))]


def norm(width):
    from fla.modules.norm.l2norm import l2norm

    (x,) = inputs((12, width))
    return with_gradients(l2norm(x), x)


def cumsum(width):
    from fla.ops.utils import chunk_local_cumsum

    return [chunk_local_cumsum(torch.randn(1, 64, width // 16), chunk_size=32)]


def activations(width):
    from fla.modules import activations as own

    results = []
    for function in (own.sigmoid, own.logsigmoid, own.swish):
        (x,) = inputs((4, width))
        results += with_gradients(function(x), x)
    x, y = inputs((4, width), (4, width))
    return results + with_gradients(own.swiglu(x, y), x, y)


def layer_norms(width):
    from fla.modules.norm.fused_norm_gate import rms_norm_gated
    from fla.modules.norm.layernorm import rms_norm

    x, gate, weight = inputs((8, width), (8, width), (width,))
    plain = with_gradients(rms_norm(x, weight, None), x, weight)
    return plain + with_gradients(rms_norm_gated(x, gate, weight, None), x, gate)


def reductions(width):
    from fla.ops.utils import chunk_local_cumsum, logsumexp_fwd, softmax_bwd, softmax_fwd

    x = torch.randn(1, 64, 1, width)
    probabilities = softmax_fwd(x[0, :4, 0])
    sums = logsumexp_fwd(x[0, :4, 0]), chunk_local_cumsum(x, chunk_size=32)
    return [probabilities, softmax_bwd(probabilities, x[0, 4:8, 0]), *sums]


def triangles(width):
    from fla.ops.common.chunk_scaled_dot_kkt import chunk_scaled_dot_kkt_fwd

    keys = normalize(torch.randn(1, 64, 1, width), dim=-1)
    return [chunk_scaled_dot_kkt_fwd(k=keys, beta=torch.rand(1, 64, 1))]


def experts(width):
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    leaves = inputs((8, width), (2, 64, width), (2, width, 32), (8, 1))
    chosen = torch.tensor([[0], [1]] * 4, dtype=torch.int32)
    return with_gradients(LigerFusedMoEFunction.apply(*leaves[:3], chosen, leaves[3]), *leaves)


def refuse(*args, **kwargs):
    raise AssertionError("Triton has benchmarked")


def rank(number, folder, works):
    triton.runtime.Autotuner._bench = refuse
    torch.manual_seed(number)
    # The ranks share most of their keys.
    results = [globals()[work](64 if number and work == works[0] else 32) for work in works]
    torch.save(results, Path(folder) / f"rank{number}.pt")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    torch.multiprocessing.spawn(rank, (sys.argv[1], sys.argv[2:]), nprocs=2)
