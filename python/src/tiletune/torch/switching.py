"""Stands in for one module's `forward`. The module keeps its class, parameters and parents."""

import contextlib
import copy
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from tiletune.store import Store
from tiletune.torch import frozen

_numbers = itertools.count()
# A compiled graph can hold only numbers, so an operator finds its objects here.
by_number: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
# Function modes that have no interest in a product.
harmless_modes: set[type] = {DeviceContext}


def number_for(thing: object) -> int:
    number = next(_numbers)
    by_number[number] = thing
    return number


def _forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    switch = getattr(self, "_tiletune", None)
    return type(self).forward(self, *args, **kwargs) if switch is None else switch(*args, **kwargs)


@functools.cache
def _forward_for(plain: Callable[..., Any]) -> Callable[..., Any]:
    """`_forward`, in which TorchScript and `inspect` find the source and the globals of `plain`."""
    forward = FunctionType(_forward.__code__, getattr(plain, "__globals__", {}))
    return functools.update_wrapper(forward, plain)


class Switch:
    def __init__(self, module: nn.Module, store: Store) -> None:
        self.module, self.store = module, store
        self._plain = type(module).forward
        self._take_number()

    def _take_number(self) -> None:
        self.number = number_for(self)
        # Blocks that are compiled one by one share their code only if they differ in tensors alone.
        self.number_tensor = torch.tensor(self.number, device="cpu")

    def _attributes(self) -> dict[str, object]:
        # A shallow copy must not take the switch along, or it would run the original's weights.
        return {
            "_tiletune": self,
            "forward": MethodType(_forward_for(self._plain), self.module),
            "__getstate__": self._plain_state,
            "_replicate_for_data_parallel": self._replica,
            "__deepcopy__": self._deep_copy,
            "__prepare_scriptable__": self._scriptable,
        }

    def _remove_from(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """Leaves what others have put in the switch's place."""
        for name, value in self._attributes().items():
            if attributes.get(name) == value:
                del attributes[name]
        return attributes

    def turn_on(self) -> None:
        for name, value in self._attributes().items():
            if name != "__prepare_scriptable__" or not hasattr(self.module, name):
                vars(self.module)[name] = value

    def turn_off(self) -> None:
        self._remove_from(vars(self.module))

    def is_bypassed(self) -> bool:
        return type(self.module).forward is not self._plain or is_watched()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return type(self.module).forward(self.module, *args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Switch":
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._take_number()
        twin.module = copy.deepcopy(self.module, memo)
        return twin

    def _plain_state(self) -> dict[str, Any]:
        self.store.warn(
            "a pickle or a shallow copy holds the plain model; accelerate that one again"
        )
        kind: Any = type(self.module)
        return self._remove_from(kind.__getstate__(self.module))

    def _replica(self) -> nn.Module:
        replica = type(self.module)._replicate_for_data_parallel(self.module)
        self._remove_from(vars(replica))
        return replica

    def _deep_copy(self, memo: dict[int, Any]) -> nn.Module:
        kind: Any = type(self.module)
        if hasattr(kind, "__deepcopy__"):
            return kind.__deepcopy__(self.module, memo)
        twin = memo[id(self.module)] = object.__new__(kind)
        twin.__setstate__(copy.deepcopy(kind.__getstate__(self.module), memo))
        return twin

    def _scriptable(self) -> nn.Module:
        """TorchScript uses a parameter's memory without asking the parameter."""
        frozen.thaw(self.module._parameters.get("weight"), by="TorchScript")
        return self.module


def switch_of(module: nn.Module) -> Switch | None:
    switch: Switch | None = vars(module).get("_tiletune")
    return switch


def _is_really_exporting() -> bool:
    """The Dynamo of PyTorch 2.7 takes is_exporting() for true in any compile."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return bool(torch.compiler._is_exporting_flag or InstructionTranslator.current_tx().export)


# torch.compiler.assume_constant_result does only this, but would first import all of Dynamo.
_is_really_exporting._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_watched() -> bool:
    """Whether PyTorch must see each operator: for gradients, autocast, a trace or a transform."""
    core = torch._C
    if (
        core.is_grad_enabled()
        or core._is_any_autocast_enabled()
        or forward_ad._current_level >= 0
        or core._are_functorch_transforms_active()
    ):
        return True
    if is_dynamo_compiling():
        return bool(torch.compiler.is_exporting() and _is_really_exporting())
    return bool(
        core._len_torch_dispatch_stack()
        or core._is_tracing()
        or (
            core._is_torch_function_mode_enabled()
            and not harmless_modes.issuperset(map(type, _get_current_function_mode_stack()))
        )
    )


@contextlib.contextmanager
def tapped(modules: Iterable[nn.Module], tap: Callable[..., Any]) -> Iterator[None]:
    """Sends the modules' calls through `tap(module, forward, *args, **kwargs)`.

    A hook would do the same, but modules with a fast path leave it when they find one.
    """
    earlier = {module: vars(module).get("forward") for module in modules}
    for module in earlier:
        forward = functools.partial(tap, module, module.forward)
        vars(module)["forward"] = functools.update_wrapper(forward, module.forward, updated=())
    try:
        yield
    finally:
        for module, own in earlier.items():
            if own is None:
                del vars(module)["forward"]
            else:
                vars(module)["forward"] = own
