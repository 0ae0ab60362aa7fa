"""The process that tells the daemon about the kernels, as kernels/user/library.proto describes."""

import json
import signal

from tiletune.devices import KINDS
from tiletune.kernels.kernel import Kernel, Knobs
from tiletune.model import Json, problem_from_json
from tiletune.worker import process
from tiletune.worker.channel import VERSION, describe, open_channel
from tiletune.worker.loading import Loaded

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
        "goes_beyond_list": kernel.goes_beyond_list,
        "has_rules": kernel.has_rules,
        "compiles": kernel.compiles,
        "borrows": kernel.borrows,
        "target_prefix": kernel.device_kind.target_prefix,
    }


def _inventory_of(loaded: Loaded) -> Json:
    kinds = {kernel.device for kernel in loaded.kernels.values()}
    inventory: Json = {"kernels": [_describe_kernel(kernel) for kernel in loaded.kernels.values()]}
    if loaded.records is not None:
        kind = KINDS[loaded.records.device]
        kinds.add(kind.name)
        inventory["recorded"] = {"device": kind.name, "target_prefix": kind.target_prefix}
    inventory["devices"] = [one for name in sorted(kinds) for one in KINDS[name].describe_all()]
    return inventory


def _answer(loaded: Loaded, question: Json) -> Json:
    kernel = loaded.find(question)
    if kernel is None:
        return {"is_unrecorded": True}
    problem = problem_from_json(question["problem"])
    indices = question.get("points")
    if not indices:
        own = {} if kernel.name in loaded.kernels else {"kernel": _describe_kernel(kernel)}
        return {"points": _point_of(kernel, kernel.default(problem)), **own}
    valid = []
    for first in range(0, len(indices), len(kernel.knobs)):
        point = indices[first : first + len(kernel.knobs)]
        knobs = {
            name: values[i] for (name, values), i in zip(kernel.knobs.items(), point, strict=True)
        }
        if kernel.allows(problem, knobs):
            valid += point
    return {"points": valid}


def serve(sources: list[str]) -> None:
    channel = open_channel()
    process.guard_children(channel)

    def send(message: Json) -> None:
        process.leave_if_forked()
        channel.sendall(json.dumps(message).encode() + b"\n")

    try:
        loaded = Loaded(sources)
        inventory = _inventory_of(loaded)
    except BaseException as error:
        send({"version": VERSION, "error": describe(error)})
        return
    send({"version": VERSION, **inventory})

    for line in channel.makefile("rb"):
        question = json.loads(line)
        signal.alarm(_LAST_SECONDS)
        try:
            send(_answer(loaded, question))
        except BaseException as error:
            send({"error": describe(error)})
        signal.alarm(0)
