"""Turns a call's values and functions into JSON, which decoding.py turns back.

Anything but a number, text or None is a list that starts with its kind. No code is saved. A
function is imported by its name, or else is found in its source file and given the values that it
referred to. So a kernel of a script or a factory needs neither of them to run again, and one of a
library does not need the library to be imported.
"""

import enum
import functools
import re
import sys
from collections.abc import Collection
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch

from tiletune.kernels.constants import compiled_function, names_in
from tiletune.kernels.kernel import Unsupported
from tiletune.model import Json
from tiletune.triton import code
from tiletune.triton.memory import Saver
from tiletune.triton.points import digest

_SCRIPTS = ("__main__", "__mp_main__")
_MOST_VALUES = 100_000
_DEEPEST = 40


def fingerprint(function: CodeType) -> str:
    """Tells functions apart that share their lines, within one release of Python."""
    parts = [
        (
            inner.co_code,
            inner.co_names,
            [c for c in inner.co_consts if type(c) in (int, float, str)],
        )
        for inner in code.codes_in(function)
    ]
    return digest(repr(parts))


def _is_importable(module: str | None) -> bool:
    return (
        module not in _SCRIPTS
        and getattr(sys.modules.get(module or ""), "__spec__", None) is not None
    )


def _import_of(value: Any) -> list[str] | None:
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    if not _is_importable(module):
        return None
    for path in (name, getattr(value, "__name__", "")):
        found: Any = sys.modules[str(module)]
        for attribute in path.split("."):
            found = getattr(found, attribute, None)
        # Triton's interpreter replaces the functions of Triton's own modules.
        if found is value or (found is not None and code.is_tritons(module)):
            return ["import", str(module), path]
    return None


class Encoder:
    def __init__(self) -> None:
        self.saver = Saver()
        self.functions: list[Json] = []
        # Only the arguments' tensors are saved. Another that a function has keeps its sizes.
        self.keeps_data = True
        self._places: dict[int, int] = {}
        self._count = self._depth = 0

    def encode(self, value: Any, wanted: Collection[str] = ()) -> Any:
        """Of an object that nothing else describes, the attributes in `wanted` are kept."""
        self._count += 1
        if self._count > _MOST_VALUES or self._depth > _DEEPEST:
            raise Unsupported("it refers to too many values, or too deeply nested ones")
        self._depth += 1
        try:
            return self._encode(value, wanted)
        finally:
            self._depth -= 1

    def attempt(self, value: Any) -> Any:
        """None for a value that cannot be encoded."""
        before, count = len(self.functions), self._count
        try:
            return self.encode(value)
        except Unsupported:
            del self.functions[before:]
            self._places = {key: place for key, place in self._places.items() if place < before}
            self._count = count
            return None

    def _encode(self, value: Any, wanted: Collection[str]) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if isinstance(value, torch.Tensor):
            return ["tensor", self.saver.describe(value, self.keeps_data)]
        if isinstance(value, enum.Enum):
            named = _import_of(kind)
            return [*named[:2], f"{named[2]}.{value.name}"] if named else self.encode(value.value)
        if isinstance(value, float):
            return ["float", float(value).hex()]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["named", kind.__name__, list(value._fields), self.encode(tuple(value), wanted)]
        for container in (tuple, list, set, frozenset):
            if isinstance(value, container):
                return [container.__name__, *(self.encode(item, wanted) for item in value)]
        if isinstance(value, dict):
            return ["dict", *(self.encode(item, wanted) for item in value.items())]
        if isinstance(value, torch.dtype):
            return ["import", *str(value).split(".")]
        if isinstance(value, torch.device | PurePath):
            return ["path" if isinstance(value, PurePath) else "device", str(value)]
        if isinstance(value, ModuleType) and _is_importable(value.__name__):
            return ["import", value.__name__, ""]
        if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self.encode(value.item())
        if isinstance(value, functools.partial):
            return ["partial", self.encode((value.func, value.args, value.keywords))]
        if isinstance(value, MethodType):
            owner = self.encode(value.__self__, set(names_in(value.__func__.__code__)))
            return ["partial", ["tuple", self.encode(value.__func__), ["tuple", owner], ["dict"]]]
        return self._encode_object(value, wanted)

    def _encode_object(self, value: Any, wanted: Collection[str]) -> Any:
        kind, function = type(value), compiled_function(value)
        if function is not None and not code.is_tritons(function.__module__):
            jit = code.jit_of(value)
            return ["function", self._place_of(function, jit)]
        if named := _import_of(function or value):
            return named
        if isinstance(value, FunctionType):
            return ["function", self._place_of(value, None)]
        if code.is_tritons(kind.__module__) and hasattr(value, "__dict__"):
            if kind.__name__ == "dtype":
                return ["dtype", value.name]
            if kind.__name__ == "constexpr":
                return ["constexpr", self.encode(value.value)]
            return ["object", _import_of(kind), self.encode(vars(value))]
        attributes = {name: getattr(value, name) for name in wanted if hasattr(value, name)}
        if not attributes:
            raise Unsupported(f"a {kind.__name__} cannot be saved")
        return ["namespace", self.encode(attributes, wanted)]

    def _place_of(self, function: FunctionType, jit: Any) -> int:
        key = id(function if jit is None else jit)
        if key in self._places:
            return self._places[key]
        own = function.__code__
        if not Path(own.co_filename).is_file():
            raise Unsupported(f"{function.__name__} has no source file")
        place = self._places[key] = len(self.functions)
        entry: Json = {
            "module": function.__module__,
            "file": str(Path(own.co_filename).resolve()),
            "name": own.co_name,
            "lines": digest(code.lines_of(own)),
            "fingerprint": fingerprint(own),
        }
        self.functions.append(entry)
        wanted = set(names_in(own))
        entry["defaults"] = self.encode((function.__defaults__, function.__kwdefaults__), wanted)
        entry["closure"] = {k: self.encode(v, wanted) for k, v in code.closure_of(function).items()}
        entry["globals"] = {
            name: self._encode_global(function, name, value, wanted)
            for name, value in code.globals_of(function).items()
        }
        if jit is not None:
            self._add_jit(entry, function, jit)
        return place

    def _encode_global(
        self, function: FunctionType, name: str, value: Any, wanted: set[str]
    ) -> Any:
        if not _is_importable(function.__module__) or value is None:
            return self.encode(value, wanted)
        found = self.attempt(value)
        return ["import", function.__module__, name] if found is None else found

    def _add_jit(self, entry: Json, function: FunctionType, jit: Any) -> None:
        entry["jit"] = [self.encode(type(jit)), self.encode(code.options_of(jit))]
        entry["annotations"] = self.encode(function.__annotations__)
        # Triton reads the text, whose annotations and defaults are not in the function's code.
        words = set(re.findall(r"(?<![\w.])\w+", code.source_of(jit)))
        words -= {*entry["globals"], *entry["closure"], *function.__code__.co_varnames}
        for name in sorted(words & function.__globals__.keys()):
            value = function.__globals__[name]
            is_plain = isinstance(value, int | float | str | ModuleType | type)
            if is_plain or type(value).__name__ in ("constexpr", "dtype"):
                entry["globals"][name] = self.attempt(value)
