"""Undoes encoding.py, in a worker."""

import collections
import functools
import importlib
import linecache
import sys
from pathlib import Path
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import torch
import triton.language as tl

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Json
from tiletune.triton import code
from tiletune.triton.encoding import fingerprint
from tiletune.triton.memory import Storage
from tiletune.triton.points import digest

_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, set, frozenset, dict)}


@functools.lru_cache(maxsize=64)
def _codes_of(file: Path, changed: int) -> list[CodeType]:
    """Compiling a file runs nothing of it."""
    linecache.checkcache(str(file))
    return list(code.codes_in(compile(file.read_bytes(), file, "exec", dont_inherit=True)))


def _find_code(entry: Json) -> CodeType:
    recorded = Path(entry["file"])
    # On another host, the package may lie elsewhere.
    depth = entry["module"].count(".") + 1 + (recorded.stem == "__init__")
    elsewhere = (Path(folder, *recorded.parts[-depth:]) for folder in sys.path)
    file = next((file for file in (recorded, *elsewhere) if file.is_file()), None)
    if file is None:
        raise Unsupported(f"{recorded} is gone, and is not on Python's path either")
    found = [
        own
        for own in _codes_of(file, file.stat().st_mtime_ns)
        if own.co_name == entry["name"] and digest(code.lines_of(own)) == entry["lines"]
    ]
    if len(found) > 1:
        found = [own for own in found if fingerprint(own) == entry["fingerprint"]]
    if not found:
        raise Unsupported(f"{entry['name']} in {file} has changed since it was recorded")
    return found[0]


class Decoder:
    def __init__(
        self, functions: list[Json], storages: list[Storage], device: torch.device
    ) -> None:
        self._entries, self._storages, self._device = functions, storages, device
        self._made: dict[int, Any] = {}
        self.tensors: list[torch.Tensor] = []  # Those that have data.

    def decode(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        kind, *parts = value
        if kind in _CONTAINERS:
            return _CONTAINERS[kind](map(self.decode, parts))
        match kind, parts:
            case "float", [text]:
                return float.fromhex(text)
            case "tensor", [layout]:
                return self._tensor(layout)
            case "import", [module, path]:
                names = path.split(".") if path else []
                return functools.reduce(getattr, names, importlib.import_module(module))
            case "named", [name, fields, items]:
                return collections.namedtuple(name, fields)(*self.decode(items))
            case "path", [text]:
                return Path(text)
            case "device", [text]:
                return torch.device(text) if text == "cpu" else self._device
            case "partial", [inner]:
                function, args, keywords = self.decode(inner)
                return functools.partial(function, *args, **keywords)
            case "function", [place]:
                return self._made.get(place) or self._function(place)
            case "dtype", [name]:
                return tl.dtype(name)
            case "constexpr", [inner]:
                return tl.constexpr(self.decode(inner))
            case "object", [named, attributes]:
                made = object.__new__(self.decode(named))
                vars(made).update(self.decode(attributes))
                return made
            case "namespace", [attributes]:
                return SimpleNamespace(**self.decode(attributes))
        raise ValueError(f"{kind} is no kind of value")

    def _tensor(self, layout: Json) -> torch.Tensor:
        if "storage" in layout:
            self.tensors.append(self._storages[layout["storage"]].view(layout))
            return self.tensors[-1]
        dtype, device = (
            getattr(torch, layout["dtype"]),
            self._device if "is_empty" in layout else "meta",
        )
        return torch.empty_strided(layout["shape"], layout["strides"], dtype=dtype, device=device)

    def _function(self, place: int) -> Any:
        entry = self._entries[place]
        own = _find_code(entry)
        cells = {name: CellType() for name in own.co_freevars}
        namespace: dict[str, Any] = {"__name__": entry["module"]}
        made = function = FunctionType(own, namespace, closure=tuple(cells.values()))
        function.__defaults__, function.__kwdefaults__ = self.decode(entry["defaults"])
        if "jit" in entry:
            function.__annotations__ = self.decode(entry["annotations"])
            kind, options = map(self.decode, entry["jit"])
            made = kind(function, **options)
            # Triton's interpreter finds the language among the globals.
            namespace["_language"] = tl
        self._made[place] = made
        namespace.update({name: self.decode(value) for name, value in entry["globals"].items()})
        for name, value in entry["closure"].items():
            cells[name].cell_contents = self.decode(value)
        if "jit" in entry:
            code.let_interpreter_see_closure(made)
        return made
