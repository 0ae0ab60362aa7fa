"""A worker, which compiles, checks and times kernels as server/worker/protocol.proto describes."""

import base64
import contextlib
import ctypes
import json
import random
import resource
import signal
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tiletune.kernels.kernel import Kernel, Knobs, Unsupported
from tiletune.kernels.tunable import Tunable
from tiletune.model import Custom, Json, Matmul, Problem, Softmax, problem_from_json
from tiletune.worker.arrays import Arrays, TorchArrays
from tiletune.worker.bench import Bench
from tiletune.worker.case import Case
from tiletune.worker.channel import VERSION, describe, open_channel
from tiletune.worker.custom_case import CustomCase
from tiletune.worker.devices import DeviceBroken, Host, open_device, select
from tiletune.worker.expectation import WrongResult
from tiletune.worker.loading import load
from tiletune.worker.operator_cases import MatmulCase, SoftmaxCase

# The status codes of a reply.
_FAILED_PRECONDITION, _ABORTED, _DATA_LOSS = 9, 10, 15
_PACKET_BYTES = 65536
_PR_SET_PDEATHSIG = 1


def _become_expendable() -> None:
    """As the built-in worker does: ends with the daemon, dumps no core, and is killed first."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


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
    def __init__(self, device_id: str, sources: list[str]) -> None:
        self._device_id = device_id
        self._sources = sources
        self._kernels: dict[str, Kernel] = {}
        self._device: Host | None = None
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

    def _prepare(self, key: Json, seed: int) -> None:
        kernel = self._turn_to(key)
        self._release()
        self._device = self._device or open_device(self._device_id)
        problem = problem_from_json(key["problem"])
        case = make_case(kernel, problem, self._device.torch_name, seed)
        is_cold = key["cache_mode"] == "CACHE_MODE_COLD"
        self._bench = Bench(case, kernel.default(problem), self._device, is_cold)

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

    def _perform(self, request: Json) -> float:
        if "launch" in request:
            return self._launch(request["launch"])
        if "prepare" in request:
            self._prepare(request["prepare"]["key"], request["prepare"].get("seed", 0))
        elif "compile" in request:
            self._compile(request["compile"]["key"], request["compile"]["tiling"])
        elif "build" in request:
            self._turn_to(request["build"])
        else:
            self._release()
        return 0

    def reply_to(self, request: Json) -> Json:
        try:
            try:
                return {"time_us": self._perform(request)}
            except (WrongResult, DeviceBroken):
                raise
            except BaseException:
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
    _become_expendable()
    # Poisoned outputs are NaN on purpose.
    warnings.filterwarnings("ignore", "(invalid value|overflow) encountered", RuntimeWarning)
    channel = open_channel()
    worker = Worker(device_id, sources)
    # A packet starts with a spare byte.
    while packet := channel.recv(_PACKET_BYTES):
        request = json.loads(packet[1:])
        reply = worker.reply_to(request) if request.get("version") == VERSION else {}
        channel.send(b"\0" + json.dumps({**reply, "version": VERSION}).encode())
