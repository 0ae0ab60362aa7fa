"""A drop-in for `triton.autotune` that looks configs up when serving, and tunes only when asked."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiletune.triton.autotuner import Autotuner, autotune
    from tiletune.triton.kernel import device, limits
    from tiletune.triton.session import tuning

__all__ = ["Autotuner", "autotune", "device", "limits", "tuning"]
_HOMES = {
    "Autotuner": "autotuner",
    "autotune": "autotuner",
    "device": "kernel",
    "limits": "kernel",
    "tuning": "session",
}


def __getattr__(name: str) -> Any:
    """Imports a name at its first use, since a record is read without Triton or PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'tiletune.triton' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tiletune.triton.{_HOMES[name]}"), name)
