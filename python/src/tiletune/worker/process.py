"""Keeps a process that runs users' code, and all that it starts, under the daemon's control."""

import contextlib
import ctypes
import os
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

_PR_SET_PDEATHSIG = 1
# Libraries reserve memory that they never touch, such as the stacks and buffers of a thread pool.
_RESERVED_BYTES = 2**27 + 2**26 * (len(os.sched_getaffinity(0)) // 4)

# Set in the daemon's processes alone, since a user's own program imports parts of the worker too.
_own_pid = 0


def _signal_when_parent_ends(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, number)


def become_expendable() -> None:
    """As the built-in worker does: ends with the daemon, dumps no core, and is killed first."""
    _signal_when_parent_ends(signal.SIGKILL)
    # A handler, unlike SIG_IGN, is not passed on to the programs that a kernel starts.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def guard_children(channel: socket.socket) -> None:
    """Ends this process's group with the process, even if its daemon was killed and cannot."""
    global _own_pid
    _own_pid = os.getpid()
    # A forked child that kept the socket could answer for this process, or hide its death.
    os.register_at_fork(after_in_child=channel.close)
    if os.getpgrp() != _own_pid or os.fork() != 0:
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.closerange(0, 3)
    _signal_when_parent_ends(signal.SIGUSR1)
    while os.getppid() == _own_pid:
        signal.sigwait([signal.SIGUSR1])
    os.killpg(0, signal.SIGKILL)


def leave_if_forked() -> None:
    """Ends a child that a user's code has forked, once it comes back out of that code."""
    if _own_pid and os.getpid() != _own_pid:
        os._exit(0)


@contextlib.contextmanager
def memory_limit(more_bytes: int | None) -> Iterator[None]:
    """Makes allocations fail once they come to this much more than the process has now."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if more_bytes is not None:
        pages = int(Path("/proc/self/statm").read_text().split()[5])
        limit = pages * resource.getpagesize() + more_bytes + _RESERVED_BYTES
        if limit < (sys.maxsize if before[0] == resource.RLIM_INFINITY else before[0]):
            resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
