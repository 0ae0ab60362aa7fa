"""A call of a Triton kernel, with the configs that its author allows for it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiletune.kernels import serving
from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.model import Custom
from tiletune.run import plan
from tiletune.store import log
from tiletune.triton.kernel import TritonKernel
from tiletune.triton.points import digest, resolve

# A kernel remembers its choices for this many keys. An exact key may hold a counter or a seed.
MOST_KEYS_KEPT = 2**14


@dataclass
class Call:
    kernel: TritonKernel
    named: dict[str, Any]  # With the grid.
    tuner: Any = None
    # What pruning has left, as configs, keywords and points. A plain kernel has one empty config.
    configs: list[Any] = field(default_factory=lambda: [None])
    settings: list[dict[str, Any]] = field(default_factory=lambda: [{}])
    points: list[Knobs] = field(default_factory=lambda: [{}])
    ruled_out: list[Knobs] = field(default_factory=list)
    has_pruning: bool = False

    @property
    def has_choice(self) -> bool:
        return len(self.configs) > 1

    @functools.cached_property
    def problem(self) -> Custom:
        arguments, keys = self.named, self.kernel.keys
        # FlagGems puts a key's sizes into buckets.
        if hasattr(self.tuner, "get_key") and arguments.keys() >= set(keys):
            own = {name: arguments[name] for name in self.kernel.arg_names if name in arguments}
            arguments = {**own, **dict(zip(keys, self.tuner.get_key(own), strict=False))}
        return self.kernel.problem_of(arguments)

    @functools.cached_property
    def exact_problem(self) -> Custom:
        return self.kernel.exact_problem_of(self.named, self.points)

    @functools.cached_property
    def id(self) -> str:
        """The same in every process for calls of one key."""
        problem = self.problem if self.has_choice else self.exact_problem
        return digest(repr((self.kernel.name, self.kernel.version, problem)))

    def exact_answer(self) -> tuple[int, dict[str, Any]] | None:
        """What `points.resolve` makes of the answer for these very sizes, if there is one."""
        version = self.kernel.exact_version
        for answer in serving.answers_for(self.kernel, self.exact_problem, True, version):
            if answer.is_stored:
                self.kernel.exact_misses = 0
                return resolve(answer.tiling, self.points, self.settings)
        self.kernel.exact_misses += 1
        return None

    def count(self, is_served: bool) -> None:
        if plan.is_running:
            plan.count_key(self.kernel.title, self.id, is_served)

    def record(self) -> bool:
        """Records the call if `run` asks for that. False means that a later call must do."""
        if plan.record is None:
            return True
        try:
            # Copying to the host would break a graph's capture.
            if self.kernel.device_kind.is_capturing():
                return False
            if not plan.record.has_call(self.id):
                from tiletune.triton.recording import record_call

                record_call(plan.record, self)
        except Exception as error:
            reason = error if isinstance(error, Unsupported | OSError) else repr(error)
            warn_once(f"{self.kernel.title} is not recorded: {reason}")
        return True


@functools.cache
def warn_once(text: str) -> None:
    log.warning("%s", text)


def with_values(
    names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any], values: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """A call's arguments with some replaced, wherever the caller has put them."""
    rest = dict(values)
    args = [rest.pop(name, value) for name, value in zip(names, args, strict=False)]
    return args, {**kwargs, **rest}


class Attached:
    """What is kept on an object of Triton's. A copy of that object starts without it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
