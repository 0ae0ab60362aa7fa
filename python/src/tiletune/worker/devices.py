"""Times launches on a device."""

import gc
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tiletune.kernels.targets import accelerator

Step = Callable[[], object]

_MIB = 2**20


class DeviceBroken(Exception):
    """The device reported an error, after which this process cannot use it."""


class Host:
    """The CPU, for kernels that have finished when they return."""

    torch_name = "cpu"
    # Whether the device rounds as IEEE 754 says. Tensor cores truncate their sums.
    rounds_to_nearest = True

    def __init__(self) -> None:
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        self.cache_bytes = sum(int(size.read_text().strip("K\n")) * 1024 for size in sizes)
        self.cache_bytes = self.cache_bytes or 32 * _MIB

    def time(self, launch: Step, count: int, before: Step) -> float:
        """The mean time of `count` launches in a row, in microseconds. `before` is not timed."""
        before()
        start = time.perf_counter_ns()
        for _ in range(count):
            launch()
        return max(time.perf_counter_ns() - start, 1) / 1000 / count

    def lead_in(self, launch: Step) -> Step:
        """What must run before timed launches, to leave the caches as a launch leaves them."""
        return lambda: None

    def require_sound(self) -> None:
        """Raises DeviceBroken if a launch has left an error on the device."""

    def release(self) -> None:
        gc.collect()


class Accelerator(Host):
    """A GPU or an NPU, through `torch.cuda` or `torch.npu`.

    Python takes longer to queue a short kernel than the device takes to run it. So launches are
    queued behind flushes of the device's cache, which keep it busy until all are waiting, and they
    then run back to back between two events.
    """

    rounds_to_nearest = False
    # Bounds the flushes, for a kernel that waits for the device itself and so is always late.
    _MOST_FLUSHES = 256
    # A device's queue holds only so many launches, and a kernel may make several.
    _MOST_LAUNCHES = 64

    def __init__(self, interface: Any, name: str, make_flush: Callable[[int], Step]) -> None:
        self.torch_name = name
        self._interface = interface
        properties = interface.get_device_properties(interface.current_device())
        # Older releases of torch_npu do not give the size, so a 910B's stands in.
        self.cache_bytes = getattr(properties, "L2_cache_size", 0) or 192 * _MIB
        self._flush = make_flush(max(2 * self.cache_bytes, 256 * _MIB))
        self._flushes = 1

    def time(self, launch: Step, count: int, before: Step) -> float:
        count = min(count, self._MOST_LAUNCHES)
        start, end = (self._interface.Event(enable_timing=True) for _ in range(2))
        while True:
            for _ in range(self._flushes):
                self._flush()
            before()
            start.record()
            for _ in range(count):
                launch()
            end.record()
            host_was_late = start.query()
            self.require_sound()
            if not host_was_late or self._flushes == self._MOST_FLUSHES:
                return max(float(start.elapsed_time(end)) * 1000 / count, 0.001)
            self._flushes *= 2

    def lead_in(self, launch: Step) -> Step:
        return launch

    def require_sound(self) -> None:
        try:
            self._interface.synchronize()
        except RuntimeError as error:
            raise DeviceBroken(str(error).strip().partition("\n")[0]) from None

    def release(self) -> None:
        super().release()
        self._interface.empty_cache()
        self._flushes = 1


def select(device_id: str) -> str | None:
    """Makes an accelerator the current one, and returns its kind. None stands for the host."""
    match = re.fullmatch(r"(cuda|npu)(\d+)", device_id)
    if match is None:
        return None
    accelerator(match[1]).set_device(int(match[2]))
    return match[1]


def open_device(device_id: str) -> Host:
    kind = select(device_id)
    if kind is None:
        return Host()
    import torch

    def make_flush(size: int) -> Step:
        flush: Step = torch.empty(size // 4, dtype=torch.int32, device=kind).zero_
        return flush

    return Accelerator(accelerator(kind), f"{kind}:{device_id.removeprefix(kind)}", make_flush)
