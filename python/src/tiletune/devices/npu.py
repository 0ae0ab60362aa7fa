import contextlib
import functools
import importlib
import importlib.metadata
import os
from typing import Any, ClassVar

from tiletune import runtime
from tiletune.devices.accelerator import Accelerator
from tiletune.devices.host import MIB, Limits
from tiletune.model import Json


@functools.cache
def _limits_of(target: str) -> Limits:
    cube_cores, vector_cores, l1_bytes, l0c_bytes, ub_bytes = runtime.describe_chip(target)
    # A vector shares UB with its result and a copy of each that is in flight.
    return Limits(cube_cores, vector_cores, l1_bytes, l0c_bytes, ub_bytes // 4)


class Npu(Accelerator):
    name = torch_type = "npu"
    target_prefix = "Ascend"
    has_doubles = False
    # That of a 910B. Older releases of torch_npu do not give the size.
    usual_cache_bytes = 192 * MIB

    compiler_options: ClassVar[dict[str, tuple[int | bool, ...]]] = {
        "multibuffer": (True, False),
        "unit_flag": (False, True),
        "limit_auto_multi_buffer_only_for_local_buffer": (False, True),
        "enable_hivm_auto_cv_balance": (False, True),
    }

    @classmethod
    def interface(cls) -> Any:
        importlib.import_module("torch_npu")
        return super().interface()

    @classmethod
    def target_of(cls, index: int) -> str:
        return str(cls.interface().get_device_name(index))

    @classmethod
    def identify(cls, index: int, properties: Any) -> Json:
        visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
        version = getattr(importlib.import_module("torch_npu"), "__version__", "")
        return {
            "physical_id": f"npu{visible.split(',')[index].strip() if visible else index}",
            "cores": getattr(properties, "cube_core_num", 0),
            "kernel_version": f"torch_npu{version}",
        }

    @staticmethod
    @functools.cache
    def toolchain() -> dict[str, str]:
        """Triton-Ascend, its compiler and CANN, if Triton is Triton-Ascend.

        Its releases all give `triton.__version__` as that of the Triton that they started from.
        """
        versions = {}
        for package in ("triton-ascend", "ascendnpu-ir"):
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions[package] = importlib.metadata.version(package)
        return {**versions, "CANN": runtime.cann_version()} if "triton-ascend" in versions else {}

    @classmethod
    def limits(cls) -> Limits:
        return _limits_of(cls.current_target())

    @classmethod
    def is_unfit(cls, error: Exception) -> bool:
        # Only Triton-Ascend has this class. Its own tuner skips such a config too.
        return super().is_unfit(error) or type(error).__name__ == "MLIRCompilationError"

    def hand_over(self) -> None:
        # An event is never done while it waits in torch_npu's task queue, and reading a stream's
        # handle empties that queue.
        _ = self._interface.current_stream().npu_stream
