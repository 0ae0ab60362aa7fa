"""Where one accelerated model gets its tilings, and has the missing ones tuned."""

import os
import time
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import replace

import torch

from tiletune import runtime
from tiletune.client.client import Client
from tiletune.kernels.serving import context_of
from tiletune.kernels.tunable import Tunable
from tiletune.model import Answer, Context, Json, Matmul, PathLike, Problem, TiletuneError
from tiletune.store import Store, log

# A server that meets ever new shapes keeps no more misses than the daemon's log does.
_MOST_MISSES = 10_000
_GAPS_NAMED = 3


def _built_in_context() -> Context:
    constraints = {"max_cores": torch.get_num_threads()}
    return Context(
        runtime.target(), kernel_version=runtime.kernel_version(), constraints=constraints
    )


def _sizes_of(key: Json) -> tuple[int, ...]:
    return tuple(key.get("problem", {}).get("matmul", {}).get(size) for size in "mnk")


class Source:
    """A store, as one kernel on this host sees it."""

    def __init__(
        self,
        db: PathLike | None,
        server: str | None,
        bundle: PathLike | None,
        kernel: Tunable | None,
    ) -> None:
        if db is not None and server is not None:
            raise ValueError("give db= or server=, not both")
        if (db, server, bundle) == (None, None, None):
            server, bundle = (os.environ.get(f"TILETUNE_{x}") or None for x in ("SERVER", "BUNDLE"))
        self.store = Store(bundle=bundle, db=db, server=server)
        self.is_given = (db, server, bundle) != (None, None, None)
        self._where = bundle or db or server
        self._is_built_in = kernel is None
        self.misses: dict[Problem, None] = {}
        self._exact = kernel is not None and not kernel.borrows
        self._file = kernel.home.get("__file__") if kernel and db is not None else None
        self._threads = torch.get_num_threads()
        self._context = _built_in_context() if kernel is None else context_of(kernel)
        if db is not None:
            with Client(db=db) as client:
                self.store.read(client.about(self._context))

    def find(self, problem: Problem) -> list[Answer]:
        """As Store.find, for a problem that is about to run."""
        if self._is_built_in and torch.get_num_threads() > self._threads:
            self._threads = torch.get_num_threads()
            self._context = _built_in_context()
        answers = self.store.find(self._context, problem, self._exact, counted=self.is_given)
        if not answers[0].is_stored and len(self.misses) < _MOST_MISSES:
            log.info("no tiling is stored for %s", problem)
            self.misses[problem] = None
        return answers

    def _answers(self, problems: Collection[Problem]) -> dict[Problem, Answer]:
        self.store.fetch(self._context, list(problems), self._exact)
        return {p: self.store.find(self._context, p, self._exact, False)[0] for p in problems}

    def _missing(self, problems: Collection[Problem]) -> list[Problem]:
        return [
            problem for problem, answer in self._answers(problems).items() if not answer.is_stored
        ]

    def _all_are_default(self, problems: Collection[Problem]) -> bool:
        return all(answer.source == "default" for answer in self._answers(problems).values())

    def require(self, problems: Collection[Problem], least: str) -> None:
        """Raises unless each problem's answer is measured, or else has the source `least`."""
        answers = self._answers(problems)
        gaps = [p for p, answer in answers.items() if answer.source not in ("measured", least)]
        if gaps:
            named = "; ".join(f"{p} is {answers[p].source}" for p in gaps[:_GAPS_NAMED])
            raise TiletuneError(
                "NOT_FOUND", f"{len(gaps)} of {len(answers)} problems are not {least}: {named}"
            )

    def _warn_of_packed_keys(self, missing: list[Problem]) -> None:
        packed = [
            replace(problem, b_format="packed")
            for problem in missing
            if isinstance(problem, Matmul) and problem.b_format == "nd" and self._is_built_in
        ]
        # A record with a fused activation is borrowed from, and counts too.
        if any(
            answer.is_stored or _sizes_of(answer.raw.get("borrowed_from", {})) == (p.m, p.n, p.k)
            for p, answer in zip(packed, self._answers(packed).values(), strict=True)
        ):
            log.warning(
                "%s has tilings for packed weights, which serve only freeze=True", self._where
            )

    def can_tune(self, budget: float) -> bool:
        return budget > 0 and bool(self.store.db or self.store.server) and not self.store.is_silent

    def prepare(self, problems: Mapping[Problem, float], budget: float, cover: bool) -> int:
        """Has what is missing tuned, as far as can be, and returns for how many problems it was."""
        missing, tuned = self._missing(problems), 0
        if missing and self.is_given:
            self._warn_of_packed_keys(missing)
        # Only the daemon can tell whether a layer has a table between its records.
        if self.can_tune(budget) and (
            missing or (cover and any(isinstance(p, Matmul) for p in problems))
        ):
            try:
                tuned = self._tune(problems, len(missing), budget, cover)
            except TiletuneError as error:
                if error.code == "INVALID_ARGUMENT":
                    raise
                if missing:
                    log.warning("%d problems were not tuned: %s", len(missing), error.message)
        elif self.is_given and problems and self._all_are_default(problems):
            log.warning("%s has none of this model's %d problems", self._where, len(problems))
        return tuned

    def _tune(
        self, problems: Mapping[Problem, float], were_missing: int, budget: float, cover: bool
    ) -> int:
        store = self.store
        with Client(
            store.server, db=store.db, load=[self._file] if self._file else []
        ) as any_kernel:
            client = any_kernel.about(self._context)
            waited = 0.0
            if store.db is not None:
                start = time.monotonic()
                client.take_turn()
                store.read(client)
                waited = time.monotonic() - start
            answers = self._answers(problems)
            missing = [problem for problem, answer in answers.items() if not answer.is_stored]
            # Another rank that tuned these problems meanwhile has spent their budget.
            if len(missing) < were_missing:
                budget -= waited
            if not missing and not cover:
                return 0
            if budget <= 0:
                log.warning("%d problems were not tuned within the budget", len(missing))
                return 0
            # The sweep passes over what is stored, unless that is provisional.
            wanted = {
                problem: weight
                for problem, weight in problems.items()
                if cover or not answers[problem].is_stored or answers[problem].provisional
            }
            jobs: deque[Json] = deque(maxlen=1)
            warmup = client.warmup(
                wanted, total_budget=budget, cover="m" if cover else None, on_progress=jobs.append
            )
            if warmup.gaps:
                log.warning("%d problems were not tuned within the budget", len(warmup.gaps))
            if store.db is not None:
                store.read(client)
        answered = len(missing) - len(self._missing(problems))
        # The sweep may have found them all stored by someone else.
        return answered if jobs[0]["sweep"]["tuned"] else 0
