"""The names of targets, as the daemon gives them."""

import importlib
import os
import re
from pathlib import Path
from typing import Any

INTERPRETER = "triton-interpreter"


def accelerator(kind: str) -> Any:
    """`torch.cuda` or `torch.npu`."""
    if kind == "npu":
        importlib.import_module("torch_npu")
    return getattr(importlib.import_module("torch"), kind)


def _words(text: str) -> str:
    words = [word for word in re.findall("[a-z0-9]+", text.lower()) if word not in ("r", "tm")]
    return "-".join(words) or "unknown"


def accelerator_target(kind: str, index: int) -> str:
    name = str(accelerator(kind).get_device_name(index))
    return name if kind == "npu" else f"cuda/{_words(name)}"


def current_target(device: str) -> str:
    """The target that a kernel on this kind of device would now run on."""
    if device in ("cuda", "npu"):
        return accelerator_target(device, accelerator(device).current_device())
    return INTERPRETER if device == "interpreter" else "cpu"


def _cpu_model() -> str:
    first_processor = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = dict(re.findall(r"^(.*?)\s*:(.*)$", first_processor, re.MULTILINE))
    keys = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return _words(" ".join(fields.get(key, "") for key in keys))


def closeness(stored: str, target: str) -> int:
    """How well a record's target fits: 0 not at all, 1 but for its cores, and 2 exactly."""
    if target != "cpu":
        is_same_cpu = (
            target.startswith("cpu/") and stored.rpartition("/")[0] == target.rpartition("/")[0]
        )
        return 2 if stored == target else int(is_same_cpu)
    if not stored.startswith(f"cpu/{_cpu_model()}/"):
        return 0
    return 2 if stored.endswith(f"/{len(os.sched_getaffinity(0))}c") else 1
