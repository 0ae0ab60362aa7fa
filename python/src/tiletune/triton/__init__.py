"""A drop-in for `triton.autotune` that looks configs up when serving, and tunes only when asked."""

from tiletune.triton.autotuner import Autotuner, autotune
from tiletune.triton.kernel import device
from tiletune.triton.session import tuning

__all__ = ["Autotuner", "autotune", "device", "tuning"]
