"""`record`."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tiletune.kernels.kernel import Unsupported
from tiletune.model import Problem
from tiletune.torch import operators
from tiletune.torch.workload import Workload

# Under inference_mode these arrive whole. Their parts are what runs.
_COMPOSITES = (operators.MATMUL, "aten::softmax", "aten::einsum", "aten::tensordot")
_BELOW_PYTHON = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)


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
    """Sees linear layers and fused attention before they fall into parts."""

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
            linear = torch.ops.aten.linear.default
            self._recorder.note("linear", lambda: operators.problem_of(linear, args, kwargs, out))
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
        if name in _COMPOSITES:
            with self:
                out = func.decompose(*args, **kwargs)
            if out is not NotImplemented:
                return out
        is_known = name in operators.OPERATORS
        if not is_known and not name.startswith(("aten::", "prim", "npu::")):
            return self._enter(func, args, kwargs)
        out = func(*args, **kwargs)
        if is_known:
            self._recorder.note(name, lambda: operators.problem_of(func, args, kwargs, out))
        elif operators.is_other_product(name):
            self._recorder.workload.skipped[name] += 1
        return out

    def _enter(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Runs a custom operator with this mode on, so that the operators within it are seen."""
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        before = sum(self._recorder.workload.values())
        if tensors and all(type(tensor) in (Tensor, nn.Parameter) for tensor in tensors):
            keys = functools.reduce(lambda a, b: a | b, map(torch._C._dispatch_keys, tensors))
            with self:
                out = func.redispatch(keys & _BELOW_PYTHON, *args, **kwargs)
        else:
            out = func(*args, **kwargs)
        name = func._schema.name
        if operators.is_other_product(name) and sum(self._recorder.workload.values()) == before:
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
