import importlib
from abc import ABC, abstractmethod
from typing import Any

from tiletune.devices.host import MIB, Device, DeviceBroken, Step
from tiletune.model import Json


class Accelerator(Device, ABC):
    """A device that PyTorch drives through a module like `torch.cuda`.

    Python takes longer to queue a short kernel than the device takes to run it. So launches are
    queued behind flushes of the device's cache, which keep it busy until all are waiting, and they
    then run back to back between two events.
    """

    compiles_triton = True
    rounds_to_nearest = False
    # The size of the last cache, for a PyTorch that does not give it.
    usual_cache_bytes = 64 * MIB
    # Bounds the flushes, for a kernel that waits for the device itself and so is always late.
    _MOST_FLUSHES = 256
    # A device's queue holds only so many launches, and a kernel may make several.
    _MOST_LAUNCHES = 64

    @classmethod
    def interface(cls) -> Any:
        return getattr(importlib.import_module("torch"), cls.torch_type)

    @classmethod
    @abstractmethod
    def target_of(cls, index: int) -> str: ...

    @classmethod
    @abstractmethod
    def identify(cls, index: int, properties: Any) -> Json:
        """A device's `physical_id` and `cores`, and as `kernel_version` that of its toolchain."""

    @classmethod
    def current_target(cls) -> str:
        return cls.target_of(cls.interface().current_device())

    @classmethod
    def describe_all(cls) -> list[Json]:
        try:
            interface = cls.interface()
        except ModuleNotFoundError as error:
            # A package that is there but cannot be imported has a fault that its user must see.
            if error.name not in ("torch", "torch_npu"):
                raise
            return []
        return [
            {
                "id": f"{cls.name}{index}",
                "target": cls.target_of(index),
                "description": f"{properties.total_memory / 2**30:.0f} GiB, for Python kernels",
                **cls.identify(index, properties),
            }
            for index in range(interface.device_count())
            for properties in [interface.get_device_properties(index)]
        ]

    @classmethod
    def select(cls, index: int) -> None:
        cls.interface().set_device(index)

    @classmethod
    def synchronize(cls, index: int | None = None) -> None:
        cls.interface().synchronize(index)

    @classmethod
    def is_capturing(cls) -> bool:
        # Older releases of torch_npu have no graphs.
        return bool(getattr(cls.interface(), "is_current_stream_capturing", bool)())

    def __init__(self, index: int = 0) -> None:
        self.select(index)
        self.torch_name = f"{self.torch_type}:{index}"
        self._interface = self.interface()
        properties = self._interface.get_device_properties(index)
        self.cache_bytes = getattr(properties, "L2_cache_size", 0) or self.usual_cache_bytes
        self._flush = self.make_flush(max(2 * self.cache_bytes, 256 * MIB))
        self._flushes = 1

    def make_flush(self, size: int) -> Step:
        """A launch that writes this many bytes, and so empties the cache."""
        import torch

        flush: Step = torch.empty(size // 4, dtype=torch.int32, device=self.torch_name).zero_
        return flush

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
            self.hand_over()
            host_was_late = start.query()
            self.require_sound()
            if not host_was_late or self._flushes == self._MOST_FLUSHES:
                return max(float(start.elapsed_time(end)) * 1000 / count, 0.001)
            self._flushes *= 2

    def hand_over(self) -> None:
        """Waits until all that was launched has reached the device's own queue."""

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
