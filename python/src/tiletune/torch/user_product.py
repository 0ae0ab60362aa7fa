"""A linear layer that runs a user's tunable matmul, on any device."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tiletune.kernels.kernel import Knobs, Unsupported
from tiletune.kernels.serving import offered_knobs
from tiletune.kernels.tunable import Tunable
from tiletune.model import Matmul
from tiletune.torch.products import Product
from tiletune.torch.source import Source


class UserProduct(Product):
    """A call only allocates its output and launches, so it can be captured in a graph."""

    def __init__(
        self, layer: Matmul, source: Source, device: torch.device, kernel: Tunable
    ) -> None:
        super().__init__(layer, source, device)
        self.name = kernel.name
        self.tolerance = kernel.tolerance or 0.0
        self._kernel = kernel
        self._takes_bias = layer.bias and "bias" in kernel.parameters
        # A kernel that cannot be told of a transposed B gets one that is not.
        self.needs_transposing = layer.trans_b and "trans_b" not in kernel.parameters
        options = {"trans_a": False, "trans_b": layer.trans_b, "activation": "none", "bias": None}
        self._options = {
            name: value for name, value in options.items() if name in kernel.parameters
        }
        if self._takes_bias:
            del self._options["bias"]

    def problem(self, rows: int) -> Matmul:
        return replace(
            self.layer,
            m=rows,
            trans_b=self.layer.trans_b and not self.needs_transposing,
            bias=self._takes_bias,
            bias_dtype=self.layer.bias_dtype if self._takes_bias else None,
        )

    def hold(self, weight: Tensor) -> Tensor:
        return (weight.t() if self.needs_transposing else weight).contiguous()

    def freeze(self, weight: nn.Parameter) -> None:
        """With these strides the weight is still plain, and `hold` has nothing to copy."""
        if self.needs_transposing:
            weight.data = self.hold(weight.data).t()

    def run(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
        try:
            return super().run(x, weight, bias)
        except Unsupported:
            return None

    def _choose(self, rows: int) -> tuple[Knobs, str]:
        problem = self.problem(rows)
        default = self._kernel.default(problem)
        offers = offered_knobs(self._kernel, self.source.find(problem))
        allowed = (offer for offer in offers if self._kernel.allows(problem, offer[0]))
        return next(allowed, (default, "default"))

    def _prepare(self, rows: int) -> dict[str, Any]:
        return {**self._options, **self._choose(rows)[0]}

    def origin(self, rows: int) -> str:
        return self._choose(rows)[1]

    def multiply(self, x: Tensor, held: Tensor, bias: Tensor | None) -> Tensor:
        options, shape, _ = self._plans.get(x.shape) or self.plan(x.shape)
        out = x.new_empty(shape)
        operands = [x.view(-1, self.layer.k), held, out.view(-1, self.layer.n)]
        if self._takes_bias:
            operands.append(bias)
        if not self._kernel.uses_torch:
            operands = [operand.detach().numpy() for operand in operands]
        if self._takes_bias:
            options = {**options, "bias": operands.pop()}
        self._kernel.launch(*operands, **options)
        return out if bias is None or self._takes_bias else out.add_(bias)
