"""Runs a module's explicit softmaxes with the built-in kernel."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tiletune import runtime
from tiletune.model import Softmax
from tiletune.torch import cpu_kernels
from tiletune.torch.problems import DTYPES
from tiletune.torch.source import Source
from tiletune.torch.switching import Switch, harmless_modes, is_watched

SOFTMAXES = (functional.softmax, torch.softmax, Tensor.softmax)
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)

# The input's shape and type, the axis, and the output's type.
Call = tuple[torch.Size, torch.dtype, int, torch.dtype]


def call_of(func: Any, args: Any, kwargs: Any) -> Call | None:
    """What a softmax function was asked for, if the kernel can do it."""
    names = ("input", "dim", *(["_stacklevel"] * (func is functional.softmax)), "dtype")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    x: Any = given.get("input")
    axis = given.get("dim")
    if type(x) is not Tensor or type(axis) is not int or "out" in given:
        return None
    out_dtype = given.get("dtype") or x.dtype
    is_exact = out_dtype in (x.dtype, torch.float32)
    is_dense = x.is_cpu and x.layout is torch.strided and not (x.is_nested or x.is_neg())
    if not (
        is_exact and is_dense and x.dtype in _FLOATS and x.numel() and -x.ndim <= axis < x.ndim
    ):
        return None
    return x.shape, x.dtype, axis % x.ndim, out_dtype


def problem_of(call: Call) -> Softmax:
    shape, dtype, axis, out_dtype = call
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    sizes = (before, shape[axis], after) if after > 1 else (before, shape[axis])
    return Softmax(sizes, 1, DTYPES[dtype], DTYPES[out_dtype])


class Softmaxes:
    """The prepared kernels, which all of a model's modules share."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._threads = torch.get_num_threads()
        self._kernels: dict[Call, runtime.Kernel] = {}

    def kernel(self, call: Call) -> runtime.Kernel:
        if (
            len(self._kernels) >= cpu_kernels.MOST_PREPARED
            or torch.get_num_threads() > self._threads
        ):
            self._threads, self._kernels = max(self._threads, torch.get_num_threads()), {}
        kernel = self._kernels.get(call)
        if kernel is None:
            kernel = cpu_kernels.prepare(self.source, problem_of(call))
            kernel.give_nan_if_masked()
            self._kernels[call] = kernel
        return kernel

    def run(self, call: Call, x: Tensor) -> Tensor:
        x = x.contiguous()
        out = x.new_empty(x.shape, dtype=call[3])
        self.kernel(call).launch(x.data_ptr(), 0, 0, out.data_ptr())
        return out


class SoftmaxMode(TorchFunctionMode):  # type: ignore[misc]
    """A softmax is a function and no module, so only a mode can replace it. The mode slows every
    other function down a little, and so is on only within modules that gain more than that."""

    def __init__(self, softmaxes: Softmaxes) -> None:
        super().__init__()
        self._softmaxes = softmaxes

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in SOFTMAXES and not is_watched() and (call := call_of(func, args, kwargs)):
            return self._softmaxes.run(call, args[0] if args else kwargs["input"])
        return func(*args, **kwargs)


harmless_modes.add(SoftmaxMode)


class SoftmaxSwitch(Switch):
    def __init__(self, module: nn.Module, softmaxes: Softmaxes) -> None:
        super().__init__(module, softmaxes.source.store)
        self._softmaxes = softmaxes

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Inductor fuses a softmax with its neighbours, which gains more.
        if torch.compiler.is_dynamo_compiling() or self.is_bypassed():
            return super().__call__(*args, **kwargs)
        with SoftmaxMode(self._softmaxes):
            return super().__call__(*args, **kwargs)
