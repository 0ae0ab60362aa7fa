"""Accelerated linear layers, and the embeddings that are tied to them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tiletune.kernels.kernel import Unsupported
from tiletune.torch import packed
from tiletune.torch.packed import PackedParameter
from tiletune.torch.products import PackedProduct, Product
from tiletune.torch.switching import Switched, by_number, is_watched
from tiletune.torch.user_product import UserProduct

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def plain_product(x: Tensor, weight: Tensor, bias: Tensor | None, trans_b: bool) -> Tensor:
    return functional.linear(x, weight if trans_b else weight.t(), bias)


class Layer:
    """The state of one accelerated layer: its product, and its weight in that product's form."""

    def __init__(self, product: Product, device: torch.device) -> None:
        self.product, self.device = product, device
        self.activation: str = product.layer.activation
        self.n = product.layer.n
        self._packs = isinstance(product, PackedProduct)
        self._held: Any = None
        self._held_for: object = None
        # A weight that something unpacks between any two calls is packed ever more seldom.
        self._calls_while_packed = self._pause = self._calls_left_in_pause = 0

    def __deepcopy__(self, memo: object) -> "Layer":
        return Layer(self.product, self.device)

    def take_over(self, weight: nn.Parameter) -> None:
        """Puts a plain weight into the product's form."""
        product = self.product
        if isinstance(product, PackedProduct):
            packed.pack(weight, product.packer, product.layer.trans_b)
            return
        self._held = product.hold(weight)
        if isinstance(product, UserProduct):
            weight.data = self._held.t() if product.needs_transposing else self._held
        elif weight.is_contiguous():
            packed.page_out(weight)
        self._held_for = self._state_of(weight)

    def forget_weight(self) -> None:
        self._held = self._held_for = None

    @staticmethod
    def _state_of(weight: nn.Parameter) -> object:
        return weight.data_ptr(), 0 if weight.is_inference() else weight._version

    def _suits(self, weight: nn.Parameter) -> bool:
        layer = self.product.layer
        return (
            type(weight) is nn.Parameter
            and (weight.dtype, weight.device) == (self.product.dtype, self.device)
            and weight.shape == ((layer.n, layer.k) if layer.trans_b else (layer.k, layer.n))
        )

    def _packed_again(self, weight: nn.Parameter) -> packed.Packing | None:
        if not self._suits(weight) or packed.has_aliases(weight):
            return None
        if self._calls_left_in_pause > 0:
            self._calls_left_in_pause -= 1
            return None
        self._pause = 2 * self._pause + 1 if 0 < self._calls_while_packed <= 1 else 0
        self._calls_left_in_pause, self._calls_while_packed = self._pause // 4, 0
        self.take_over(weight)
        return getattr(weight, "packing", None)

    def _weight_for(self, weight: nn.Parameter) -> Any:
        """What the product multiplies by, or None if PyTorch must run this call."""
        if self._packs:
            held = weight.__dict__.get("packing") or self._packed_again(weight)
            self._calls_while_packed += held is not None
            return held if held is not None and held.dtype is self.product.dtype else None
        if self._held_for != self._state_of(weight):
            self.forget_weight()
            if self._suits(weight):
                self.take_over(weight)
        return self._held

    def run(self, module: nn.Module, x: Tensor) -> Tensor:
        """The layer's output, after its activation."""
        product, parameters = self.product, module._parameters
        layer, bias = product.layer, parameters["bias"]
        if (
            type(x) is Tensor
            and x.dtype is product.dtype
            and x.layout is torch.strided
            and not x.is_nested
            and x.device == self.device
            and x.shape[-1:] == (layer.k,)
            and x.numel() > 0
            and (self._bias_suits(bias) if layer.bias else bias is None)
            and (held := self._weight_for(parameters["weight"])) is not None
        ):
            try:
                return product.multiply(x.contiguous(), held, bias)
            except Unsupported:
                pass  # A user's kernel may refuse some M.
        return ACTIVATIONS[self.activation](plain_product(x, module.weight, bias, layer.trans_b))

    def _bias_suits(self, bias: Any) -> bool:
        return (
            type(bias) is nn.Parameter
            and bias.dtype is self.product.dtype
            and bias.device == self.device
            and bias.shape == (self.n,)
            and bias.is_contiguous()
        )


class Layers:
    """A module's layer as it is called, and with the activation that follows it in its parent."""

    def __init__(self, alone: Layer, fused: Layer | None) -> None:
        self.alone, self.fused = alone, fused


def _run_linear(x: Tensor, number: int, n: int, fused: bool) -> Tensor:
    module = by_number[number]
    layers = module._tiletune
    return (layers.fused if fused else layers.alone).run(module, x)


def _run_embedding(indices: Tensor, number: int) -> Tensor:
    weight = by_number[number]._parameters["weight"]
    packing = weight.packing if type(weight) is PackedParameter else None
    if packing is None or not packing.trans_b or indices.dtype not in (torch.int64, torch.int32):
        return functional.embedding(indices, weight)
    return packing.rows(indices)


def _fake_embedding(indices: Tensor, number: int) -> Tensor:
    module = by_number[number]
    return indices.new_empty((*indices.shape, module.embedding_dim), dtype=module.weight.dtype)


# torch.compile cannot see into a launch, so it gets these operators.
_library = torch.library.Library("tiletune", "DEF")
_library.define("linear(Tensor x, int number, int n, bool fused) -> Tensor")
_library.define("embedding(Tensor indices, int number) -> Tensor")
_library.impl("linear", _run_linear, "CompositeExplicitAutograd")
_library.impl("embedding", _run_embedding, "CompositeExplicitAutograd")
torch.library.register_fake(
    "tiletune::linear", lambda x, number, n, fused: x.new_empty((*x.shape[:-1], n)), lib=_library
)
torch.library.register_fake("tiletune::embedding", _fake_embedding, lib=_library)


class AcceleratedLinear(Switched):
    def forward(self, input: Tensor) -> Tensor:
        if is_watched():
            return super().forward(input)
        layer = self._tiletune.alone
        if torch.compiler.is_compiling():
            return torch.ops.tiletune.linear(input, self._tiletune_number, layer.n, False)
        return layer.run(self, input)

    def activated(self, x: Tensor) -> Tensor:
        layer = self._tiletune.fused
        if torch.compiler.is_compiling():
            return torch.ops.tiletune.linear(x, self._tiletune_number, layer.n, True)
        return layer.run(self, x)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        for layer in filter(None, (self._tiletune.alone, self._tiletune.fused)):
            layer.forget_weight()


class TiedEmbedding(Switched):
    """An embedding that reads its rows from the packed weight of the logits."""

    def forward(self, input: Tensor) -> Tensor:
        if is_watched():
            return super().forward(input)
        if torch.compiler.is_compiling():
            return torch.ops.tiletune.embedding(input, self._tiletune_number)
        return _run_embedding(input, self._tiletune_number)
