"""The CPU, whose class is also the base of all other devices."""

import gc
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tiletune import runtime
from tiletune.model import Json

Step = Callable[[], object]

MIB = 2**20


class DeviceBroken(Exception):
    """The device reported an error, after which this process cannot use it."""


@dataclass(frozen=True)
class Limits:
    """What one program of a Triton kernel can hold. The defaults are those of the largest GPU."""

    # How many programs are worth starting, for a kernel that loops over its work.
    matrix_programs: int = 2**31 - 1
    vector_programs: int = 2**31 - 1
    # A product's operands, with all their stages or buffers.
    operand_bytes: int = 227 * 1024
    # A product's sums.
    sum_bytes: int = 128 * 1024
    # One vector of an elementwise kernel.
    vector_bytes: int = 128 * 1024


class Device:
    """The class tells of a kind of device. An instance times launches on one, in a worker."""

    # What a kernel's `device` says, and how the ids of such devices start.
    name = "cpu"
    # The type of the tensors' torch.device.
    torch_type = "cpu"
    # How the names of its targets start.
    target_prefix = "cpu"
    # Whether a Triton kernel can be compiled for it without being launched.
    compiles_triton = False
    # Whether it rounds as IEEE 754 says. Tensor cores truncate their sums.
    rounds_to_nearest = True
    has_doubles = True
    # The options of Triton's compiler that `--widen` tries. The usual value of each comes first.
    compiler_options: ClassVar[dict[str, tuple[int | bool, ...]]] = {
        "num_warps": (4, 1, 2, 8, 16),
        "num_stages": (3, 1, 2, 4, 5),
    }

    @classmethod
    def current_target(cls) -> str:
        """The target that a kernel would now run on."""
        return runtime.target()

    @classmethod
    def describe_all(cls) -> list[Json]:
        """A tiletune.v1.Device for each that the daemon does not find by itself.

        Jobs take turns at a device by its `physical_id`.
        """
        return []

    @classmethod
    def select(cls, index: int) -> None:
        """Makes a device the current one."""

    @classmethod
    def synchronize(cls, index: int | None = None) -> None:
        """Waits for the launches that are queued."""

    @classmethod
    def limits(cls) -> Limits:
        return Limits()

    @classmethod
    def is_capturing(cls) -> bool:
        """Whether launches now go into a graph, which a copy to the host would break."""
        return False

    @classmethod
    def is_unfit(cls, error: Exception) -> bool:
        """Whether a Triton launch failed because its config does not fit, so that another may."""
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources

        return isinstance(error, CompileTimeAssertionFailure | OutOfResources)

    def __init__(self, index: int = 0) -> None:
        self.torch_name = self.torch_type
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        listed = sum(int(size.read_text().strip("K\n")) * 1024 for size in sizes)
        # Arm hosts often list no last-level cache, since it belongs to the interconnect.
        self.cache_bytes = max(listed, 32 * MIB)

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


class Interpreter(Device):
    """Triton's interpreter, which runs on the CPU but whose times are not the CPU's."""

    name = "interpreter"
    target_prefix = "triton-interpreter"

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        # The interpreter is too slow to notice a cache.
        self.cache_bytes = 0

    @staticmethod
    def is_on() -> bool:
        return bool(re.fullmatch("1|true|on|yes|y", os.environ.get("TRITON_INTERPRET", "").lower()))

    @classmethod
    def current_target(cls) -> str:
        return cls.target_prefix

    @classmethod
    def describe_all(cls) -> list[Json]:
        return [
            {
                "id": cls.name,
                "target": cls.target_prefix,
                "physical_id": "cpu",
                "cores": len(os.sched_getaffinity(0)),
                "kernel_version": "-",
                "description": "Triton's interpreter, whose times say nothing about a device",
            }
        ]
