"""A worker, which compiles, checks and times kernels as server/worker/protocol.proto describes."""

import base64
import contextlib
import json
import random
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from tiletune.devices import Device, open_device, select
from tiletune.devices.host import DeviceBroken
from tiletune.kernels.kernel import Kernel, Knobs, Unsupported
from tiletune.kernels.tunable import Tunable
from tiletune.model import Custom, Json, Matmul, Problem, Softmax, problem_from_json
from tiletune.worker import process
from tiletune.worker.arrays import Arrays, TorchArrays
from tiletune.worker.bench import Bench
from tiletune.worker.case import Case
from tiletune.worker.channel import VERSION, describe, open_channel
from tiletune.worker.custom_case import CustomCase
from tiletune.worker.expectation import WrongResult
from tiletune.worker.loading import load
from tiletune.worker.operator_cases import MatmulCase, SoftmaxCase

# The status codes of a reply.
_FAILED_PRECONDITION, _ABORTED, _DATA_LOSS = 9, 10, 15
_PACKET_BYTES = 65536
# Operands are often drawn in double precision and then cast, in this many times their size.
_ROOM_FOR_MAKING = 12


@contextlib.contextmanager
def only_compiling() -> Iterator[None]:
    """Makes every Triton launch compile its kernel, and launch nothing."""
    from triton.runtime.jit import JITFunction

    run = JITFunction.run

    def compile_only(*args: Any, **kwargs: Any) -> Any:
        return run(*args, **{**kwargs, "warmup": True})

    JITFunction.run = compile_only
    try:
        yield
    finally:
        JITFunction.run = run


def make_case(kernel: Kernel, problem: Problem, torch_device: str, seed: int) -> Case:
    arrays = TorchArrays(torch_device) if kernel.uses_torch else Arrays()
    arrays.seed(seed)
    random.seed(seed)
    if not isinstance(kernel, Tunable):
        from tiletune.triton.captured_case import CapturedCase

        return CapturedCase(kernel, problem, arrays)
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
        self._kernels: dict[str, Kernel] = {}
        self._device: Device | None = None
        self._key: Json = {}
        self._bench: Bench | None = None
        self._hollow: Case | None = None  # A case without data, which is enough for compiling.

    def _turn_to(self, key: Json) -> Kernel:
        if not self._kernels:
            select(self._device_id)
            self._kernels = load(self._sources)
        kernel = self._kernels.get(key["kernel"])
        if kernel is None or kernel.version != key["kernel_version"]:
            raise Unsupported(f"{key['kernel']} has changed since the daemon started; restart it")
        if key != self._key:
            self._release()
            self._key = key
        return kernel

    def _release(self) -> None:
        self._bench = self._hollow = None
        if self._device is not None:
            self._device.release()

    def _knobs(self, tiling: Json) -> Knobs:
        knobs = self._kernels[self._key["kernel"]].recognise(tiling.get("knobs", {}))
        if knobs is None:
            raise Unsupported("the knobs are not the kernel's")
        return knobs

    def _vote(self, vote: Json) -> Json:
        kernel = self._turn_to(vote["key"])
        if isinstance(kernel, Tunable):
            return {}
        self._release()
        self._device = self._device or open_device(self._device_id)
        problem = problem_from_json(vote["key"]["problem"])
        case = make_case(kernel, problem, self._device.torch_name, 0)
        crashed = [self._knobs(tiling) for tiling in vote.get("crashed", [])]
        reference = case.choose_reference(
            self._device, crashed, lambda knobs: self._send({"launching": {"knobs": knobs}})
        )
        return {"reference": {"knobs": reference}}

    def _prepare(self, prepare: Json) -> None:
        key = prepare["key"]
        kernel = self._turn_to(key)
        self._release()
        self._device = self._device or open_device(self._device_id)
        problem, cap = problem_from_json(key["problem"]), int(prepare["max_trial_bytes"])
        is_on_host = self._device.torch_type == Device.torch_type
        refusal = Unsupported(
            f"a trial needs more than the cap of {cap} bytes (--max-trial-memory)"
        )
        try:
            with process.memory_limit(_ROOM_FOR_MAKING * cap if is_on_host else None):
                case = make_case(kernel, problem, self._device.torch_name, prepare.get("seed", 0))
        except MemoryError:
            raise refusal from None
        if (spare := cap - case.operand_bytes()) < 0:
            raise refusal
        if "reference" in prepare:
            case.reference = self._knobs(prepare["reference"])
        is_cold = key["cache_mode"] == "CACHE_MODE_COLD"
        self._bench = Bench(
            case, kernel.default(problem), self._device, is_cold, spare if is_on_host else None
        )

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
            code, message = _DATA_LOSS, str(error)
        except DeviceBroken as error:
            code, message = _ABORTED, str(error)
        except BaseException as error:
            code, message = _FAILED_PRECONDITION, describe(error)
        return {"code": code, "message": base64.b64encode(message.encode()).decode()}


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
