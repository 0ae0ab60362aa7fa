"""The packed form of a weight, and the memory that it lies in."""

import contextlib
import ctypes
import mmap
import threading
import weakref
from collections.abc import Callable

import torch
from torch import Tensor

from tiletune.runtime import Kernel

# Small weights share mappings of this size, so that they too can lie on huge pages.
_CHUNK_BYTES = 32 * 2**20
# Linux's advice to drop pages that can be read again. It leaves all contents as they are.
_MADV_PAGEOUT = 21
_STRIP_COLUMNS = 16

_libc = ctypes.CDLL(None)
_taking = threading.Lock()


class _Arena:
    def __init__(self) -> None:
        self._chunk: mmap.mmap | None = None
        self._used = 0

    def take(self, size: int) -> Tensor:
        """Bytes whose pages go back to the system when the tensor is freed."""
        span = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        if self._chunk is None or self._used + span > len(self._chunk):
            self._chunk = mmap.mmap(-1, max(span, _CHUNK_BYTES), mmap.MAP_PRIVATE)
            self._used = 0
            with contextlib.suppress(OSError):  # A kernel may have no huge pages.
                self._chunk.madvise(mmap.MADV_HUGEPAGE)
        taken = torch.frombuffer(self._chunk, dtype=torch.uint8, count=size, offset=self._used)
        release = weakref.finalize(taken, self._chunk.madvise, mmap.MADV_DONTNEED, self._used, span)
        release.atexit = False  # type: ignore[misc]
        self._used += span
        return taken


_arena = _Arena()


def pack_copy(kernel: Kernel, plain: Tensor) -> Tensor:
    """The packed form of a dense weight, as bytes."""
    with _taking:
        packed = _arena.take(kernel.packed_bytes)
    kernel.pack(plain.data_ptr(), packed.data_ptr())
    return packed


def page_out(tensor: Tensor) -> None:
    """Stops a tensor from counting as resident, if it is a view of a checkpoint's file."""
    if tensor.untyped_storage().resizable() or not tensor.is_contiguous():
        return
    start = -(-tensor.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    size = (tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(max(size, 0)), _MADV_PAGEOUT)


def trim_heap() -> None:
    """Gives the memory of freed weights back to the system, which glibc would keep."""
    _libc.malloc_trim(0)


class Packing:
    """A weight's values, which never change. Whoever launches on them must hold this object."""

    def __init__(self, kernel: Kernel, plain: Tensor, trans_b: bool) -> None:
        self.trans_b = trans_b
        self.dtype = plain.dtype
        self._kernel, self.shape = kernel, plain.shape
        self._bytes = pack_copy(kernel, plain)
        self.data_ptr: Callable[[], int] = self._bytes.data_ptr
        self.form = self.shape, self.dtype, trans_b

    def unpacked(self) -> Tensor:
        plain = torch.empty(self.shape, dtype=self.dtype, device="cpu")
        self._kernel.unpack(self.data_ptr(), plain.data_ptr())
        return plain

    def rows(self, indices: Tensor) -> Tensor:
        """Rows of an [N, K] weight. kernels/cpu/simd/strip_ops.h has the layout."""
        n, k = self.shape
        in_a_step = 2 if self.dtype == torch.bfloat16 else 1
        strips = self._bytes.view(self.dtype).view(
            -(-n // _STRIP_COLUMNS), -1, _STRIP_COLUMNS, in_a_step
        )
        flat = indices.flatten()
        if flat.numel() > 0 and not 0 <= int(flat.min()) <= int(flat.max()) < n:
            raise IndexError("index out of range in self")
        rows = strips[flat // _STRIP_COLUMNS, :, flat % _STRIP_COLUMNS].flatten(1)
        return rows[:, :k].contiguous().view(*indices.shape, k)
