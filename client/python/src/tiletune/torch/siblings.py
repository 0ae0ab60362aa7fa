"""One launch for the layers that share an input, such as attention's query, key and value."""

from collections.abc import Callable, Sequence
from ctypes import string_at
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tiletune import runtime
from tiletune.torch.cpu_kernels import MOST_PREPARED
from tiletune.torch.products import BuiltInProduct

# Comparing a larger input costs more than a joint launch saves.
MOST_INPUT_BYTES = 32 * 2**10
# The layers part for good after this many joint launches in a row whose outputs went unused.
_MOST_WASTED = 3


class Sibling(NamedTuple):
    product: BuiltInProduct
    # Gives the weight in the product's form and the bias, or None if PyTorch must run the layer.
    weights: Callable[[], tuple[Any, Tensor | None] | None]


def _bytes_of(dense: Tensor | None) -> bytes | None:
    return None if dense is None else string_at(dense.data_ptr(), dense.nbytes)


class Siblings:
    """Whichever layer is called first computes the outputs of all, and the others collect theirs.

    A model may change a tensor between those calls, and under inference_mode nothing counts such
    changes. So an output is given only for the very bytes of input and bias that it came from.
    """

    def __init__(self, members: Sequence[Sibling]) -> None:
        self._members = members
        self._plans: dict[torch.Size, tuple[runtime.Together, list[tuple[int, ...]]]] = {}
        # By a member's place: what its output came from, and that output.
        self._waiting: dict[int, tuple[Any, Any, bytes | None, Tensor]] = {}
        self._wasted = 0

    def __deepcopy__(self, memo: object) -> None:
        """A copy of one layer must not bring the weights of the others along."""

    def part(self) -> None:
        self._members, self._waiting = [], {}

    def multiply(self, place: int, x: Tensor, held: Any, bias: Tensor | None) -> Tensor | None:
        """The output of one member, or None if it is to be launched alone. `x` is dense."""
        members = self._members
        if not members or x.nbytes > MOST_INPUT_BYTES:
            return None
        seen = x.shape, _bytes_of(x)
        ready = self._waiting.pop(place, None)
        if ready and ready[0] == seen and ready[1] is held and ready[2] == _bytes_of(bias):
            return ready[3]
        self._wasted = self._wasted + 1 if ready or self._waiting else 0
        if self._wasted >= _MOST_WASTED:
            self.part()
            return None

        together, shapes = self._plans.get(x.shape) or self._plan(members, x.shape)
        input = members[0].product.input_from(x)
        waiting, operands = {}, []
        for i, (product, weights_of) in enumerate(members):
            weights = (held, bias) if i == place else weights_of()
            if weights is None:
                return None
            out = x.new_empty(shapes[i])
            operands.append(product.operands(input, *weights, out))
            waiting[i] = seen, weights[0], None if i == place else _bytes_of(weights[1]), out
        together.launch(operands)
        out = waiting.pop(place)[3]
        self._waiting = waiting
        return out

    def _plan(
        self, members: Sequence[Sibling], shape: torch.Size
    ) -> tuple[runtime.Together, list[tuple[int, ...]]]:
        if len(self._plans) >= MOST_PREPARED:
            self._plans = {}
        kernels, shapes, _ = zip(*(member.product.plan(shape) for member in members), strict=True)
        plan = self._plans[shape] = runtime.Together(kernels), list(shapes)
        return plan
