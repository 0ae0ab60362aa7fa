import os
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path

from tiletune.model import TiletuneError
from tiletune.programs import find_program

PathLike = str | os.PathLike[str]

# The exit status with which the programs refuse bad input.
BAD_INPUT = 2


def _start(
    command: list[str], environment: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """Starts the daemon from a thread of its own, since it ends with its starting thread."""
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            with log.open("wb") as errors:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env={**os.environ, **environment},
                    start_new_session=True,
                )
        except OSError as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=keep, daemon=True).start()
    return started.result()


def _stop(
    process: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str], owner: int
) -> None:
    # A forked child must leave its parent's daemon running.
    if os.getpid() == owner:
        process.terminate()
        process.communicate()
        folder.cleanup()


class PrivateDaemon:
    """A daemon on a socket of its own, which ends with `close` or with this process."""

    def __init__(
        self,
        db: PathLike,
        load: Iterable[PathLike] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        # TMPDIR can be longer than a socket's path may be.
        folder = tempfile.TemporaryDirectory(prefix="tiletune-", dir="/tmp")
        log = Path(folder.name) / "log"
        self.address = f"unix:{folder.name}/socket"
        command = [find_program("tiletuned"), "--private", "--log-level=error"]
        command += [f"--listen={self.address}", f"--db={os.fspath(db)}"]
        command += [f"--load={os.fspath(source)}" for source in load]
        python = {"TILETUNE_PYTHON": os.environ.get("TILETUNE_PYTHON", sys.executable)}
        process = _start(command, {**python, **(environment or {})}, log)
        self.close = weakref.finalize(self, _stop, process, folder, os.getpid())

        # The daemon prints a line when it is ready, and nothing if it fails to start.
        if process.stdout is not None and not process.stdout.readline():
            code = "INVALID_ARGUMENT" if process.wait() == BAD_INPUT else "FAILED_PRECONDITION"
            reason = log.read_text(errors="replace").strip()
            self.close()
            raise TiletuneError(code, reason)
