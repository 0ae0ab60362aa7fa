"""What the daemon needs to know of any Python kernel."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tiletune.devices import KINDS, Device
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
    def __init__(self, name: str, knobs: dict[str, tuple[Value, ...]], uses_torch: bool) -> None:
        self.name = name
        self.knobs = knobs
        self.uses_torch = uses_torch
        self.launch_only: frozenset[str] = frozenset()
        # The combinations of the knobs that the author has listed, if any.
        self.listed: list[Knobs] = []
        self.goes_beyond_list = False
        self.has_rules = False
        # Whether knobs may be served at sizes that no launch has checked them on.
        self.borrows = False

    @property
    @abstractmethod
    def version(self) -> str: ...

    @property
    @abstractmethod
    def device(self) -> str:
        """Where the kernel runs. Triton's interpreter is a device of its own."""

    @property
    @abstractmethod
    def uses_triton(self) -> bool: ...

    @property
    def device_kind(self) -> type[Device]:
        return KINDS[self.device]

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
