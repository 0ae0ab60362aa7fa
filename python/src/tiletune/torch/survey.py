"""What one run of a model shows of its linear layers and softmaxes."""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tiletune.model import Matmul
from tiletune.torch import softmax
from tiletune.torch.problems import DTYPES

# This many rows of a layer's real input are kept, to check its output with.
_SAMPLE_ROWS = 8


def _sample_of(rows: Tensor) -> Tensor:
    """The last rows, and the one with the largest value, which sets the whole tensor's scale."""
    if len(rows) <= _SAMPLE_ROWS:
        return rows.clone()
    largest = rows.abs().amax(1).argmax(0, keepdim=True)
    return torch.cat([rows[1 - _SAMPLE_ROWS :], rows[largest]])


def _is_conv1d(kind: type) -> bool:
    return (kind.__module__, kind.__name__) == ("transformers.pytorch_utils", "Conv1D")


def is_linear(module: nn.Module) -> bool:
    """Whether a module is an nn.Linear, or the Conv1D in which GPT-2 keeps its weight as [K, N]."""
    return isinstance(module, nn.Linear) or _is_conv1d(type(module))


@dataclass
class SeenLayer:
    name: str
    module: nn.Module
    rows: Counter[int] = field(default_factory=Counter)
    sample: Tensor | None = None
    # Why PyTorch must keep the layer, if it must.
    obstacle: str = ""

    @property
    def problem(self) -> Matmul:
        """The layer's canonical problem, for one row."""
        weight, trans_b = self.module.weight, isinstance(self.module, nn.Linear)
        n, k = weight.shape if trans_b else reversed(weight.shape)
        dtype, bias = DTYPES[weight.dtype], self.module.bias is not None
        return Matmul(
            1, n, k, dtype, dtype, trans_b=trans_b, bias=bias, bias_dtype=dtype if bias else None
        )


@dataclass
class SeenHost:
    """A module whose own `forward` calls a softmax."""

    name: str
    module: nn.Module
    calls: Counter[softmax.Call] = field(default_factory=Counter)
    # The PyTorch functions that were called within the module, its children included.
    functions: int = 0


def _obstacle_to(module: nn.Module) -> str:
    weight, bias = module._parameters.get("weight"), module._parameters.get("bias")
    if "forward" in vars(module) or not (
        _is_conv1d(type(module)) or type(module).forward is nn.Linear.forward
    ):
        return "it has a forward of its own"
    if type(weight) is not nn.Parameter or (
        module.bias is not None and type(bias) is not nn.Parameter
    ):
        return "its weight is no plain parameter"
    if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16) or weight.numel() == 0:
        return f"no kernel takes {weight.numel()} weights in {weight.dtype}"
    if bias is not None and bias.dtype != weight.dtype:
        return "its bias has another type than its weight"
    return ""


class Survey(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: nn.Module, run: Callable[[], object]) -> None:
        super().__init__()
        self._names = {module: name for name, module in model.named_modules()}
        self.layers = {
            module: SeenLayer(name, module, obstacle=_obstacle_to(module))
            for module, name in self._names.items()
            if is_linear(module)
        }
        self.hosts: dict[nn.Module, SeenHost] = {}
        self._owners = defaultdict(list)
        for layer in self.layers.values():
            self._owners[id(layer.module._parameters.get("weight"))].append(layer)
        self._running: list[nn.Module] = []
        self._functions: Counter[nn.Module] = Counter()
        with contextlib.ExitStack() as hooks:
            for module in self._names:
                hooks.enter_context(module.register_forward_pre_hook(self._enter, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))
            with self:
                run()
        for host in self.hosts.values():
            host.functions = self._functions[host.module]
        self._note_shared_memory(model)

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        layer = self.layers.get(module)
        if layer is not None and not layer.obstacle:
            with torch._C.DisableTorchFunction():
                self._note_input(layer, args[0] if args else next(iter(kwargs.values())))
        self._running.append(module)

    def _leave(self, *_: object) -> None:
        self._running.pop()

    @staticmethod
    def _note_input(layer: SeenLayer, x: Tensor) -> None:
        if x.dtype != layer.module.weight.dtype or torch.is_autocast_enabled(
            x.device.type.replace("meta", "cpu")
        ):
            layer.obstacle = "it runs under autocast"
        elif not x.is_nested and x.numel() > 0:
            layer.rows[math.prod(x.shape[:-1])] += 1
            if layer.sample is None:
                layer.sample = _sample_of(x.detach().reshape(-1, x.shape[-1]))

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._functions.update(self._running)
        module = self._running[-1] if self._running else None
        if (
            module is not None
            and func in softmax.SOFTMAXES
            and (call := softmax.call_of(func, args, kwargs))
        ):
            self.hosts.setdefault(module, SeenHost(self._names[module], module)).calls[call] += 1
        out = func(*args, **kwargs)
        if isinstance(out, Tensor | tuple) and not isinstance(out, torch.Size):
            self._note_uses(module, [*args, *kwargs.values()])
        return out

    def _note_uses(self, user: nn.Module | None, arguments: list[Any]) -> None:
        """A packed weight that other code computes with would be unpacked on every run."""
        may_use = user in self.layers or is_plain_embedding(user)
        for argument in arguments:
            for layer in self._owners.get(id(argument), []) if isinstance(argument, Tensor) else []:
                if not (
                    may_use and user is not None and user._parameters.get("weight") is argument
                ):
                    layer.obstacle = layer.obstacle or "other code computes with its weight"

    def _note_shared_memory(self, model: nn.Module) -> None:
        users = Counter(p.data_ptr() for p in model.parameters() if type(p) is nn.Parameter)
        for owners in self._owners.values():
            for layer in owners:
                if not layer.obstacle and users[layer.module.weight.data_ptr()] > 1:
                    layer.obstacle = "another parameter shares its weight's memory"
                if (
                    not layer.obstacle
                    and len({isinstance(o.module, nn.Linear) for o in owners}) > 1
                ):
                    layer.obstacle = "its weight is also used transposed"


def is_plain_embedding(module: nn.Module | None) -> bool:
    return (
        isinstance(module, nn.Embedding)
        and type(module).forward is nn.Embedding.forward
        and module.max_norm is None
        and "forward" not in vars(module)
    )
