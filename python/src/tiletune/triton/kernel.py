"""An autotuned Triton kernel, as the daemon sees it: its configs are the points of its knobs."""

import hashlib
import importlib.util
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from tiletune.kernels.kernel import Kernel, Knobs, Unsupported, Value, checked_knobs, is_knob_value
from tiletune.model import Custom, Problem

# The folder in which `tuning` leaves a call's arguments for its private daemon's workers.
CAPTURES_VARIABLE = "TILETUNE_CAPTURES"

# The daemon's limits, in ops/custom/operator.cc.
_MOST_SIZES = 16
_LONGEST_TRAITS = 512
# Triton compiles other code for a pointer that is no multiple of this.
ALIGNMENT = 16


def device() -> Literal["cuda", "npu"]:
    """The kind of device that this Triton is for. Triton-Ascend also imports as `triton`."""
    return "npu" if importlib.util.find_spec("torch_npu") else "cuda"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _text_of(value: Any) -> str:
    """Text for any constant that is the same in every process, and so holds no address."""
    function = getattr(value, "fn", value)
    text = function.__name__ if callable(function) else str(value).removeprefix("torch.")
    return text if is_knob_value(text) else _digest(text)


def _knob_value(value: Any) -> Value:
    return value if is_knob_value(value) else _text_of(value)


class AutotunedKernel(Kernel):
    def __init__(self, tuner: Any, has_pruning: bool) -> None:
        settings = [config.all_kwargs() for config in tuner.configs]
        names = list(dict.fromkeys(name for setting in settings for name in setting))
        points = [{name: _knob_value(setting.get(name)) for name in names} for setting in settings]
        # Configs that differ only in their hooks would otherwise be one point.
        if len({tuple(point.values()) for point in points}) < len(points):
            points = [{**point, "config": index} for index, point in enumerate(points)]
        super().__init__(
            tuner.base_fn,
            name=tuner.base_fn.__name__,
            knobs=checked_knobs({name: [point[name] for point in points] for name in points[0]}),
            device=device(),
            uses_torch=True,
        )
        self.tuner = tuner
        self.listed = points
        self.has_rules = self.is_compiled = True
        self.borrows = has_pruning

    @property
    def uses_triton(self) -> bool:
        return True

    def problem_of(self, arguments: Mapping[str, Any]) -> Custom:
        """Positive integers of the key are sizes. Its other values and the types are traits."""
        sizes: dict[str, int] = {}
        traits = []
        for name in self.tuner.arg_names:
            value: Any = arguments.get(name)
            if hasattr(value, "data_ptr"):
                offset = getattr(value, "storage_offset", int)() * value.dtype.itemsize
                traits.append(_text_of(value.dtype) + "*" * (offset % ALIGNMENT != 0))
            elif name not in self.tuner.keys or name not in arguments:
                continue
            elif type(value) is int and 0 < value < 2**63 and len(sizes) < _MOST_SIZES:
                sizes[name] = value
            else:
                traits.append(f"{name}={_text_of(value)}")
        text = ",".join(traits)
        return Custom(sizes, text if len(text) <= _LONGEST_TRAITS else _digest(text))

    def capture_of(self, problem: Problem, folder: str | None = None) -> Path:
        """The file of a problem's arguments. The one with `.json` lists its allowed configs."""
        folder = folder or os.environ.get(CAPTURES_VARIABLE)
        if not folder:
            raise Unsupported(
                f"{self.name} is tuned on a real call's arguments, within tiletune.triton.tuning()"
            )
        return Path(folder) / f"{_digest(repr((self.name, problem)))}.pt"

    def _allowed(self, problem: Problem) -> list[Knobs]:
        """The configs that the pruning of a captured call has left, or else all."""
        try:
            indices = json.loads(self.capture_of(problem).with_suffix(".json").read_text())
        except (Unsupported, FileNotFoundError):
            return self.listed
        return [self.listed[index] for index in indices]

    def default(self, problem: Problem) -> Knobs:
        if not isinstance(problem, Custom):
            raise Unsupported(f"{self.name} takes only custom problems")
        return self._allowed(problem)[0]

    def allows(self, problem: Problem, knobs: Knobs) -> bool:
        return knobs in self._allowed(problem)
