"""Saves a call of a Triton kernel into a record, from which replay.py runs it again."""

import contextlib
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from triton.runtime.autotuner import Heuristics

from tiletune.kernels import serving
from tiletune.kernels.constants import triton_settings, triton_variables
from tiletune.kernels.kernel import Unsupported, is_knob_value
from tiletune.model import Context, Json
from tiletune.run.record import Record
from tiletune.triton.call import Call
from tiletune.triton.encoding import Encoder
from tiletune.triton.kernel import LAUNCH_WORDS


def defaults_of(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {own.name: own.default for own in parameters if own.default is not own.empty}


def with_heuristics(named: Mapping[str, Any], layers: list[dict[str, Any]]) -> dict[str, Any]:
    values = dict(named)
    for layer in layers:
        for name, heuristic in layer.items():
            values[name] = heuristic(dict(values))
    return values


def _heuristics_of(call: Call) -> list[dict[str, Any]]:
    for wrapper in call.kernel.wrappers:
        if not isinstance(wrapper, Heuristics) and type(wrapper).__name__ != "LibEntry":
            raise Unsupported(f"its tuner launches it through a {type(wrapper).__name__}")
    return [wrapper.values for wrapper in call.kernel.wrappers if isinstance(wrapper, Heuristics)]


def _grids_of(call: Call, layers: list[dict[str, Any]]) -> Iterator[list[int] | None]:
    """The grid of each config. One that a heuristic or the grid refuses has none."""
    grid, defaults = call.named["grid"], defaults_of(call.kernel.function)
    for settings in call.settings:
        sizes = None
        with contextlib.suppress(Exception):
            named = {**defaults, **with_heuristics({**call.named, **settings}, layers)}
            sizes = [int(size) for size in (grid(named) if callable(grid) else grid)]
        yield sizes


def _constants_of(call: Call) -> Json:
    """What `--knobs` may free: the plain values that the caller gives, or leaves at the default."""
    derived = {name for wrapper in call.kernel.wrappers for name in getattr(wrapper, "values", ())}
    given = {**defaults_of(call.kernel.function), **call.named}
    skipped = {*LAUNCH_WORDS, *derived, *call.points[0]}
    return {k: v for k, v in given.items() if is_knob_value(v) and k not in skipped}


def _header_of(call: Call) -> Json:
    kernel = call.kernel
    target = kernel.device_kind.current_target()
    warm = serving.context_of(kernel).warm
    exact = Context(target, kernel.name, kernel.exact_version, warm=warm)
    header: Json = {
        "kernel": kernel.title,
        "device": kernel.device_kind.name,
        "exact": exact.query(call.exact_problem),
        "suggestions": [
            {"name": name, "values": sorted({max(value // 4, 1), value // 2, value, 2 * value})}
            for name, value in _constants_of(call).items()
            if kernel.is_like_a_knob(name) and type(value) is int and value > 1
        ],
    }
    if call.has_choice:
        header["listed"] = Context(target, kernel.name, kernel.version, warm=warm).query(
            call.problem
        )
    return header


def _replay_of(call: Call, encoder: Encoder) -> Json:
    tuner, layers = call.tuner, _heuristics_of(call)
    arguments = {}
    for name, value in call.named.items():
        try:
            # Triton-Ascend takes the caller's stream as a keyword.
            if name not in LAUNCH_WORDS and (name != "stream" or name in call.kernel.arg_names):
                arguments[name] = encoder.encode(value)
        except Unsupported as error:
            raise Unsupported(f"{name}: {error}") from None
    encoder.keeps_data = False
    hooks = {
        "pre": tuner.pre_hook if getattr(tuner, "user_defined_pre_hook", False) else None,
        "post": tuner.post_hook if getattr(tuner, "user_defined_post_hook", False) else None,
        "zeroed": list(getattr(tuner, "reset_to_zero", ())),
        "bench": getattr(tuner, "own_bench", None),
        "configs": [config and config.pre_hook for config in call.configs],
    }
    return {
        "arguments": arguments,
        "kernel": encoder.encode(call.kernel.jit),
        "code": call.kernel.code,
        "settings": encoder.encode(call.settings),
        "heuristics": encoder.encode(layers),
        "hooks": encoder.encode(hooks),
        "grids": list(_grids_of(call, layers)),
        "grid": encoder.attempt(call.named["grid"]) if callable(call.named["grid"]) else None,
        "has_fixed_grid": not callable(call.named["grid"]),
        "functions": encoder.functions,
        "path": [str(Path(folder).resolve()) for folder in sys.path],
        "variables": triton_variables(),
        "toolchain": [sys.modules["triton"].__version__, *sorted(triton_settings())],
    }


def record_call(
    record: Record, call: Call, tolerance: float | None = None, scratch: Collection[str] = ()
) -> None:
    """A call that cannot be saved leaves its reason in the record, and raises it."""
    header = _header_of(call)
    choices = {
        "points": call.points,
        "ruled_out": call.ruled_out,
        "constants": _constants_of(call),
        "arg_names": call.kernel.arg_names,
        "borrows": call.has_pruning,
    }
    try:
        # The program's own modes must not see these operators.
        with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            encoder = Encoder()
            replay = _replay_of(call, encoder)
            storages, size, data = encoder.saver.finish()
            replay.update(storages=storages, tolerance=tolerance, scratch=sorted(scratch))
            record.add_call(call.id, header, [choices, replay], size, data)
    except Exception as error:
        with contextlib.suppress(OSError, Unsupported):
            record.add_unsaved(call.id, header, str(error))
        raise
