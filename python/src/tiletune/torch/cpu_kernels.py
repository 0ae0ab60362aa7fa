"""The built-in kernels, prepared from a store's answers and launched on PyTorch's threads."""

import ctypes
import functools

import torch

from tiletune import runtime
from tiletune.model import Problem, TiletuneError
from tiletune.torch.source import Source

# A layer that meets ever new shapes drops its prepared kernels at this number, to bound memory.
MOST_PREPARED = 4096


@functools.cache
def _threads() -> int:
    # A name is also looked for in the libraries that this one has loaded.
    library = ctypes.CDLL(torch._C.__file__)
    # The first of these came with PyTorch 2.10.
    for name, borrow in (
        ("torch_parallel_for", runtime.borrow_threads),
        ("GOMP_parallel", runtime.borrow_openmp),
    ):
        if (function := getattr(library, name, None)) is not None:
            return borrow(ctypes.cast(function, ctypes.c_void_p).value or 0)
    raise TiletuneError(
        "FAILED_PRECONDITION", f"PyTorch {torch.__version__} is older than 2.10, and has no OpenMP"
    )


def default_kernel(problem: Problem) -> runtime.Kernel:
    return runtime.Kernel(problem, None, torch.get_num_threads(), _threads())


def prepare(source: Source, problem: Problem) -> runtime.Kernel:
    """The best known kernel for a canonical problem. It waits for no tuning, and notes a miss."""
    return runtime.Kernel(problem, source.find(problem)[0].raw, torch.get_num_threads(), _threads())
