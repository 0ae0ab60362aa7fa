"""Which of PyTorch's operators are problems, for `record` and for `tiletune run`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Problem
from tiletune.torch.problems import dtype_of, matmul_of, softmax_of

Arguments = dict[str, Any]


def _quantised(given: Arguments, out: Tensor) -> Problem:
    problem = matmul_of(given["x1"], given["x2"], out, given.get("bias"))
    if problem.dtype != "i8":
        raise Unsupported("on packed int4")
    if out.dtype == torch.int32:
        return problem
    per_token = given.get("pertoken_scale") is not None
    bias_dtype = dtype_of(given["bias"]) if problem.bias else None
    return replace(
        problem, scales="channel,token" if per_token else "channel", bias_dtype=bias_dtype
    )


def _softmax(given: Arguments, out: Tensor) -> Problem:
    return softmax_of(given["self"], given["dim"], out)


def _linear(given: Arguments, out: Tensor) -> Problem:
    weight = torch.atleast_2d(given["weight"]).t()
    if torch.is_autocast_enabled(out.device.type if not out.is_meta else "cpu"):
        weight = torch.empty_like(weight, dtype=out.dtype, device="meta")
    problem = matmul_of(given["input"], weight, out, given.get("bias"))
    return replace(problem, trans_b=weight.stride(0) == 1, bias_dtype=None)


def _matmul(given: Arguments, out: Tensor) -> Problem:
    if given["other"].ndim < 2:
        raise Unsupported("with a vector")
    return matmul_of(given["self"], given["other"], out)


# What these two become depends on the device and on strides, so their parts are not looked at. A
# linear layer may become a batched product with a separate bias. On `meta`, fused attention becomes
# products and a softmax that no real device runs.
LINEAR, ATTENTION = "aten::linear", "aten::scaled_dot_product_attention"
# torch_npu runs this as one operator. Elsewhere its parts are what runs.
MATMUL = "aten::matmul"

# The operators that are problems, by name. Each entry takes the arguments by their names in the
# operator's schema, and the result.
OPERATORS: dict[str, Callable[[Arguments, Tensor], Problem]] = {
    LINEAR: _linear,
    MATMUL: _matmul,
    "aten::mm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::_int_mm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::bmm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::addmm": lambda x, out: matmul_of(x["mat1"], x["mat2"], out, x["self"]),
    "aten::_addmm_activation": lambda x, out: matmul_of(x["mat1"], x["mat2"], out, x["self"]),
    "aten::baddbmm": lambda x, out: matmul_of(x["batch1"], x["batch2"], out),
    "aten::mv": lambda x, out: matmul_of(x["vec"], x["self"].t(), out),
    "aten::addmv": lambda x, out: matmul_of(x["vec"], x["mat"].t(), out, x["self"]),
    "aten::_softmax": _softmax,
    "aten::_safe_softmax": _softmax,
    "npu::npu_linear": lambda x, out: matmul_of(x["input"], x["weight"].t(), out, x.get("bias")),
    "npu::npu_quant_matmul": _quantised,
}
# Parts of the names of other operators that multiply matrices, and so are worth a note.
_OTHER_PRODUCTS = ("_mm", "gemm", "matmul", "linear_", "_linear", "addbmm", "_rnn", "lstm")


def is_other_product(name: str) -> bool:
    return any(part in name for part in _OTHER_PRODUCTS) and "linear1d" not in name


def problem_of(operator: Any, args: Any, kwargs: Arguments, out: Tensor) -> Problem:
    """Raises Unsupported, with words that follow the operator's name."""
    schema = operator._schema
    given = {**dict(zip((own.name for own in schema.arguments), args, strict=False)), **kwargs}
    return OPERATORS[schema.name](given, out)
