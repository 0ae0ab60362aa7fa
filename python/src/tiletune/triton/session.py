"""`tiletune.triton.tuning`, which hands real calls to a private daemon."""

import contextlib
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tiletune.client.client import Client
from tiletune.kernels.kernel import Unsupported
from tiletune.model import Answer, Context, PathLike, Problem, TiletuneError
from tiletune.run.record import MARKER, Record
from tiletune.store import Store, log
from tiletune.triton.call import Call
from tiletune.triton.chooser import Chooser, tuned
from tiletune.triton.vote import NO_MAJORITY


@dataclass(eq=False)
class Session:
    """The problems that have been tuned. Its other fields are those of `tuning`."""

    db: PathLike
    budget: float | None
    force: bool
    tolerance: float | None
    scratch: frozenset[str]
    record: Record
    answers: list[Answer] = field(default_factory=list)
    thread: int = field(default_factory=threading.get_ident)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _seen: set[object] = field(default_factory=set)
    _stored: Store | None = None
    _client: Client | None = None
    _is_closed: bool = False

    def meet(self, chooser: Chooser, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Tunes a key that is new. Other threads with new keys wait meanwhile."""
        chooser.begin()
        key = chooser.key_of({**dict(zip(chooser.kernel.arg_names, args, strict=False)), **kwargs})
        if (chooser, key) in self._seen or chooser.kernel.device_kind.is_capturing():
            return
        with self._lock:
            # A thread that has no session of its own may have waited for one that has now ended.
            if self._is_closed and (other := current()):
                other.meet(chooser, args, kwargs)
            if (chooser, key) in self._seen or self._is_closed:
                return
            try:
                call = chooser.call_of(args, kwargs)
                if call.has_choice:
                    self._tune(call)
                    chooser.choices.pop(key, None)
                    best = [*chooser.listed_answers(call)[0], *call.configs][0]
                    chooser.tuner.pre_hook({**call.named, **best.all_kwargs()}, reset_only=True)
            finally:
                self._seen.add((chooser, key))

    def _tune(self, call: Call) -> None:
        kernel, problem = call.kernel, call.problem
        context = Context(kernel.device_kind.current_target(), kernel.name, kernel.version)
        try:
            answer = self._stored_answer(context, problem) or self._run_job(context, call)
        except TiletuneError as error:
            if NO_MAJORITY not in error.message:
                raise
            log.warning("%s stays untuned: %s", problem, error.message)
            return
        self.answers.append(answer)
        tuned[kernel.name, kernel.version, problem] = answer.raw["tiling"]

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

    def _run_job(self, context: Context, call: Call) -> Answer:
        from tiletune.triton.recording import record_call

        self._client = self._client or Client(db=self.db, load=self.record.folder)
        client, kernel, problem = self._client.about(context), call.kernel, call.problem
        try:
            record_call(self.record, call, self.tolerance, self.scratch)
            answer = client.tune(problem, budget=self.budget, force=self.force)
        except Unsupported as error:
            raise TiletuneError("INVALID_ARGUMENT", f"{kernel.name}: {error}") from None
        finally:
            self.record.remove_call(call.id)
        if answer.raw.get("search", {}).get("candidates_failed"):
            wrong = {
                str(dict(sorted(Answer(trial).tiling.items()))): trial["detail"]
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

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._client is not None:
                self._client.close()


active: list[Session] = []


def current() -> Session | None:
    """The session that this thread has begun, or else the latest that any has."""
    latest_first = active[::-1]
    own = (session for session in latest_first if session.thread == threading.get_ident())
    return next(own, next(iter(latest_first), None))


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
    if any(session.thread == threading.get_ident() for session in active[:]):
        raise TiletuneError("FAILED_PRECONDITION", "this thread is already within tuning()")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tiletune-record-")))
        (folder / MARKER).touch()
        # A compiled graph would launch its kernels without their tuners.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(sys.modules["torch"].compiler.set_stance("force_eager"))
        session = Session(db, budget, force, tolerance, frozenset(scratch), Record(folder))
        stack.callback(session.close)
        active.append(session)
        stack.callback(active.remove, session)
        yield session
