"""The files of a record. workload/calls.proto describes what the command line reads of them.

A call's file has three lines of JSON: its header, its choices and its replay. Then come the bytes
of its tensors, and a CRC of all before it. A call that could not be saved has its reason in place
of its choices, and nothing after them.
"""

import contextlib
import json
import os
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Json
from tiletune.store import log

# An empty file that tells a record from any other folder. workload/record.cc has this name too.
MARKER = "tiletune-record"
SAVED, UNSAVED = ".call", ".unsaved"

_CRC_BYTES = 4
_PIECE_BYTES = 2**24
_LONGEST_LINE = 2**24
# A count is rewritten in place, so it has a fixed width.
_COUNT = b'{"calls":%19d,'
_FULL = "the record is full (--record-limit)"


def _line(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


class Record:
    def __init__(
        self, folder: Path, take_room: Callable[[int, bool], bool] = lambda *_: True
    ) -> None:
        self.folder = folder
        self._take_room = take_room
        self._begin_shapes()
        os.register_at_fork(after_in_child=self._begin_shapes)

    def _begin_shapes(self) -> None:
        self._lock = threading.Lock()
        self._shapes: BinaryIO | None = None
        self._has_failed = False
        # Where each line starts, and its count.
        self._counts: dict[bytes, list[int]] = {}

    def has_call(self, name: str) -> bool:
        return (self.folder / (name + SAVED)).exists()

    def remove_call(self, name: str) -> None:
        for suffix in (SAVED, UNSAVED):
            (self.folder / (name + suffix)).unlink(missing_ok=True)

    def add_call(
        self, name: str, header: Json, lines: list[Json], size: int, data: Iterable[memoryview]
    ) -> None:
        """`data` has `size` bytes. Raises Unsupported if there is no room for them."""
        self._write(name + SAVED, header, lines, size, data)

    def add_unsaved(self, name: str, header: Json, reason: str) -> None:
        self._write(name + UNSAVED, header, [{"unsaved": reason}], 0, ())

    def _write(
        self, name: str, header: Json, lines: list[Json], size: int, data: Iterable[memoryview]
    ) -> None:
        text = b"".join(map(_line, lines))
        size += len(text) + _CRC_BYTES
        text = _line({**header, "bytes": size}) + text
        # Calls with no choice of configs are many, and are tuned only on request.
        is_minor = name.endswith(SAVED) and "listed" not in header
        if not self._take_room(size + text.index(b"\n"), is_minor):
            raise Unsupported(_FULL)
        # Only a whole file gets its name, whenever the process is killed.
        descriptor, temporary = tempfile.mkstemp(".part", dir=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                crc = 0
                for piece in chain([memoryview(text)], data):
                    file.write(piece)
                    crc = zlib.crc32(piece, crc)
                file.write(crc.to_bytes(_CRC_BYTES, "little"))
            Path(temporary).replace(self.folder / name)
        finally:
            Path(temporary).unlink(missing_ok=True)

    @staticmethod
    def shape_line(shape: Json) -> bytes:
        return _line(shape)[1:]

    def count_shape(self, line: bytes) -> None:
        """The file is always up to date, since a server's ranks mostly end by being killed."""
        with self._lock:
            try:
                if not self._has_failed:
                    self._count(line)
            except (OSError, Unsupported) as error:
                self._has_failed = True
                log.warning("no more shapes are recorded: %s", error)

    def _count(self, line: bytes) -> None:
        if self._shapes is None:
            descriptor, _ = tempfile.mkstemp(".shapes", dir=self.folder)
            self._shapes = os.fdopen(descriptor, "wb", buffering=0)
        if (known := self._counts.get(line)) is not None:
            known[1] += 1
            os.pwrite(self._shapes.fileno(), _COUNT % known[1], known[0])
            return
        start, text = self._shapes.tell(), _COUNT % 1 + line
        if not self._take_room(len(text), False):
            raise Unsupported(_FULL)
        if self._shapes.write(text) != len(text):
            self._shapes.truncate(start)
            raise Unsupported("the disk is full")
        self._counts[line] = [start, 1]


def is_record(path: str) -> bool:
    return Path(path, MARKER).exists()


@contextlib.contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Whatever goes wrong while a call's file is read, the file is said to be damaged."""
    try:
        with path.open("rb") as file:
            yield file
    except Unsupported:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise Unsupported(f"{path.name} is damaged ({error!r}); remove it, and record") from None


def read_line(file: BinaryIO) -> Json:
    return dict(json.loads(file.readline(_LONGEST_LINE)))


def require_whole(file: BinaryIO) -> None:
    left, crc = os.fstat(file.fileno()).st_size - _CRC_BYTES, 0
    while left > 0 and (piece := file.read(min(left, _PIECE_BYTES))):
        left, crc = left - len(piece), zlib.crc32(piece, crc)
    if file.read() != crc.to_bytes(_CRC_BYTES, "little"):
        raise ValueError("its checksum is wrong")
    file.seek(0)
