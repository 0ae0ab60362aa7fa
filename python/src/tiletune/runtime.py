"""Answers and the CPU kernels, through the C ABI that <tiletune/runtime.h> documents."""

import ctypes
import functools
import json
import os
import struct
import threading
import weakref
from collections.abc import Iterable
from ctypes import c_char_p, c_double, c_int32, c_int64, c_void_p
from pathlib import Path

from tiletune.model import (
    STATUS_NAMES,
    Answer,
    Json,
    PathLike,
    Problem,
    TiletuneError,
    problem_json,
)

_LIBRARY = "libtiletune_runtime.so.1"
_POINTER_TO_HANDLE = ctypes.POINTER(c_void_p)
_POINTER_TO_TEXT = ctypes.POINTER(c_char_p)
_FUNCTIONS = {
    "last_error": (c_char_p, []),
    "target": (c_char_p, []),
    "kernel_version": (c_char_p, []),
    "cann_version": (c_char_p, []),
    "describe_chip": (c_int32, [c_char_p, c_void_p]),
    "core_waits": (c_double, []),
    "open_answers": (c_int32, [_POINTER_TO_HANDLE]),
    "release_answers": (None, [c_void_p]),
    "add_bundle": (c_int32, [c_void_p, c_char_p, _POINTER_TO_TEXT]),
    "add_records": (c_int32, [c_void_p, c_char_p, c_int64, _POINTER_TO_TEXT]),
    "keep_table": (c_int32, [c_void_p, c_char_p]),
    "lookup": (c_int32, [c_void_p, c_char_p, _POINTER_TO_TEXT]),
    "why_unused": (c_int32, [c_void_p, c_char_p, _POINTER_TO_TEXT]),
    "write_bundle": (c_int32, [c_char_p, c_char_p]),
    "write_file": (c_int32, [c_char_p, c_char_p]),
    "prepare": (c_int32, [c_char_p, c_char_p, c_int32, _POINTER_TO_HANDLE]),
    "release": (None, [c_void_p]),
    "give_nan_if_masked": (c_int32, [c_void_p]),
    "answer": (c_char_p, [c_void_p]),
    "workspace_bytes": (c_int64, [c_void_p]),
    "packed_bytes": (c_int64, [c_void_p]),
    "pack": (c_int32, [c_void_p] * 3),
    "unpack": (c_int32, [c_void_p] * 3),
    "quantize_rows": (c_int32, [c_int32, c_void_p, c_int64, c_int64, c_void_p, c_void_p]),
    "borrow_openmp": (c_int32, [c_void_p, _POINTER_TO_HANDLE]),
    "borrow_threads": (c_int32, [c_void_p, c_void_p, _POINTER_TO_HANDLE]),
    "launch": (c_int32, [c_void_p, c_char_p, c_void_p, c_int64, c_void_p]),
    "quantize_and_launch": (
        c_int32,
        [c_void_p, c_int32, c_int32, c_char_p, c_void_p, c_int64, c_void_p],
    ),
}
_DTYPE_NUMBERS = {"f32": 1, "f16": 2, "bf16": 3}
# The bytes of a tiletune_operands. Unlike a shared ctypes.Structure, they are safe among threads.
_pack_operands = struct.Struct("6Pf4x").pack


@functools.cache
def library() -> ctypes.CDLL:
    bundled = Path(__file__).parent / "lib" / _LIBRARY
    try:
        loaded = ctypes.CDLL(str(bundled) if bundled.exists() else _LIBRARY)
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(loaded, f"tiletune_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise TiletuneError("FAILED_PRECONDITION", f"{error}; the tiletune wheel has it") from None
    return loaded


def _check(code: int) -> None:
    if code != 0:
        message = library().tiletune_last_error().decode(errors="replace")
        raise TiletuneError(STATUS_NAMES[code], message)


def _json(value: Json) -> bytes:
    return json.dumps(value).encode()


def _path(path: PathLike) -> bytes:
    """Resolving refuses a null byte, at which the library would end the path."""
    return os.fsencode(Path(path).resolve())


def write_bundle(path: PathLike, answers: Iterable[Answer]) -> None:
    records = _json({"records": [answer.raw for answer in answers]})
    _check(library().tiletune_write_bundle(_path(path), records))


def write_file(path: PathLike, text: str) -> None:
    """Replaces a file atomically, unless it is a database."""
    _check(library().tiletune_write_file(_path(path), text.encode()))


class Answers:
    """Records and tables, which answer as a daemon with them would."""

    def __init__(self) -> None:
        handle = c_void_p()
        _check(library().tiletune_open_answers(handle))
        self._handle = handle.value
        release = weakref.finalize(self, library().tiletune_release_answers, self._handle)
        release.atexit = False  # type: ignore[misc]

    def _text(self, function: str, *arguments: object) -> str:
        text = c_char_p()
        _check(getattr(library(), f"tiletune_{function}")(self._handle, *arguments, text))
        return (text.value or b"").decode(errors="replace")

    def add_bundle(self, path: PathLike) -> str:
        """Returns a warning, if there is one."""
        return self._text("add_bundle", _path(path))

    def add_records(self, page: bytes) -> str:
        """Likewise, for what `Client.export` gives."""
        return self._text("add_records", page, len(page))

    def keep_table(self, answer: Answer) -> None:
        _check(library().tiletune_keep_table(self._handle, _json(answer.raw)))

    def lookup(self, query: Json, exact: bool) -> Answer:
        """Unless `exact`, a caller with knobs must apply its kernel's rule to them."""
        request = {"query": query, "exact": exact, "applies_rule": not exact}
        return Answer(json.loads(self._text("lookup", _json(request))))

    def why_unused(self, query: Json) -> str:
        return self._text("why_unused", _json(query))


def target() -> str:
    return str(library().tiletune_target().decode())


def kernel_version() -> str:
    return str(library().tiletune_kernel_version().decode())


def cann_version() -> str:
    return str(library().tiletune_cann_version().decode())


def describe_chip(target: str) -> list[int]:
    """The fields of a tiletune_chip."""
    fields = (c_int64 * 5)()
    _check(library().tiletune_describe_chip(target.encode(), fields))
    return list(fields)


def core_waits() -> float:
    """How many seconds this process's threads have waited for a core."""
    return float(library().tiletune_core_waits())


def borrow_threads(parallel_for: int) -> int:
    """Threads for Kernel, from the address of a function like torch_parallel_for."""
    threads = c_void_p()
    _check(library().tiletune_borrow_threads(parallel_for, None, threads))
    return threads.value or 0


def borrow_openmp(parallel: int) -> int:
    """Threads for Kernel, from the address of GOMP_parallel."""
    threads = c_void_p()
    _check(library().tiletune_borrow_openmp(parallel, threads))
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
        answer = None if known is None else _json(known)
        _check(library().tiletune_prepare(_json(problem_json(problem)), answer, cores, handle))
        self._handle, self._threads = handle.value, threads
        release = weakref.finalize(self, library().tiletune_release, self._handle)
        release.atexit = False  # type: ignore[misc]
        self._launch = library().tiletune_launch
        self._quantize_and_launch = library().tiletune_quantize_and_launch
        self._workspace_bytes = library().tiletune_workspace_bytes(handle)
        self.packed_bytes: int = library().tiletune_packed_bytes(handle)

    @property
    def answer(self) -> Answer:
        return Answer(json.loads(library().tiletune_answer(self._handle)))

    def give_nan_if_masked(self) -> None:
        _check(library().tiletune_give_nan_if_masked(self._handle))

    def pack(self, plain: int, packed: int) -> None:
        _check(library().tiletune_pack(self._handle, plain, packed))

    def unpack(self, packed: int, plain: int) -> None:
        _check(library().tiletune_unpack(self._handle, packed, plain))

    def launch(self, a: int, b: int, bias: int, out: int) -> None:
        size = self._workspace_bytes
        if _workspace.size < size:
            _workspace.grow(size)
        operands = _pack_operands(a, b, bias, out, 0, 0, 0.01)
        code = self._launch(self._handle, operands, _workspace.address, size, self._threads)
        if code:
            _check(code)

    def quantize_and_launch(
        self, dtype: str, full_range: bool, a: int, b: int, bias: int, out: int, scales: int
    ) -> None:
        """`a` holds floats of `dtype`, and `scales` are those of the channels."""
        size = self._workspace_bytes
        if _workspace.size < size:
            _workspace.grow(size)
        code = self._quantize_and_launch(
            self._handle,
            _DTYPE_NUMBERS[dtype],
            full_range,
            _pack_operands(a, b, bias, out, scales, 0, 0.01),
            _workspace.address,
            size,
            self._threads,
        )
        if code:
            _check(code)
