"""`record`."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Problem
from tiletune.torch.problems import dtype_of, matmul_of, softmax_of
from tiletune.torch.workload import Workload

Arguments = dict[str, Any]


def _quantised(given: Arguments, out: Tensor) -> Problem:
    problem = matmul_of(given["x1"], given["x2"], out, given.get("bias"))
    if problem.dtype != "i8":
        raise Unsupported("on packed int4")
    if out.dtype == torch.int32:
        return problem
    per_token = given.get("pertoken_scale") is not None
    bias_dtype = dtype_of(given["bias"]) if problem.bias else None
    return replace(
        problem, scales="channel,token" if per_token else "channel", bias_dtype=bias_dtype
    )


def _softmax(given: Arguments, out: Tensor) -> Problem:
    return softmax_of(given["self"], given["dim"], out)


# The operators that are problems, by name. Each entry takes the arguments by their names in the
# operator's schema, and the result.
_OPERATORS: dict[str, Callable[[Arguments, Tensor], Problem]] = {
    "aten::mm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::_int_mm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::bmm": lambda x, out: matmul_of(x["self"], x["mat2"], out),
    "aten::addmm": lambda x, out: matmul_of(x["mat1"], x["mat2"], out, x["self"]),
    "aten::_addmm_activation": lambda x, out: matmul_of(x["mat1"], x["mat2"], out, x["self"]),
    "aten::baddbmm": lambda x, out: matmul_of(x["batch1"], x["batch2"], out),
    "aten::mv": lambda x, out: matmul_of(x["vec"], x["self"].t(), out),
    "aten::addmv": lambda x, out: matmul_of(x["vec"], x["mat"].t(), out, x["self"]),
    "aten::_softmax": _softmax,
    "aten::_safe_softmax": _softmax,
    "npu::npu_linear": lambda x, out: matmul_of(x["input"], x["weight"].t(), out, x.get("bias")),
    "npu::npu_quant_matmul": _quantised,
}
# Parts of the names of other operators that multiply matrices, and so are worth a note.
_OTHER_PRODUCTS = ("_mm", "matmul", "linear_", "_linear", "addbmm", "_rnn", "lstm")


class Recorder:
    def __init__(self) -> None:
        self.workload = Workload()
        # Whether the operators that run now belong to a call that has been dealt with whole.
        self.is_inside_call = False
        self._thread = threading.get_ident()
        self._names: dict[nn.Module, str] = {}
        self._running: list[nn.Module] = []

    def note(self, operator: str, make: Callable[[], Problem]) -> None:
        try:
            self.workload.add(make(), self._names[self._running[-1]] if self._running else "")
        except Unsupported as reason:
            self.workload.skipped[f"{operator} {reason}"] += 1

    @contextlib.contextmanager
    def inside_call(self) -> Iterator[None]:
        was, self.is_inside_call = self.is_inside_call, True
        try:
            yield
        finally:
            self.is_inside_call = was

    def enter_module(self, module: nn.Module, _: object) -> None:
        if threading.get_ident() == self._thread:
            if module not in self._names:
                self._names.update(
                    {m: n for n, m in module.named_modules() if m not in self._names}
                )
            self._running.append(module)

    def leave_module(self, module: nn.Module, *_: object) -> None:
        if threading.get_ident() == self._thread and self._running[-1:] == [module]:
            self._running.pop()


class _Calls(TorchFunctionMode):  # type: ignore[misc]
    """Sees the two calls whose operators depend on the device and on strides.

    A linear layer may become a batched product with a separate bias. On `meta`, fused attention
    becomes products and a softmax that no real device runs.
    """

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not functional.linear and func is not functional.scaled_dot_product_attention:
            return func(*args, **kwargs)
        with self._recorder.inside_call():
            out = func(*args, **kwargs)
        if func is functional.linear:
            given = {**dict(zip(("input", "weight", "bias"), args, strict=False)), **kwargs}
            weight = torch.atleast_2d(given["weight"]).t()
            if torch.is_autocast_enabled(out.device.type if not out.is_meta else "cpu"):
                weight = torch.empty_like(weight, dtype=out.dtype, device="meta")
            bias = given.get("bias")
            self._recorder.note(
                "linear",
                lambda: replace(
                    matmul_of(given["input"], weight, out, bias),
                    trans_b=weight.stride(0) == 1,
                    bias_dtype=None,
                ),
            )
        return out


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func._schema.name
        if self._recorder.is_inside_call:
            return func(*args, **kwargs)
        if name in (
            "aten::matmul",
            "aten::softmax",
            "aten::linear",
            "aten::einsum",
            "aten::tensordot",
        ):
            # Under inference_mode these arrive whole. Their parts are what runs.
            with self:
                out = func.decompose(*args, **kwargs)
            if out is not NotImplemented:
                return out
        out = func(*args, **kwargs)
        if name in _OPERATORS:
            names = (argument.name for argument in func._schema.arguments)
            given = {**dict(zip(names, args, strict=False)), **kwargs}
            self._recorder.note(name, lambda: _OPERATORS[name](given, out))
        elif any(part in name for part in _OTHER_PRODUCTS) and "linear1d" not in name:
            self._recorder.workload.skipped[name] += 1
        return out


def record(run: Callable[[], object]) -> Workload:
    """Calls `run`, and returns the matmuls and softmaxes that it ran on this thread.

    Fused attention is one kernel of PyTorch's own, and is not among them. A product that is no
    problem, such as one in float64, is counted in `skipped`, with a warning.
    """
    recorder = Recorder()
    hooks = nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(recorder.enter_module),
        hooks.register_module_forward_hook(recorder.leave_module, always_call=True),
        torch.compiler.set_stance("force_eager"),
        _Calls(recorder),
        _Operators(recorder),
    ):
        run()
    for what, count in recorder.workload.skipped.items():
        warnings.warn(f"not recorded: {count} calls of {what}", stacklevel=2)
    return recorder.workload
