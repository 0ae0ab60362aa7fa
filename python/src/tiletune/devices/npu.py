import importlib
import os
from typing import Any

from tiletune.devices.accelerator import Accelerator
from tiletune.devices.host import MIB
from tiletune.model import Json


class Npu(Accelerator):
    name = torch_type = "npu"
    target_prefix = "Ascend"
    has_doubles = False
    # That of a 910B. Older releases of torch_npu do not give the size.
    usual_cache_bytes = 192 * MIB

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
