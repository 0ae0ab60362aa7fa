"""Where `accelerate` tunes, finds stored answers and logs misses."""

import atexit
import json
import logging
import math
import os
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from tiletune.client import Client
from tiletune.kernels.targets import closeness
from tiletune.model import Json, Problem, Softmax, TiletuneError, problem_from_json
from tiletune.private_daemon import PathLike
from tiletune.programs import find_program
from tiletune.tables import layer_of, row_for, size_of
from tiletune.torch.workload import Workload

log = logging.getLogger("tiletune")

# Misses are gathered for this long, so that a prompt of a new length starts one program and not one
# for each layer.
_GATHER_SECONDS = 2
_LOGGING_TIMEOUT_SECONDS = 30
# A server that meets ever new shapes keeps no more misses than the daemon's log does.
_MOST_MISSES = 10_000


def _varying_size(problem: Problem) -> str:
    return "rows" if isinstance(problem, Softmax) else "m"


class Store:
    """The answers of one kernel on one target. Once loaded, finding one touches nothing outside."""

    def __init__(
        self,
        *,
        db: PathLike | None,
        server: str | None,
        bundle: PathLike | None,
        target: str,
        version: str,
        kernel: str = "",
        kernel_file: str | None = None,
        max_cores: int | None = None,
    ) -> None:
        self._db = None if db is None else Path(db).resolve()
        self._server, self._bundle, self._kernel_file = server, bundle, kernel_file
        self._target, self._version, self._kernel = target, version, kernel
        self._max_cores = max_cores
        self._layers: dict[Problem, list[tuple[Problem, Json]]] = {}
        self.misses: dict[Problem, None] = {}
        self._unlogged: list[Problem] = []
        self._logging = threading.Lock()

    @property
    def can_tune(self) -> bool:
        return self._db is not None or self._server is not None

    def tune(self, problems: Mapping[Problem, float], budget: float, cover: bool) -> None:
        with Client(
            self._server,
            db=self._db,
            load=[self._kernel_file] if self._db and self._kernel_file else [],
            target=self._target,
            kernel=self._kernel,
            kernel_version=self._version,
            constraints={"max_cores": self._max_cores},
        ) as client:
            warmup = client.warmup(problems, total_budget=budget, cover="m" if cover else None)
        if warmup.gaps:
            log.warning("%d problems were not tuned within the budget", len(warmup.gaps))

    def load(self) -> None:
        lines: list[str] = []
        if self._bundle is not None:
            lines += Path(self._bundle).read_text(encoding="utf-8-sig").splitlines()
        if self._server is not None or (self._db is not None and self._db.exists()):
            lines += self._run("export", f"--kernel-version={self._version}").splitlines()
        layers = defaultdict(list)
        strangers = set()
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line) if line.strip() else None
                if record is None or not self._is_of_kernel(record):
                    continue
                if (
                    closeness(record["target"], self._target)
                    and record["kernel_version"] == self._version
                ):
                    problem = problem_from_json(record["problem"])
                    layers[layer_of(problem, _varying_size(problem))].append((problem, record))
                else:
                    strangers.add(f"{record['kernel_version']} on {record['target']}")
            except (ValueError, LookupError, TypeError, AttributeError):
                raise TiletuneError(
                    "INVALID_ARGUMENT", f"{self._bundle}:{number}: this is no record"
                ) from None
        if strangers and not layers:
            here = f"{self._version} on {self._target}"
            log.warning("the stored answers are for %s, but this is %s", min(strangers), here)
        self._layers = dict(layers)

    def _is_of_kernel(self, record: Json) -> bool:
        constraints = {
            name: value for name, value in record.get("constraints", {}).items() if value != []
        }
        return (
            record["kernel"] in ([self._kernel] if self._kernel else ["cpu_matmul", "cpu_softmax"])
            and constraints == ({"max_cores": self._max_cores} if self._max_cores else {})
            and "custom" not in record["problem"]
        )

    def holds(self, problem: Problem) -> bool:
        """Whether a canonical problem is measured or covered."""
        return any(self._distance(problem, *entry) <= 0 for entry in self._layer(problem))

    def covers(self, problem: Problem) -> bool:
        """Whether a table has a canonical problem."""
        return any(self._distance(problem, *entry) == 0 for entry in self._layer(problem))

    def near(self, problem: Problem) -> list[tuple[Problem, Json]]:
        """The records of a canonical problem's layer and their problems, the nearest first."""

        def rank(entry: tuple[Problem, Json]) -> tuple[float, int, bool]:
            record = entry[1]
            is_warm = record.get("cache_mode") == "CACHE_MODE_WARM"
            return (
                self._distance(problem, *entry),
                -closeness(record["target"], self._target),
                is_warm,
            )

        return sorted(self._layer(problem), key=rank)

    def _layer(self, problem: Problem) -> list[tuple[Problem, Json]]:
        return self._layers.get(layer_of(problem, _varying_size(problem)), [])

    @staticmethod
    def _distance(problem: Problem, stored: Problem, record: Json) -> float:
        """Below 0 for the problem's own record, and 0 for a table that covers it."""
        if "table" in record:
            return 0 if row_for(record["table"], stored, problem) else math.inf
        name = _varying_size(problem)
        return abs(math.log((size_of(problem, name) or 1) / (size_of(stored, name) or 1))) or -1

    def note_miss(self, problem: Problem) -> None:
        """Never waits: the miss reaches the log a little later, from another thread."""
        if problem in self.misses or len(self.misses) >= _MOST_MISSES:
            return
        log.info("no tiling is stored for %s", problem)
        self.misses[problem] = None
        if not self.can_tune:
            return
        self._unlogged.append(problem)
        if len(self._unlogged) == 1:
            atexit.register(self.log_misses)
            timer = threading.Timer(_GATHER_SECONDS, self.log_misses)
            timer.daemon = True
            timer.start()

    def log_misses(self) -> None:
        """Looks the new misses up, which is what puts them into the miss log."""
        with self._logging:
            atexit.unregister(self.log_misses)
            problems, self._unlogged = self._unlogged, []
            try:
                if problems:
                    self._look_up(problems)
            except (TiletuneError, OSError, subprocess.TimeoutExpired) as error:
                log.warning("%d misses could not be logged: %s", len(problems), error)

    def _look_up(self, problems: Iterable[Problem]) -> None:
        workload = Workload()
        for problem in problems:
            workload.add(problem)
        flags = [f"--target={self._target}"]
        flags += [f"--kernel={self._kernel}", f"--kernel-version={self._version}"] * bool(
            self._kernel
        )
        flags += [f"--max-cores={self._max_cores}"] * bool(self._max_cores)
        self._run(
            "lookup", "-f", "-", *flags, given=workload.to_csv(), timeout=_LOGGING_TIMEOUT_SECONDS
        )

    def _run(self, *words: str, given: str = "", timeout: float | None = None) -> str:
        """Runs the command line, which shares a database with other readers and keeps gRPC out of
        a process that may fork."""
        where = f"--db={os.fspath(self._db)}" if self._db else f"--server={self._server}"
        done = subprocess.run(
            [find_program("tiletune"), where, *words],
            input=given,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        if done.returncode != 0:
            raise TiletuneError("FAILED_PRECONDITION", done.stderr.strip())
        return done.stdout
