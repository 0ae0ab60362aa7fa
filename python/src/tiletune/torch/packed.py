"""Weights that are held only in packed form, and turn plain again when anything needs them."""

import contextlib
import ctypes
import mmap
import threading
import weakref
from typing import Any

import torch
from torch import Tensor, nn

from tiletune.runtime import Kernel

# Small weights share mappings of this size, so that they too can lie on huge pages.
_CHUNK_BYTES = 32 * 2**20
# Linux's advice to drop pages that can be read again. It leaves all contents as they are.
_MADV_PAGEOUT = 21
# What a packed parameter can say of itself without being unpacked.
_FACTS = frozenset(
    [
        "__hash__",
        "__len__",
        "device",
        "dim",
        "dtype",
        "element_size",
        "get_device",
        "grad",
        "grad_fn",
        "is_complex",
        "is_cpu",
        "is_cuda",
        "is_floating_point",
        "is_leaf",
        "is_meta",
        "is_nested",
        "is_quantized",
        "is_sparse",
        "itemsize",
        "layout",
        "nbytes",
        "ndim",
        "ndimension",
        "nelement",
        "numel",
        "requires_grad",
        "requires_grad_",
        "shape",
        "size",
    ]
)
_STRIP_COLUMNS = 16

_libc = ctypes.CDLL(None)
# Held while a parameter changes form.
_changing = threading.RLock()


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
    with _changing:
        packed = _arena.take(kernel.packed_bytes)
    kernel.pack(plain.data_ptr(), packed.data_ptr())
    return packed


def page_out(tensor: Tensor) -> None:
    """Stops a dense tensor from counting as resident, if it is a view of a checkpoint's file."""
    start = -(-tensor.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
    size = (tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(max(size, 0)), _MADV_PAGEOUT)


def trim_heap() -> None:
    """Gives the memory of freed weights back to the system, which glibc would keep."""
    _libc.malloc_trim(0)


class Packing:
    """The values of a packed parameter. Whoever launches on `address` must hold this object."""

    def __init__(self, kernel: Kernel, plain: Tensor, trans_b: bool) -> None:
        self.trans_b = trans_b
        self.dtype = plain.dtype
        self._kernel, self._shape = kernel, plain.shape
        self._bytes = pack_copy(kernel, plain)
        self.address = self._bytes.data_ptr()
        self.last_copy: tuple[int, weakref.ref[Tensor]] | None = None

    def unpacked(self) -> Tensor:
        with torch.inference_mode(False):
            plain = torch.empty(self._shape, dtype=self.dtype, device="cpu")
        self._kernel.unpack(self.address, plain.data_ptr())
        return plain

    def rows(self, indices: Tensor) -> Tensor:
        """Rows of an [N, K] weight. kernels/cpu/simd/strip_ops.h has the layout."""
        n, k = self._shape
        in_a_step = 2 if self.dtype == torch.bfloat16 else 1
        strips = self._bytes.view(self.dtype).view(
            -(-n // _STRIP_COLUMNS), -1, _STRIP_COLUMNS, in_a_step
        )
        flat = indices.flatten()
        if flat.numel() > 0 and not 0 <= int(flat.min()) <= int(flat.max()) < n:
            raise IndexError("index out of range in self")
        rows = strips[flat // _STRIP_COLUMNS, :, flat % _STRIP_COLUMNS].flatten(1)
        return rows[:, :k].contiguous().view(*indices.shape, k)


class PackedParameter(nn.Parameter):  # type: ignore[misc]
    """The class of a parameter while it is packed. It stays the same object, so ties hold.

    Any use but a question about its shape or type first makes it a plain parameter again. Its own
    data is one NaN, which only code that goes around PyTorch's overrides can see.
    """

    packing: Packing

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = getattr(func.__self__, "__name__", "")
        if name in _FACTS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        _unpack_all([args, kwargs])
        return func(*args, **kwargs)

    def _plain_twin(self) -> nn.Parameter:
        return nn.Parameter(self.packing.unpacked(), self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Parameter:
        return self._plain_twin()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain_twin().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._plain_twin())


def _unpack_all(value: object) -> None:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _unpack_all(item)
    else:
        unpack(value)


def pack(parameter: nn.Parameter, kernel: Kernel, trans_b: bool) -> None:
    """Replaces a plain parameter's values by their packed form."""
    with _changing, torch.inference_mode(False):
        if type(parameter) is not nn.Parameter:
            return
        plain = parameter.data.contiguous()
        parameter.packing = Packing(kernel, plain, trans_b)
        parameter.__class__ = PackedParameter
        with torch._C.DisableTorchFunctionSubclass():
            parameter.data = plain.new_full((), torch.nan).expand(plain.shape)
        page_out(plain)


def unpack(parameter: object) -> None:
    """Makes a packed parameter plain. Anything else is left as it is."""
    with _changing:
        if type(parameter) is PackedParameter:
            with torch._C.DisableTorchFunctionSubclass():
                parameter.data = parameter.packing.unpacked()
            parameter.__class__ = nn.Parameter
            del parameter.packing


def has_aliases(parameter: nn.Parameter) -> bool:
    """Whether another tensor or a graph of gradients may yet use a plain parameter's memory."""
    storage = parameter.untyped_storage()
    # The parameter and `storage` are two users.
    return bool(torch._C._storage_Use_Count(storage._cdata) > 2 or parameter._use_count() > 1)


def copy_for_state(parameter: PackedParameter, state: object) -> Tensor:
    """A plain copy for a state_dict. Within one, tied weights get the same memory."""
    packing = parameter.packing
    earlier = (
        packing.last_copy[1]() if packing.last_copy and packing.last_copy[0] == id(state) else None
    )
    if earlier is not None:
        return earlier.detach()
    copy = packing.unpacked()
    packing.last_copy = id(state), weakref.ref(copy)
    return copy
