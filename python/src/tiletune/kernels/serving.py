"""Where a plain call gets its knobs: a bundle, or a daemon. Neither can make the call fail."""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from tiletune.devices import Device
from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.model import Answer, Context, Json, PathLike, Problem, TiletuneError
from tiletune.store import DEFAULT_TIMEOUT, Store, log


class Named(Protocol):
    """What a lookup needs to know of a kernel."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def device_kind(self) -> type[Device]: ...


@dataclass
class _Sources:
    # None stands for the environment's.
    server: str | None = None
    bundle: str | None = None
    target: str | None = None
    warm: bool = False
    timeout: float = DEFAULT_TIMEOUT
    # By the bundle and the server, since the environment may change.
    stores: dict[tuple[str, str], Store] = field(default_factory=dict)
    # By process, since a forked child would inherit a held lock.
    opening: dict[int, threading.Lock] = field(default_factory=dict)

    def store(self, bundle: str, server: str) -> Store:
        with self.opening.setdefault(os.getpid(), threading.Lock()):
            if (bundle, server) not in self.stores:
                self.stores[bundle, server] = self._open(bundle or None, server or None)
            return self.stores[bundle, server]

    def _open(self, bundle: str | None, server: str | None) -> Store:
        try:
            return Store(bundle=bundle, server=server, timeout=self.timeout)
        except TiletuneError as error:
            if bundle is None:
                raise
            log.warning("the bundle is not used: %s", error.message)
            return self._open(None, server)


_sources = _Sources()
# Each kernel's choices so far, which are forgotten when the sources change.
choices: list[dict[object, object]] = []


def serve_from(
    *,
    server: str | None = None,
    bundle: PathLike | None = None,
    target: str | None = None,
    warm: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
) -> None:
    """Says where plain calls find their knobs, and makes every kernel ask again.

    The defaults are TILETUNE_SERVER, TILETUNE_BUNDLE and TILETUNE_TARGET; "" stands for none. The
    bundle is asked first. `target` replaces the device's own, `warm` asks for the records of warm
    weights, and `timeout` is the daemon's deadline in seconds.
    """
    global _sources
    _sources = _Sources(
        server, bundle if bundle is None else os.fspath(bundle), target, warm, timeout
    )
    for chosen in choices:
        chosen.clear()


def _setting(given: str | None, variable: str) -> str:
    return os.environ.get(variable, "") if given is None else given


def context_of(kernel: Named, version: str | None = None) -> Context:
    target = _setting(_sources.target, "TILETUNE_TARGET") or kernel.device_kind.current_target()
    version = kernel.version if version is None else version
    return Context(target, kernel.name, version, warm=_sources.warm)


def store() -> Store | None:
    """The sources of plain calls, if there are any."""
    bundle = _setting(_sources.bundle, "TILETUNE_BUNDLE")
    server = _setting(_sources.server, "TILETUNE_SERVER")
    return _sources.store(bundle, server) if bundle or server else None


def answers_for(
    kernel: Named, problem: Problem, exact: bool, version: str | None = None
) -> list[Answer]:
    try:
        if (found := store()) is not None:
            return found.find(context_of(kernel, version), problem, exact)
    except Exception as error:  # Finding a device's target runs a framework's code.
        log.warning("%s has no answer: %s", kernel.name, error)
    return []


def offered_tilings(answers: Iterable[Answer]) -> Iterator[tuple[Json, str]]:
    """The tilings that some answers offer and their sources, the best first."""
    for answer in answers:
        if answer.source != "default":
            yield answer.raw["tiling"], answer.source
        for tiling in answer.raw.get("near_winners", {}).get("tilings", []):
            yield tiling, "borrowed"


def offered_knobs(kernel: Kernel, answers: Iterable[Answer]) -> Iterator[tuple[Knobs, str]]:
    """The knobs that some answers offer and their sources, the best first.

    Whoever answered may lack the kernel's code, so the kernel's own rule has yet to allow them.
    """
    for tiling, source in offered_tilings(answers):
        if (knobs := kernel.recognise(tiling.get("knobs", {}))) is not None:
            yield knobs, source
        else:
            log.warning("%s has no such knobs as %s", kernel.name, tiling)


def known_knobs(kernel: Kernel, problem: Problem) -> Iterator[tuple[Knobs, str]]:
    """`offered_knobs`, from the sources of plain calls."""
    return offered_knobs(kernel, answers_for(kernel, problem, exact=not kernel.borrows))
