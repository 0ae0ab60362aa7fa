"""Works out which problem a PyTorch operator's tensors make."""

import math

import torch
from torch import Tensor

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Dtype, Matmul, Softmax

DTYPES: dict[torch.dtype, Dtype] = {
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int8: "i8",
    torch.int32: "i32",
}
# torch_npu's numbers for the FRACTAL_NZ format, and for its forms with blocks of other widths.
_FRACTAL_NZ = 29
_OTHER_NZ = range(50, 55)


def dtype_of(tensor: Tensor) -> Dtype:
    if tensor.dtype not in DTYPES:
        raise Unsupported(f"in {tensor.dtype}")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unsupported("on a sparse or nested tensor")
    return DTYPES[tensor.dtype]


def _storage(matrix: Tensor) -> tuple[bool, int | None]:
    """Whether a matrix lies transposed, and its leading dimension if its stored rows are padded.

    PyTorch copies a matrix of any other strides first, which makes it dense.
    """
    (rows, columns), (row_step, column_step) = matrix.shape[-2:], matrix.stride()[-2:]
    if row_step == 1 and column_step >= rows > 1:
        return True, column_step if column_step > rows and columns > 1 else None
    return False, row_step if row_step > columns and rows > 1 and column_step == 1 else None


def _is_nz(tensor: Tensor) -> bool:
    number = torch.ops.npu.get_npu_format(tensor) if tensor.device.type == "npu" else None
    if number in _OTHER_NZ:
        raise Unsupported(f"on weights in the NZ format {number}")
    return bool(number == _FRACTAL_NZ)


def matmul_of(a: Tensor, b: Tensor, out: Tensor, bias: Tensor | None = None) -> Matmul:
    """The product of [..., M, K] and [..., K, N]. If B is one matrix, all rows of A count as M."""
    dtype, out_dtype = dtype_of(b), dtype_of(out)
    if out.numel() == 0 or b.numel() == 0:
        raise Unsupported("of no elements")
    k, n = b.shape[-2:]
    shares_b = b.ndim == 2 or all(s == 1 or d == 0 for s, d in zip(b.shape[:-2], b.stride()))  # noqa: B905
    batch = 1 if b.ndim == 2 else math.prod(out.shape[:-2])
    trans_a, lda = _storage(a) if a.ndim >= 2 and a.ndim == b.ndim else (False, None)
    trans_b, ldb = _storage(b)
    has_bias = bias is not None and bias.numel() == n and bias.shape[-1:] in ((), (n,))
    bias_dtype = dtype_of(bias) if bias is not None and has_bias else None
    return Matmul(
        m=out.numel() // n // batch,
        n=n,
        k=k,
        dtype=dtype,
        out_dtype=None if out_dtype == dtype else out_dtype,
        trans_a=trans_a,
        trans_b=trans_b,
        bias=has_bias,
        bias_dtype=None if bias_dtype == out_dtype else bias_dtype,
        batch=batch,
        shared_b=batch > 1 and shares_b,
        lda=lda,
        ldb=None if _is_nz(b) else ldb,
        b_format="nz" if _is_nz(b) else "nd",
    )


def softmax_of(x: Tensor, axis: int, out: Tensor) -> Softmax:
    if x.numel() == 0 or x.ndim == 0:
        raise Unsupported("of no elements")
    dtype, out_dtype = dtype_of(x), dtype_of(out)
    axis = -1 if axis in (-1, x.ndim - 1) else axis % x.ndim
    return Softmax(x.shape, axis, dtype, None if out_dtype == dtype else out_dtype)
