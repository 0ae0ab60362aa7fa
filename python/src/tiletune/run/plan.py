"""What `tiletune run` asks of this process. client/run/run_folder.h is the other side."""

import contextlib
import fcntl
import logging
import os
from pathlib import Path

from tiletune.run.record import Record
from tiletune.store import log

_folder = os.environ.get("TILETUNE_RUN", "")
_record = os.environ.get("TILETUNE_RUN_RECORD", "") if _folder else ""
# The room that this process found, of which minor calls leave half.
_first_room: list[int] = []


def _take_room(size: int, is_minor: bool) -> bool:
    """Takes bytes from those that all processes together may still record."""
    with Path(_folder, "room").open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        left = int(file.read())
        _first_room[:] = _first_room or [left]
        if left - size < (_first_room[0] // 2 if is_minor else 0):
            return False
        file.seek(0)
        file.write(f"{left - size:20}")
    return True


is_running = bool(_folder)
is_frozen = is_running and bool(os.environ.get("TILETUNE_RUN_FROZEN"))
record = Record(Path(_record), _take_room) if _record else None

# The program's own handlers may write to its standard output.
if is_running:
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter("tiletune: %(message)s"))
    log.addHandler(_handler)
    log.propagate = False


def count_key(kernel: str, key: str, is_served: bool) -> None:
    if not is_running:
        return
    path = Path(_folder, "keys")
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
            file.write(f"{kernel} {key} {'served' if is_served else 'missed'}\n")
    except OSError:
        # Without the file, `run` knows that its counts are not whole.
        with contextlib.suppress(OSError):
            path.unlink()
