import json
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tiletune.access import Access
from tiletune.model import Answer, Json, Problem, TiletuneError, problem_from_json, problem_json
from tiletune.private_daemon import PathLike, PrivateDaemon
from tiletune.tables import row_for

# The version of the bundle format that `tiletune import` reads.
_BUNDLE_VERSION = 2
# Keeps the answers of one BatchLookup under gRPC's default limit on a message's size.
_QUERIES_PER_CALL = 2000

OnProgress = Callable[[Json], None]


def refuse_database(path: Path) -> None:
    """Raises if an output would replace an SQLite database, or a file that is kept beside one."""
    path = path.resolve()
    for file in (path, Path(re.sub("-(wal|shm|journal)$", "", str(path)))):
        if file.is_file():
            with file.open("rb") as contents:
                if contents.read(15) == b"SQLite format 3":
                    raise TiletuneError("INVALID_ARGUMENT", f"{path} is a database, or part of one")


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

    def write_bundle(self, path: str | os.PathLike[str]) -> None:
        """Writes the answers as a bundle for `tiletune import`, replacing the file atomically.

        Raises TiletuneError, and leaves the file alone, if the bundle would be incomplete or empty,
        or would replace a database. Warns if some of the answers are provisional.
        """
        if self.gaps:
            raise TiletuneError("FAILED_PRECONDITION", f"{len(self.gaps)} problems are not tuned")
        if not self.answers:
            raise TiletuneError("FAILED_PRECONDITION", "there are no answers to write")
        path = Path(path).resolve()
        refuse_database(path)
        if self.provisional:
            warnings.warn(f"{len(self.provisional)} of the records are provisional", stacklevel=2)

        measured = [answer for answer in self.answers if answer.source == "measured"]
        distinct = {json.dumps(answer.raw): answer.raw for answer in [*measured, *self.tables]}
        format_fields = {"bundle_version": _BUNDLE_VERSION, "bundle_lines": len(distinct)}
        lines = [
            json.dumps({**record, **format_fields}, separators=(",", ":")) + "\n"
            for record in distinct.values()
        ]
        draft = Path(f"{os.fspath(path)}.{os.getpid()}.tmp")
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(sorted(lines))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


class Client:
    """A thread-safe connection to tiletuned. Failures raise TiletuneError.

    With `db` in place of an address, the client starts a private daemon on that file, which loads
    the kernels of the files or modules in `load`.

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
    ) -> None:
        # Workers import this package too, and need no gRPC.
        from tiletune.transport import Transport

        sources = [load] if isinstance(load, str | os.PathLike) else list(load)
        if (db is not None and address is not None) or (db is None and sources):
            raise TiletuneError("INVALID_ARGUMENT", "`load` needs `db`, which excludes an address")
        self._daemon = None if db is None else PrivateDaemon(db, sources)
        if self._daemon is not None:
            self._transport = Transport(self._daemon.address, None)
        else:
            address = address or os.environ.get("TILETUNE_SERVER") or "127.0.0.1:7455"
            self._transport = Transport(address, access or Access())
        self._timeout = timeout
        self._context = {
            "target": target,
            "kernel": kernel,
            "kernel_version": kernel_version,
            "constraints": constraints or {},
            "cache_mode": "CACHE_MODE_WARM" if warm else "CACHE_MODE_COLD",
        }

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()
        if self._daemon is not None:
            self._daemon.close()

    def lookup(self, problem: Problem, *, with_table: bool = False) -> Answer:
        """Returns the best known tiling. A lookup never waits for tuning."""
        request = {"query": self._query(problem), "with_table": with_table or None}
        (response,) = self._transport.call("Lookup", request, self._timeout)
        return Answer(response["answer"])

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
        request: Json = {"query": self._query(problem), "budget_seconds": budget, "force": force}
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
        items = [{"query": self._query(problem), "weight": weight} for problem, weight in weighted]
        request = {"items": items, "budget_seconds": budget, "total_budget_seconds": total_budget}
        self._follow("Sweep", {**request, "cover": cover}, on_progress)

        results: list[Json] = []
        for first in range(0, len(items), _QUERIES_PER_CALL):
            queries = [item["query"] for item in items[first : first + _QUERIES_PER_CALL]]
            batch = {
                "queries": queries,
                "uncounted": True,
                "only_covered" if cover else "only_measured": True,
            }
            (response,) = self._transport.call("BatchLookup", batch, self._timeout)
            results += response["results"]
        warmup = Warmup(answers=[], gaps=[])
        for (problem, _), result in zip(weighted, results, strict=True):
            if "answer" in result:
                warmup.answers.append(Answer(result["answer"]))
            else:
                warmup.gaps.append(problem)
        if cover:
            warmup.tables.extend(self._tables_covering(warmup.answers))
        return warmup

    def _tables_covering(self, answers: list[Answer]) -> Iterator[Answer]:
        def context(answer: Json) -> list[object]:
            return [answer[name] for name in ("target", "kernel", "kernel_version", "cache_mode")]

        wanted = [(context(a.raw), problem_from_json(a.raw["problem"])) for a in answers]
        for page in self._transport.call("ListRecords", {"tables": True}, None):
            for holder in page["records"]:
                held = problem_from_json(holder["problem"])
                if any(
                    key == context(holder) and row_for(holder["table"], held, problem)
                    for key, problem in wanted
                ):
                    yield Answer(holder)

    def _query(self, problem: Problem) -> Json:
        return {**self._context, "problem": problem_json(problem)}

    def _follow(self, method: str, request: Json, on_progress: OnProgress | None) -> Json:
        response: Json = {}
        for response in self._transport.call(method, request, None):
            if on_progress is not None and "job" in response:
                on_progress(response["job"])
        return response
