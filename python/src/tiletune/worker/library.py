"""The process that tells the daemon about the kernels, as kernels/user/library.proto describes."""

import json
import os
import signal

from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.kernels.targets import INTERPRETER, accelerator, accelerator_target
from tiletune.model import Json, problem_from_json
from tiletune.worker.channel import VERSION, describe, open_channel
from tiletune.worker.loading import load

# The daemon gives up on an answer sooner. This ends a hung process whose daemon has been killed.
_LAST_SECONDS = 30


def _point_of(kernel: Kernel, knobs: Knobs) -> list[int]:
    return [values.index(knobs[name]) for name, values in kernel.knobs.items()]


def _describe_kernel(kernel: Kernel) -> Json:
    return {
        "name": kernel.name,
        "version": kernel.version,
        "device": kernel.device,
        "knobs": [
            {"name": name, "values": values, "is_launch_only": name in kernel.launch_only}
            for name, values in kernel.knobs.items()
        ],
        "listed": [index for knobs in kernel.listed for index in _point_of(kernel, knobs)],
        "has_rules": kernel.has_rules,
        "compiles": kernel.compiles,
        "borrows": kernel.borrows,
    }


def _describe_accelerator(kind: str, index: int) -> Json:
    properties = accelerator(kind).get_device_properties(index)
    if kind == "cuda":
        physical_id, cores = f"cuda-{properties.uuid}", properties.multi_processor_count
    else:
        visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
        physical_id = f"npu{visible.split(',')[index].strip() if visible else index}"
        cores = getattr(properties, "cube_core_num", 0)
    return {
        "id": f"{kind}{index}",
        "target": accelerator_target(kind, index),
        "physical_id": physical_id,
        "cores": cores,
        "kernel_version": "-",
        "description": f"{properties.total_memory / 2**30:.0f} GiB, for Python kernels",
    }


def _devices(kind: str) -> list[Json]:
    if kind == "interpreter":
        return [
            {
                "id": kind,
                "target": INTERPRETER,
                "physical_id": "cpu",
                "cores": len(os.sched_getaffinity(0)),
                "kernel_version": "-",
                "description": "Triton's interpreter, whose times say nothing about a device",
            }
        ]
    if kind == "cpu":
        return []
    try:
        count = accelerator(kind).device_count()
    except ImportError:
        return []
    return [_describe_accelerator(kind, index) for index in range(count)]


def _answer(kernel: Kernel, question: Json) -> list[int]:
    problem = problem_from_json(question["problem"])
    indices = question.get("points")
    if not indices:
        return _point_of(kernel, kernel.default(problem))
    valid = []
    for first in range(0, len(indices), len(kernel.knobs)):
        point = indices[first : first + len(kernel.knobs)]
        knobs = {
            name: values[i] for (name, values), i in zip(kernel.knobs.items(), point, strict=True)
        }
        if kernel.allows(problem, knobs):
            valid += point
    return valid


def serve(sources: list[str]) -> None:
    channel = open_channel()

    def send(message: Json) -> None:
        channel.sendall(json.dumps(message).encode() + b"\n")

    try:
        kernels = load(sources)
        kinds = sorted({kernel.device for kernel in kernels.values()})
        inventory = {
            "kernels": [_describe_kernel(kernel) for kernel in kernels.values()],
            "devices": [device for kind in kinds for device in _devices(kind)],
        }
    except BaseException as error:
        send({"version": VERSION, "error": describe(error)})
        return
    send({"version": VERSION, **inventory})

    for line in channel.makefile("rb"):
        question = json.loads(line)
        signal.alarm(_LAST_SECONDS)
        try:
            send({"points": _answer(kernels[question["kernel"]], question)})
        except BaseException as error:
            send({"error": describe(error)})
        signal.alarm(0)
