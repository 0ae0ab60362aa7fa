"""Switches a module to another class of the same name, and back."""

import copy
import functools
import itertools
import weakref
from typing import Any

import torch
from torch import nn

from tiletune.torch.packed import PackedParameter, copy_for_state

_numbers = itertools.count()
# A compiled graph can hold only a number, so an operator finds its module here.
by_number: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


class Switched(nn.Module):  # type: ignore[misc]
    """What every switched module has. It is saved as the module that it was."""

    _tiletune: Any
    _tiletune_number: int

    def _plain_state(self) -> dict[str, Any]:
        state: Any = self.__getstate__()
        return {k: v for k, v in state.items() if not k.startswith("_tiletune")}

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (type(self).__bases__[1],), self._plain_state()

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Module:
        mixin, original = type(self).__bases__
        twin: nn.Module = object.__new__(original)
        memo[id(self)] = twin
        twin.__setstate__(copy.deepcopy(self._plain_state(), memo))
        switch(twin, mixin, copy.deepcopy(self._tiletune, memo))
        return twin

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Gives a copy of a packed weight, so that asking for the state leaves it packed."""
        weight = self._parameters.get("weight")
        if type(weight) is not PackedParameter or keep_vars:
            super()._save_to_state_dict(destination, prefix, keep_vars)
            if weight is not None and not keep_vars:
                destination[prefix + "weight"] = destination[prefix + "weight"].contiguous()
            return
        with torch._C.DisableTorchFunctionSubclass():
            super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "weight"] = copy_for_state(weight, destination)


@functools.cache
def _class_for(mixin: type, original: type) -> type:
    names = {"__module__": original.__module__, "__qualname__": original.__qualname__}
    return type(original.__name__, (mixin, original), names)


def switch(module: nn.Module, mixin: type, state: object) -> None:
    module.__class__ = _class_for(mixin, module.__class__)
    module._tiletune = state
    module._tiletune_number = next(_numbers)
    by_number[module._tiletune_number] = module


def switch_back(module: nn.Module) -> None:
    if isinstance(module, Switched):
        module.__class__ = type(module).__bases__[1]
        del module._tiletune, module._tiletune_number


def is_watched() -> bool:
    """Whether PyTorch must see each operator: for gradients, autocast, a trace or a transform."""
    return bool(
        torch.is_grad_enabled()
        or torch._C._is_any_autocast_enabled()
        or torch.is_autocast_enabled("cpu")
        or (torch.compiler.is_exporting() if torch.compiler.is_compiling() else _is_traced())
    )


def _is_traced() -> bool:
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
    )
