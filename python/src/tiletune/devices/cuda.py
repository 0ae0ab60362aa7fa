import importlib
import re
from typing import Any

from tiletune.devices.accelerator import Accelerator
from tiletune.model import Json


class Cuda(Accelerator):
    name = torch_type = target_prefix = "cuda"

    @classmethod
    def target_of(cls, index: int) -> str:
        words = re.findall("[a-z0-9]+", cls.interface().get_device_name(index).lower())
        return "cuda/" + ("-".join(word for word in words if word not in ("r", "tm")) or "unknown")

    @classmethod
    def identify(cls, index: int, properties: Any) -> Json:
        return {
            "physical_id": f"cuda-{properties.uuid}",
            "cores": properties.multi_processor_count,
            "kernel_version": f"cuda{importlib.import_module('torch').version.cuda}",
        }

    @classmethod
    def is_unfit(cls, error: Exception) -> bool:
        # Triton 3.2 has no class of this name to import.
        return super().is_unfit(error) or type(error).__name__ == "PTXASError"
