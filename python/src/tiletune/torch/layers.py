"""The switches of linear layers, and of the embeddings that are tied to frozen ones."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tiletune.torch import frozen, packed
from tiletune.torch.products import PLAIN_TENSORS, Product
from tiletune.torch.switching import Switch, by_number


def plain_product(x: Tensor, weight: Tensor, bias: Tensor | None, trans_b: bool) -> Tensor:
    return functional.linear(x, weight if trans_b else weight.t(), bias)


def _first_output(
    products: list[Product], x: Tensor, weight: Tensor, bias: Tensor | None, trans_b: bool
) -> Tensor:
    # Questions to the operands go past the overrides of frozen weights and past function modes.
    with torch._C.DisableTorchFunction():
        for product in products:
            out = product.run(x, weight, bias)
            if out is not None:
                return out
    return plain_product(x, weight, bias, trans_b)


class LinearSwitch(Switch):
    def __init__(
        self, module: nn.Module, products: list[Product], freezes: bool, is_tied: bool
    ) -> None:
        """The first product runs the layer. A second takes over if the weight is thawed."""
        super().__init__(module, products[0].source.store)
        self.products, self._freezes = products, freezes
        self.trans_b, self._n = products[0].layer.trans_b, products[0].layer.n
        self._product_number = products[-1].number
        # torch.compile fails at the second module that has a packed weight which it has looked at.
        self._hides_weight = is_tied and products[0].freezes

    def turn_on(self) -> None:
        weight = self.module._parameters.get("weight")
        if self._freezes and type(weight) is nn.Parameter and not frozen.obstacle_to(weight):
            self.products[0].freeze(weight)
            packed.trim_heap()
        super().turn_on()

    def turn_off(self) -> None:
        super().turn_off()
        weight = self.module._parameters.get("weight")
        if self._freezes and weight is not None:
            frozen.thaw(weight)
            if not self.products[0].freezes and not frozen.obstacle_to(weight):
                weight.data = weight.data.contiguous()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1 or self.is_bypassed():
            return super().__call__(*args, **kwargs)
        if is_dynamo_compiling():
            return self._as_operator(args[0])
        module = self.module
        return _first_output(self.products, args[0], module.weight, module.bias, self.trans_b)

    def _as_operator(self, x: Tensor) -> Any:
        bias = self.module.bias
        if type(x) not in PLAIN_TENSORS:
            return super().__call__(x)
        if self._hides_weight or isinstance(self.module.weight, frozen.FrozenParameter):
            return torch.ops.tiletune.frozen_linear(x, bias, self.number_tensor, self._n)
        if type(weight := self.module.weight) in PLAIN_TENSORS:
            return torch.ops.tiletune.linear(x, weight, bias, self._product_number, self.trans_b)
        return super().__call__(x)


class EmbeddingSwitch(Switch):
    """Reads an embedding's rows from the frozen weight of the logits, and so leaves it frozen."""

    def run(self, indices: Tensor) -> Tensor:
        weight = self.module.weight
        packing = frozen.packing_of(weight)
        is_plain = indices.is_cpu and indices.layout is torch.strided and not indices.is_nested
        if packing and packing.trans_b and is_plain and indices.dtype in (torch.int64, torch.int32):
            return packing.rows(indices)
        if type(weight) is frozen.WatchedParameter:
            with torch._C.DisableTorchFunctionSubclass():
                return functional.embedding(indices, weight)
        return functional.embedding(indices, weight)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            kwargs
            or [type(argument) for argument in args] != [Tensor]
            or self.is_bypassed()
            or self.module.max_norm is not None
        ):
            return super().__call__(*args, **kwargs)
        if is_dynamo_compiling():
            return torch.ops.tiletune.frozen_embedding(args[0], self.number)
        return self.run(args[0])


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, number: int, trans_b: bool) -> Tensor:
    product = by_number.get(number)
    return _first_output([product] if product else [], x, weight, bias, trans_b)


def _frozen_linear(x: Tensor, bias: Tensor | None, number: Tensor, n: int) -> Tensor:
    switch = by_number[int(number)]
    return _first_output(switch.products, x, switch.module.weight, bias, switch.trans_b)


def _fake_embedding(indices: Tensor, number: int) -> Tensor:
    weight = by_number[number].module.weight
    return indices.new_empty((*indices.shape, weight.shape[1]), dtype=weight.dtype)


# torch.compile cannot see into a launch, so it gets these operators. A frozen weight is no operand,
# because being one would thaw it.
_library = torch.library.Library("tiletune", "DEF")
for _schema, _run, _fake in [
    (
        "linear(Tensor x, Tensor weight, Tensor? bias, int number, bool trans_b)",
        _linear,
        lambda x, weight, bias, _, trans_b: x.new_empty((*x.shape[:-1], weight.shape[1 - trans_b])),
    ),
    (
        "frozen_linear(Tensor x, Tensor? bias, Tensor number, int n)",
        _frozen_linear,
        lambda x, bias, number, n: x.new_empty((*x.shape[:-1], n)),
    ),
    (
        "frozen_embedding(Tensor indices, int number)",
        lambda indices, number: by_number[number].run(indices),
        _fake_embedding,
    ),
]:
    _name = _library.define(f"{_schema} -> Tensor")
    _library.impl(_name, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tiletune::{_name}", _fake, lib=_library)
