"""A C matmul for the CPU. It needs a C compiler with OpenMP, as `cc` or in $CC.

tiletune --db t.db --load tiletune.examples.c_matmul \\
    tune matmul --m 64 --n 512 --k 512 --kernel c_matmul
"""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path
from typing import Any

import tiletune

SOURCE = Path(__file__).with_suffix(".c")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tiletune" / "c_matmul"
CORES = len(os.sched_getaffinity(0))


class Matrix(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("down", ctypes.c_long), ("across", ctypes.c_long))


def matrix(array: Any, is_transposed: bool = False) -> Matrix:
    down, across = array.strides[:: -1 if is_transposed else 1]
    return Matrix(array.ctypes.data, down // 4, across // 4)


@functools.cache
def load(tile_rows: int, tile_vectors: int, unroll: int) -> Any:
    """Compiles one variant into a cache that all processes share, and loads it."""
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC"]
    flags += [f"-DTILE_ROWS={tile_rows}", f"-DTILE_VECTORS={tile_vectors}", f"-DUNROLL={unroll}"]
    command = [os.environ.get("CC", "cc"), *flags]
    # The cache may be shared by hosts with other instructions.
    processor = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    features = [line for line in processor if line.startswith(("flags", "Features"))]
    digest = hashlib.sha256(repr((command, features, SOURCE.read_text())).encode()).hexdigest()
    library = CACHE / f"{digest[:20]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}.tmp")
        done = subprocess.run([*command, SOURCE, "-o", draft], capture_output=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode(errors="replace"))
        draft.replace(library)
    multiply = ctypes.CDLL(str(library)).Multiply
    multiply.argtypes = [Matrix] * 3 + [ctypes.c_long] * 6 + [ctypes.c_int] * 2
    return multiply


def is_valid(problem: tiletune.Matmul, knobs: dict[str, Any]) -> bool:
    is_plain = problem.dtype == problem.out_dtype == "f32" and problem.batch == 1
    # No processor has more than 32 vector registers for the sums.
    return is_plain and knobs["tile_rows"] * knobs["tile_vectors"] <= 28


# The first values make the plain loop that one would write first: a vector of C at a time, over all
# of K, on one core.
@tiletune.tunable(
    "matmul",
    knobs={
        "tile_rows": [1, 2, 3, 4, 5, 6, 8, 12],
        "tile_vectors": [1, 2, 3, 4],
        "unroll": [1, 2, 4],
        "block_rows": [1024, 2, 4, 8, 16, 32],
        "block_columns": [1024, 1, 2, 4, 8],
        "block_k": [65536, 32, 64, 128, 256, 512],
        "pack": [False, True],
        "threads": [1, 2, 4, 8, 16, 32, 64],
    },
    launch_only=["block_rows", "block_columns", "block_k", "pack", "threads"],
    valid=lambda problem, knobs: is_valid(problem, knobs) and knobs["threads"] <= CORES,
    compile=lambda _, **knobs: load(knobs["tile_rows"], knobs["tile_vectors"], knobs["unroll"]),
    files=[SOURCE],
)
def c_matmul(
    a: Any,
    b: Any,
    out: Any,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    tile_rows: int,
    tile_vectors: int,
    unroll: int,
    block_rows: int,
    block_columns: int,
    block_k: int,
    pack: bool,
    threads: int,
) -> None:
    (m, n), k = out.shape, a.shape[0 if trans_a else 1]
    shapes = (k, m) if trans_a else (m, k), (n, k) if trans_b else (k, n)
    if (a.shape, b.shape) != shapes or not a.dtype == b.dtype == out.dtype == "float32":
        raise ValueError("c_matmul takes float32 matrices whose shapes multiply")
    operands = matrix(a, trans_a), matrix(b, trans_b), matrix(out)
    multiply = load(tile_rows, tile_vectors, unroll)
    if multiply(*operands, m, n, k, block_rows, block_columns, block_k, pack, threads):
        raise MemoryError
