"""Moves the activation that follows a linear layer into that layer's kernel."""

import dis
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from tiletune.model import Activation
from tiletune.torch.switching import Switched, is_watched

# The activations that transformers has classes for.
_CLASS_NAMES: dict[str, Activation] = {
    "GELUActivation": "gelu",
    "NewGELUActivation": "gelu_tanh",
    "GELUTanh": "gelu_tanh",
    "PytorchGELUTanh": "gelu_tanh",
    "SiLUActivation": "silu",
}
_CLASSES: dict[type, Activation] = {nn.ReLU: "relu", nn.SiLU: "silu"}
_FUNCTIONS: dict[object, Activation] = {
    functional.relu: "relu",
    torch.relu: "relu",
    functional.silu: "silu",
    functional.gelu: "gelu",
}


class _ShallowTracer(fx.Tracer):  # type: ignore[misc]
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return True


def _activation_of(parent: nn.Module, node: fx.Node) -> Activation | None:
    if len(node.args) != 1 or node.kwargs.keys() - {"inplace", "approximate"}:
        return None
    if node.op == "call_function":
        is_tanh = node.kwargs.get("approximate") == "tanh"
        return (
            "gelu_tanh"
            if is_tanh and node.target is functional.gelu
            else _FUNCTIONS.get(node.target)
        )
    if node.op != "call_module":
        return None
    module = parent.get_submodule(node.target)
    if type(module) is nn.GELU:
        return "gelu_tanh" if module.approximate == "tanh" else "gelu"
    if type(module).__module__ == "transformers.activations":
        return _CLASS_NAMES.get(type(module).__name__)
    return _CLASSES.get(type(module))


def _reads_only_children(parent: nn.Module) -> bool:
    """Whether `forward` takes one tensor, and depends on no setting that a trace would freeze."""
    forward = type(parent).forward
    if type(parent) is nn.Sequential:
        return True
    parameters = list(inspect.signature(forward).parameters.values())
    if len(parameters) != 2 or parameters[1].kind != inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return False
    code = getattr(forward, "__code__", None)
    own = vars(parent).keys() | {name for name in dir(type(parent)) if name != "forward"}
    if code is None or "super" in code.co_names or own & set(code.co_names):
        return False
    # A trace takes only one side of a branch, and its stand-ins are no tensors.
    return not any("JUMP" in op.opname and "_IF_" in op.opname for op in dis.get_instructions(code))


@dataclass
class Fusion:
    """A module whose `forward` passes linear layers' outputs only to activations."""

    parent: nn.Module
    graph: fx.Graph
    activations: dict[nn.Module, Activation]

    @staticmethod
    def find(parent: nn.Module, linears: set[nn.Module]) -> "Fusion | None":
        if "forward" in vars(parent) or not _reads_only_children(parent):
            return None
        try:
            graph = _ShallowTracer().trace(parent)
        except Exception:
            return None  # The module's own code runs here, and may need a real tensor.
        called = [node for node in graph.nodes if node.op == "call_module"]
        activations = {}
        for node in called:
            module = parent.get_submodule(node.target)
            is_once = sum(parent.get_submodule(other.target) is module for other in called) == 1
            if module in linears and is_once and len(node.users) == 1 and not node.kwargs:
                activation = _activation_of(parent, next(iter(node.users)))
                if activation is not None:
                    activations[module] = activation
        return Fusion(parent, graph, activations) if activations else None

    @staticmethod
    def without_conflicts(fusions: list["Fusion"]) -> list["Fusion"]:
        """A layer has one activation, so one that two parents treat differently is not fused."""
        pairs = {pair for fusion in fusions for pair in fusion.activations.items()}
        counts = Counter(module for module, _ in pairs)
        return [
            replace(
                fusion, activations={m: a for m, a in fusion.activations.items() if counts[m] == 1}
            )
            for fusion in fusions
        ]

    def rewritten(self, fused: set[nn.Module]) -> "FusedForward":
        """The forward in which these layers apply their activations themselves."""
        bypassed = []
        for node in list(self.graph.nodes):
            if node.op == "call_module" and self.parent.get_submodule(node.target) in fused:
                (activation,) = node.users
                bypassed += [n.target for n in (node, activation) if n.op == "call_module"]
                with self.graph.inserting_before(node):
                    layer = self.graph.get_attr(node.target)
                    call = self.graph.call_method("activated", (layer, *node.args))
                activation.replace_all_uses_with(call)
                self.graph.erase_node(activation)
                self.graph.erase_node(node)
        forward = type(fx.GraphModule(self.parent, self.graph)).forward
        children = {name: type(child) for name, child in self.parent._modules.items()}
        return FusedForward(forward, children, bypassed)


@dataclass
class FusedForward:
    forward: Callable[[nn.Module, Tensor], Any]
    children: dict[str, type]
    bypassed: list[str]

    def holds_for(self, parent: nn.Module) -> bool:
        """False once a child was replaced, or has a hook that would miss its call."""
        children = parent._modules
        if len(children) != len(self.children) or nn.modules.module._global_forward_hooks:
            return False
        for name, kind in self.children.items():
            if type(children.get(name)) is not kind:
                return False
        for name in self.bypassed:
            child = children.get(name)
            if child is None or child._forward_hooks or child._forward_pre_hooks:
                return False
        return True


class FusedParent(Switched):
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        fused = self._tiletune
        if len(args) == 1 and not kwargs and not is_watched() and fused.holds_for(self):
            return fused.forward(self, args[0])
        return super().forward(*args, **kwargs)
