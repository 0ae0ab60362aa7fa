"""`tiletune.triton.tuning`, which hands real calls to a private daemon."""

import contextlib
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from tiletune.client.client import Client
from tiletune.kernels import serving
from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.model import Answer, Context, PathLike, Problem, TiletuneError
from tiletune.store import Store, log
from tiletune.triton.capture import Capture, portable
from tiletune.triton.kernel import CAPTURES_VARIABLE, AutotunedKernel
from tiletune.triton.vote import NO_MAJORITY
from tiletune.worker import loading


def _grid_of(kernel: AutotunedKernel, grid: Any, arguments: dict[str, Any]) -> Any:
    """A callable grid sees the config, what the heuristics derive from it, and the defaults."""
    if not callable(grid):
        return grid
    inner = kernel.tuner.fn
    while hasattr(inner, "values"):
        for name, heuristic in inner.values.items():
            arguments[name] = heuristic(dict(arguments))
        inner = inner.fn
    defaults = kernel.function.__defaults__ or ()
    names = kernel.tuner.arg_names[len(kernel.tuner.arg_names) - len(defaults) :]
    return tuple(grid({**dict(zip(names, defaults, strict=True)), **arguments}))


def _source_of(kernel: AutotunedKernel) -> str:
    """What `--load` needs to find a kernel: its module if that is in a package, or its file."""
    namespace = kernel.home
    if not Path(namespace.get("__file__", "")).is_file():
        raise TiletuneError(
            "INVALID_ARGUMENT",
            f"{kernel.name} can be tuned only if importing a file declares it",
        )
    if namespace.get("__package__") and namespace.get("__spec__"):
        return str(namespace["__spec__"].name)
    return str(Path(namespace["__file__"]).resolve())


@dataclass(eq=False)
class Session:
    """The problems that have been tuned. Its other fields are those of `tuning`."""

    db: PathLike
    budget: float | None
    force: bool
    tolerance: float | None
    scratch: frozenset[str]
    folder: str
    answers: list[Answer] = field(default_factory=list)
    thread: int = field(default_factory=threading.get_ident)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _seen: set[object] = field(default_factory=set)
    _stored: Store | None = None
    # The client whose daemon has loaded a source.
    _client: tuple[str, Client] | None = None
    _is_closed: bool = False

    def once(self, key: object, work: Callable[[], None]) -> None:
        """Does the work of a key that is new. Other threads with new keys wait meanwhile."""
        if key in self._seen:
            return
        with self._lock:
            if key not in self._seen and not self._is_closed:
                try:
                    work()
                finally:
                    self._seen.add(key)

    def tune(
        self,
        kernel: AutotunedKernel,
        allowed: Mapping[int, Any],
        positional: int,
        named: Mapping[str, Any],
    ) -> Knobs:
        arguments = {name: value for name, value in named.items() if name not in ("grid", "warmup")}
        problem = kernel.problem_of(arguments)
        context = Context(kernel.device_kind.current_target(), kernel.name, kernel.version)
        answer = self._stored_answer(context, problem)
        if answer is None:
            launches = {}
            for index, config in allowed.items():
                settings = config.all_kwargs()
                grid = _grid_of(kernel, named["grid"], {**arguments, **settings})
                launches[index] = portable(settings), grid
            capture = Capture(
                portable(arguments), positional, launches, self.tolerance, self.scratch
            )
            try:
                answer = self._run_job(kernel, context, problem, capture)
            except TiletuneError as error:
                if NO_MAJORITY not in error.message:
                    raise
                log.warning("%s stays untuned: %s", problem, error.message)
                return dict(kernel.listed[next(iter(allowed))])
        self.answers.append(answer)
        knobs = _tuned[kernel, problem] = kernel.recognise(answer.tiling) or kernel.listed[0]
        return knobs

    def _stored_answer(self, context: Context, problem: Problem) -> Answer | None:
        """What the database held when it was first asked. Reading it takes no turn at the file."""
        if self.force:
            return None
        if self._stored is None:
            self._stored = Store()
            with Client(db=self.db) as client:
                self._stored.read(client)
        (answer,) = self._stored.find(context, problem, exact=True, counted=False)
        return answer if answer.is_stored else None

    def _run_job(
        self, kernel: AutotunedKernel, context: Context, problem: Problem, capture: Capture
    ) -> Answer:
        source = _source_of(kernel)
        if self._client is None or self._client[0] != source:
            self._stop_daemon()
            environment = {CAPTURES_VARIABLE: self.folder, "PYTHONPATH": os.pathsep.join(sys.path)}
            self._client = source, Client(db=self.db, load=source, environment=environment)
        client = self._client[1].about(context)
        file = kernel.capture_of(problem, self.folder)
        file.with_suffix(".json").write_text(json.dumps(list(capture.launches)))
        try:
            torch.save(capture, file)
            answer = client.tune(problem, budget=self.budget, force=self.force)
        finally:
            file.unlink(missing_ok=True)
        if answer.raw.get("search", {}).get("candidates_failed"):
            wrong = {
                str(kernel.recognise(trial["tiling"]["knobs"])): trial["detail"]
                for trial in client.trials(problem)
                if trial["outcome"] == "OUTCOME_WRONG_RESULT"
            }
            for knobs, detail in wrong.items():
                log.warning(
                    "%s: the config %s differs from most on %s: %s",
                    kernel.name,
                    knobs,
                    problem,
                    detail,
                )
        return answer

    def _stop_daemon(self) -> None:
        if self._client is not None:
            self._client[1].close()
            self._client = None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._stop_daemon()


active: list[Session] = []
# What this process has tuned, which a later torch.compile must find too.
_tuned: dict[tuple[Kernel, Problem], Knobs] = {}


def current() -> Session | None:
    """The session that this thread has begun, or else the latest that any has."""
    latest_first = active[::-1]
    own = (session for session in latest_first if session.thread == threading.get_ident())
    return next(own, next(iter(latest_first), None))


def known_knobs(kernel: Kernel, problem: Problem) -> Iterator[Knobs]:
    if (kernel, problem) in _tuned:
        yield _tuned[kernel, problem]
    yield from (knobs for knobs, _ in serving.known_knobs(kernel, problem))


@contextlib.contextmanager
def tuning(
    db: PathLike,
    *,
    budget: float | None = None,
    force: bool = False,
    tolerance: float | None = None,
    scratch: Iterable[str] = (),
) -> Iterator[Session]:
    """Within this, each new key of an autotuned kernel is tuned into `db`, unless it is stored.

    `budget` is the seconds for each key, and `force` tunes stored keys again. A config's output
    may differ from the others' by `tolerance`, as a share of an element plus a typical one.
    `scratch` names the arguments, such as workspaces, that configs need not leave alike.
    """
    if loading.is_loading:
        raise loading.StopLoading
    if any(session.thread == threading.get_ident() for session in active[:]):
        raise TiletuneError("FAILED_PRECONDITION", "this thread is already within tuning()")
    with tempfile.TemporaryDirectory(prefix="tiletune-captures-") as folder:
        session = Session(db, budget, force, tolerance, frozenset(scratch), folder)
        active.append(session)
        try:
            yield session
        finally:
            active.remove(session)
            session.close()
