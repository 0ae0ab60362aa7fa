"""Works out which problem a call's arrays make. The arrays are NumPy's or PyTorch's."""

import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Dtype, Matmul, Softmax

DTYPES: dict[str, Dtype] = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "int8": "i8",
    "int32": "i32",
}


def _dtype(array: Any) -> Dtype:
    name = str(array.dtype).removeprefix("torch.")
    if name not in DTYPES:
        raise Unsupported(f"no problem has the type {name}")
    return DTYPES[name]


def _storage(array: Any) -> tuple[bool, int | None]:
    """Whether a matrix is a transposed view, and its leading dimension if its rows are padded."""
    is_numpy = hasattr(array, "strides")
    strides = [step // array.itemsize for step in array.strides] if is_numpy else array.stride()
    (rows, columns), (row_step, column_step) = array.shape[-2:], strides[-2:]
    if row_step == 1 and rows > 1 and columns > 1:
        return True, column_step if column_step > rows else None
    return False, row_step if row_step > columns and rows > 1 and column_step == 1 else None


def matmuls_of(
    a: Any, b: Any, out: Any, options: Mapping[str, Any], parameters: Container[str]
) -> Iterator[tuple[Matmul, dict[str, bool]]]:
    """Each problem that the shapes fit, with the transpositions that make them fit it.

    An operand that is a transposed view lies in memory as a transposed one does, and so makes the
    same problem, if the kernel has a parameter by which tuning can tell it of that transposition.
    """
    if min(a.ndim, b.ndim, out.ndim) < 2:
        return
    m, n = out.shape[-2:]
    batch = math.prod(out.shape[:-2])
    (a_is_view, lda), (b_is_view, ldb) = _storage(a), _storage(b)
    if a_is_view and "trans_a" not in parameters:
        a_is_view, lda = False, None
    if b_is_view and "trans_b" not in parameters:
        b_is_view, ldb = False, None
    bias = options.get("bias")
    for trans_a, trans_b in ((False, False), (False, True), (True, False), (True, True)):
        flags = {"trans_a": trans_a, "trans_b": trans_b}
        rows, k = a.shape[-2:][:: -1 if trans_a else 1]
        is_contradicted = any(bool(options.get(name, flag)) != flag for name, flag in flags.items())
        if rows != m or tuple(b.shape[-2:]) != ((n, k) if trans_b else (k, n)) or is_contradicted:
            continue
        yield (
            Matmul(
                m=m,
                n=n,
                k=k,
                dtype=_dtype(a),
                out_dtype=_dtype(out),
                trans_a=trans_a != a_is_view,
                trans_b=trans_b != b_is_view,
                bias=bias is not None,
                bias_dtype=None if bias is None else _dtype(bias),
                activation=options.get("activation") or "none",
                batch=batch,
                shared_b=batch > 1 and b.ndim == 2,
                lda=lda,
                ldb=ldb,
                ldc=_storage(out)[1],
            ),
            flags,
        )


def softmax_of(x: Any, out: Any, axis: int) -> Softmax:
    axis %= x.ndim
    before, after = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    shape = (before, x.shape[axis]) if after == 1 else (before, x.shape[axis], after)
    return Softmax(shape, axis=1, dtype=_dtype(x), out_dtype=_dtype(out))
