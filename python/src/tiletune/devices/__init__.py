"""The kinds of device that Python kernels run on. Each is one class, and KINDS lists them."""

import re

from tiletune.devices.cuda import Cuda
from tiletune.devices.host import Device, Interpreter
from tiletune.devices.npu import Npu

__all__ = ["KINDS", "Device", "Interpreter", "kind_of", "open_device", "select"]

KINDS: dict[str, type[Device]] = {kind.name: kind for kind in (Device, Interpreter, Cuda, Npu)}


def kind_of(torch_type: str) -> type[Device]:
    """The kind for a torch.device's type. One that is unknown is treated like the CPU."""
    return KINDS.get(torch_type, Device)


def _parse(device_id: str) -> tuple[type[Device], int]:
    name, number = re.findall(r"^(.*?)(\d*)$", device_id)[0]
    return KINDS[name], int(number or 0)


def select(device_id: str) -> None:
    """Makes the device with an id such as "cuda1" the current one."""
    kind, index = _parse(device_id)
    kind.select(index)


def open_device(device_id: str) -> Device:
    kind, index = _parse(device_id)
    return kind(index)
