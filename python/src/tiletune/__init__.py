"""Tune your own kernels, look tilings up, and warm a deployment's cache."""

import importlib
from types import ModuleType

from tiletune.client.access import Access
from tiletune.client.client import Client, Warmup
from tiletune.kernels.serving import serve_from
from tiletune.kernels.tunable import Tunable, tunable
from tiletune.model import Answer, Custom, Matmul, Problem, Softmax, TiletuneError

__all__ = [
    "Access",
    "Answer",
    "Client",
    "Custom",
    "Matmul",
    "Problem",
    "Softmax",
    "TiletuneError",
    "Tunable",
    "Warmup",
    "serve_from",
    "tunable",
]


def __getattr__(name: str) -> ModuleType:
    """Imports a module at its first use, since PyTorch and Triton are optional."""
    if name in ("torch", "triton"):
        return importlib.import_module(f"tiletune.{name}")
    raise AttributeError(f"module 'tiletune' has no attribute {name!r}")
