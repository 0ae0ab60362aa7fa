"""Tunable matmuls that stand in for a linear layer."""

import numpy as np
import torch

import tiletune

calls = []


@tiletune.tunable("matmul", knobs={"rows": [64, 8]})
def bare(a, b, out, *, rows):
    calls.append(("bare", rows))
    for first in range(0, len(a), rows):
        np.matmul(a[first : first + rows], b, out=out[first : first + rows])


@tiletune.tunable("matmul", knobs={"rows": [64, 8]}, arrays="torch")
def full(a, b, out, *, bias=None, trans_b=False, rows):
    calls.append(("full", rows))
    for first in range(0, len(a), rows):
        torch.mm(a[first : first + rows], b.T if trans_b else b, out=out[first : first + rows])
    if bias is not None:
        out += bias


@tiletune.tunable("matmul", knobs={"rows": [64]}, arrays="torch")
def wrong(a, b, out, *, trans_b=False, rows):
    out.copy_(1.01 * a @ (b.T if trans_b else b))
