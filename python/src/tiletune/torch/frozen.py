"""Parameters whose layers compute with another form of their values.

A frozen parameter stays the same object, so ties and optimisers hold. Every use of it but a
question about its shape or type is noticed, whatever that use is, and acts on the true values.
"""

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from tiletune.torch import packed

# What a frozen parameter can say of itself without its values.
_FACTS = frozenset(
    """__hash__ __len__ device dim dtype element_size get_device grad grad_fn is_complex is_cpu
    is_cuda is_floating_point is_inference is_leaf is_meta is_nested is_quantized is_sparse itemsize
    layout nbytes ndim ndimension nelement numel requires_grad requires_grad_ shape size
    """.split()  # noqa: SIM905
)

# Held while a parameter changes form.
_changing = threading.RLock()

Warn = Callable[[str], None]
# torch.compile must break its graph at a use of a frozen parameter, since a form may change there.
_never_compiled: Callable[[Any], Any] = torch._disable_dynamo


@contextlib.contextmanager
def _unseen(parameter: nn.Parameter) -> Iterator[None]:
    """Lets a parameter change form in the midst of whatever traces or transforms its user."""
    with (
        _changing,
        torch._C.DisableTorchFunction(),
        torch.inference_mode(parameter.is_inference()),
        torch.no_grad(),
        torch._C._DisableTorchDispatch(),
        torch._C._DisableFuncTorch(),
    ):
        yield


def _name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    if name not in ("__get__", "__set__"):
        return str(name)
    attribute = getattr(func.__self__, "__name__", "")
    return attribute if name == "__get__" or attribute == "requires_grad" else f"{attribute}="


def asks_for_fact(func: Any) -> bool:
    return _name_of(func) in _FACTS


def _users_of(storage: torch.UntypedStorage) -> int:
    """The tensors that use a storage. The storage's own Python object does not count."""
    if hasattr(torch._C, "_storage_Use_Count"):
        return int(torch._C._storage_Use_Count(storage._cdata)) - 1
    # PyTorch 2.7 has that function only with CUDA. The count follows the object's vtable pointer.
    return ctypes.c_uint32.from_address(storage._cdata + 8).value - 1


def obstacle_to(parameter: object) -> str:
    """Why a change of a parameter might go unnoticed if it were frozen now, if it might."""
    if type(parameter) not in (nn.Parameter, WatchedParameter):
        return "its weight is computed"
    assert isinstance(parameter, nn.Parameter)
    with torch._C.DisableTorchFunction():
        if parameter.is_cpu and parameter.is_shared():
            return "its weight is in shared memory"
        if _users_of(parameter.untyped_storage()) > 1 or parameter._use_count() > 1:
            return "another tensor uses its weight's memory"
        if parameter.grad is not None:
            return "its weight has a gradient"
    return ""


class Packed:
    """What a PackedParameter has in place of its data."""

    def __init__(self, packing: packed.Packing, own: nn.Parameter, warn: Warn) -> None:
        self.packing: packed.Packing | None = packing
        # The Python object that has the parameter's own tensor, with its hooks and its version.
        self.own = own
        self.warn = warn

    def unpack(self, by: str) -> nn.Parameter:
        with _unseen(self.own):
            if self.packing is not None:
                self.own.data, self.packing = self.packing.unpacked(), None
                if by:
                    self.warn(f"{by} needed frozen weights, so they stay unpacked from now on")
            return self.own


class FrozenParameter(nn.Parameter):  # type: ignore[misc]
    def _plain_twin(self) -> nn.Parameter:
        with _unseen(self):
            state = vars(self).get("frozen")
            if isinstance(state, Packed) and state.packing is not None:
                return nn.Parameter(state.packing.unpacked(), self.requires_grad)
            values = state.own if isinstance(state, Packed) else self
            return nn.Parameter(values.data.clone(), self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._plain_twin().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._plain_twin())


class PackedParameter(FrozenParameter):
    """Has given its memory up. The first use of its values makes it plain again, for good: to
    pack it once more could take the memory from under another thread.
    """

    frozen: Packed

    @classmethod
    @_never_compiled
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(func), kwargs or {}
        if name in _FACTS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        used = [x for x in tree_leaves((args, kwargs)) if type(x) is cls]
        for parameter in used:
            thaw(parameter, by=f"`{name}`")
        is_held_back = any(type(parameter) is cls for parameter in used)
        with torch._C.DisableTorchFunctionSubclass() if is_held_back else contextlib.nullcontext():
            return func(*args, **kwargs)

    @classmethod
    @_never_compiled
    def __torch_dispatch__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Serves C++ code, such as `torch.tensor`, that goes around the method above."""

        def values_of(parameter: PackedParameter) -> Tensor:
            with _unseen(parameter):
                state = vars(parameter).get("frozen")
                return (state.unpack(by=f"`{func}`") if state else parameter).data

        args, kwargs = tree_map_only(nn.Parameter, values_of, (args, kwargs or {}))
        return func(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Parameter:
        with _unseen(self):
            state = vars(self).get("frozen")
            if state is None or state.packing is None:
                return self._plain_twin()
            twin = nn.Parameter(torch.empty(0, dtype=self.dtype), self.requires_grad)
            pack(twin, state.packing, state.warn)
            return twin


def pack(parameter: nn.Parameter, packing: packed.Packing, warn: Warn) -> None:
    """Frees a plain parameter's memory. `packing` has its values."""
    with _unseen(parameter):
        # Only a raw pointer, or `tensor.data = parameter`, can reach this one NaN.
        nan = torch.full((), torch.nan, dtype=packing.dtype).expand(packing.shape)
        other = Tensor._make_subclass(PackedParameter, nan, parameter.requires_grad)
        parameter.frozen = other.frozen = Packed(packing, other, warn)
        parameter.__class__ = PackedParameter
        # An operator reaches __torch_dispatch__ only from a tensor that was made for it.
        torch._C._swap_tensor_impl(parameter, other)
        packed.page_out(other)
        other.data = torch.empty(0, dtype=packing.dtype)


class Watch:
    """What a WatchedParameter has beside its data: a form of it, until the data is next used."""

    def __init__(self, hold: Callable[[Tensor], Any], warn: Warn) -> None:
        self.hold, self.warn = hold, warn
        self.users = 0
        self.held: tuple[Any, torch.UntypedStorage] | None = None

    def form_of(self, parameter: nn.Parameter) -> Any:
        """None while something else may change the parameter."""
        held = self.held
        if held is not None and _users_of(held[1]) == 1:
            return held[0]
        with _unseen(parameter):
            self.held = None
            if self.users > 0 or type(parameter) is not WatchedParameter:
                return None
            if obstacle := obstacle_to(parameter):
                self.warn(f"a layer runs without int8 for as long as {obstacle}")
                return None
            self.held = self.hold(parameter.data), parameter.untyped_storage()
            return self.held[0]

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with _changing:
            self.users, self.held = self.users + 1, None
        try:
            yield
        finally:
            with _changing:
                self.users -= 1


class WatchedParameter(FrozenParameter):
    """Keeps its memory, since int8 cannot give the values back."""

    frozen: Watch

    @classmethod
    @_never_compiled
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(func), kwargs or {}
        used = [] if name in _FACTS else [x for x in tree_leaves((args, kwargs)) if type(x) is cls]
        # Another class could not have its say below, and another process cannot be watched.
        if used and (set(types) - {cls, Tensor} or name == "share_memory_"):
            for parameter in used:
                thaw(parameter, by=f"`{name}`")
            return func(*args, **kwargs)
        with contextlib.ExitStack() as uses, torch._C.DisableTorchFunctionSubclass():
            for parameter in used:
                if state := vars(parameter).get("frozen"):
                    uses.enter_context(state.in_use())
            return func(*args, **kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Parameter:
        twin = self._plain_twin()
        watch(twin, self.frozen.hold, self.frozen.warn)
        return twin


def watch(parameter: nn.Parameter, hold: Callable[[Tensor], Any], warn: Warn) -> None:
    with _unseen(parameter):
        parameter.frozen = Watch(hold, warn)
        parameter.__class__ = WatchedParameter
        parameter.frozen.form_of(parameter)


def page_out(parameter: object) -> None:
    if type(parameter) is WatchedParameter:
        with _unseen(parameter):
            packed.page_out(parameter)


def packing_of(weight: Tensor) -> packed.Packing | None:
    state = getattr(weight, "frozen", None)
    return state.packing if type(state) is Packed else None


def watched_form_of(weight: Tensor) -> Any:
    state = getattr(weight, "frozen", None)
    return state.form_of(weight) if type(state) is Watch else None


def thaw(parameter: object, by: str = "") -> None:
    """Makes a frozen parameter plain, and warns if `by` names a cause. Anything else stays."""
    if not isinstance(parameter, FrozenParameter):
        return
    with _unseen(parameter):
        state = vars(parameter).get("frozen")
        if isinstance(state, Packed):
            other = state.unpack(by)
            other.requires_grad_(parameter.requires_grad)
            try:
                torch._C._swap_tensor_impl(parameter, other)
            except RuntimeError:
                parameter.data = other.data
                return  # A running trace forbids the swap, which the next use makes up for.
            state.own = parameter
        elif state is not None and by:
            state.warn(f"{by} needed frozen weights, so they run without int8 from now on")
        parameter.__class__ = nn.Parameter
        parameter.__dict__.pop("frozen", None)
