"""What the daemon needs to know of any Python kernel."""

import functools
import inspect
import os
import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tiletune.devices import KINDS, Device, Interpreter
from tiletune.kernels.version import Source, read_source
from tiletune.model import Problem

Value = int | str | bool
Knobs = dict[str, Value]

# The daemon has these limits too, in ops/custom/knobs.cc.
_MOST_KNOBS = 32
_LARGEST_INTEGER = 2**53
_NAME = re.compile(r"\w{1,64}", re.ASCII)
_TEXT = re.compile(r"[ -~]{0,64}")
# The daemon is sent every value of a knob.
_MOST_VALUES = 100_000

# Every kernel that has been declared in this process.
declared: list["Kernel"] = []


def is_knob_value(value: object) -> bool:
    if isinstance(value, str):
        return _TEXT.fullmatch(value) is not None
    return isinstance(value, int) and abs(value) <= _LARGEST_INTEGER


def checked_knobs(knobs: Mapping[str, Iterable[Value]]) -> dict[str, tuple[Value, ...]]:
    if not 1 <= len(knobs) <= _MOST_KNOBS:
        raise ValueError(f"a kernel needs from 1 to {_MOST_KNOBS} knobs, not {len(knobs)}")
    checked = {}
    for name, values in knobs.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot be a knob's name")
        # A set has no first value, and a string would be taken for its letters.
        if isinstance(values, str) or not isinstance(values, Sequence):
            raise ValueError(f"the knob {name} needs a list of values, with its default first")
        if not 1 <= len(values) <= _MOST_VALUES:
            raise ValueError(f"the knob {name} needs from 1 to {_MOST_VALUES} values")
        for value in values:
            if not is_knob_value(value):
                raise ValueError(
                    f"the knob {name} has the value {value!r}; a value is an integer, a boolean "
                    "or up to 64 printable characters"
                )
        checked[name] = tuple(dict.fromkeys(values))
    return checked


class Kernel(ABC):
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
        self.function = function
        self.name = name
        self.knobs = knobs
        self.uses_torch = uses_torch
        self.launch_only: frozenset[str] = frozenset()
        # The only combinations of the knobs, if not all are allowed.
        self.listed: list[Knobs] = []
        self.has_rules = False
        # Whether a compiler, such as Triton or Numba, takes the function itself.
        self.is_compiled = False
        # Whether knobs may be served at sizes that no launch has checked them on.
        self.borrows = False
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
        """Where the kernel runs. Triton's interpreter is a device of its own."""
        if Interpreter.is_on() and (self._declared_device != Device.name or self.uses_triton):
            return Interpreter.name
        return self._declared_device

    @property
    def device_kind(self) -> type[Device]:
        return KINDS[self.device]

    @property
    def uses_triton(self) -> bool:
        return "triton" in self.source.packages

    @property
    def compiles(self) -> bool:
        """Whether a variant can be compiled without being launched."""
        return self.uses_triton and self.device_kind.compiles_triton

    def recognise(self, knobs: Mapping[str, Any]) -> Knobs | None:
        """An answer's knobs as the kernel spells them, or None if they are not the kernel's."""
        if knobs.keys() != self.knobs.keys():
            return None
        try:
            return {name: values[values.index(knobs[name])] for name, values in self.knobs.items()}
        except ValueError:
            return None

    @abstractmethod
    def default(self, problem: Problem) -> Knobs:
        """Raises Unsupported if the kernel does not take the problem."""

    @abstractmethod
    def allows(self, problem: Problem, knobs: Knobs) -> bool: ...


class Unsupported(ValueError):
    """A kernel does not take a problem. The message says why."""
