"""The daemons that a client with `db` starts for itself."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from tiletune.client.http2 import Channel
from tiletune.model import PathLike, TiletuneError
from tiletune.programs import find_program

# The exit status with which the daemon refuses bad input.
_BAD_INPUT = 2
# The daemon ends within this time of deciding to.
_STOP_SECONDS = 2

# A child that was forked in the middle of a start would hold its pipes open, and so stall it.
_starting = threading.Lock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


def _start(
    command: list[str], environment: Mapping[str, str], cwd: Path, log: Path
) -> subprocess.Popen[bytes]:
    """A private daemon ends with the thread that started it, so that thread has to last."""

    def spawn() -> subprocess.Popen[bytes]:
        with _starting, log.open("wb") as errors:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env={**os.environ, **environment},
                cwd=cwd,
                start_new_session=True,
            )

    # A program that is ending can start no thread, but its main thread is the last to go.
    if threading.current_thread() is threading.main_thread():
        return spawn()
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            started.set_result(spawn())
        except OSError as error:
            started.set_exception(error)
        else:
            started.result().wait()

    threading.Thread(target=keep, daemon=True).start()
    return started.result()


def _stop(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    # A forked child must leave its parent's daemon running.
    if os.getpid() == owner:
        with process:
            process.terminate()
        shutil.rmtree(folder, ignore_errors=True)


class PrivateDaemon:
    """A daemon on a socket of its own, which ends with `close` or with this process."""

    def __init__(self, flags: Sequence[str], environment: Mapping[str, str], cwd: Path) -> None:
        command = [find_program("tiletuned"), "--private", "--log-level=error", *flags]
        # TMPDIR can be longer than a socket's path may be.
        folder = Path(tempfile.mkdtemp(prefix="tiletune-", dir="/tmp"))
        self.address = f"unix:{folder}/socket"
        self.channel = Channel(self.address)
        python = {"TILETUNE_PYTHON": os.environ.get("TILETUNE_PYTHON", sys.executable)}
        self._process = process = _start(
            [*command, f"--listen={self.address}"], {**python, **environment}, cwd, folder / "log"
        )
        self.close = weakref.finalize(self, _stop, process, folder, os.getpid())

        # The daemon prints a line when it is ready, and nothing if it fails to start.
        if process.stdout is not None and not process.stdout.readline():
            code = "INVALID_ARGUMENT" if process.wait() == _BAD_INPUT else "FAILED_PRECONDITION"
            reason = (folder / "log").read_text(errors="replace").strip()
            self.close()
            raise TiletuneError(code, reason)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def has_made_way(self) -> bool:
        """Whether the daemon has stopped in good order, or is about to."""
        try:
            return self._process.wait(_STOP_SECONDS) == 0
        except subprocess.TimeoutExpired:
            return False


class Database:
    """Reaches a database that any number of threads and processes share.

    Reading needs no turn. A call that writes waits until its daemon owns the file, and that daemon
    stops when it is idle and another is waiting. It is started again for the next such call.
    """

    def __init__(self, db: PathLike, flags: Sequence[str], environment: Mapping[str, str]) -> None:
        self._flags = [f"--db={os.fspath(db)}", *flags]
        self._environment, self._cwd = environment, Path.cwd()
        # For each process, and by whether they write: the locks and the daemons.
        self._locks: dict[tuple[int, bool], threading.Lock] = {}
        self._daemons: dict[tuple[int, bool], PrivateDaemon] = {}

    def daemon(self, writes: bool) -> PrivateDaemon:
        pid = os.getpid()
        if (owner := self._daemons.get((pid, True))) and owner.is_running:
            return owner
        with self._locks.setdefault((pid, writes), threading.Lock()):
            daemon = self._daemons.get((pid, writes))
            if daemon is None or not daemon.is_running:
                flags = [*self._flags, *(("--wait", "--take-turns") if writes else ("--shared",))]
                daemon = PrivateDaemon(flags, self._environment, self._cwd)
                self._daemons[pid, writes] = daemon
        # A reader serves the records as they were at its start.
        if writes and (reader := self._daemons.pop((pid, False), None)):
            reader.close()
        return daemon

    def call(
        self, path: str, request: bytes, timeout: float | None, writes: bool
    ) -> Iterator[bytes]:
        while True:
            daemon = self.daemon(writes)
            try:
                yield from daemon.channel.call(path, request, timeout)
                return
            except TiletuneError as error:
                if error.code not in ("UNAVAILABLE", "CANCELLED") or not daemon.has_made_way():
                    raise

    def close(self) -> None:
        while self._daemons:
            self._daemons.popitem()[1].close()
