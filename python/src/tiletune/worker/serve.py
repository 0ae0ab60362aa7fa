"""A worker, which compiles, checks and times kernels as server/worker/protocol.proto describes."""

import base64
import contextlib
import gc
import importlib
import json
import random
import warnings
from collections.abc import Callable

from tiletune.devices import Device, open_device, select
from tiletune.devices.host import DeviceBroken
from tiletune.kernels.kernel import Kernel, Knobs, Unsupported
from tiletune.kernels.tunable import Tunable
from tiletune.model import Custom, Json, Matmul, Problem, Softmax, problem_from_json
from tiletune.triton.recorded import RecordedKernel
from tiletune.worker import process
from tiletune.worker.arrays import Arrays, TorchArrays
from tiletune.worker.bench import Bench
from tiletune.worker.case import Case
from tiletune.worker.channel import VERSION, describe, open_channel
from tiletune.worker.compiling import only_compiling
from tiletune.worker.custom_case import CustomCase
from tiletune.worker.expectation import WrongResult
from tiletune.worker.loading import Loaded
from tiletune.worker.operator_cases import MatmulCase, SoftmaxCase

# The status codes of a reply.
_FAILED_PRECONDITION, _ABORTED, _DATA_LOSS = 9, 10, 15
_PACKET_BYTES = 65536
# Operands are often drawn in double precision and then cast, in this many times their size.
_ROOM_FOR_MAKING = 12


def make_case(
    kernel: Kernel, problem: Problem, torch_device: str, seed: int, most_bytes: int | None = None
) -> Case:
    arrays = TorchArrays(torch_device) if kernel.uses_torch else Arrays()
    arrays.seed(seed)
    random.seed(seed)
    if isinstance(kernel, RecordedKernel) and isinstance(arrays, TorchArrays):
        from tiletune.triton.recorded_case import RecordedCase

        return RecordedCase(kernel, arrays, most_bytes)
    if not isinstance(kernel, Tunable):
        raise TypeError(f"{kernel.name} cannot be launched")
    if isinstance(problem, Matmul):
        return MatmulCase(kernel, problem, arrays)
    if isinstance(problem, Softmax):
        return SoftmaxCase(kernel, problem, arrays)
    if kernel.custom is None or not isinstance(problem, Custom):
        raise Unsupported(f"{kernel.name} takes no custom problem")
    return CustomCase(kernel, kernel.custom, problem, arrays)


class Worker:
    def __init__(self, device_id: str, sources: list[str], send: Callable[[Json], None]) -> None:
        self._send = send
        self._device_id = device_id
        self._sources = sources
        self._loaded: Loaded | None = None
        self._kernel: Kernel | None = None
        self._device: Device | None = None
        self._key: Json = {}
        self._case: Case | None = None
        self._bench: Bench | None = None
        self._hollow: Case | None = None  # A case without data, which is enough for compiling.

    def _turn_to(self, key: Json) -> Kernel:
        if self._loaded is None:
            select(self._device_id)
            self._loaded = Loaded(self._sources)
            if self._loaded.records is not None:
                importlib.import_module("tiletune.triton.recorded_case")
            # Each job ends with a collection, which would go through all that was imported.
            gc.freeze()
        kernel = self._kernel = self._loaded.find(key)
        if kernel is None or kernel.version != key["kernel_version"]:
            raise Unsupported(f"{key['kernel']} has changed since the daemon started; restart it")
        if key != self._key:
            self._release()
            self._key = key
        return kernel

    def _release(self) -> None:
        self._case = self._bench = self._hollow = None
        if self._device is not None:
            self._device.release()

    def _knobs(self, tiling: Json) -> Knobs:
        knobs = self._kernel.recognise(tiling.get("knobs", {})) if self._kernel else None
        if knobs is None:
            raise Unsupported("the knobs are not the kernel's")
        return knobs

    def _open(self, kernel: Kernel, request: Json) -> tuple[Device, Case]:
        self._release()
        device = self._device = self._device or open_device(self._device_id)
        problem, cap = problem_from_json(request["key"]["problem"]), int(request["max_trial_bytes"])
        is_on_host = device.torch_type == Device.torch_type
        with contextlib.suppress(MemoryError):
            with process.memory_limit(_ROOM_FOR_MAKING * cap if is_on_host else None):
                case = make_case(kernel, problem, device.torch_name, request.get("seed", 0), cap)
            if case.operand_bytes() <= cap:
                self._case = case
                return device, case
        raise Unsupported(f"a trial needs more than the cap of {cap} bytes (--max-trial-memory)")

    def _vote(self, vote: Json) -> Json:
        kernel = self._turn_to(vote["key"])
        if isinstance(kernel, Tunable):
            return {}
        device, case = self._open(kernel, vote)
        crashed = [self._knobs(tiling) for tiling in vote.get("crashed", [])]
        reference = case.choose_reference(
            device, crashed, lambda knobs: self._send({"launching": {"knobs": knobs}})
        )
        return {"reference": {"knobs": reference}}

    def _prepare(self, prepare: Json) -> None:
        key = prepare["key"]
        kernel = self._turn_to(key)
        device, case = self._open(kernel, prepare)
        spare = int(prepare["max_trial_bytes"]) - case.operand_bytes()
        if "reference" in prepare:
            case.reference = self._knobs(prepare["reference"])
        is_cold = key["cache_mode"] == "CACHE_MODE_COLD"
        default = kernel.default(problem_from_json(key["problem"]))
        is_on_host = device.torch_type == Device.torch_type
        self._bench = Bench(case, default, device, is_cold, spare if is_on_host else None)

    def _compile(self, key: Json, tiling: Json) -> None:
        kernel = self._turn_to(key)
        problem, knobs = problem_from_json(key["problem"]), self._knobs(tiling)
        if isinstance(kernel, Tunable) and kernel.compile is not None:
            kernel.compile(problem, **knobs)
            return
        if self._bench is not None:
            case = self._bench.case
        else:
            case = self._hollow = self._hollow or make_case(kernel, problem, "meta", 0)
        with only_compiling():
            case.launch(case.arguments, knobs)

    def _launch(self, launch: Json) -> float:
        if self._bench is None:
            raise Unsupported("no problem is prepared")
        knobs = self._knobs(launch["tiling"])
        if launch.get("check"):
            return self._bench.check(knobs)
        if launch.get("warmups"):
            self._bench.time(knobs, launch["warmups"])
        return self._bench.time(knobs, launch["launches"])

    def _perform(self, request: Json) -> Json:
        if "launch" in request:
            return {"time_us": self._launch(request["launch"])}
        if "vote" in request:
            return self._vote(request["vote"])
        if "prepare" in request:
            self._prepare(request["prepare"])
        elif "compile" in request:
            self._compile(request["compile"]["key"], request["compile"]["tiling"])
        elif "build" in request:
            self._turn_to(request["build"])
        else:
            self._release()
        return {}

    def reply_to(self, request: Json) -> Json:
        try:
            try:
                return self._perform(request)
            except (WrongResult, DeviceBroken):
                raise
            except BaseException:
                process.leave_if_forked()
                if self._device is not None:
                    self._device.require_sound()
                raise
        except WrongResult as error:
            code, message, is_sound = _DATA_LOSS, str(error), self._is_contained()
        except DeviceBroken as error:
            code, message, is_sound = _ABORTED, str(error), False
        except BaseException as error:
            code, message = _FAILED_PRECONDITION, describe(error)
            is_sound = isinstance(error, Unsupported) and self._is_contained()
        text = base64.b64encode(message.encode()).decode()
        return {"code": code, "message": text, "is_sound": is_sound}

    def _is_contained(self) -> bool:
        """A worker that can stay saves the seconds of importing PyTorch again."""
        return self._case is None or self._case.is_contained()


def serve(device_id: str, sources: list[str]) -> None:
    process.become_expendable()
    # Poisoned outputs are NaN on purpose.
    warnings.filterwarnings("ignore", "(invalid value|overflow) encountered", RuntimeWarning)
    channel = open_channel()
    process.guard_children(channel)

    # A packet starts with a spare byte.
    def send(reply: Json) -> None:
        process.leave_if_forked()
        channel.send(b"\0" + json.dumps({**reply, "version": VERSION}).encode())

    worker = Worker(device_id, sources, send)
    while packet := channel.recv(_PACKET_BYTES):
        request = json.loads(packet[1:])
        send(worker.reply_to(request) if request.get("version") == VERSION else {})
