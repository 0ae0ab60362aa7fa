"""Compares the outputs of tiletune's kernels with PyTorch's, before a model gets to see any."""

import math

import torch
from torch import Tensor

from tiletune.torch import softmax
from tiletune.torch.layers import plain_product
from tiletune.torch.products import Int8Product, Product, quantize_rows
from tiletune.torch.survey import SeenLayer

# A layer that ran with more row counts than this is checked at some, which stand for the rest.
_MOST_CHECKED_SIZES = 4


def error_of(out: Tensor, expected: Tensor) -> float:
    """The norm of the difference over the norm of what was expected. NaN if either has one."""
    scale = expected.float().norm().clamp_min(torch.finfo(torch.float32).tiny)
    return float((out.float() - expected.float()).norm() / scale)


def error_by_rows(out: Tensor, expected: Tensor) -> float:
    """Like `error_of`, but a row that is above the median counts no more than the median one."""
    norms = expected.float().norm(dim=-1, keepdim=True)
    scales = norms.clamp_min(norms.median()).clamp_min(torch.finfo(torch.float32).tiny)
    return error_of(out.float() / scales, expected.float() / scales)


def tolerance_of(dtype: torch.dtype) -> float:
    """Two roundings of the output, and room for another order of the sums."""
    return float(max(2 * torch.finfo(dtype).eps, 2e-5))


def _plain(layer: SeenLayer, x: Tensor) -> Tensor:
    return plain_product(x, layer.module.weight, layer.module.bias, layer.problem.trans_b)


def survives_int8(layer: SeenLayer) -> bool:
    """Whether rounding a layer's weight and real input to int8 leaves its output close."""
    assert layer.sample is not None
    weight, bias = layer.module.weight.data, layer.module.bias
    x, x_scales = quantize_rows(layer.sample.contiguous())
    w, w_scales = quantize_rows((weight if layer.problem.trans_b else weight.t()).contiguous())
    out = x.float() @ w.float().t() * w_scales * x_scales[:, None] + (0 if bias is None else bias)
    return error_by_rows(out, _plain(layer, layer.sample)) <= Int8Product.tolerance


def is_right(product: Product, error: float) -> bool:
    return error <= max(tolerance_of(product.dtype), product.tolerance)


def _output(product: Product, layer: SeenLayer, held: object, x: Tensor) -> Tensor:
    bias = layer.module.bias
    return product.multiply(x, held, None if bias is None else bias.data.contiguous())


def is_right_on_random(product: Product, layer: SeenLayer) -> bool:
    weight, sizes = layer.module.weight.data, sorted(layer.rows)
    held, generator = product.hold(weight), torch.Generator().manual_seed(0)
    for rows in sizes[:: -math.ceil(len(sizes) / _MOST_CHECKED_SIZES)]:
        x = torch.randn(rows, product.layer.k, generator=generator, device="cpu")
        x = x.to(weight.device, weight.dtype)
        if not is_right(product, error_of(_output(product, layer, held, x), _plain(layer, x))):
            return False
    return True


def error_on_sample(product: Product, layer: SeenLayer, rows: int = 0) -> float:
    """The error on the layer's own weight and real input, by default at an M that it has seen."""
    assert layer.sample is not None
    rows = rows or min((m for m in layer.rows if m >= len(layer.sample)), default=max(layer.rows))
    x = layer.sample.repeat(-(-rows // len(layer.sample)), 1)[-rows:].contiguous()
    out = _output(product, layer, product.hold(layer.module.weight.data), x)
    return error_by_rows(out, _plain(layer, x))


def softmax_is_right(softmaxes: softmax.Softmaxes, call: softmax.Call) -> bool:
    shape, dtype, axis, out_dtype = call
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0), device="cpu").to(dtype)
    expected = torch.softmax(x, axis, dtype=out_dtype)
    return error_of(softmaxes.run(call, x), expected) <= tolerance_of(out_dtype)
