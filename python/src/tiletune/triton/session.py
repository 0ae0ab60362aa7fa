"""`tiletune.triton.tuning`, which hands real calls to a private daemon."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from tiletune.kernels import answers
from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.kernels.targets import current_target
from tiletune.model import Answer, Custom, Problem, TiletuneError
from tiletune.private_daemon import BAD_INPUT, PathLike, PrivateDaemon
from tiletune.programs import find_program
from tiletune.triton.capture import Capture, portable
from tiletune.triton.kernel import CAPTURES_VARIABLE, AutotunedKernel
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


@dataclass
class Session:
    """The problems that have been tuned. Its other fields are those of `tuning`."""

    db: PathLike
    budget: float | None
    force: bool
    tolerance: float | None
    scratch: frozenset[str]
    folder: str
    answers: list[Answer] = field(default_factory=list)
    _seen: set[tuple[int, object]] = field(default_factory=set)
    _daemon: tuple[str, PrivateDaemon] | None = None

    def is_new(self, tuner: object, key: object) -> bool:
        is_new = (id(tuner), key) not in self._seen
        self._seen.add((id(tuner), key))
        return is_new

    def tune(
        self,
        kernel: AutotunedKernel,
        allowed: Mapping[int, Any],
        positional: int,
        named: Mapping[str, Any],
    ) -> Knobs:
        arguments = {name: value for name, value in named.items() if name not in ("grid", "warmup")}
        problem = kernel.problem_of(arguments)
        launches = {}
        for index, config in allowed.items():
            settings = config.all_kwargs()
            grid = _grid_of(kernel, named["grid"], {**arguments, **settings})
            launches[index] = portable(settings), grid
        file = kernel.capture_of(problem, self.folder)
        file.with_suffix(".json").write_text(json.dumps(list(allowed)))
        try:
            torch.save(
                Capture(portable(arguments), positional, launches, self.tolerance, self.scratch),
                file,
            )
            answer = self._run_job(kernel, problem)
        finally:
            file.unlink(missing_ok=True)
        self.answers.append(answer)
        knobs = _tuned[kernel, problem] = kernel.recognise(answer.tiling) or kernel.listed[0]
        return knobs

    def _run_job(self, kernel: AutotunedKernel, problem: Custom) -> Answer:
        source = _source_of(kernel)
        if self._daemon is None or self._daemon[0] != source:
            self.close()
            environment = {CAPTURES_VARIABLE: self.folder, "PYTHONPATH": os.pathsep.join(sys.path)}
            self._daemon = source, PrivateDaemon(self.db, [source], environment)
        # The command line is used in place of Client, so that tuning needs no gRPC for Python.
        sizes = ",".join(f"{name}={size}" for name, size in problem.sizes.items()) or "none"
        command = [
            find_program("tiletune"),
            f"--server={self._daemon[1].address}",
            "--json",
            "tune",
        ]
        command += ["custom", f"--sizes={sizes}", f"--kernel={kernel.name}"]
        command += [
            f"--kernel-version={kernel.version}",
            f"--target={current_target(kernel.device)}",
        ]
        command += [f"--traits={problem.traits}"] * bool(problem.traits) + ["--force"] * self.force
        command += [] if self.budget is None else [f"--budget={self.budget}s"]
        # A private daemon has neither TLS nor a token.
        plain = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("TILETUNE_TLS", "TILETUNE_TOKEN"))
        }
        done = subprocess.run(command, capture_output=True, text=True, env=plain, check=False)
        if done.returncode != 0:
            code = "INVALID_ARGUMENT" if done.returncode == BAD_INPUT else "FAILED_PRECONDITION"
            raise TiletuneError(code, f"{kernel.name}: {done.stderr.strip()}")
        return Answer(json.loads(done.stdout))

    def close(self) -> None:
        if self._daemon is not None:
            self._daemon[1].close()
            self._daemon = None


current: Session | None = None
# What this process has tuned, which a later torch.compile must find too.
_tuned: dict[tuple[Kernel, Problem], Knobs] = {}


def known_knobs(kernel: Kernel, problem: Problem) -> Iterator[Knobs]:
    if (kernel, problem) in _tuned:
        yield _tuned[kernel, problem]
    yield from answers.known_knobs(kernel, problem)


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
    may differ from the default's by `tolerance`, as a share of an element plus a typical one.
    `scratch` names the arguments, such as workspaces, that configs need not leave alike.
    """
    global current
    if loading.is_loading:
        raise loading.StopLoading
    if current is not None:
        raise TiletuneError("FAILED_PRECONDITION", "tuning() is already in use")
    with tempfile.TemporaryDirectory(prefix="tiletune-captures-") as folder:
        current = Session(db, budget, force, tolerance, frozenset(scratch), folder)
        try:
            yield current
        finally:
            current.close()
            current = None
