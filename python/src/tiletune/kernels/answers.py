"""Where a plain call gets its knobs: a bundle, or a daemon. Neither can make the call fail."""

import functools
import json
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tiletune.client import Client
from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.kernels.targets import closeness, current_target
from tiletune.model import Json, Problem, TiletuneError, problem_from_json
from tiletune.tables import row_for

log = logging.getLogger("tiletune")

# A daemon that has not answered is left alone for this long, so that it delays one call and not one
# for each problem.
_PAUSE_SECONDS = 30


@dataclass
class _Sources:
    # None stands for the environment's.
    server: str | None = None
    bundle: str | None = None
    target: str | None = None
    warm: bool = False
    timeout: float = 0.2
    silent_until: float = 0
    # The answers with a table that the daemon has sent, by kernel, version and target.
    tables: dict[tuple[str, str, str], list[Json]] = field(default_factory=dict)


_sources = _Sources()
# Each kernel's choices so far, which are forgotten when the sources change.
choices: list[dict[object, object]] = []


def serve_from(
    *,
    server: str | None = None,
    bundle: str | os.PathLike[str] | None = None,
    target: str | None = None,
    warm: bool = False,
    timeout: float = 0.2,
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
    _read_bundle.cache_clear()
    for chosen in choices:
        chosen.clear()


def _setting(given: str | None, variable: str) -> str:
    return os.environ.get(variable, "") if given is None else given


@functools.cache
def _read_bundle(path: str) -> dict[tuple[str, Problem | None], list[Json]]:
    """The records of Python kernels, by kernel and problem; tables have None for their problem.

    Bad lines cost only themselves.
    """
    records = defaultdict(list)
    bad_lines = []
    with Path(path).open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line) if line.strip() else {"tiling": {}}
                if "knobs" in record["tiling"]:
                    problem = problem_from_json(record["problem"])
                    records[record["kernel"], None if "table" in record else problem].append(record)
            except (ValueError, LookupError, TypeError, AttributeError):
                bad_lines.append(number)
    if bad_lines:
        log.warning("%s: %d lines are no records, from line %d", path, len(bad_lines), bad_lines[0])
    return dict(records)


def _warn_of_other_key(kernel: Kernel, target: str, other: Json) -> None:
    stored = f"{other['kernel_version']} on {other['target']}"
    log.warning("%s was tuned as %s, but is %s on %s", kernel.name, stored, kernel.version, target)


def _covered(holders: list[Json], problem: Problem) -> list[Json]:
    """Each answer whose table covers the problem, with the tiling that the table gives it."""
    rows = [row_for(h["table"], problem_from_json(h["problem"]), problem) for h in holders]
    return [{**h, "tiling": row["tiling"]} for h, row in zip(holders, rows, strict=True) if row]


def _ask_bundle(path: str, kernel: Kernel, problem: Problem, target: str) -> list[Json]:
    bundle = _read_bundle(path)
    records = bundle.get((kernel.name, problem), []) + _covered(
        bundle.get((kernel.name, None), []), problem
    )
    mode = "CACHE_MODE_WARM" if _sources.warm else "CACHE_MODE_COLD"

    def rank(record: Json) -> tuple[int, bool]:
        return closeness(record["target"], target), record.get("cache_mode") == mode

    fitting = [r for r in records if r["kernel_version"] == kernel.version and rank(r)[0] > 0]
    if records and not fitting:
        _warn_of_other_key(kernel, target, records[0])
    return [record["tiling"] for record in sorted(fitting, key=rank, reverse=True)]


def _ask_daemon(address: str, kernel: Kernel, problem: Problem, target: str) -> list[Json]:
    tables = _sources.tables.setdefault((kernel.name, kernel.version, target), [])
    if covered := _covered(tables, problem):
        return [covered[0]["tiling"]]
    if time.monotonic() < _sources.silent_until:
        return []
    # No connection is kept, because gRPC's do not survive a fork.
    with Client(
        address,
        target=target,
        kernel=kernel.name,
        kernel_version=kernel.version,
        warm=_sources.warm,
        timeout=_sources.timeout,
    ) as client:
        try:
            answer = client.lookup(problem, with_table=True)
        except TiletuneError as error:
            if error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                _sources.silent_until = time.monotonic() + _PAUSE_SECONDS
            raise
    if "table" in answer.raw:
        tables.append(answer.raw)
    if "measured_for" in answer.raw:
        _warn_of_other_key(kernel, answer.raw["target"], answer.raw["measured_for"])
    near = answer.raw.get("near_winners", {}).get("tilings", []) if kernel.borrows else []
    return [answer.raw["tiling"], *near]


def _tilings(kernel: Kernel, problem: Problem) -> Iterator[Json]:
    for source, ask in (
        (_setting(_sources.bundle, "TILETUNE_BUNDLE"), _ask_bundle),
        (_setting(_sources.server, "TILETUNE_SERVER"), _ask_daemon),
    ):
        if not source:
            continue
        try:
            target = _setting(_sources.target, "TILETUNE_TARGET") or current_target(kernel.device)
            yield from ask(source, kernel, problem, target)
        except Exception as error:
            log.warning("%s has no answer from %s: %s", kernel.name, source, error)


def known_knobs(kernel: Kernel, problem: Problem) -> Iterator[Knobs]:
    """The knobs that are known for a problem, the best first. They may not be allowed."""
    for tiling in _tilings(kernel, problem):
        knobs = kernel.recognise(tiling.get("knobs", {}))
        if knobs is not None:
            yield knobs
        elif tiling.get("knobs"):
            log.warning("%s has no such knobs as %s", kernel.name, tiling["knobs"])
