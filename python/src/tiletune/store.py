"""Where a running program finds its answers: a bundle, a database or a daemon."""

import atexit
import contextlib
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from tiletune import runtime
from tiletune.client.client import Client
from tiletune.model import Answer, Context, Custom, PathLike, Problem, TiletuneError

log = logging.getLogger("tiletune")

# How long a lookup waits for a daemon, unless told otherwise.
DEFAULT_TIMEOUT = 0.2
# A daemon that has not answered is left alone for this long, so that it delays one call and not one
# for each problem.
_PAUSE_SECONDS = 30
# A program that is starting can wait longer for a daemon than one that is serving.
_START_SECONDS = 5
# A database's misses are gathered for this long, so that a prompt of a new length starts one daemon
# and not one for each layer.
_GATHER_SECONDS = 2


class Store:
    """Passes questions to the run-time library, which holds a bundle's or a database's records, and
    to a daemon. Both choose by the same code. No lookup fails or waits long for a daemon's sake.
    """

    def __init__(
        self,
        *,
        bundle: PathLike | None = None,
        db: PathLike | None = None,
        server: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        """Raises TiletuneError if the bundle cannot be used."""
        if "" in (bundle, db, server):
            raise TiletuneError("INVALID_ARGUMENT", "bundle, db and server must not be empty")
        self.bundle, self.server = bundle, server
        self.db = None if db is None else Path(db).resolve()
        self._answers = runtime.Answers()
        self._client = None if server is None else Client(server, timeout=timeout)
        self._silent_until = 0.0
        self._fetched: dict[tuple[Context, Problem], Answer] = {}
        self._said: set[str] = set()
        # By process, since a forked child has its parent's list but not the timer that empties it.
        self._unlogged: dict[int, list[tuple[Context, Problem]]] = {}
        if bundle is not None:
            self.warn(self._answers.add_bundle(bundle))

    def warn(self, text: str) -> None:
        """Logs each different warning once."""
        if text and text not in self._said:
            self._said.add(text)
            log.warning("%s", text)

    @property
    def is_silent(self) -> bool:
        """Whether the daemon has lately failed to answer, and is being left alone."""
        return time.monotonic() < self._silent_until

    def read(self, client: Client) -> None:
        """Takes up a database's records as they are now, through a client of that database."""
        for page in client.export():
            self.warn(self._answers.add_records(page))

    def fetch(self, context: Context, problems: Sequence[Problem], exact: bool) -> None:
        """Asks the daemon for many problems at once, and keeps its answers. That is no miss."""
        if self._client is None or self.is_silent:
            return
        try:
            answers = self._client.about(context, _START_SECONDS).lookup_all(
                problems, uncounted=True, with_tables=True, exact=exact, applies_rule=not exact
            )
        except TiletuneError as error:
            self._give_up(error)
            return
        for problem, answer in zip(problems, answers, strict=True):
            if answer is not None:
                self._fetched[context, problem] = self._without_table(answer)

    def find(
        self, context: Context, problem: Problem, exact: bool = False, counted: bool = True
    ) -> list[Answer]:
        """The answers of the store's sources, of which the first is to be served.

        `exact` is as in a LookupRequest. Unless `counted`, no miss is logged, and the daemon is
        asked for nothing beyond what was fetched.
        """
        query = context.query(problem)
        own = self._answers.lookup(query, exact)
        if own.is_stored and "overridden" not in own.raw:
            return [own]
        theirs = self._fetched.get((context, problem))
        if counted and not (theirs and theirs.is_stored):
            theirs = self._ask(context, problem, exact) or theirs
        answers = [own] if theirs is None else [theirs, own]
        answers.sort(key=lambda answer: answer.source == "default")
        if counted and not answers[0].is_stored:
            self._note_miss(context, problem, answers)
        return answers

    def versions_of(self, context: Context) -> set[str]:
        """The versions of a Python kernel that have records. The context has no version."""
        problem = Custom({})
        answers: list[Answer | None] = []
        # A kernel that has no record at all is unknown, which is an error.
        with contextlib.suppress(TiletuneError):
            answers.append(self._answers.lookup(context.query(problem), exact=True))
        if self._client is not None and not self.is_silent:
            try:
                client = self._client.about(context)
                answers += client.lookup_all([problem], uncounted=True, exact=True)
            except TiletuneError as error:
                if error.code != "INVALID_ARGUMENT":
                    self._give_up(error)
        return {v for answer in answers if answer for v in answer.raw.get("stored_versions", [])}

    def _ask(self, context: Context, problem: Problem, exact: bool) -> Answer | None:
        if self._client is None or self.is_silent:
            return None
        try:
            client = self._client.about(context)
            answer = client.lookup(problem, with_table=True, exact=exact, applies_rule=not exact)
            return self._without_table(answer)
        except TiletuneError as error:
            self._give_up(error)
            return None

    def _give_up(self, error: TiletuneError) -> None:
        if error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
            self._silent_until = time.monotonic() + _PAUSE_SECONDS
        log.warning("there is no answer from %s: %s", self.server, error)

    def _without_table(self, answer: Answer) -> Answer:
        if "table" in answer.raw:
            self._answers.keep_table(answer)
        return Answer({k: v for k, v in answer.raw.items() if k not in ("table", "overridden")})

    def _note_miss(self, context: Context, problem: Problem, answers: Iterable[Answer]) -> None:
        if reason := self._answers.why_unused(context.query(problem)):
            self.warn(f"{self.bundle or self.db}: {reason}")
        for answer in [] if reason else answers:
            if other := answer.raw.get("measured_for"):
                here = f"{answer.raw['kernel_version']} on {answer.raw['target']}"
                there = f"{other['kernel_version']} on {other['target']}"
                self.warn(f"{other['kernel']} was tuned as {there}, but is {here}")
        if self.db is None:
            return
        unlogged = self._unlogged.setdefault(os.getpid(), [])
        unlogged.append((context, problem))
        if len(unlogged) == 1:
            atexit.register(self.log_misses)
            timer = threading.Timer(_GATHER_SECONDS, self.log_misses)
            timer.daemon = True
            timer.start()

    def log_misses(self) -> None:
        """Looks a database's new misses up, which is what puts them into its log."""
        atexit.unregister(self.log_misses)
        groups = defaultdict(list)
        for context, problem in self._unlogged.pop(os.getpid(), []):
            groups[context].append(problem)
        try:
            with Client(db=self.db) as client:
                for context, problems in groups.items():
                    client.about(context).lookup_all(problems, only_measured=True)
        except (TiletuneError, OSError) as error:
            log.warning("misses could not be logged in %s: %s", self.db, error)
