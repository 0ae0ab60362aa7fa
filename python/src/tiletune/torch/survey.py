"""What running a model shows of its linear layers and softmaxes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tiletune.model import Matmul
from tiletune.torch import frozen, softmax
from tiletune.torch.problems import DTYPES
from tiletune.torch.products import PLAIN_TENSORS
from tiletune.torch.switching import tapped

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


def is_plain_embedding(module: nn.Module | None) -> bool:
    return (
        isinstance(module, nn.Embedding)
        and type(module).forward is nn.Embedding.forward
        and module.max_norm is None
        and "forward" not in vars(module)
    )


@dataclass(eq=False)
class SeenLayer:
    name: str
    module: nn.Module
    rows: Counter[int] = field(default_factory=Counter)
    sample: Tensor | None = None
    # Why PyTorch must keep the layer, if it must.
    obstacle: str = ""
    # Why the weight cannot be frozen, if it cannot.
    stays_plain: str = ""
    # Whether another module has the same weight.
    is_tied: bool = False

    @property
    def shape(self) -> str:
        weight = getattr(self.module, "weight", None)
        if not isinstance(weight, Tensor) or nn.parameter.is_lazy(weight):
            return ""
        return f"{'x'.join(map(str, weight.shape))} {str(weight.dtype).removeprefix('torch.')}"

    @property
    def problem(self) -> Matmul:
        """The layer's canonical problem, for one row."""
        weight, trans_b = self.module.weight, isinstance(self.module, nn.Linear)
        n, k = weight.shape if trans_b else reversed(weight.shape)
        dtype, bias = DTYPES[weight.dtype], self.module.bias is not None
        return Matmul(
            1, n, k, dtype, dtype, trans_b=trans_b, bias=bias, bias_dtype=dtype if bias else None
        )


@dataclass(eq=False)
class SeenHost:
    """A module whose own `forward` calls a softmax."""

    name: str
    module: nn.Module
    obstacle: str
    calls: Counter[softmax.Call] = field(default_factory=Counter)


def _obstacle_to_layer(module: nn.Module) -> str:
    weight: Any = getattr(module, "weight", None)
    bias = getattr(module, "bias", None)
    if "forward" in vars(module) or not (
        _is_conv1d(type(module)) or type(module).forward is nn.Linear.forward
    ):
        return "it has a forward of its own"
    if type(weight) not in PLAIN_TENSORS or type(bias) not in (*PLAIN_TENSORS, type(None)):
        return "its weight or bias is no plain tensor"
    if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16) or weight.numel() == 0:
        return f"no kernel takes {weight.numel()} weights in {weight.dtype}"
    if weight.layout is not torch.strided or weight.ndim != 2 or weight.is_neg():
        return "its weight is no dense matrix"
    if bias is not None and (bias.dtype != weight.dtype or bias.ndim != 1):
        return "its bias does not suit its weight"
    return ""


def _obstacle_to_host(module: nn.Module) -> str:
    if "forward" in vars(module):
        return "it has a forward of its own"
    # Under a function mode, PyTorch's compound modules leave their fast paths.
    if any(any(child.children()) for child in module.children()):
        return "its parts have parts of their own"
    return ""


class Survey(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: nn.Module, run: Callable[[], object]) -> None:
        super().__init__()
        self._names = {
            module: name
            for name, module in model.named_modules()
            if not isinstance(module, torch.jit.ScriptModule)
        }
        self.layers = {
            module: SeenLayer(name, module, obstacle=_obstacle_to_layer(module))
            for module, name in self._names.items()
            if is_linear(module)
        }
        self.embeddings = [module for module in self._names if is_plain_embedding(module)]
        self.hosts: dict[nn.Module, SeenHost] = {}
        self._host_obstacles = {module: _obstacle_to_host(module) for module in self._names}
        self._owners = defaultdict(list)
        for layer in self.layers.values():
            self._owners[id(layer.module._parameters.get("weight"))].append(layer)
        self._running: list[nn.Module] = []
        # A function mode changes the path that some modules take, so layers are counted without.
        with tapped(
            [m for m, layer in self.layers.items() if not layer.obstacle], self._note_input
        ):
            run()
        with tapped(self._names, self._note_running), self:
            run()
        self._note_what_stays_plain()

    def _note_input(self, module: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        layer, x = self.layers[module], args[0] if args else None
        out = forward(*args, **kwargs)
        if (
            x is None
            or type(x) not in PLAIN_TENSORS
            or x.is_nested
            or x.layout is not torch.strided
        ):
            return out
        if torch.is_autocast_enabled(x.device.type.replace("meta", "cpu")):
            layer.obstacle = "it runs under autocast"
        elif torch._C._are_functorch_transforms_active() or torch.is_grad_enabled():
            pass  # Such a call is PyTorch's anyway.
        elif x.numel() > 0:
            layer.rows[math.prod(x.shape[:-1])] += 1
            if layer.sample is None:
                layer.sample = _sample_of(x.detach().reshape(-1, x.shape[-1]))
        return out

    def _note_running(self, module: nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._running.append(module)
        try:
            return forward(*args, **kwargs)
        finally:
            self._running.pop()

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        module = self._running[-1] if self._running else None
        if (
            module is not None
            and func in softmax.SOFTMAXES
            and (call := softmax.call_of(func, args, kwargs))
        ):
            host = SeenHost(self._names[module], module, self._host_obstacles[module])
            self.hosts.setdefault(module, host).calls[call] += 1
        if not frozen.asks_for_fact(func):
            self._note_uses(module, tree_leaves((args, kwargs)))
        return func(*args, **kwargs)

    def _note_uses(self, user: nn.Module | None, arguments: list[Any]) -> None:
        """Other code that uses a frozen weight would thaw it in the first run."""
        layer = self.layers.get(user)
        may_use = (layer is not None and not layer.obstacle) or user in self.embeddings
        own = user._parameters.get("weight") if user is not None and may_use else None
        for argument in arguments:
            if isinstance(argument, Tensor) and argument is not own:
                for owner in self._owners.get(id(argument), []):
                    owner.stays_plain = "other code uses its weight"

    def _note_what_stays_plain(self) -> None:
        owners = Counter(id(p) for module in self._names for p in module._parameters.values())
        for module, layer in self.layers.items():
            weight = module._parameters.get("weight")
            layer.is_tied = owners[id(weight)] > 1
            if not layer.obstacle:
                layer.stays_plain = layer.stays_plain or frozen.obstacle_to(weight)
        for module in self._names:
            # Its fast path gives other values for padding, and only takes plain parameters.
            if isinstance(module, nn.TransformerEncoderLayer):
                for layer in filter(None, map(self.layers.get, module.modules())):
                    layer.stays_plain = "its parent has a fast path"
