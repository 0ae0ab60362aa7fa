"""Finds and starts the daemon and the command line, which the wheel holds."""

import os
import shutil
import signal
import sys
from pathlib import Path

from tiletune.model import TiletuneError


def find_program(name: str) -> str:
    """The wheel's own copy of a program or, beside the plain client, the one on the PATH."""
    bundled = Path(__file__).parent / "bin" / name
    found = str(bundled) if bundled.exists() else shutil.which(name)
    if found is None:
        raise TiletuneError(
            "FAILED_PRECONDITION", f"{name} is not on the PATH; the tiletune wheel includes it"
        )
    return found


def _become(name: str) -> None:
    # Kernels are loaded by the interpreter that the wheel was installed for.
    os.environ.setdefault("TILETUNE_PYTHON", sys.executable)
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(find_program(name), [name, *sys.argv[1:]])


def run_tiletune() -> None:
    _become("tiletune")


def run_tiletuned() -> None:
    _become("tiletuned")
