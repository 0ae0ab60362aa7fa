"""Times an f16 product through aclnn, as a framework would call it: aclnn_model.py M N K.

It needs only the toolkit, and prints the time in microseconds. A wrong output is an error.
"""

import ctypes
import os
import statistics
import struct
import sys
from ctypes import byref, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

F16, ND, TO_DEVICE, TO_HOST, TIMED_EVENT = 1, 2, 1, 2, 8
LAUNCHES = 9
PATIENCE_MS = 20000


def open_libraries() -> ctypes.CDLL:
    folder = Path(os.environ["ASCEND_HOME_PATH"]) / "lib64"
    is_split = (folder / "libopapi_nn.so").exists()
    for name in ("ascendcl", "nnopbase", *(("opapi_math", "opapi_nn") if is_split else ("opapi",))):
        ctypes.CDLL(str(folder / f"lib{name}.so"), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)


ACL = open_libraries()


def call(name: str, *arguments: Any) -> None:
    if code := getattr(ACL, name)(*arguments):
        sys.exit(f"{name} returned {code}")


def create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def matrix(rows: int, columns: int, row: list[float]) -> tuple[c_void_p, c_void_p]:
    """A tensor whose rows all equal `row`, and its memory."""
    values = struct.pack(f"{columns}e", *row) * rows
    size = c_size_t(len(values))
    memory = create("aclrtMalloc", size, 0)
    call("aclrtMemcpy", memory, size, values, size, TO_DEVICE)
    sizes, strides, rank = (c_int64 * 2)(rows, columns), (c_int64 * 2)(columns, 1), c_uint64(2)
    ACL.aclCreateTensor.restype = c_void_p
    tensor = ACL.aclCreateTensor(sizes, rank, F16, strides, c_int64(0), ND, sizes, rank, memory)
    return c_void_p(tensor), memory


def main(m: int, n: int, k: int) -> None:
    call("aclInit", None)
    call("aclrtSetDevice", 0)
    stream = create("aclrtCreateStream")
    start, end = (create("aclrtCreateEventExWithFlag", TIMED_EVENT) for _ in range(2))
    # Powers of two keep every sum exact, in whatever order it is added.
    weights = [2.0 ** -(6 + column % 4) for column in range(n)]
    (a, _), (b, _) = matrix(m, k, [1.0] * k), matrix(k, n, weights)
    c, output = matrix(m, n, [float("nan")] * n)
    times = []
    for _ in range(LAUNCHES):
        size, plan, elapsed_ms = c_uint64(), c_void_p(), ctypes.c_float()
        call("aclnnMatmulGetWorkspaceSize", a, b, c, ctypes.c_int8(0), byref(size), byref(plan))
        workspace = create("aclrtMalloc", c_size_t(max(size.value, 32)), 0)
        call("aclrtRecordEvent", start, stream)
        call("aclnnMatmul", workspace, size, plan, stream)
        call("aclrtRecordEvent", end, stream)
        call("aclrtSynchronizeStreamWithTimeout", stream, PATIENCE_MS)
        call("aclrtEventElapsedTime", byref(elapsed_ms), start, end)
        call("aclrtFree", workspace)
        times.append(1000 * elapsed_ms.value)
    result = ctypes.create_string_buffer(2 * m * n)
    call("aclrtMemcpy", result, c_size_t(len(result)), output, c_size_t(len(result)), TO_HOST)
    if result.raw != struct.pack(f"{n}e", *(k * weight for weight in weights)) * m:
        sys.exit("the output is wrong")
    print(f"time_us {statistics.median(times)}", flush=True)
    # The runtime may crash in its destructors unless it is shut down piece by piece.
    os._exit(0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
