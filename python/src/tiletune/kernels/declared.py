"""A kernel that a module declares by a function of its own."""

import functools
import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tiletune.devices import KINDS, Device, Interpreter
from tiletune.kernels.kernel import Kernel, Value
from tiletune.kernels.version import Source, read_source

# Every kernel that has been declared in this process.
declared: list["DeclaredKernel"] = []


class DeclaredKernel(Kernel):
    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str,
        knobs: dict[str, tuple[Value, ...]],
        device: str,
        uses_torch: bool,
        files: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        if not re.fullmatch(r"[!-~]{1,200}", name):
            raise ValueError(f"{name!r} cannot be a kernel's name; give another with name=")
        if device not in (kinds := [name for name in KINDS if name != Interpreter.name]):
            raise ValueError(f"device must be one of {', '.join(kinds)}, not {device!r}")
        super().__init__(name, knobs, uses_torch)
        self.function = function
        # Whether a compiler, such as Triton or Numba, takes the function itself.
        self.is_compiled = False
        self._declared_device = device
        self._files = [Path(file).resolve() for file in files]
        # The globals of the module whose import, or run, declared the kernel.
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        self.home = next((f.f_globals for f in frames if f.f_code.co_name == "<module>"), {})
        declared.append(self)

    @functools.cached_property
    def source(self) -> Source:
        return read_source(self.function, self.is_compiled)

    @functools.cached_property
    def version(self) -> str:
        files = [file.read_bytes() for file in self._files]
        arrays = "torch" if self.uses_torch else "numpy"
        return self.source.version(arrays, repr((self.knobs, self.listed, files)))

    @functools.cached_property
    def device(self) -> str:
        if Interpreter.is_on() and (self._declared_device != Device.name or self.uses_triton):
            return Interpreter.name
        return self._declared_device

    @property
    def uses_triton(self) -> bool:
        return "triton" in self.source.packages
