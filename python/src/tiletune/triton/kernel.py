"""A Triton kernel's name and version, and the problems that its calls make.

A call makes two problems. That of the author's key is for the author's configs, which Triton too
would use for every call with that key. The exact one is for any other knobs, which are known to be
right only at the sizes that were checked. Its records have a version of their own.
"""

import functools
import importlib.util
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from tiletune.devices import KINDS, Device, Interpreter
from tiletune.devices.host import Limits
from tiletune.kernels import serving
from tiletune.kernels.constants import triton_settings
from tiletune.kernels.kernel import Knobs
from tiletune.model import Custom
from tiletune.store import log
from tiletune.triton.code import code_digest, jit_of, lines_of
from tiletune.triton.points import digest, text_of

# The daemon's limits, in ops/custom/operator.cc.
_MOST_SIZES = 16
_LONGEST_TRAITS = 512
# An exact problem shows only so many of its integers. Its traits have a digest of all.
_SIZES_SHOWN = 6
_MOST_EXACT_MISSES = 1024
# Triton compiles other code for a pointer that is no multiple of this.
ALIGNMENT = 16
# What authors call the constants that size a tile or a loop's step.
_LIKE_A_KNOB = re.compile(r"BLOCK|BLK|TILE|CHUNK|UNROLL|SPLIT|STAGES|ROWS|^B[A-Z]$", re.IGNORECASE)
# The keywords of `run` that are not the kernel's.
LAUNCH_WORDS = ("grid", "warmup")


def device() -> Literal["cuda", "npu"]:
    """The kind of device that this Triton is for. Triton-Ascend also imports as `triton`."""
    return "npu" if importlib.util.find_spec("torch_npu") else "cuda"


@functools.cache
def _kind() -> type[Device]:
    return KINDS[device()]


def limits() -> Limits:
    """The cores and buffers of the current device, for sizing a grid and ruling tiles out."""
    return (Interpreter if Interpreter.is_on() else _kind()).limits()


def title_of(function: FunctionType) -> str:
    """A function's module and name. A script is called what importing it would call it."""
    module = function.__module__
    if module in ("__main__", "__mp_main__"):
        spec = function.__globals__.get("__spec__")
        module = spec.name if spec else Path(function.__code__.co_filename).stem
    return re.sub("[^!-~]", "_", f"{module}.{function.__name__}")[-200:]


def _signature(value: Any, is_constant: bool) -> object:
    if type(value) is int or value is None:
        return value
    if hasattr(value, "data_ptr"):
        base = getattr(value, "base", value)
        return value.dtype, base.shape, base.stride(), value.data_ptr() % ALIGNMENT == 0
    if isinstance(value, float):
        return value if is_constant else float
    if isinstance(value, tuple | list):
        return tuple(_signature(item, is_constant) for item in value)
    if hasattr(value, "block_shape"):
        return _signature([value.base, value.shape, value.strides], is_constant)
    return text_of(value)


class TritonKernel:
    def __init__(self, outer: Any, keys: Sequence[str] | Mapping[str, str] = ()) -> None:
        """`outer` is a tuner, or the Triton function of a kernel that has none."""
        self.jit = jit_of(outer)
        self.function: FunctionType = self.jit.fn
        self.title = self.name = title_of(self.function)
        self.arg_names: list[str] = list(outer.arg_names)
        # Triton-Ascend's keys map axes to arguments.
        self.keys = list(keys.values() if isinstance(keys, Mapping) else keys)
        annotations = self.function.__annotations__
        self.constants = {name for name in annotations if "constexpr" in str(annotations[name])}
        self.exact_misses = 0  # In a row.
        # What lies between a tuner and the Triton function.
        self.wrappers = []
        while outer is not self.jit and (outer := outer.fn) is not self.jit:
            self.wrappers.append(outer)

    @functools.cached_property
    def device_kind(self) -> type[Device]:
        return Interpreter if Interpreter.is_on() else _kind()

    @functools.cached_property
    def code(self) -> str:
        return code_digest(self.jit)

    @functools.cached_property
    def version(self) -> str:
        """The list of configs is no part of it, so that a library may narrow the list."""
        heuristics = [
            (name, lines_of(rule.__code__).strip() if hasattr(rule, "__code__") else "")
            for wrapper in self.wrappers
            for name, rule in getattr(wrapper, "values", {}).items()
        ]
        parts = digest(repr((self.code, heuristics, sorted(triton_settings()))))
        release = importlib.import_module("triton").__version__.partition("+")[0]
        return f"py-{parts[:10]}-triton{release}"

    @property
    def exact_version(self) -> str:
        return f"{self.version}-exact"

    @property
    def has_given_up(self) -> bool:
        """A kernel that is given a seed or a counter would make a lookup at every launch."""
        return self.exact_misses >= _MOST_EXACT_MISSES

    def has_exact_answers(self) -> bool:
        try:
            store = serving.store()
            versions = store.versions_of(serving.context_of(self, "")) if store else ()
            return bool(versions) and self.exact_version in versions
        except Exception as error:  # Finding a device's target runs a framework's code.
            log.warning("%s has no answer: %s", self.name, error)
            return False

    def problem_of(self, arguments: Mapping[str, Any]) -> Custom:
        """Positive integers of the key are sizes. Its other values and the types are traits."""
        sizes: dict[str, int] = {}
        traits = []
        for name in self.arg_names:
            value: Any = arguments.get(name)
            if hasattr(value, "data_ptr"):
                offset = getattr(value, "storage_offset", int)() * getattr(value, "itemsize", 1)
                traits.append(text_of(value.dtype) + "*" * bool(offset % ALIGNMENT))
            elif name not in self.keys or name not in arguments:
                continue
            elif self._is_size(name, value) and len(sizes) < _MOST_SIZES:
                sizes[name] = value
            else:
                traits.append(f"{name}={text_of(value)}")
        text = ",".join(traits)
        return Custom(sizes, text if len(text) <= _LONGEST_TRAITS else digest(text))

    def signature_of(self, named: Mapping[str, Any]) -> tuple[tuple[str, object], ...]:
        """All that a call's exact problem depends on, but for the configs."""
        return tuple(
            (
                name,
                None if name == "grid" and callable(v) else _signature(v, name in self.constants),
            )
            for name, v in named.items()
        )

    def exact_problem_of(self, named: Mapping[str, Any], points: Sequence[Knobs]) -> Custom:
        shown = [n for n in self.arg_names if "stride" not in n and not self.is_like_a_knob(n)]
        sizes = [(name, named[name]) for name in shown if self._is_size(name, named.get(name))]
        signature = sorted(part for part in self.signature_of(named) if part[0] != "warmup")
        return Custom(dict(sizes[:_SIZES_SHOWN]), f"call={digest(repr((signature, points)))}")

    def is_like_a_knob(self, name: str) -> bool:
        return name in self.constants and _LIKE_A_KNOB.search(name) is not None

    @staticmethod
    def _is_size(name: str, value: object) -> bool:
        return type(value) is int and 0 < value < 2**63 and name.isascii()
