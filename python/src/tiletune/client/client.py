import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tiletune import runtime
from tiletune.client.access import Access, load_access
from tiletune.client.http2 import Channel
from tiletune.client.messages import SERVICE, decode_response, encode_request
from tiletune.client.private_daemon import Database
from tiletune.model import Answer, Context, Json, PathLike, Problem, TiletuneError

# Bounds the time of one BatchLookup, which has to end within the client's timeout.
_QUERIES_PER_CALL = 2000

OnProgress = Callable[[Json], None]


@dataclass(frozen=True)
class Warmup:
    """The measured or covered answers, and the problems that have none."""

    answers: list[Answer]
    gaps: list[Problem]
    # After a warmup with `cover`: an answer with each table that covers one of the problems.
    tables: list[Answer] = field(default_factory=list)

    @property
    def provisional(self) -> list[Answer]:
        """The answers that were measured on a busy device."""
        return [answer for answer in self.answers if answer.provisional]

    def write_bundle(self, path: PathLike) -> None:
        """Writes the answers as a bundle for `tiletune import`, replacing the file atomically.

        Raises TiletuneError, and leaves the file alone, if the bundle would be incomplete or empty,
        or would replace a database. Warns if some of the answers are provisional.
        """
        if self.gaps:
            raise TiletuneError("FAILED_PRECONDITION", f"{len(self.gaps)} problems are not tuned")
        if not self.answers:
            raise TiletuneError("FAILED_PRECONDITION", "there are no answers to write")
        if self.provisional:
            warnings.warn(f"{len(self.provisional)} of the records are provisional", stacklevel=2)
        measured = [answer for answer in self.answers if answer.source == "measured"]
        runtime.write_bundle(path, [*measured, *self.tables])


class Client:
    """A connection to tiletuned, safe across threads and forks. Failures raise TiletuneError.

    With `db` in place of an address, the client starts a private daemon on that file, which loads
    the kernels of the files or modules in `load` and has `environment` added to its own. Clients
    that share a file take turns at tuning.

    `target`, `kernel`, `kernel_version`, `constraints` (in their JSON form) and `warm` apply to
    every problem. `timeout` is for lookups; a job is bounded by its budget.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        db: PathLike | None = None,
        load: PathLike | Iterable[PathLike] = (),
        target: str = "",
        kernel: str = "",
        kernel_version: str = "",
        constraints: Json | None = None,
        warm: bool = False,
        timeout: float = 30,
        access: Access | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        sources = [load] if isinstance(load, str | os.PathLike) else list(load)
        if (db is not None and address is not None) or (db is None and sources):
            raise TiletuneError("INVALID_ARGUMENT", "`load` needs `db`, which excludes an address")
        if "" in (db, address):
            raise TiletuneError("INVALID_ARGUMENT", "an address or a `db` must not be empty")
        self._daemon: Database | Channel
        if db is not None:
            flags = [f"--load={os.fspath(source)}" for source in sources]
            self._daemon = Database(db, flags, environment or {})
        else:
            address = address or os.environ.get("TILETUNE_SERVER") or "127.0.0.1:7455"
            self._daemon = Channel(address, *load_access(access or Access()))
        self._timeout = timeout
        self._context = Context(target, kernel, kernel_version, constraints, warm)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._daemon.close()

    def about(self, context: Context, timeout: float | None = None) -> "Client":
        """A client for other queries, which shares this one's daemon."""
        other = copy.copy(self)
        other._context, other._timeout = context, timeout or self._timeout
        return other

    def lookup(
        self,
        problem: Problem,
        *,
        with_table: bool = False,
        exact: bool = False,
        applies_rule: bool = False,
    ) -> Answer:
        """Returns the best known tiling. A lookup never waits for tuning."""
        options = {"with_table": with_table, "exact": exact, "applies_rule": applies_rule}
        request = {"query": self._context.query(problem), **options}
        (response,) = self._call("Lookup", request, self._timeout)
        return Answer(response["answer"])

    def lookup_all(self, problems: Sequence[Problem], **options: bool) -> list[Answer | None]:
        """Each problem's answer, or None. The options are those of BatchLookupRequest."""
        answers: list[Answer | None] = []
        for first in range(0, len(problems), _QUERIES_PER_CALL):
            queries = list(map(self._context.query, problems[first : first + _QUERIES_PER_CALL]))
            (response,) = self._call("BatchLookup", {"queries": queries, **options}, self._timeout)
            answers += [Answer(r["answer"]) if "answer" in r else None for r in response["results"]]
        return answers

    def trials(self, problem: Problem) -> list[Json]:
        """What was tried for a problem, failures too."""
        pages = self._call("ListTrials", {"query": self._context.query(problem)}, self._timeout)
        return [trial for page in pages for trial in page["trials"]]

    def export(self) -> Iterator[bytes]:
        """What is stored for the client's kernel, or for all, as serialised ExportResponses."""
        return self._exchange("Export", {"filter": {"kernel": self._context.kernel}}, None)

    def take_turn(self) -> None:
        """With `db`: waits until the file is this client's to write, as tuning would."""
        if isinstance(self._daemon, Database):
            self._daemon.daemon(writes=True)

    def tune(
        self,
        problem: Problem,
        *,
        budget: float | None = None,
        force: bool = False,
        seed: int | None = None,
        on_progress: OnProgress | None = None,
    ) -> Answer:
        """Finds and stores the fastest tiling, unless a winner is stored. `budget` is seconds."""
        request: Json = {
            "query": self._context.query(problem),
            "budget_seconds": budget,
            "force": force,
        }
        request["seed"] = seed
        return Answer(self._follow("Tune", request, on_progress)["answer"])

    def warmup(
        self,
        problems: Iterable[Problem] | Mapping[Problem, float],
        *,
        budget: float | None = None,
        total_budget: float | None = None,
        cover: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> Warmup:
        """Tunes what is missing or provisional. A mapping gives each problem's weight.

        With `cover`, such as "m", the problems that differ only in that size get one table.
        "auto" is what `--cover-m` does.
        """
        weighted = list(
            problems.items() if isinstance(problems, Mapping) else ((p, 1.0) for p in problems)
        )
        items = [
            {"query": self._context.query(problem), "weight": weight}
            for problem, weight in weighted
        ]
        request = {"items": items, "budget_seconds": budget, "total_budget_seconds": total_budget}
        self._follow("Sweep", {**request, "cover": cover}, on_progress)

        asked = [problem for problem, _ in weighted]
        options = {"only_covered": True, "with_tables": True} if cover else {"only_measured": True}
        warmup = Warmup(answers=[], gaps=[])
        found = self.lookup_all(asked, uncounted=True, **options)
        for problem, answer in zip(asked, found, strict=True):
            if answer is None:
                warmup.gaps.append(problem)
                continue
            answer.raw.pop("overridden", None)
            if answer.raw.pop("table", None):
                warmup.tables.extend(t for t in self._tables_of(answer) if t not in warmup.tables)
            warmup.answers.append(answer)
        return warmup

    def _tables_of(self, answer: Answer) -> list[Answer]:
        """The tables as they are stored, which a lookup's copy of one does not say all about."""
        wanted = {key: answer.raw[key] for key in ("problem", "target", "kernel", "kernel_version")}
        pages = self._call("ListRecords", {"filter": wanted, "tables": True}, None)
        return [Answer(table) for page in pages for table in page["records"]]

    def _exchange(self, method: str, request: Json, timeout: float | None) -> Iterator[bytes]:
        call = f"/{SERVICE}/{method}", encode_request(method, request), timeout
        if isinstance(self._daemon, Database):
            return self._daemon.call(*call, writes=method in ("Tune", "Sweep"))
        return self._daemon.call(*call)

    def _call(self, method: str, request: Json, timeout: float | None) -> Iterator[Json]:
        return (decode_response(method, page) for page in self._exchange(method, request, timeout))

    def _follow(self, method: str, request: Json, on_progress: OnProgress | None) -> Json:
        response: Json = {}
        for response in self._call(method, request, None):
            if on_progress is not None and "job" in response:
                on_progress(response["job"])
        return response
