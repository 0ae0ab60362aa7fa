"""A call of an autotuned kernel, in a form that can be saved for a worker."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from tiletune.worker import loading


@dataclass
class Capture:
    arguments: dict[str, Any]
    positional: int  # How many of the arguments were given by position.
    # The keywords and the grid of each allowed config, by its place. The default is first.
    launches: dict[int, tuple[dict[str, Any], Any]]
    tolerance: float | None
    scratch: frozenset[str]


@dataclass(frozen=True)
class _FunctionName:
    """Stands for a Triton function, which cannot be pickled."""

    module: str
    name: str


@dataclass(frozen=True)
class _View:
    """Stands for a tensor. PyTorch cannot save views of one storage that differ in type."""

    memory: torch.Tensor
    dtype: torch.dtype
    layout: tuple[Any, ...]


def portable(values: Mapping[str, Any]) -> dict[str, Any]:
    def convert(value: Any) -> Any:
        if hasattr(value, "arg_names") and hasattr(value, "fn"):
            return _FunctionName(value.fn.__module__, value.fn.__name__)
        if not isinstance(value, torch.Tensor):
            return value
        memory = value.new_empty(0, dtype=torch.uint8).set_(value.untyped_storage())
        return _View(memory, value.dtype, (value.storage_offset(), value.shape, value.stride()))

    return {name: convert(value) for name, value in values.items()}


def resolved(values: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `portable`, in a worker."""

    def resolve(value: Any) -> Any:
        if isinstance(value, _View):
            empty = value.memory.new_empty(0, dtype=value.dtype)
            return empty.set_(value.memory.untyped_storage(), *value.layout)
        if isinstance(value, _FunctionName):
            is_script = value.module == "__main__"
            module = loading.loaded[0] if is_script else importlib.import_module(value.module)
            return getattr(module, value.name)
        return value

    return {name: resolve(value) for name, value in values.items()}
