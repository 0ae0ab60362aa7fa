"""The CPU kernels, through the C ABI that <tiletune/runtime.h> documents."""

import ctypes
import functools
import json
import struct
import threading
import weakref
from ctypes import c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path

from tiletune.model import Answer, Json, Problem, TiletuneError, problem_json

_LIBRARY = "libtiletune_runtime.so.1"
_POINTER_TO_HANDLE = ctypes.POINTER(c_void_p)
_FUNCTIONS = {
    "last_error": (c_char_p, []),
    "target": (c_char_p, []),
    "kernel_version": (c_char_p, []),
    "prepare": (c_int32, [c_char_p, c_char_p, c_int32, _POINTER_TO_HANDLE]),
    "release": (None, [c_void_p]),
    "answer": (c_char_p, [c_void_p]),
    "workspace_bytes": (c_int64, [c_void_p]),
    "packed_bytes": (c_int64, [c_void_p]),
    "pack": (c_int32, [c_void_p] * 3),
    "unpack": (c_int32, [c_void_p] * 3),
    "quantize_rows": (c_int32, [c_int32, c_void_p, c_int64, c_int64, c_void_p, c_void_p]),
    "borrow_threads": (c_int32, [c_void_p, c_void_p, _POINTER_TO_HANDLE]),
    "launch": (c_int32, [c_void_p, c_char_p, c_void_p, c_int64, c_void_p]),
}
_DTYPE_NUMBERS = {"f32": 1, "f16": 2, "bf16": 3}
# The bytes of a tiletune_operands. Unlike a shared ctypes.Structure, they are safe among threads.
_pack_operands = struct.Struct("6Pf4x").pack


@functools.cache
def library() -> ctypes.CDLL:
    bundled = Path(__file__).parent / "lib" / _LIBRARY
    try:
        loaded = ctypes.CDLL(str(bundled) if bundled.exists() else _LIBRARY)
    except OSError as error:
        raise TiletuneError("FAILED_PRECONDITION", f"{error}; the tiletune wheel has it") from None
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(loaded, f"tiletune_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def _check(code: int) -> None:
    if code != 0:
        name = "INVALID_ARGUMENT" if code == 3 else "INTERNAL"
        raise TiletuneError(name, library().tiletune_last_error().decode(errors="replace"))


def target() -> str:
    return str(library().tiletune_target().decode())


def kernel_version() -> str:
    return str(library().tiletune_kernel_version().decode())


def borrow_threads(parallel_for: int) -> int:
    """Threads for Kernel, from the address of a function like torch_parallel_for."""
    threads = c_void_p()
    _check(library().tiletune_borrow_threads(parallel_for, None, threads))
    return threads.value or 0


def quantize_rows(dtype: str, values: int, rows: int, columns: int, to: int, scales: int) -> None:
    _check(
        library().tiletune_quantize_rows(_DTYPE_NUMBERS[dtype], values, rows, columns, to, scales)
    )


class _Workspace(threading.local):
    """One for each thread, as large as any kernel that the thread has launched needs."""

    size = 0
    address = 0

    def grow(self, size: int) -> None:
        self.buffer = ctypes.create_string_buffer(size)
        self.size, self.address = size, ctypes.addressof(self.buffer)


_workspace = _Workspace()


class Kernel:
    """A problem bound to a tiling. Operands are given as addresses."""

    def __init__(self, problem: Problem, known: Json | None, cores: int, threads: int) -> None:
        """`known` is an answer for the problem or a near one, or None for the default tiling."""
        handle = c_void_p()
        answer = None if known is None else json.dumps(known).encode()
        text = json.dumps(problem_json(problem)).encode()
        _check(library().tiletune_prepare(text, answer, cores, handle))
        self._handle, self._threads = handle.value, threads
        release = weakref.finalize(self, library().tiletune_release, self._handle)
        release.atexit = False  # type: ignore[misc]
        self._launch = library().tiletune_launch
        self._workspace_bytes = library().tiletune_workspace_bytes(handle)
        self.packed_bytes: int = library().tiletune_packed_bytes(handle)

    @property
    def answer(self) -> Answer:
        return Answer(json.loads(library().tiletune_answer(self._handle)))

    def pack(self, plain: int, packed: int) -> None:
        _check(library().tiletune_pack(self._handle, plain, packed))

    def unpack(self, packed: int, plain: int) -> None:
        _check(library().tiletune_unpack(self._handle, packed, plain))

    def launch(
        self, a: int, b: int, bias: int, out: int, channel_scales: int = 0, token_scales: int = 0
    ) -> None:
        size = self._workspace_bytes
        if _workspace.size < size:
            _workspace.grow(size)
        operands = _pack_operands(a, b, bias, out, channel_scales, token_scales, 0.01)
        code = self._launch(self._handle, operands, _workspace.address, size, self._threads)
        if code:
            _check(code)
