"""Launches a recorded call again, with any of its kernel's knobs."""

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any

import torch
import triton

from tiletune.kernels.constants import triton_settings, triton_variables
from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.model import Json
from tiletune.run.record import read_line, reading, require_whole
from tiletune.triton.code import code_digest
from tiletune.triton.decoding import Decoder
from tiletune.triton.memory import Storage, bytes_needed
from tiletune.triton.points import resolve
from tiletune.triton.recorded import RecordedKernel
from tiletune.triton.recording import defaults_of, with_heuristics

# The Triton functions of the latest calls, by their digests. Each keeps what it has compiled.
_functions: dict[str, Any] = {}
_MOST_FUNCTIONS = 8


def _enter_surroundings(saved: Json) -> None:
    """Takes up the program's path and Triton's variables."""
    sys.path += [folder for folder in saved["path"] if folder not in sys.path]
    for name in triton_variables():
        del os.environ[name]
    os.environ.update(saved["variables"])
    here = [triton.__version__, *sorted(triton_settings())]
    if here != saved["toolchain"]:
        raise Unsupported(
            f"it was recorded under Triton {' '.join(saved['toolchain'])}, and not {' '.join(here)}"
        )


def _function_of(saved: Json, decoder: Decoder) -> Any:
    if saved["code"] not in _functions:
        jit = decoder.decode(saved["kernel"])
        if code_digest(jit) != saved["code"]:
            raise Unsupported("its source has changed since it was recorded")
        if len(_functions) == _MOST_FUNCTIONS:
            del _functions[next(iter(_functions))]
        _functions[saved["code"]] = jit
    return _functions[saved["code"]]


class Replay:
    def __init__(
        self, kernel: RecordedKernel, device: torch.device, most_bytes: int | None
    ) -> None:
        """Raises MemoryError if the tensors need more than `most_bytes`."""
        self._kernel = kernel
        with reading(kernel.path) as file:
            if device.type != "meta":
                require_whole(file)
            _, _, saved = (read_line(file) for _ in range(3))
            if most_bytes is not None and bytes_needed(saved["storages"]) > most_bytes:
                raise MemoryError
            self.storages = [Storage(plan, device, file) for plan in saved["storages"]]
        _enter_surroundings(saved)
        # A kernel that makes its own descriptors needs scratch memory, which its library provides.
        if hasattr(triton, "set_allocator"):
            triton.set_allocator(
                lambda size, *_: torch.empty(size, dtype=torch.int8, device=device)
            )
        decoder = Decoder(saved["functions"], self.storages, device)
        self.arguments = {name: decoder.decode(value) for name, value in saved["arguments"].items()}
        self.tensors = list(decoder.tensors)
        self.hooks: dict[str, Any] = decoder.decode(saved["hooks"])
        self.tolerance: float | None = saved["tolerance"]
        self.scratch = set(saved["scratch"])
        self._jit = _function_of(saved, decoder)
        self._defaults = defaults_of(self._jit.fn)
        self._settings = decoder.decode(saved["settings"])
        self._heuristics = decoder.decode(saved["heuristics"])
        self._grids, self._has_fixed_grid = saved["grids"], saved["has_fixed_grid"]
        self._grid = None
        # A grid that cannot be made again holds the search to the sizes of the listed configs.
        with contextlib.suppress(Exception):
            grid = decoder.decode(saved["grid"])
            if list(grid(self._values(self._settings[0]))) == self._grids[0]:
                self._grid = grid
        self._launches: dict[tuple[object, ...], tuple[Any, dict[str, Any], tuple[int, ...]]] = {}

    def _values(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **self._defaults,
            **with_heuristics({**self.arguments, **keywords}, self._heuristics),
        }

    def _grid_of(self, knobs: Knobs, keywords: Mapping[str, Any]) -> tuple[int, ...]:
        sizing = [name for name in knobs if name in self._kernel.arg_names]
        for listed, grid in zip(self._kernel.listed, self._grids, strict=True):
            agrees = listed == knobs if self._grid else all(listed[n] == knobs[n] for n in sizing)
            if grid is not None and (self._has_fixed_grid or agrees):
                return tuple(grid)
        if self._grid is None:
            raise Unsupported("its grid is known only for the listed configs")
        return tuple(int(size) for size in self._grid(self._values(keywords)))

    def plan(self, knobs: Knobs) -> tuple[Any, dict[str, Any], tuple[int, ...]]:
        """The hook, the keywords and the grid of a launch."""
        key = tuple(knobs.values())
        if key not in self._launches:
            nearest, keywords = resolve(knobs, self._kernel.points, self._settings)
            grid = self._grid_of(knobs, keywords)
            self._launches[key] = self.hooks["configs"][nearest], keywords, grid
        return self._launches[key]

    def launch(self, arguments: Mapping[str, Any], knobs: Knobs) -> None:
        hook, keywords, grid = self.plan(knobs)
        named = {**arguments, **keywords}
        if hook is not None:
            hook(dict(named))
        named = with_heuristics(named, self._heuristics)
        # Triton 3.2's interpreter refuses the compiler's options.
        if not self._kernel.compiles:
            named = {name: named[name] for name in self._kernel.arg_names if name in named}
        self._jit.run(grid=grid, warmup=False, **named)
