"""Where a plain call gets its knobs: a bundle, or a daemon. Neither can make the call fail."""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.model import Answer, Context, PathLike, Problem, TiletuneError
from tiletune.store import DEFAULT_TIMEOUT, Store, log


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


def context_of(kernel: Kernel) -> Context:
    target = _setting(_sources.target, "TILETUNE_TARGET") or kernel.device_kind.current_target()
    return Context(target, kernel.name, kernel.version, warm=_sources.warm)


def offered_knobs(kernel: Kernel, answers: Iterable[Answer]) -> Iterator[tuple[Knobs, str]]:
    """The knobs that some answers offer and their sources, the best first.

    Whoever answered may lack the kernel's code, so the kernel's own rule has yet to allow them.
    """
    for answer in answers:
        near = answer.raw.get("near_winners", {}).get("tilings", [])
        offers = [(answer.raw["tiling"], answer.source)] * (answer.source != "default")
        for tiling, source in [*offers, *((tiling, "borrowed") for tiling in near)]:
            if (knobs := kernel.recognise(tiling.get("knobs", {}))) is not None:
                yield knobs, source
            else:
                log.warning("%s has no such knobs as %s", kernel.name, tiling)


def known_knobs(kernel: Kernel, problem: Problem) -> Iterator[tuple[Knobs, str]]:
    """`offered_knobs`, from the sources of plain calls."""
    bundle = _setting(_sources.bundle, "TILETUNE_BUNDLE")
    server = _setting(_sources.server, "TILETUNE_SERVER")
    answers = []
    try:
        if bundle or server:
            store = _sources.store(bundle, server)
            answers = store.find(context_of(kernel), problem, exact=not kernel.borrows)
    except Exception as error:  # Finding a device's target runs a framework's code.
        log.warning("%s has no answer: %s", kernel.name, error)
    return offered_knobs(kernel, answers)
